"""All measures of one trained model, as a run of the graph."""

from dataclasses import replace

from posbias.errors import InputError
from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import Done, one_by_one
from posbias.journal import Journal
from posbias.models.interface import Source
from posbias.models.loading import choose_device, load_model
from posbias.training.recipe import MODEL
from where_is_answer.binding import with_binding
from where_is_answer.measures import ask, attention_entropy, decoding_for, log_perplexities
from where_is_answer.runs.corpora import corpus_of
from where_is_answer.settings import RecallTest
from where_is_answer.training import wording_of


@one_by_one
def examine(run: PendingRun) -> Done:
    exam: RecallTest = run.settings
    lesson, folder = exam.lesson, str(run.needs[0].folder / MODEL)
    corpus = corpus_of(lesson.data, run.data)
    if not (questions := corpus.questions[exam.split]):
        raise InputError(f"the data has no {exam.split} questions")
    device = choose_device(run.compute.device)
    model = load_model(folder, None, device, getattr(lesson.start, "dtype", "float32"))
    wording = wording_of(Source(model=folder), lesson)
    decoding = decoding_for(wording, exam.max_new_tokens, exam.sampled, run.seed)
    recall, _ = ask(model, wording, questions, decoding, Journal(run.folder / "answers.jsonl"))
    if exam.binding:
        recall = with_binding(recall, model, wording, questions)

    documents = corpus.documents[-exam.documents :]  # the test people come last
    whole = [wording.document(document.swapped(lesson.swap)) for document in documents]
    alone = [
        wording.document(replace(d, sentences=d.sentences[:1]), ended=False) for d in documents
    ]
    result = {
        **recall,
        "documents": log_perplexities(model, whole),
        "first_sentences": log_perplexities(model, alone),
        "entropy": attention_entropy(model, whole),
    }
    return Done(result)
