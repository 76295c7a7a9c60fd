"""LPES as a cure: search a curve of RoPE scales over the layers, and apply it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from lpes.curves import RopeScales, stretched
from lpes.search.settings import Strategy
from posbias.cures.cure import Fitted, ScalesCure
from posbias.evaluation import costs
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work

if TYPE_CHECKING:
    from posbias.models.subject import Subject
    from posbias.tasks.task import Task

SEARCH_GPUS = 4  # as in the paper
FAST_SHARE = 0.17  # of the faithful mode's questions, at most


class LPES(ScalesCure):
    complexity = 20

    strategy: Strategy = Strategy()

    def obstacle(self, subject: "Subject") -> str | None:
        if cause := super().obstacle(subject):
            return cause
        scaled = max(0, subject.layers - self.strategy.plain_layers)
        if scaled < (points := self.strategy.points or 2):
            return f"{points} control points need as many scaled layers; there are {scaled}"
        return None

    def fit(
        self, subject: "Subject", task: "Task", folder: Path, seed: int
    ) -> dict[str, JsonValue]:
        from lpes.search.run import run_search

        return run_search(subject, task, self.strategy, folder, seed).model_dump(mode="json")

    def scales(self, subject: "Subject", fitted: Fitted) -> RopeScales:
        """The paper's s(l): layer l divides the positions of its queries and keys by it.

        The subject may be deeper or shallower than the model that was searched.
        """
        return stretched(fitted.result["scales"], self.strategy.plain_layers, subject.layers)

    def apply(self, subject: "Subject", fitted: Fitted) -> "Subject":
        rope_scales = self.scales(subject, fitted)
        found = {"scales": rope_scales, "generation": fitted.result["generation"]}
        return replace(subject.scaled(rope_scales), reported=found)

    def work(self, sweep: Sweep) -> Work:
        strategy = self.strategy
        if strategy.optimiser == "gradient":
            tokens = 3 * strategy.gradient_steps * costs.prompt_tokens(sweep)
            return costs.work_on(sweep, trained=tokens)
        prompts = 3 * strategy.examples * strategy.candidates
        if strategy.mode == "fast":
            return replace(costs.answering(sweep, FAST_SHARE * prompts), generated=0)
        return replace(costs.answering(sweep, prompts), gpus=SEARCH_GPUS)

    def check(self, sweep: Sweep, data: Path | None) -> None:
        from posbias.experiments.runs.checking import check_sweep

        check_sweep(sweep.changed(limit=self.strategy.examples), data, "search")
