"""The paper's genetic algorithm: PyGAD's loop and selection, with our mutation and crossover.

It holds no state worth saving. A seed fixes its path, so with the marks on record a resumed
search retraces its steps at no cost.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pygad

from lpes.curves import Points, RopeScales
from lpes.search.settings import Strategy
from lpes.search.space import Genome, Space

TRIES = 100  # to find a candidate not seen before; a small grid can run out
REPEATED = -1e9

_quiet = logging.Logger("pygad")  # it would log an InputError's traceback before raising it
_quiet.disabled = True


class Candidate(NamedTuple):
    generation: int
    points: Points
    scales: RopeScales


def evolve(
    space: Space,
    strategy: Strategy,
    start: float,
    standings: Callable[[Sequence[RopeScales]], list[float]],
    seed: int,
) -> list[Candidate]:
    """All candidates, each once. `standings` gets a generation's new ones together."""
    proposed: set[RopeScales] = set()
    scored: dict[RopeScales, Candidate] = {}

    def unseen(*moves: Callable[[], Genome]) -> Genome:
        for move in moves:
            for _ in range(TRIES):
                genome = move()
                if (scales := space.scales(genome)) not in proposed:
                    proposed.add(scales)
                    return genome
        return genome

    def fitness(ga: pygad.GA, genomes: np.ndarray, _: object) -> list[float]:
        rows: dict[int, RopeScales] = {}
        for row, genome in enumerate(genomes):
            if (scales := space.scales(genome)) not in scored:
                points = space.control_points(genome)
                scored[scales] = Candidate(ga.generations_completed, points, scales)
                rows[row] = scales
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
    first = [unseen(partial(space.uniform, scale)) for scale in starts]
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
    return list(scored.values())
