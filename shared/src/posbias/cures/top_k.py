"""Keep only the k most promising items, which also makes answers cheaper."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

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

SIZES = (1, 2, 3, 5, 10, 20, 50)


class TopK(Cure):
    label = "Top-k"
    complexity = 2

    examples: PositiveInt = 48  # questions of the search split
    keep: PositiveInt | None = None  # so many items. None: the number that does best

    def fit(self, subject: Subject, task: Task, folder: Path, seed: int) -> dict[str, Any]:
        """The smallest k of the best accuracy. Outside a log, the gold starts in the middle."""
        middle = None if task.settings.as_retrieved else (task.items // 2 + 1,)
        asked = task.changed(limit=self.examples, positions=middle)
        trusts_order = subject.rewrite(longest_prompt(subject, asked, seed)).is_ranked
        if self.keep:
            return {"k": self.keep, TRUSTS_ORDER: trusts_order}
        accuracy = {}
        for k in [*(size for size in SIZES if size < task.items), task.items]:
            shortened = subject.rewritten(partial(_top, k, trusts_order))
            scores = evaluate_into(folder / str(k), shortened, asked, "search", seed)
            accuracy[k] = next(iter(scores.curve("guarded").values())).value
        best = max(accuracy, key=accuracy.__getitem__)
        return {"k": best, "accuracy": accuracy, TRUSTS_ORDER: trusts_order}

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        trusts_order = fitted.result.get(TRUSTS_ORDER, True)
        return subject.rewritten(partial(_top, fitted.result["k"], trusts_order))

    def advice(self, fitted: Fitted) -> str:
        return f"Keep only the best {fitted.result['k']} of the items, in their order."

    def work(self, sweep: Sweep) -> Work:
        if self.keep:
            return costs.answering(sweep, 0)
        items = costs.item_count(sweep)
        return costs.answering(
            sweep, self.examples * (1 + sum(k / items for k in SIZES if k < items))
        )


def _top(k: int, trusts_order: bool, prompt: Prompt) -> Prompt:
    best = ranked(prompt, trusts_order)[:k]
    return replace(prompt, items=tuple(prompt.items[n] for n in sorted(best)))
