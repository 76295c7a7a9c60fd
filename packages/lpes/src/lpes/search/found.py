"""What a search leaves: small enough to publish."""

from pydantic import BaseModel

from lpes.curves import RopeScales


class Tried(BaseModel):
    generation: int
    points: list[tuple[int, float]]
    questions: int  # that it was scored on
    fitness: float | None  # on the questions that all but the dropped ones got


class Found(BaseModel):
    scales: RopeScales
    span: tuple[float, float]
    examples: int
    device_seconds: float

    # Of a genetic search.
    points: list[tuple[int, float]] = []
    generation: int | None = None  # in which the winner appeared
    best_curved: RopeScales | None = None  # the best whose scaled layers differ from each other
    tried: list[Tried] = []

    losses: list[float] = []  # of gradient descent

    def best_by_generation(self) -> list[float]:
        generations = range(self.tried[-1].generation + 1) if self.tried else ()
        kept = [(t.generation, t.fitness) for t in self.tried if t.fitness is not None]
        return [max(fitness for g, fitness in kept if g <= now) for now in generations]
