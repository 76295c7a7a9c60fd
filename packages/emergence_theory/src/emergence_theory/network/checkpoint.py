"""A training's state on disk: plain arrays and JSON in one `.npz`, with no pickle."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict
from zipfile import BadZipFile

import jax
import numpy as np

from emergence_theory.network.steps import State
from posbias.errors import InputError
from posbias.files import atomic, check_format

FORMAT = 1
FILE_NAME = "checkpoint.npz"


class Measured(TypedDict):
    """A test in the course of a training."""

    step: int
    loss: float
    accuracies: Mapping[str, Sequence[float]]  # by gap


@dataclass
class Checkpoint:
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
