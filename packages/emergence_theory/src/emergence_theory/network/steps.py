"""The compiled training loop."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from emergence_theory.network.kernels import compiler_options
from emergence_theory.network.model import (
    Positions,
    Weights,
    initial_weights,
    logits,
    make_positions,
)
from emergence_theory.network.sequences import (
    World,
    draw,
    training_answers,
    training_world,
    unseen_world,
)
from emergence_theory.network.setup import BATCH, Setup, Shape

OPTIMIZER = optax.adamw(learning_rate=1e-3, weight_decay=1e-6)


class Problem(NamedTuple):
    """All that stays fixed while a network trains."""

    positions: Positions
    world: World
    answers: Array
    key: Array
    test_world: World
    test_key: Array


class State(NamedTuple):
    weights: Weights
    optimizer: optax.OptState


def start(setup: Setup, seed: int) -> tuple[Problem, State]:
    """One seed gives every setup the same classes and batches, so that seeds can be paired."""
    for_world, for_weights, for_test, for_keys = np.random.default_rng(seed).spawn(4)
    key, test_key = (jax.random.key(n, impl="philox4x32") for n in for_keys.integers(2**31, size=2))
    world = training_world(setup, for_world)
    test_world = unseen_world(setup, world, for_test)
    weights = initial_weights(setup.depth, for_weights)
    return (
        Problem(make_positions(setup), world, training_answers(setup), key, test_world, test_key),
        State(weights, OPTIMIZER.init(weights)),
    )


def loss(
    weights: Weights, tokens: Array, labels: Array, positions: Positions, shape: Shape
) -> Array:
    scores = logits(weights, tokens, positions, shape)
    return optax.softmax_cross_entropy(scores, jax.nn.one_hot(labels, scores.shape[-1])).mean()


def _advance(
    shape: Shape, problem: Problem, state: State, first: Array, last: Array
) -> tuple[State, Array]:
    def step(number: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
        (weights, optimizer), total = carried
        # A batch depends on the step's number alone, so a resumed run equals an unbroken one.
        key = jax.random.fold_in(problem.key, number)
        tokens, labels = draw(key, problem.world, problem.answers, BATCH)
        value, gradient = jax.value_and_grad(loss)(
            weights, tokens, labels, problem.positions, shape
        )
        updates, optimizer = OPTIMIZER.update(gradient, optimizer, weights)
        return State(optax.apply_updates(weights, updates), optimizer), total + value

    # Float32 means float32: a GPU would otherwise round the factors to ten bits.
    with jax.default_matmul_precision("float32"):
        state, total = jax.lax.fori_loop(first, last, step, (state, jnp.float32(0)))
    return state, total / (last - first)


@cache
def _compiled(shape: Shape, stacked: bool) -> Callable[..., tuple[State, Array]]:
    function: Callable[..., tuple[State, Array]] = partial(_advance, shape)
    if stacked:
        function = jax.vmap(function, in_axes=(0, 0, None, None))
    return jax.jit(function, compiler_options=compiler_options())


def advance(
    shape: Shape, problems: list[Problem], states: list[State], first: int, last: int
) -> list[tuple[State, float]]:
    """Take steps `first` to `last` − 1 of each network, side by side; also give its mean loss."""
    if len(problems) == 1:
        state, mean = _compiled(shape, False)(problems[0], states[0], first, last)
        return [(state, float(mean))]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *zip(problems, states, strict=True))
    state, means = jax.device_get(_compiled(shape, True)(*stacked, first, last))
    return [(jax.tree.map(lambda x, n=n: x[n], state), float(m)) for n, m in enumerate(means)]
