"""The grid of control points, and the moves on it that keep their layers in order."""

from dataclasses import dataclass
from math import ceil, floor, log

import numpy as np
from numpy.random import RandomState

from lpes.curves import DIGITS, Curve, Points, RopeScales, scales_through

# The paper's grid has 30 steps of 0.05, and a point moves by at most 0.3.
GRID_STEPS = 30
FARTHEST_MOVE = 6
MUTATION_RATE = 0.4
STEP_SIZES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.025, 0.05, 0.1)

Genome = np.ndarray  # whole numbers: the points' layers, then their levels


@dataclass(frozen=True)
class Space:
    """A level k stands for the scale 1 + k · step. The outer points keep their layers."""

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
        low, high = (round((scale - 1) / self.step, 6) for scale in (self.low, self.high))
        return ceil(low), floor(high)

    def uniform(self, scale: float) -> Genome:
        layers = np.linspace(self.first_layer, self.last_layer, self.points).round().astype(int)
        return np.concatenate([layers, np.full(self.points, round((scale - 1) / self.step))])

    def control_points(self, genome: Genome) -> Points:
        layers, levels = genome.reshape(2, -1).tolist()
        return [(x, round(1 + k * self.step, DIGITS)) for x, k in zip(layers, levels, strict=True)]

    def scales(self, genome: Genome) -> RopeScales:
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
