"""The compiled training loop."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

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


def _steps(
    loss_of: Callable[..., Array], problem: Problem, state: State, first: Array, count: Array | int
) -> tuple[State, Array]:
    def step(taken: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
        (weights, optimizer), total = carried
        # A batch depends on the step's number alone, so a resumed run equals an unbroken one.
        key = jax.random.fold_in(problem.key, first + taken)
        tokens, labels = draw(key, problem.world, problem.answers, BATCH)
        value, gradient = jax.value_and_grad(loss_of)(weights, tokens, labels, problem.positions)
        updates, optimizer = OPTIMIZER.update(gradient, optimizer, weights)
        return State(optax.apply_updates(weights, updates), optimizer), total + value

    # Float32 means float32: a GPU would otherwise round the factors to ten bits.
    with jax.default_matmul_precision("float32"):
        state, total = jax.lax.fori_loop(0, count, step, (state, jnp.float32(0)))
    return state, total / count


def _flat_steps(
    loss_of: Callable[..., Array], problem: Problem, state: State, first: Array, count: int
) -> tuple[State, Array]:
    """With the weights in one vector, so that a GPU updates them all in one kernel."""
    vector, unravel = ravel_pytree(state.weights)
    flat = jax.tree.map(
        lambda x: ravel_pytree(x)[0] if isinstance(x, Weights) else x,
        state,
        is_leaf=lambda x: isinstance(x, Weights),
    )
    flat, mean = _steps(lambda w, *rest: loss_of(unravel(w), *rest), problem, flat, first, count)
    return jax.tree.map(lambda x: unravel(x) if x.shape == vector.shape else x, flat), mean


@cache
def _compiled(shape: Shape, stacked: bool) -> Callable[..., tuple[State, Array]]:
    function: Callable[..., tuple[State, Array]]
    function = partial(_flat_steps if shape.tiled else _steps, partial(loss, shape=shape))

    def side_by_side(
        problems: Problem, states: State, first: Array, count: int
    ) -> tuple[State, Array]:
        return jax.vmap(lambda *own: function(own[0], own[1], first, count))(problems, states)

    # Unless it knows the count beforehand, a GPU waits for the host after each step.
    return jax.jit(
        side_by_side if stacked else function,
        static_argnums=() if jax.default_backend() == "cpu" else (3,),
        compiler_options=compiler_options(),
    )


def advance(
    shape: Shape, problems: list[Problem], states: list[State], first: int, last: int
) -> list[tuple[State, float]]:
    """Take steps `first` to `last` − 1 of each network, side by side; also give its mean loss."""
    if len(problems) == 1:
        state, mean = _compiled(shape, False)(problems[0], states[0], first, last - first)
        return [(state, float(mean))]
    stacked = jax.tree.map(_stack, *zip(problems, states, strict=True))
    state, means = jax.device_get(_compiled(shape, True)(*stacked, first, last - first))
    return [(jax.tree.map(lambda x, n=n: x[n], state), float(m)) for n, m in enumerate(means)]


def _stack(*leaves: Array) -> Array | np.ndarray:
    """JAX would compile a program for each shape. But only it can stack random keys."""
    keys = jnp.issubdtype(leaves[0].dtype, jax.dtypes.prng_key)
    return jnp.stack(leaves) if keys else np.stack(leaves)
