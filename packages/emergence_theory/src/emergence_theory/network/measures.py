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
from emergence_theory.network.tiling import shape_on_device
from emergence_theory.sinks import sinks_by_row, sinks_by_sequence

TEST_BATCH = 250  # sequences from one random key
BATCHES_PER_ACCELERATOR = 40


def conflict_accuracies(setup: Setup, problem: Problem, weights: Weights) -> dict[str, list[float]]:
    """For each gap a-b of Figures 3 to 8, the accuracy with the answer at a, and with it at b."""
    weights = jax.device_put(weights)

    def accuracy(answer: int, rival: int) -> float:
        stream = 1 + answer * ITEMS + rival
        right = _on_test_set(_right_answers, setup, stream, weights, problem, answer, rival)
        return float(np.concatenate(list(right)).mean())

    pairs = {gap: [setup.places[name] for name in gap.split("-")] for gap in GAPS}
    return {gap: [accuracy(a, b), accuracy(b, a)] for gap, (a, b) in pairs.items()}


def sample_maps(setup: Setup, problem: Problem, weights: Weights) -> Iterator[np.ndarray]:
    """Attention on unbiased test sequences, in batches of [n, depth, TOKENS, TOKENS]."""
    return _on_test_set(_maps, setup, 0, weights, problem)


def sink_percentages(setup: Setup, problem: Problem, weights: Weights) -> dict[str, list[float]]:
    """Both sink measures, for each token."""
    mask = np.isfinite(problem.positions.bias)
    totals = sum(
        len(maps) * np.array([sinks_by_sequence(maps, mask), sinks_by_row(maps, mask)])
        for maps in sample_maps(setup, problem, weights)
    )
    by_sequence, by_row = np.round(totals / setup.test_sequences, 4).tolist()
    return {"by_sequence": by_sequence, "by_row": by_row}


def _on_test_set(
    function: Callable[..., Array], setup: Setup, stream: int, *given: object
) -> Iterator[np.ndarray]:
    """The sequences are the same however many batches a device takes at once."""
    total = setup.test_sequences
    at_once = 1 if jax.default_backend() == "cpu" else BATCHES_PER_ACCELERATOR
    compiled = _compiled(function, shape_on_device(setup))
    for first in range(0, total, at_once * TEST_BATCH):
        firsts = first + TEST_BATCH * np.arange(at_once)  # a batch's key is its first sequence's
        yield np.asarray(compiled(stream, firsts, *given))[: total - first]


@cache
def _compiled(function: Callable[..., Array], shape: Shape) -> Callable[..., Array]:
    def with_keys(
        stream: Array, firsts: Array, weights: Weights, problem: Problem, *rest: Array
    ) -> Array:
        key = jax.random.fold_in(problem.test_key, stream)
        keys = jax.vmap(partial(jax.random.fold_in, key))(firsts)
        with jax.default_matmul_precision("float32"):
            return function(shape, keys, weights, problem, *rest)

    return jax.jit(with_keys, compiler_options=compiler_options())


def _right_answers(
    shape: Shape, keys: Array, weights: Weights, problem: Problem, answer: Array, rival: Array
) -> Array:
    world = problem.test_world
    tokens, labels = _joined(lambda key: draw_conflict(key, world, answer, rival, TEST_BATCH), keys)
    return logits(weights, tokens, problem.positions, shape).argmax(-1) == labels


def _maps(shape: Shape, keys: Array, weights: Weights, problem: Problem) -> Array:
    world = problem.test_world
    tokens, _ = _joined(lambda key: draw(key, world, jnp.arange(ITEMS), TEST_BATCH), keys)
    return attention_maps(weights, tokens, problem.positions, shape)


def _joined(draw_batch: Callable[[Array], tuple[Array, Array]], keys: Array) -> list[Array]:
    return [part.reshape(-1, *part.shape[2:]) for part in jax.vmap(draw_batch)(keys)]
