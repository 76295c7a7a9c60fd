"""A run's key knows the core only by `CORE_VERSION`. These outputs stand for what the core does.

If one changes on purpose, raise that version, and pin the new outputs under it.
"""

import json
from itertools import product

import pytest
import torch

from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.sweep import Sweep, Trials
from posbias.experiments.runs.code_digest import CORE_VERSION
from posbias.files import digest
from posbias.models.interface import Source
from posbias.models.subject import Subject
from posbias.tasks.task import open_task
from posbias.training.fine_tuning import fine_tune, training_notes
from posbias.training.objective import Example, Objective
from posbias.training.recipe import Recipe

PINNED = {
    1: {
        "prompts": "3adc6946609961e3",
        "samples": "d2a149bb94f064bc",
        "losses": [6.6614, 6.7236, 4.8007, 3.161],
    },
}
MODEL = "tiny:llama"


def test_the_prompts(tmp_path):
    file = tmp_path / "questions.jsonl"
    rows = (
        {"question": f"Who won race {n}?", "answers": [f"A{n}x"], "gold": f"A{n}x won {n % 7}."}
        for n in range(60)
    )
    file.write_text("\n".join(map(json.dumps, rows)))
    sweep = Sweep(model=MODEL, items=4, limit=3)
    tasks = {}, {"task_class": "facts"}, {"data": str(file), "test_split_only": True}
    prompts = []
    for changes, split in product(tasks, ("train", "search", "test")):
        trials = Trials(sweep.changed(**changes), 0, split)
        prompts += [trials.encoder.encode(trial.prompt) for trial in trials]
    assert digest(prompts) == PINNED[CORE_VERSION]["prompts"]


def test_the_responses_under_scales_and_their_marks(tmp_path):
    sweep = Sweep(model=MODEL, items=3, limit=2, max_new_tokens=4)
    evaluate_into(tmp_path, Subject(sweep).scaled([1.0, 1.5, 2.0]), open_task(sweep))
    samples = map(json.loads, (tmp_path / "samples.jsonl").read_text().splitlines())
    marked = [[sample[name] for name in ("response", "correct", "f1")] for sample in samples]
    assert digest(marked) == PINNED[CORE_VERSION]["samples"]


def test_the_losses_of_a_training(tmp_path):
    examples = [Example(list(range(2, 20 + n)), [30 + n, 40, 50]) for n in range(5)]
    recipe = Recipe(steps=4, batch_size=2, learning_rate=1e-3, schedule="cosine", warm_up=0.25)
    places = {"work": tmp_path / "work", "target": tmp_path / "model"}
    cpu = torch.device("cpu")
    fine_tune(
        Source(model=MODEL), Objective(), examples, recipe, **places, device=cpu, seed=0, notes={}
    )
    losses = training_notes(places["target"])["losses"]
    assert losses == pytest.approx(PINNED[CORE_VERSION]["losses"], abs=1e-3)
