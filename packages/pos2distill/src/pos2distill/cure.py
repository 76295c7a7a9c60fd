"""Pos2Distill's two trainings, and plain fine-tuning on the same questions, as cures."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import field_validator

from pos2distill.r2.settings import HopSweep
from pos2distill.settings import R1, R2, R1Teaching, R2Teaching, Teaching
from pos2distill.teacher import MOST_TRIES
from posbias.cures.cure import Cure, Fitted
from posbias.evaluation import costs
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.experiments.runs.run import Compute, PendingRun
from posbias.training.recipe import MODEL, Notes

if TYPE_CHECKING:
    from posbias.models.subject import Subject
    from posbias.tasks.task import Task

ASKED = 1.5  # assumed questions, for each that the teacher gets right


class _Training(Cure):
    needs = "model"
    files = (MODEL,)

    teaching: Teaching

    def obstacle(self, subject: "Subject") -> str | None:
        if subject.patches or subject.rewrites:
            return "a training must come before the cures that change the model or its prompts"
        return super().obstacle(subject)

    def apply(self, subject: "Subject", fitted: Fitted) -> "Subject":
        return subject.with_weights(fitted.folder / MODEL)

    def _train(self, plan: R1 | R2, subject: "Subject", folder: Path, seed: int) -> Notes:
        """With a ZeRO stage, this starts a rank on each GPU."""
        from pos2distill.training import learn_in_run
        from posbias.experiments.runs.launching import trained

        task = plan.task.changed(model=subject.source.model, revision=subject.source.revision)
        plan = plan.changed(task=task)
        compute = Compute(device=subject.devices, nodes=subject.nodes)
        run = PendingRun(plan, seed, folder, compute=compute)
        return trained(run, self.teaching.recipe, learn_in_run)

    def _work(self, task: Sweep, tokens: tuple[int, int], anchor: bool, align: bool) -> Work:
        """`tokens` are those of a prompt and of its response. Alignment reads a batch first."""
        teaching, recipe, (prompt, response) = self.teaching, self.teaching.recipe, tokens
        asked = ASKED * teaching.questions
        steps = recipe.total_steps(teaching.questions * (teaching.k + anchor))
        seen = steps * recipe.batch_size
        return costs.work_on(
            task,
            read=(asked + seen * align) * prompt,
            generated=asked * response,
            trained=seen * (prompt + response),
            longest=prompt + response,
            recipe=recipe,
            steps=steps,
            read_by_teacher=asked * prompt,
        )


class Pos2Distill(_Training):
    """R1: at bad positions, learn the model's own distribution from its best one."""

    complexity: ClassVar[int | None] = 40

    teaching: R1Teaching = R1Teaching()

    def fit(self, subject: "Subject", task: "Task", folder: Path, seed: int) -> Notes:
        return self._train(
            R1(task=Sweep.of(subject, task), teaching=self.teaching), subject, folder, seed
        )

    def work(self, sweep: Sweep) -> Work:
        tokens = costs.prompt_tokens(sweep), int(costs.answering(sweep, 1).generated)
        return self._work(sweep, tokens, self.teaching.anchor > 0, self.teaching.align)

    def check(self, sweep: Sweep, data: Path | None) -> None:
        from posbias.experiments.runs.checking import check_sweep

        check_sweep(sweep.changed(limit=MOST_TRIES * self.teaching.questions), data, "train")


class SFT(Pos2Distill):
    """R1's prompts but for the teacher's own, with the gold answer as their target."""

    complexity: ClassVar[int | None] = 30
    anchor: ClassVar[float] = 0

    teaching: R1Teaching = R1Teaching(target="gold", align=False, anchor=0)

    @field_validator("teaching")
    @classmethod
    def _on_gold_answers(cls, teaching: R1Teaching) -> R1Teaching:
        return teaching.changed(target="gold", align=False, anchor=cls.anchor)


class AnchoredSFT(SFT):
    """SFT that also trains at the teacher's position, and so sees every prompt that R1 does."""

    label = "Anchored SFT"
    complexity = 35
    anchor = 1

    teaching: R1Teaching = R1Teaching(target="gold", align=False)


class Pos2DistillR2(_Training):
    """With the hops scattered, learn the model's own chain of thought from their best placement."""

    label = "Pos2Distill-R2"
    complexity = None

    hops: HopSweep  # its own questions, whatever it is tested on
    teaching: R2Teaching = R2Teaching()

    def fit(self, subject: "Subject", task: "Task", folder: Path, seed: int) -> Notes:
        return self._train(R2(task=self.hops, teaching=self.teaching), subject, folder, seed)

    def fitting_task(self, sweep: Sweep) -> Sweep:
        return sweep.model_alone

    def work(self, sweep: Sweep) -> Work:
        return self._work(sweep, self.hops.assumed_tokens, anchor=False, align=False)

    def check(self, sweep: Sweep, data: Path | None) -> None:
        from pos2distill.runs.reasoning import check_hops

        check_hops(self.hops.changed(limit=MOST_TRIES * self.teaching.questions), data, "train")
