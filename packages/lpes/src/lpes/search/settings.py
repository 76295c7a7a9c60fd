"""What one search is. Reading this imports neither torch nor NumPy, so `--help` may."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from posbias.settings import Settings

Curve = Literal["bezier", "linear", "step"]
Mode = Literal["fast", "faithful"]


class Strategy(Settings):
    """The paper does not give its population; these defaults are assumed."""

    optimiser: Literal["genetic", "gradient"] = "genetic"
    mode: Mode = "fast"
    curve: Curve = "bezier"
    points: int | None = Field(default=4, ge=2)  # None: a scale of its own for each layer
    plain_layers: NonNegativeInt = 2  # so many at the bottom are not scaled

    span: tuple[PositiveFloat, PositiveFloat] | None = None  # None: find the usable range first
    start: PositiveFloat | None = None  # None: the best uniform scale, or the span's middle
    try_no_scaling: bool = True

    examples: PositiveInt = 48
    # Of the answer first, in the middle and last.
    weights: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (1.0, 1.0, 1.0)

    first_population: int = Field(default=18, ge=2)
    kept: PositiveInt = 12
    mutants: PositiveInt = 16
    crossovers: NonNegativeInt = 4
    generations: NonNegativeInt = 20
    gradient_steps: PositiveInt = 200
    repeat: NonNegativeInt = 0  # another draw of the operators, on the same examples

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.span and not 0.01 <= self.span[0] <= self.span[1] - 0.01 <= 100:
            raise ValueError("the range of scales must rise by 0.01 or more, within 0.01 to 100")
        if not sum(self.weights):
            raise ValueError("one of the weights must be above 0")
        if self.first_population > self.kept + self.mutants + self.crossovers:
            raise ValueError("first_population cannot pass kept + mutants + crossovers")
        return self

    @property
    def candidates(self) -> int:
        return self.first_population + self.generations * (self.mutants + self.crossovers)
