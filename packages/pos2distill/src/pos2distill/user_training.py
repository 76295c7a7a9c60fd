"""`pos2distill train`: measure the bias, train, and test on held-out questions."""

import shutil
import time
from contextlib import nullcontext
from pathlib import Path

from torch import distributed

from pos2distill.cli import TeachingOptions, TrainOptions
from pos2distill.r1.prepare import training_trials
from pos2distill.settings import PAPER_RECIPE, QUESTIONS, R1, SMALL_MODELS, R1Teaching
from pos2distill.training import learn
from posbias.cli.cure_runs import CureRuns
from posbias.cli.resolving import check_folder, origin_of, subject_and_task
from posbias.console import say
from posbias.errors import InputError
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.shape import Diagnosis, describe
from posbias.evaluation.sweep import Sweep, Trials
from posbias.experiments.runs.marking_key import marking_key
from posbias.files import digest, link_or_copy, write_json
from posbias.models.subject import Subject
from posbias.output_folder import owning
from posbias.reports.before_after import BeforeAfter
from posbias.reports.losses import loss_image, loss_rows
from posbias.reports.other_abilities import TABLE, other_abilities
from posbias.reports.pages import PAGE, Report
from posbias.settings import given_fields, validate
from posbias.tasks.task import Task
from posbias.training import ranks
from posbias.training.fine_tuning import NOTES, training_notes
from posbias.training.recipe import MODEL
from posbias.training.user_model import join_training, train_once, user_recipe

COMMAND = "pos2distill train"
FORMAT = 1
FILES = (PAGE, "summary.csv", "loss.csv", "result.json", TABLE)
MEASURED_QUESTIONS = 48


def train_and_test(options: TrainOptions) -> None:
    """Under torchrun, only the training uses all ranks."""
    out, seed = options.out, options.seed
    started = time.monotonic()
    check_folder(options, COMMAND)
    subject, task = subject_and_task(options)
    Trials(task, seed, "test", subject).check()
    plan = R1(task=Sweep.of(subject, task), teaching=user_teaching(options, subject, task))
    training_trials(plan, seed).check()

    device = join_training(plan.teaching.recipe, subject.device)
    first = ranks.is_first_rank()
    with owning(out, COMMAND) if first else nullcontext():
        best = ranks.from_first(_best_position(subject, task, options) if first else None)
        plan = plan.changed(teaching=plan.teaching.changed(teacher_position=best))
        key = _key(plan, subject, seed)
        runs = CureRuns("pos2distill", subject, task, out, seed, teaching=plan.teaching)

        def train(work: Path, fresh: Path) -> None:
            alone = options.teacher_reads == "gold"
            teacher = "the gold item alone" if alone else f"position {best}"
            say(f"Training, with {teacher} as the teacher")
            if distributed.is_initialized():  # the store is for one process, and gets the model
                learn(plan, work, fresh, seed=seed, device=device, key=key)
            else:
                _fit(runs, key, work, fresh)

        train_once(out, key, train, FILES)
        if not first:
            return

        notes = training_notes(out / MODEL) or {}
        change = _before_and_after(runs, out / MODEL)
        abilities = other_abilities(subject, subject.with_weights(out / MODEL), out)
        origin = origin_of(subject, started)
        settings = plan.model_dump(mode="json")
        result = {"format": FORMAT, "held_out": change.verdict()}
        result |= {"other_abilities": abilities.verdict()}
        result |= {"settings": settings | {"seed": seed}, "provenance": origin.model_dump()}
        report = Report(
            text=f"{change.table()}\n\n{change.words}\n{abilities.words}\nModel: {out / MODEL}",
            template="training.html",
            package="pos2distill",
            page={**dict(plan), "notes": notes, "change": change, "words": change.words}
            | {"loss_image": loss_image(notes["losses"]), "origin": origin, "abilities": abilities},
            tables={
                "summary.csv": change.rows(),
                "loss.csv": loss_rows(notes["losses"]),
                TABLE: abilities.rows(),
            },
            details={"result.json": result},
        )
        print(report.write(out))


def _fit(runs: CureRuns, key: str, work: Path, target: Path) -> None:
    """The fit borrows `work`, so that it goes on under settings that give the same weights."""
    folder = runs.store.folder(runs.fit)
    borrowed = folder / "work"
    if (training_notes(folder / MODEL) or {}).get("key", key) != key:
        runs.store.remove_model(runs.fit)
    if work.exists():
        shutil.rmtree(borrowed, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        work.rename(borrowed)
    work.parent.mkdir(exist_ok=True)
    try:
        runs.store.complete([], with_models=[runs.fit])
    finally:
        if borrowed.exists():
            borrowed.rename(work)
    write_json(folder / MODEL / NOTES, {**(training_notes(folder / MODEL) or {}), "key": key})
    (folder / MODEL).rename(target)


def _before_and_after(runs: CureRuns, model: Path) -> BeforeAfter:
    """The tests look for the model in the fit's folder, which holds it only meanwhile."""
    folder = runs.store.folder(runs.fit)
    partial = folder / f".{MODEL}.partial"
    runs.store.remove_model(runs.fit)
    shutil.rmtree(partial, ignore_errors=True)
    shutil.copytree(model, partial, copy_function=link_or_copy)
    partial.rename(folder / MODEL)
    try:
        return runs.before_and_after("trained")
    finally:
        runs.store.remove_model(runs.fit)


def user_teaching(options: TeachingOptions, subject: Subject, task: Task) -> R1Teaching:
    recipe = user_recipe(subject, options, PAPER_RECIPE, SMALL_MODELS[task.kind])
    defaults = {"questions": QUESTIONS[task.kind], "k": min(4, task.items - 1)}
    return validate(R1Teaching, {**defaults, **given_fields(R1Teaching, options), "recipe": recipe})


def measure_bias(subject: Subject, task: Task, folder: Path, seed: int) -> tuple[int, Diagnosis]:
    """And the best position. On the search split, so that no training or test has a say in it."""
    say("Measuring the bias")
    scores = evaluate_into(
        folder, subject, task.changed(limit=MEASURED_QUESTIONS, as_retrieved=False), "search", seed
    )
    accuracy = {position: found.value for position, found in scores.curve(scores.strictest).items()}
    say("Accuracy by position: " + ", ".join(f"{p}: {a:.0f}%" for p, a in accuracy.items()))
    return max(accuracy, key=accuracy.__getitem__), describe(scores)


def _best_position(subject: Subject, task: Task, options: TrainOptions) -> int:
    if options.teacher_position:
        return options.teacher_position
    best, shape = measure_bias(subject, task, options.out / "bias", options.seed)
    if not shape.is_biased and not options.force:
        raise InputError(
            f"no bias to remove was found, so nothing was trained. {shape.advice} "
            "--force trains all the same"
        )
    return best


def _key(plan: R1, subject: Subject, seed: int) -> str:
    """Changes with all that the trained weights depend on."""
    teaching, trials = plan.teaching, training_trials(plan, seed)
    model = [*subject.answerer, trials.encoder.chat]
    # Stored keys have no `teacher_reads` where it is the paper's.
    left_out = {"recipe", "teacher_reads"} if teaching.teacher_reads == "all" else {"recipe"}
    method = [teaching.model_dump(exclude=left_out), teaching.recipe.mathematics, seed]
    asked = list(trials)
    method += marking_key(plan.task, asked)
    return digest([model, method, vars(trials.decoding), [trial.as_asked for trial in asked]])
