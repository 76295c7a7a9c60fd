"""One RoPE scale for all layers, chosen on the search split. It is the control for LPES."""

from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt

from posbias.cures.cure import Fitted, ScalesCure
from posbias.evaluation import costs
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.marks import Marks
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.models.subject import Subject
from posbias.tasks.task import Task


class UniformScale(ScalesCure):
    label = "Uniform scale"
    complexity = 15

    examples: PositiveInt = 48  # questions of the search split
    # Of equally good ones, the earlier is taken.
    candidates: tuple[PositiveFloat, ...] = Field(
        (1, 0.85, 1.2, 0.7, 1.5, 0.6, 2, 0.5), min_length=1
    )

    def fit(self, subject: Subject, task: Task, folder: Path, seed: int) -> dict[str, Any]:
        """By accuracy with the answer first, in the middle and last, as LPES's fitness is."""
        asked = task.changed(limit=self.examples, positions=(1, task.items // 2 + 1, task.items))
        accuracy = {}
        for scale in self.candidates:
            scaled = subject.scaled([scale] * subject.layers)
            scores = evaluate_into(folder / str(scale), scaled, asked, "search", seed)
            accuracy[scale] = float(Marks.of(scores, "guarded").values.mean())
        return {"scale": max(accuracy, key=accuracy.__getitem__), "accuracy": accuracy}

    def scales(self, subject: Subject, fitted: Fitted) -> list[float]:
        return [fitted.result["scale"]] * subject.layers

    def advice(self, fitted: Fitted) -> str:
        return f"Divide every RoPE position by {fitted.result['scale']:g}."

    def work(self, sweep: Sweep) -> Work:
        return costs.answering(sweep, 3 * self.examples * len(self.candidates))
