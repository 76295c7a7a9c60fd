"""All measures of one trained model, as a run of the graph."""

from dataclasses import replace

from posbias.errors import InputError
from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import Done, one_by_one
from posbias.journal import Journal
from posbias.models.interface import Source
from posbias.models.loading import choose_device, load_model
from posbias.training.recipe import MODEL
from where_is_answer.binding import measure_binding
from where_is_answer.measures import ask, attention_entropy, decoding_for, log_perplexities
from where_is_answer.runs.corpora import corpus_of
from where_is_answer.settings import RecallTest
from where_is_answer.training import wording_in


@one_by_one
def examine(run: PendingRun) -> Done:
    exam: RecallTest = run.settings
    lesson, folder = exam.lesson, str(run.needs[0].folder / MODEL)
    corpus = corpus_of(lesson.data, run.data)
    if not (questions := corpus.questions[exam.split]):
        raise InputError(f"the data has no {exam.split} questions")
    device = choose_device(run.compute.device)
    model = load_model(folder, None, device, getattr(lesson.start, "dtype", "float32"))
    wording = wording_in(lesson, Source(model=folder))
    decoding = decoding_for(wording, exam.max_new_tokens, exam.sampled, run.seed)
    recall, _ = ask(model, wording, questions, decoding, Journal(run.folder / "answers.jsonl"))

    documents = corpus.documents[-exam.documents :]  # the test people come last
    whole = [wording.document(document.swapped(lesson.swap)) for document in documents]
    alone = [
        wording.document(replace(d, sentences=d.sentences[:1]), ended=False) for d in documents
    ]
    result = {
        **recall.model_dump(),
        "documents": log_perplexities(model, whole),
        "first_sentences": log_perplexities(model, alone),
        "entropy": attention_entropy(model, whole),
    }
    if exam.binding:
        result |= measure_binding(model, wording, questions).model_dump()
    return Done(result)
