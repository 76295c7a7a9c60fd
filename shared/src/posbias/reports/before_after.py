"""A model before and after a cure, on the same held-out questions."""

from dataclasses import dataclass
from functools import cached_property

from posbias.evaluation.intervals import FEWEST_QUESTIONS, Estimate
from posbias.evaluation.marks import Marks, contrast
from posbias.evaluation.scores import Scores, doubts
from posbias.reports.canvas import image_of_curves
from posbias.reports.text_tables import interval, signed


@dataclass(frozen=True)
class BeforeAfter:
    name: str  # of the model after, such as "trained"
    before: Scores
    after: Scores

    @cached_property
    def marks(self) -> list[Marks]:
        return [Marks.of(scores, scores.strictest) for scores in (self.before, self.after)]

    @cached_property
    def curves(self) -> dict[str, dict[int, Estimate]]:
        return {"base": self.marks[0].curve(), self.name: self.marks[1].curve()}

    @cached_property
    def gain(self) -> Estimate:
        """In the mean over positions."""
        return contrast(self.marks[1], self.marks[0])

    @property
    def is_better(self) -> bool:
        return self.gain.above_zero

    @property
    def words(self) -> str:
        sides = {"base": self.before, self.name: self.after}
        return self._finding + "".join(
            doubts(s, f"the {name} model's") for name, s in sides.items()
        )

    @property
    def _finding(self) -> str:
        gain, subject = self.gain, f"The {self.name} model"
        size = f"mean accuracy changes by {signed(gain.value, 1)} points"
        if self.before.questions < FEWEST_QUESTIONS and not (gain.above_zero or gain.below_zero):
            cause = "on too few held-out questions to tell from noise"
            return f"{subject} is not shown to beat the base model: {size}, {cause}."
        found = f"the base model on held-out questions: {size} {interval(gain, 1)}"
        if self.is_better:
            return f"{subject} beats {found}."
        finding = "worse" if gain.below_zero else "within noise"
        return f"{subject} does not beat {found}, which is {finding}."

    def verdict(self) -> dict[str, object]:
        questions = self.before.questions
        return {"beats_base": self.is_better, "questions": questions, "gain": self.gain._asdict()}

    def rows(self) -> list[dict[str, object]]:
        before, after = self.marks
        return before.rows(model="base") + after.rows(model=self.name)

    def table(self) -> str:
        """For a terminal."""
        before, after = self.curves.values()
        lines = [f"position    base{self.name:>9}  ({self.before.questions} held-out questions)"]
        lines += [f"{p:8}{before[p].value:8.1f}{after[p].value:9.1f}" for p in before]
        return "\n".join(lines)

    def image(self) -> str:
        return image_of_curves(self.curves)
