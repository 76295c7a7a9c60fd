"""What is measured on a trained network: the three gaps, and attention sinks."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emergence_theory.network.kernels import compiler_options
from emergence_theory.network.model import Weights, attention_maps, logits
from emergence_theory.network.sequences import draw, draw_conflict
from emergence_theory.network.setup import GAPS, ITEMS, Setup, Shape
from emergence_theory.network.steps import Problem
from emergence_theory.sinks import sinks_by_row, sinks_by_sequence

TEST_BATCH = 250


def conflict_accuracies(setup: Setup, problem: Problem, weights: Weights) -> dict[str, list[float]]:
    """For each gap a-b of Figures 3 to 8, the accuracy with the answer at a, and with it at b."""
    score = _compiled(_right_answers, setup.shape)

    def accuracy(answer: int, rival: int) -> float:
        batches = _batches(problem, 1 + answer * ITEMS + rival, setup.test_sequences)
        right = [np.asarray(score(weights, problem, key, answer, rival))[:n] for key, n in batches]
        return float(np.concatenate(right).mean())

    pairs = {gap: [setup.places[name] for name in gap.split("-")] for gap in GAPS}
    return {gap: [accuracy(a, b), accuracy(b, a)] for gap, (a, b) in pairs.items()}


def sample_maps(setup: Setup, problem: Problem, weights: Weights) -> Iterator[np.ndarray]:
    """Attention on unbiased test sequences, in batches of [n, depth, TOKENS, TOKENS]."""
    for key, count in _batches(problem, 0, setup.test_sequences):
        yield np.asarray(_compiled(_maps, setup.shape)(weights, problem, key))[:count]


def sink_percentages(setup: Setup, problem: Problem, weights: Weights) -> dict[str, list[float]]:
    """Both sink measures, for each token."""
    mask = np.isfinite(problem.positions.bias)
    totals = sum(
        len(maps) * np.array([sinks_by_sequence(maps, mask), sinks_by_row(maps, mask)])
        for maps in sample_maps(setup, problem, weights)
    )
    by_sequence, by_row = np.round(totals / setup.test_sequences, 4).tolist()
    return {"by_sequence": by_sequence, "by_row": by_row}


def _batches(problem: Problem, stream: int, total: int) -> Iterator[tuple[Array, int]]:
    """A key for each batch, and how many of the batch's sequences are wanted."""
    key = jax.random.fold_in(problem.test_key, stream)
    for first in range(0, total, TEST_BATCH):
        yield jax.random.fold_in(key, first), min(TEST_BATCH, total - first)


def _right_answers(
    shape: Shape, weights: Weights, problem: Problem, key: Array, answer: Array, rival: Array
) -> Array:
    tokens, labels = draw_conflict(key, problem.test_world, answer, rival, TEST_BATCH)
    with jax.default_matmul_precision("float32"):
        return logits(weights, tokens, problem.positions, shape).argmax(-1) == labels


def _maps(shape: Shape, weights: Weights, problem: Problem, key: Array) -> Array:
    tokens, _ = draw(key, problem.test_world, jnp.arange(ITEMS), TEST_BATCH)
    with jax.default_matmul_precision("float32"):
        return attention_maps(weights, tokens, problem.positions, shape)


@cache
def _compiled(function: Callable[..., Array], shape: Shape) -> Callable[..., Array]:
    return jax.jit(partial(function, shape), compiler_options=compiler_options())
