"""The paper's genetic algorithm: PyGAD's loop and selection, with our mutation and crossover.

It holds no state worth saving. A seed fixes its path, so with the marks on record a resumed
search retraces its steps at no cost.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil, floor, log

import numpy as np
import pygad
from numpy.random import RandomState

from lpes.curves import DIGITS, ControlPoints, RopeScales, scales_through
from lpes.search.settings import Curve, Strategy

# The paper's grid has 30 steps of 0.05, and a point moves by at most 0.3.
GRID_STEPS = 30
FARTHEST_MOVE = 6
MUTATION_RATE = 0.4
STEP_SIZES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.025, 0.05, 0.1)

TRIES = 100  # to find a candidate not seen before; a small grid can run out
REPEATED = -1e9

_quiet = logging.Logger("pygad")  # it would log an InputError's traceback before raising it
_quiet.disabled = True

Genome = np.ndarray  # whole numbers: the points' layers, then their levels


@dataclass(frozen=True)
class Space:
    """The grid of control points, and the moves on it that keep their layers in order.

    A level k stands for the scale 1 + k · step. The outer points keep their layers.
    """

    first_layer: int
    last_layer: int
    points: int
    curve: Curve
    low: float
    high: float

    @property
    def step(self) -> float:
        return min(STEP_SIZES, key=lambda s: abs(log(s * GRID_STEPS / (self.high - self.low))))

    @property
    def levels(self) -> tuple[int, int]:
        low, high = (round((rope_scale - 1) / self.step, 6) for rope_scale in (self.low, self.high))
        return ceil(low), floor(high)

    def uniform(self, rope_scale: float) -> Genome:
        layers = np.linspace(self.first_layer, self.last_layer, self.points).round().astype(int)
        return np.concatenate([layers, np.full(self.points, round((rope_scale - 1) / self.step))])

    def control_points(self, genome: Genome) -> ControlPoints:
        layers, levels = genome.reshape(2, -1).tolist()
        return [(x, round(1 + k * self.step, DIGITS)) for x, k in zip(layers, levels, strict=True)]

    def rope_scales(self, genome: Genome) -> RopeScales:
        return scales_through(self.control_points(genome), self.curve)

    def mutate(self, genome: Genome, random: RandomState) -> Genome:
        """The paper's mutation: a point moves a limited way, and stays between its neighbours."""
        layers, levels = mutant = genome.reshape(2, -1).copy()
        lowest, highest = self.levels
        levels[:] = levels.clip(lowest, highest)  # no scaling may lie outside the range
        for n in np.flatnonzero(random.random(self.points) < MUTATION_RATE):
            if 0 < n < self.points - 1:
                layers[n] = random.randint(layers[n - 1] + 1, layers[n + 1])
            low, high = levels[n] - FARTHEST_MOVE, levels[n] + FARTHEST_MOVE
            levels[n] = random.randint(max(low, lowest), min(high, highest) + 1)
        return mutant.ravel()

    def cross(self, lower: Genome, upper: Genome, random: RandomState) -> Genome:
        """The paper's crossover: one's lower points and the other's upper ones, still in order."""
        lower, upper = lower.reshape(2, -1), upper.reshape(2, -1)
        cut = random.choice(np.flatnonzero(lower[0, :-1] < upper[0, 1:]) + 1)
        child = np.hstack([lower[:, :cut], upper[:, cut:]])
        child[1] = child[1].clip(*self.levels)
        return child.ravel()


def evolve(
    space: Space,
    strategy: Strategy,
    start: float,
    standings: Callable[[Sequence[RopeScales]], list[float]],
    seed: int,
) -> dict[RopeScales, tuple[int, ControlPoints]]:
    """Each candidate's generation and points. `standings` gets a generation's new ones together."""
    proposed: set[RopeScales] = set()
    scored: dict[RopeScales, tuple[int, ControlPoints]] = {}

    def unseen(*moves: Callable[[], Genome]) -> Genome:
        for move in moves:
            for _ in range(TRIES):
                genome = move()
                if (rope_scales := space.rope_scales(genome)) not in proposed:
                    proposed.add(rope_scales)
                    return genome
        return genome

    def fitness(ga: pygad.GA, genomes: np.ndarray, _: object) -> list[float]:
        rows: dict[int, RopeScales] = {}
        for row, genome in enumerate(genomes):
            if (rope_scales := space.rope_scales(genome)) not in scored:
                scored[rope_scales] = ga.generations_completed, space.control_points(genome)
                rows[row] = rope_scales
        found = dict(zip(rows, standings(list(rows.values())), strict=True))
        return [found.get(row, REPEATED) for row in range(len(genomes))]

    def crossover(parents: np.ndarray, size: tuple[int, int], ga: pygad.GA) -> np.ndarray:
        """The children, then copies of parents for `mutation` to work on."""
        random = ga.numpy_random_generator

        def cross() -> Genome:
            lower, upper = parents[random.randint(len(parents), size=2)]
            return space.cross(lower, upper, random)

        children = [
            unseen(cross, lambda: space.mutate(cross(), random)) for _ in range(strategy.crossovers)
        ]
        return np.array([*children, *parents[random.randint(len(parents), size=strategy.mutants)]])

    def mutation(offspring: np.ndarray, ga: pygad.GA) -> np.ndarray:
        for genome in offspring[strategy.crossovers :]:
            genome[:] = unseen(partial(space.mutate, genome, ga.numpy_random_generator))
        return offspring

    first_seed, later_seed = np.random.SeedSequence([seed, strategy.repeat]).generate_state(2)
    starts = dict.fromkeys([1.0] * strategy.try_no_scaling + [start])
    first = [unseen(partial(space.uniform, rope_scale)) for rope_scale in starts]
    mutant = partial(space.mutate, first[-1], np.random.RandomState(first_seed))
    first += [unseen(mutant) for _ in range(strategy.first_population - len(first))]

    size = strategy.kept + strategy.mutants + strategy.crossovers
    pygad.GA(
        initial_population=first + first[-1:] * (size - len(first)),  # PyGAD's size is fixed
        gene_type=int,
        num_generations=strategy.generations,
        fitness_func=fitness,
        fitness_batch_size=size,
        num_parents_mating=strategy.kept,
        keep_elitism=strategy.kept,
        keep_parents=0,
        crossover_type=crossover,
        mutation_type=mutation,
        random_seed=int(later_seed),
        suppress_warnings=True,
        logger=_quiet,
    ).run()
    return scored
