"""Give the most promising item the position where this model does best, and so on down."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import PositiveInt

from posbias.cures.cure import Cure, Fitted
from posbias.cures.ranking import ranked
from posbias.evaluation import costs
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.tasks.prompts import Prompt

if TYPE_CHECKING:
    from posbias.models.subject import Subject
    from posbias.tasks.task import Task


class Reorder(Cure):
    complexity = 3

    examples: PositiveInt = 48  # questions of the search split

    def fit(self, subject: "Subject", task: "Task", folder: Path, seed: int) -> dict[str, Any]:
        from posbias.evaluation.evaluate import evaluate_into
        from posbias.evaluation.trials import Trials

        prompt = next(iter(Trials(task, seed, "search", subject))).parts
        if (kept := len(subject.rewrite(prompt).items)) < 2:
            return {"items": kept, "depths": [0], "accuracy": [0]}
        if kept < task.items:  # an earlier cure drops some, and the order is of those that stay
            subject, task = replace(subject, rewrites=()), task.changed(items=kept, positions=None)
        sweep = task.changed(limit=self.examples, as_retrieved=False)
        curve = evaluate_into(folder, subject, sweep, "search", seed).curve("guarded")
        depths = [(position - 1) / (task.items - 1) for position in curve]
        accuracy = [estimate.value for estimate in curve.values()]
        return {"items": task.items, "depths": depths, "accuracy": accuracy}

    def apply(self, subject: "Subject", fitted: Fitted) -> "Subject":
        return subject.rewritten(partial(reordered, ranked, fitted.result))

    def advice(self, fitted: Fitted) -> str:
        places = ", ".join(str(n + 1) for n in best_places(fitted.result, fitted.result["items"]))
        return f"Put the items, from the best one down, at positions {places}." * ("," in places)

    def work(self, sweep: Sweep) -> Work:
        return costs.sweep_work(sweep.changed(limit=self.examples, as_retrieved=False))


def best_places(curve: dict[str, Any], items: int) -> list[int]:
    """Indices, the best first. Between measured depths, accuracy is taken to lie on a line."""
    accuracy = np.interp(np.linspace(0, 1, items), curve["depths"], curve["accuracy"])
    return np.argsort(-accuracy.round(6), kind="stable").tolist()


def reordered(
    rank: Callable[[Prompt], Sequence[int]], curve: dict[str, Any], prompt: Prompt
) -> Prompt:
    item_at = dict(zip(best_places(curve, len(prompt.items)), rank(prompt), strict=True))
    items = tuple(prompt.items[item_at[place]] for place in sorted(item_at))
    return replace(prompt, items=items, is_ranked=False)
