"""Training networks to the end: grouping, checkpoints, progress and the final measures."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict
from zipfile import BadZipFile

import jax
import numpy as np

from emergence_theory.network.measures import conflict_accuracies, sample_maps, sink_percentages
from emergence_theory.network.setup import Setup
from emergence_theory.network.steps import Problem, State, advance, start
from posbias.console import progress
from posbias.errors import InputError
from posbias.experiments.runs.run import Outcome, PendingRun
from posbias.files import atomic, check_format

FORMAT = 1
FILE_NAME = "checkpoint.npz"
STEPS_PER_CHECKPOINT = 2_000
STEPS_PER_TEST = 20_000  # shows whether a gap was still moving at the end
# One network cannot fill an accelerator. On a CPU it already overflows the cache.
NETWORKS_PER_ACCELERATOR = 64


class Measured(TypedDict):
    """A test in the course of a training."""

    step: int
    loss: float
    accuracies: Mapping[str, Sequence[float]]  # by gap


@dataclass
class Checkpoint:
    """A training's state on disk: plain arrays and JSON in one `.npz`, with no pickle."""

    state: State
    step: int = 0
    seconds: float = 0.0
    history: list[Measured] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        notes = {"step": self.step, "seconds": self.seconds, "history": self.history}
        with atomic(folder / FILE_NAME) as file:
            arrays = jax.tree.leaves(self.state)
            np.savez(file, *arrays, notes=json.dumps({"format": FORMAT, **notes}))


def resume(folder: Path, fresh: State) -> Checkpoint:
    """The last checkpoint in `folder`, or step 0 of `fresh`."""
    path = folder / FILE_NAME
    if not path.exists():
        return Checkpoint(fresh)
    leaves, structure = jax.tree.flatten(fresh)
    try:
        with path.open("rb") as file, np.load(file) as stored:
            notes = json.loads(stored["notes"].item())
            arrays = [stored[f"arr_{n}"] for n in range(len(leaves))]
    except (BadZipFile, EOFError, KeyError, ValueError):
        raise InputError(f"{path}: damaged; delete it to train from the start") from None
    check_format(path, notes.pop("format"), FORMAT)
    return Checkpoint(jax.tree.unflatten(structure, arrays), **notes)


def train(tasks: Sequence[PendingRun], side_by_side: int | None = None) -> Iterator[Outcome]:
    """Train each task's network, from its last checkpoint, and yield it when it is done."""
    if side_by_side is None:
        side_by_side = 1 if jax.default_backend() == "cpu" else NETWORKS_PER_ACCELERATOR
    alike: dict[object, list[PendingRun]] = defaultdict(list)
    for task in tasks:
        alike[task.settings.shape, task.settings.steps].append(task)
    with progress("training steps", sum(task.settings.steps for task in tasks)) as count:
        for group in alike.values():
            for first in range(0, len(group), side_by_side):
                yield from _train_together(group[first : first + side_by_side], count)


def _train_together(tasks: list[PendingRun], count: Callable[[int], None]) -> Iterator[Outcome]:
    shape, steps = tasks[0].settings.shape, tasks[0].settings.steps
    problems, fresh = zip(*(start(task.settings, task.seed) for task in tasks), strict=True)
    saved = [resume(task.folder, state) for task, state in zip(tasks, fresh, strict=True)]
    count(sum(checkpoint.step for checkpoint in saved))

    # After a kill the networks may stand at different steps. Those behind catch up first.
    while (step := min(checkpoint.step for checkpoint in saved)) < steps:
        behind = [n for n, checkpoint in enumerate(saved) if checkpoint.step == step]
        until = min(steps, step + STEPS_PER_CHECKPOINT)
        started = time.monotonic()
        states = [saved[n].state for n in behind]
        advanced = advance(shape, [problems[n] for n in behind], states, step, until)
        seconds = (time.monotonic() - started) / len(behind)
        for n, (state, loss) in zip(behind, advanced, strict=True):
            if not np.isfinite(loss):
                raise InputError(f"{tasks[n].folder}: training diverged before step {until}")
            history = saved[n].history
            if until % STEPS_PER_TEST == 0 or until == steps:
                accuracies = conflict_accuracies(tasks[n].settings, problems[n], state.weights)
                history = [*history, {"step": until, "loss": loss, "accuracies": accuracies}]
            saved[n] = Checkpoint(state, until, saved[n].seconds + seconds, history)
            saved[n].save(tasks[n].folder)
        count((until - step) * len(behind))

    for task, problem, checkpoint in zip(tasks, problems, saved, strict=True):
        result = _result(task.settings, problem, checkpoint)
        yield Outcome(task, result, checkpoint.seconds, jax.devices()[0].device_kind)


def _result(setup: Setup, problem: Problem, checkpoint: Checkpoint) -> dict[str, object]:
    weights = checkpoint.state.weights
    result: dict[str, object] = {
        "accuracies": conflict_accuracies(setup, problem, weights),
        "sinks": sink_percentages(setup, problem, weights),
        "history": checkpoint.history,
    }
    if setup.depth <= 2:  # the paper shows no deeper maps, and records must stay small
        example = next(sample_maps(setup, problem, weights))[0]
        result["example_maps"] = example.astype(float).round(3).tolist()
    return result
