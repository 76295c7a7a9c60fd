"""Give the most promising item the position where this model does best, and so on down."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from posbias.cures.cure import Cure, Fitted
from posbias.cures.ranking import TRUSTS_ORDER, longest_prompt, ranked
from posbias.evaluation import costs
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.models.subject import Subject
from posbias.tasks.prompts import Prompt
from posbias.tasks.task import Task


class Reorder(Cure):
    complexity = 3

    examples: PositiveInt = 48  # questions of the search split

    def fit(self, subject: Subject, task: Task, folder: Path, seed: int) -> dict[str, Any]:
        whole = longest_prompt(subject, task, seed)
        prompt = subject.rewrite(whole)
        if (kept := len(prompt.items)) < 2:
            return {"items": kept, "depths": [0], "accuracy": [0], TRUSTS_ORDER: prompt.is_ranked}
        if kept < len(whole.items):  # an earlier cure drops some, and the order is of the rest
            subject = replace(subject, rewrites=())
            task = task.changed(items=kept, positions=None)
        sweep = task.changed(limit=self.examples, as_retrieved=False)
        curve = evaluate_into(folder, subject, sweep, "search", seed).curve("guarded")
        depths = [(position - 1) / (task.items - 1) for position in curve]
        accuracy = [estimate.value for estimate in curve.values()]
        return {
            "items": task.items,
            "depths": depths,
            "accuracy": accuracy,
            TRUSTS_ORDER: prompt.is_ranked,
        }

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        rank = partial(ranked, trusts_order=fitted.result.get(TRUSTS_ORDER, True))
        return subject.rewritten(partial(reordered, rank, fitted.result))

    def advice(self, fitted: Fitted) -> str:
        if (items := fitted.result["items"]) < 2:
            return ""
        places = ", ".join(str(n + 1) for n in best_places(fitted.result, items))
        return f"Put the items, from the best one down, at positions {places}."

    def work(self, sweep: Sweep) -> Work:
        return costs.sweep_work(sweep.changed(limit=self.examples, as_retrieved=False))


def best_places(curve: dict[str, Any], items: int) -> list[int]:
    """Indices, the best first. Between measured depths, accuracy is taken to lie on a line."""
    depths = np.linspace(0, 1, items)
    accuracy = np.interp(depths, curve["depths"], curve["accuracy"]).round(6)
    if items == curve["items"]:
        return np.argsort(-accuracy, kind="stable").tolist()
    # At another length the edge of a good stretch may have moved: a model that read the last 3
    # of 10 may read only the last 3 of 20. So of equal places, the farthest from a worse one leads.
    distance = np.abs(depths[:, None] - depths)
    is_worse = accuracy < accuracy[:, None]
    margin = np.where(is_worse, distance, np.inf).min(axis=1, initial=np.inf).round(6)
    return np.lexsort((-margin, -accuracy)).tolist()


def reordered(
    rank: Callable[[Prompt], Sequence[int]], curve: dict[str, Any], prompt: Prompt
) -> Prompt:
    item_at = dict(zip(best_places(curve, len(prompt.items)), rank(prompt), strict=True))
    items = tuple(prompt.items[item_at[place]] for place in sorted(item_at))
    return replace(prompt, items=items, is_ranked=False)
