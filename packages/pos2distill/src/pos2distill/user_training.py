"""`pos2distill train`: measure the bias, train, and test on held-out questions."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoModelForCausalLM

from pos2distill.lessons import PAPER_RECIPE, R1, R1Teaching
from pos2distill.r1.prepare import training_trials
from pos2distill.training import learn
from pos2distill.training_report import FILES, write_training_report
from posbias.backends.identity import model_fingerprint
from posbias.backends.loading import choose_device, choose_dtype, device_name
from posbias.console import say
from posbias.errors import InputError
from posbias.experiments.provenance import provenance
from posbias.files import digest, exclusive, set_aside
from posbias.probe.settings import Sweep
from posbias.probe.shape import describe
from posbias.probe.sweep import run_sweep
from posbias.probe.trials import Trials
from posbias.settings import validate
from posbias.training import ranks
from posbias.training.fine_tuning import training_notes
from posbias.training.recipe import Recipe

MEASURED_QUESTIONS = 48
SMALL_MODEL = 1e9  # weights


def train_and_test(given: dict[str, Any]) -> None:
    """`given` holds the command's options. Under torchrun, only the training uses all ranks."""
    out, seed, started = given["out"], given["seed"], time.monotonic()
    device = choose_device(given["device"])
    given = given | {"dtype": choose_dtype(given["dtype"], device), "test_split_only": True}
    task = validate(Sweep, _fields(Sweep, given))
    held_out, target = Trials(task, seed), out / "model"
    held_out.check()
    recipe = _recipe(given, held_out.config)
    ranks.check_ranks(recipe.zero, recipe.batch_size, recipe.micro_batch)
    teaching = {"k": min(4, held_out.items - 1), **_fields(R1Teaching, given), "recipe": recipe}
    lesson = R1(task=task, teaching=validate(R1Teaching, teaching))
    training_trials(lesson, seed).check()
    if Path(task.model).resolve() == target.resolve():
        raise InputError(f"{target}: would be both the starting model and the result; change --out")

    device, first = ranks.join_ranks(device, recipe.zero), ranks.is_first_rank()
    with exclusive(out) if first else nullcontext():
        best = _best_position(task, given, device) if first else None
        lesson = lesson.changed(
            teaching=lesson.teaching.changed(teacher_position=ranks.from_first(best))
        )
        key = _key(lesson, seed)
        fresh = out / "work" / f"{key}-model"  # the old model stays until this one is whole
        if ranks.from_first(first and not any(_is_made_by(key, m) for m in (target, fresh))):
            say(f"Training, with position {lesson.teaching.teacher_position} as the teacher")
            learn(lesson, out / "work" / key, fresh, seed=seed, device=device, key=key)
        ranks.leave_ranks()
        if not first:
            return
        if not _is_made_by(key, target):
            if earlier := set_aside(out, [target.name, *FILES]):
                say(f"The results of other settings were moved to {earlier}")
            fresh.rename(target)

        say("Testing the base model, and then the trained one")
        before = run_sweep(task, out / "before", seed=seed, device=device)
        trained = task.changed(model=str(target), revision=None)
        after = run_sweep(trained, out / "after", seed=seed, device=device)
        origin = provenance(device_name(device), time.monotonic() - started)
        print(write_training_report(out, lesson, seed, before, after, origin))


def _fields(kind: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in kind.model_fields if given.get(name) is not None}


def _recipe(given: dict[str, Any], config: Any) -> Recipe:
    """The paper's, but its rate and batch would hardly move a small model."""
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        raise InputError(f"{given['model']}: {config.model_type} is not a causal language model")
    with torch.device("meta"):
        small = AutoModelForCausalLM.from_config(config).num_parameters() < SMALL_MODEL
    defaults = dict(PAPER_RECIPE) | ({"learning_rate": 5e-5, "batch_size": 8} if small else {})
    defaults |= {"learning_rate": 1e-4} if given["lora_rank"] else {}
    return validate(Recipe, defaults | _fields(Recipe, given))


def _best_position(task: Sweep, given: dict[str, Any], device: torch.device) -> int:
    """On the search split, so that neither the training nor the test has a say in it."""
    if given["teacher_position"]:
        return given["teacher_position"]
    say("Measuring the bias")
    sweep, folder = task.changed(limit=MEASURED_QUESTIONS), given["out"] / "bias"
    scores = run_sweep(sweep, folder, seed=given["seed"], device=device, split="search")
    curve, shape = scores.curve(), describe(scores)
    measured = ", ".join(
        f"{position}: {estimate.value:.0f}%" for position, estimate in curve.items()
    )
    if shape.name == "flat" and not given["force"]:
        raise InputError(
            f"no bias to remove was found, so nothing was trained. Accuracy by position: "
            f"{measured}. {shape.advice} --force trains all the same"
        )
    say(f"Accuracy by position: {measured}")
    return max(curve, key=lambda position: curve[position].value)


def _key(lesson: R1, seed: int) -> str:
    """Changes with all that the trained weights depend on."""
    task, teaching = lesson.task, lesson.teaching
    trials = training_trials(lesson, seed)
    model = [model_fingerprint(task.model, task.revision), task.dtype, trials.encoder.chat]
    method = [teaching.model_dump(exclude={"recipe"}), teaching.recipe.mathematics, seed]
    return digest([model, method, vars(trials.decoding), [vars(trial) for trial in trials]])


def _is_made_by(key: str, model: Path) -> bool:
    return (training_notes(model) or {}).get("key") == key
