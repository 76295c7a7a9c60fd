"""`where-is-answer train`: place the questions, train, and ask those that were held out."""

import time
from collections import Counter
from contextlib import nullcontext
from math import ceil, gcd
from pathlib import Path
from typing import Any

from posbias.cli.options import column_pairs
from posbias.cli.resolving import check_folder, origin_of, subject_of
from posbias.console import say
from posbias.errors import InputError
from posbias.files import digest
from posbias.journal import Journal
from posbias.models.loading import (
    load_model,
)
from posbias.models.subject import Subject
from posbias.output_folder import owning
from posbias.reports.other_abilities import other_abilities
from posbias.settings import validate
from posbias.training import ranks
from posbias.training.fine_tuning import training_notes
from posbias.training.recipe import MODEL, Recipe
from posbias.training.rehearsal import prepare_rehearsals
from posbias.training.user_model import join_training, train_once, user_recipe
from where_is_answer.binding import with_binding
from where_is_answer.cli import TrainOptions
from where_is_answer.data.placing import Placed, place
from where_is_answer.data.readers import part_columns, read_asked, read_documents
from where_is_answer.measures import ask, decoding_for, log_perplexities
from where_is_answer.paraphrases import read_paraphrases
from where_is_answer.samples import Wording
from where_is_answer.settings import PAPER_RECIPE, Regularisers, method_fields
from where_is_answer.training import teach, training_samples
from where_is_answer.training_report import FILES, Tested, write_training_report

# The paper's 3,000 steps make about 100 epochs of its data.
LARGE_MODELS = PAPER_RECIPE.changed(steps=None, epochs=100)
SMALL_MODELS = {"epochs": 20, "learning_rate": 3e-4, "batch_size": 8, "steps_per_checkpoint": 25}
SMALL_REHEARSING = SMALL_MODELS | {"learning_rate": 1e-4}  # a higher rate outruns the rehearsal
MOST_A_PASS = 8
COMMAND = "where-is-answer train"
MEASURED_DOCUMENTS = 200


def train_and_ask(options: TrainOptions) -> None:
    """Under torchrun, only the training uses all ranks."""
    out, seed = options.out, options.seed
    started = time.monotonic()
    check_folder(options, COMMAND)
    method = _method(options)
    placed = _placed(options)
    corpus = placed.corpus
    paraphrases = read_paraphrases(options.paraphrases)
    subject = subject_of(options)
    source, device, dtype = subject.source, subject.device, subject.source.dtype
    wording = Wording(subject.tokenizer, subject.config)
    samples = training_samples(corpus, wording, method, seed, paraphrases=paraphrases.documents)
    decoding = decoding_for(wording, options.max_new_tokens, options.sampled, seed)
    for question in corpus.questions["test"]:
        wording.questions.encode(wording.prompt(question), decoding.max_new_tokens)

    start = subject.answerer
    taught = [(s.prompt, s.response, s.document and s.document.sentences) for s in samples]
    recipe = _recipe(options, subject, SMALL_MODELS)
    rehearses = False
    key = digest([start, method.model_dump(), recipe.mathematics, seed, taught])
    # Releases that could not rehearse stored their trainings under that key. Such a one is kept,
    # or resumed as it began, unless rehearsal is asked for.
    if options.rehearse or not _was_begun(key, out):
        rehearses = options.rehearse is not False
        if rehearses:
            recipe = _recipe(options, subject, SMALL_REHEARSING)
        key = digest([start, method.model_dump(), recipe.mathematics, seed, taught, rehearses])

    def train(work: Path, fresh: Path) -> None:
        steps = recipe.total_steps(2 * len(samples) if rehearses else len(samples))
        places: dict[str, Any] = {"work": work, "target": fresh, "seed": seed, "device": device}
        if rehearses:
            draws = ceil(steps * recipe.batch_size / 2)
            places["rehearsals"] = prepare_rehearsals(source, draws, work, device, seed)
        say(f"Training for {steps} steps of {recipe.batch_size} samples")
        teach(source, samples, wording, method, recipe, **places, key=key, **paraphrases.notes)

    def test(name: str, revision: str | None, identity: object) -> Tested:
        model, journal = load_model(name, revision, device, dtype), Journal(out / "answers.jsonl")
        recall, responses = ask(
            model, wording, corpus.questions["test"], decoding, journal, identity, guarded=True
        )
        documents = list(map(wording.document, corpus.documents[:MEASURED_DOCUMENTS]))
        recall = with_binding(recall, model, wording, corpus.questions["test"])
        return Tested(recall, responses, log_perplexities(model, documents))

    device = join_training(recipe, device)
    first = ranks.is_first_rank()
    with owning(out, COMMAND) if first else nullcontext():
        train_once(out, key, train, FILES)
        if not first:
            return
        say("Asking the base model, and then the trained one")
        trained = subject.with_weights(out / MODEL)
        tests = {
            "base": test(source.model, source.revision, start),
            "trained": test(str(out / MODEL), None, trained.answerer),
        }
        settings = {"start": source, "method": method, "recipe": recipe}
        details: dict[str, object] = {
            name: value.model_dump(mode="json") for name, value in settings.items()
        }
        details |= {"decoding": vars(decoding), "rehearse": rehearses, "seed": seed}
        abilities = other_abilities(subject, trained, out)
        origin = origin_of(subject, started)
        print(write_training_report(out, placed, tests, abilities, details, origin))


def _was_begun(key: str, out: Path) -> bool:
    is_finished = (training_notes(out / MODEL) or {}).get("key") == key
    return is_finished or any((out / "work").glob(f"{key}*"))


def _method(options: TrainOptions) -> Regularisers:
    shares = options.model_dump(include={"noise", "dropout"}, exclude_none=True)
    fields = method_fields(options.recipe, **shares)
    if unused := sorted(set(shares) - set(fields)):
        raise InputError(f"--{unused[0]} plays no part in the recipe {options.recipe}")
    return validate(Regularisers, fields | {"average": options.average})


def _placed(options: TrainOptions) -> Placed:
    of_documents, of_questions = part_columns(column_pairs(options.column))
    documents = read_documents(options.documents, of_documents)
    placed = place(documents, read_asked(options.questions, of_questions), options.test_share)
    questions, reasons = placed.corpus.questions, Counter(reason for _, reason in placed.unplaced)
    left_out = "; ".join(f"{count} as {reason}" for reason, count in reasons.items()) or "none"
    if not questions["test"]:
        cause = f"no question is left to test on. Not placed: {left_out}"
        raise InputError(f"{options.questions}: {cause}")
    if ranks.is_first_rank():
        sentences = sum(len(document.sentences) for document in documents)
        say(
            f"{len(documents)} documents of {sentences} sentences. {len(questions['train'])} "
            f"questions to train on, and {len(questions['test'])} to test. Not placed: {left_out}"
        )
        for note in placed.notes:
            say(note)
    return placed


def _recipe(options: TrainOptions, subject: Subject, if_small: dict[str, float]) -> Recipe:
    if options.steps and options.epochs:
        raise InputError("give either --steps or --epochs")
    recipe = user_recipe(subject, options, LARGE_MODELS, if_small)
    each = gcd(MOST_A_PASS, max(1, recipe.batch_size // ranks.rank_count()), recipe.batch_size)
    on_gpu = subject.device.type == "cuda"  # there, as many as fit
    return recipe if on_gpu else recipe.changed(micro_batch=options.micro_batch or each)
