"""`pos2distill train`: measure the bias, train, and test on held-out questions."""

import time
from contextlib import nullcontext
from pathlib import Path

from pos2distill.cli import TeachingOptions, TrainOptions
from pos2distill.cure import Pos2Distill
from pos2distill.r1.prepare import training_trials
from pos2distill.settings import PAPER_RECIPE, R1, SMALL_MODELS, R1Teaching
from pos2distill.training import learn
from posbias.cli.resolving import before_and_after, check_folder, origin_of, subject_and_task
from posbias.console import say
from posbias.cures.cure import Fitted
from posbias.errors import InputError
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.shape import Diagnosis, describe
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.trials import Trials
from posbias.files import digest
from posbias.models.subject import Subject
from posbias.output_folder import owning
from posbias.reports.command_report import PAGE, Report
from posbias.reports.losses import loss_image, loss_rows
from posbias.reports.other_abilities import TABLE, other_abilities
from posbias.settings import given_fields, validate
from posbias.tasks.task import Task
from posbias.training import ranks
from posbias.training.fine_tuning import training_notes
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
    subject, task = subject_and_task(options, items=options.items, test_split_only=True)
    Trials(task, seed, "test", subject).check()
    plan = R1(task=Sweep.of(subject, task), teaching=user_teaching(options, subject, task))
    training_trials(plan, seed).check()

    device = join_training(plan.teaching.recipe, subject.device)
    first = ranks.is_first_rank()
    with owning(out, COMMAND) if first else nullcontext():
        best = ranks.from_first(_best_position(subject, task, options) if first else None)
        plan = plan.changed(teaching=plan.teaching.changed(teacher_position=best))
        key = _key(plan, subject, seed)

        def train(work: Path, fresh: Path) -> None:
            say(f"Training, with position {best} as the teacher")
            learn(plan, work, fresh, seed=seed, device=device, key=key)

        train_once(out, key, train, FILES)
        if not first:
            return

        notes = training_notes(out / MODEL) or {}
        trained = Pos2Distill(teaching=plan.teaching).apply(subject, Fitted(out, notes))
        change = before_and_after("trained", subject, trained, task, out, seed)
        abilities = other_abilities(subject, trained, out)
        origin, settings = origin_of(subject, started), plan.model_dump(mode="json")
        result = {"format": FORMAT, "held_out": change.verdict()}
        result |= {"other_abilities": abilities.verdict()}
        result |= {"settings": settings | {"seed": seed}, "provenance": origin.model_dump()}
        report = Report(
            text=f"{change.table()}\n\n{change.words}\n{abilities.words}\nModel: {out / MODEL}",
            template="training.html",
            package="pos2distill",
            page={**dict(plan), "notes": notes, "change": change, "words": change.words}
            | {"loss_image": loss_image(notes["losses"]), "origin": origin, "abilities": abilities},
            tables={"summary.csv": change.rows(), "loss.csv": loss_rows(notes["losses"])}
            | {TABLE: abilities.rows()},
            details={"result.json": result},
        )
        print(report.write(out))


def user_teaching(options: TeachingOptions, subject: Subject, task: Task) -> R1Teaching:
    recipe = user_recipe(
        options.model, subject.config, options, PAPER_RECIPE, SMALL_MODELS[task.kind]
    )
    fields = {"k": min(4, task.items - 1), **given_fields(R1Teaching, options), "recipe": recipe}
    return validate(R1Teaching, fields)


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
    method = [teaching.model_dump(exclude={"recipe"}), teaching.recipe.mathematics, seed]
    return digest([model, method, vars(trials.decoding), [trial.as_asked for trial in trials]])
