"""The section `where_is_answer` of a scale's file."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from posbias.experiments.runs.stand_ins import with_lora
from posbias.models.interface import Source
from posbias.settings import Settings
from posbias.training.recipe import Recipe
from where_is_answer.settings import DROPOUT, PAPER_RECIPE, Asking, Data, Scratch, Style


class ModelAndData(Asking):
    """A model with its data, and how it is trained and asked."""

    start: Source | Scratch
    data: Data
    recipe: Recipe = PAPER_RECIPE
    dropout: float = Field(default=DROPOUT, gt=0, lt=1)  # of the recipe Attn Drop
    wording: Style = "model"
    seeds: tuple[NonNegativeInt, ...] = Field(default=(0, 1, 2), min_length=1)

    @model_validator(mode="after")
    def _has_titles(self) -> Self:
        if self.binding and not (
            self.data.films and max(self.data.films.val, self.data.films.test) > 1
        ):
            raise ValueError("binding needs films as the data, and at least two to ask about")
        return self


class Scope(Settings):
    """What one table runs on."""

    subjects: dict[str, ModelAndData] = Field(min_length=1)  # by the name that the rows show
    recipes: tuple[str, ...] | None = None  # None: all of the table's
    sizes: tuple[PositiveFloat, ...] | None = None  # what the table varies; None: the paper's


class Config(Settings):
    stand_in: ClassVar[str] = "LoRA"

    scope: str  # for the report
    tables: dict[str, Scope]
    split: Literal["val", "test"] = "test"  # choose settings on "val"
    # The model that writes Table E's paraphrases, or a file of them.
    paraphrases: Source | str | None = None
    paraphrase_tokens: PositiveInt = 512
    few_jobs: bool = False  # for runs so short that starting Python counts

    def with_stand_ins(self) -> Self:
        """A model from scratch has nothing to adapt, and so keeps its recipe."""
        tables = {}
        for name, scope in self.tables.items():
            adapted = {
                label: subject.changed(recipe=with_lora(subject.recipe))
                for label, subject in scope.subjects.items()
                if isinstance(subject.start, Source)
            }
            tables[name] = scope.changed(subjects=scope.subjects | adapted)
        return self.changed(scope=f"LoRA, in place of the training of: {self.scope}", tables=tables)

    def on_model(self, model: str) -> Self:
        """Each table with the data and the recipe of its first subject."""
        label, tables = Path(model).name, {}
        for name, scope in self.tables.items():
            first = next(iter(scope.subjects.values()))
            start = Source(model=model, dtype=getattr(first.start, "dtype", "float32"))
            tables[name] = scope.changed(subjects={label: first.changed(start=start)})
        return self.changed(scope=f"{label}, in place of the model of: {self.scope}", tables=tables)
