"""The fast network against the plain one, and both against a network in float64 PyTorch."""

import math
from functools import partial

import jax
import numpy as np
import pytest
import torch

from emergence_theory.network import plain
from emergence_theory.network.kernels import compiler_options
from emergence_theory.network.model import attention_maps, logits
from emergence_theory.network.sequences import draw
from emergence_theory.network.setup import BATCH, Setup
from emergence_theory.network.steps import advance, loss, start


def torch_bias(setup):
    kind, _, size = setup.mask.partition(":")
    bias = torch.full((17, 17), -math.inf, dtype=torch.float64)
    for i in range(17):
        for j in range(17):
            allowed = kind == "full" or j <= i
            if kind == "window":
                allowed = allowed and i - j < int(size)
            if kind == "prefix":
                allowed = allowed or j < int(size)
            if allowed:
                bias[i, j] = math.log(0.8 ** abs(i - j)) if setup.encoding == "decay" else 0
    return bias


def torch_network(weights, x, setup):
    angles = torch.tensor(
        [[t / 10_000 ** (d / 32) for d in range(32)] for t in range(17)], dtype=torch.float64
    )
    if setup.encoding == "sinusoidal":
        x = x + torch.view_as_real(torch.complex(angles.sin(), angles.cos())).flatten(1)
    maps = []
    for layer in weights.layers:
        q, k, v = x @ layer.query, x @ layer.key, x @ layer.value
        if setup.encoding == "rope":
            q, k = (torch.complex(*t.chunk(2, -1)) * torch.exp(1j * angles) for t in (q, k))
        maps.append(((q @ k.mH).real / 8 + torch_bias(setup)).softmax(-1))
        x = x + maps[-1] @ v if setup.residual else maps[-1] @ v
    x = x[:, -1]
    for number, (matrix, bias) in enumerate(weights.readout):
        x = x @ matrix + bias
        x = x.relu() if number < 3 else x
    return x, torch.stack(maps, 1)


def in_torch(tree):
    return jax.tree.map(lambda a: torch.tensor(np.array(a, float), requires_grad=True), tree)


def assert_close(ours, expected, tolerance=2e-4):
    expected = np.array(expected.tolist())
    assert np.abs(np.asarray(ours) - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize(
    ("depth", "residual", "encoding", "mask"),
    [
        (1, True, "rope", "causal"),
        (1, False, "decay", "full"),
        (2, True, "sinusoidal", "prefix:4"),
        (2, False, "decay", "window:5"),
        (2, True, "rope", "full"),
        (4, False, "rope", "causal"),
        (4, False, "none", "window:9"),
        (4, True, "decay", "causal"),
        (3, True, "rope", "prefix:2"),
    ],
)
def test_logits_maps_and_gradients_equal_the_plain_network(depth, residual, encoding, mask):
    setup = Setup(depth=depth, residual=residual, encoding=encoding, mask=mask)
    problem, state = start(setup, seed=depth)
    # Fresh weights attend almost uniformly, which would hide errors in the scores.
    weights = state.weights._replace(layers=jax.tree.map(lambda w: 2 * w, state.weights.layers))
    tokens = np.random.default_rng(0).normal(size=(6, 17, 64)).astype(np.float32)
    labels = np.arange(6)

    @partial(jax.jit, compiler_options=compiler_options())
    def fast(weights):
        given = problem.positions, setup.shape
        with jax.default_matmul_precision("float32"):
            gradient = jax.grad(loss)(weights, tokens, labels, *given)
            maps = attention_maps(weights, tokens, *given)
            return logits(weights, tokens, *given), maps, gradient

    def mean_loss(weights):
        return jax.vmap(partial(plain.loss, weights, setup=setup))(tokens, labels).mean()

    @partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})  # compiles sooner
    def as_written(weights):
        with jax.default_matmul_precision("float32"):
            scores, maps = jax.vmap(partial(plain.forward, weights, setup=setup))(tokens)
            return scores, maps, jax.grad(mean_loss)(weights)

    torch_weights = in_torch(weights)
    scores, maps = torch_network(torch_weights, in_torch(tokens), setup)
    torch.nn.functional.cross_entropy(scores, torch.tensor(labels)).backward()
    in_float64 = scores, maps, jax.tree.map(lambda w: w.grad, torch_weights)

    results = fast(weights), as_written(weights), in_float64
    for of_fast, of_plain, of_torch in zip(*map(jax.tree.leaves, results), strict=True):
        assert_close(of_fast, of_plain)
        assert_close(of_plain, of_torch)
    other = setup.model_copy(update={"encoding": "none" if encoding != "none" else "rope"})
    with pytest.raises(AssertionError):
        assert_close(results[0][0], torch_network(torch_weights, in_torch(tokens), other)[0])


def test_ten_steps_equal_pytorchs_adamw():
    setup = Setup(residual=True, data_scale="variance")
    problem, state = start(setup, seed=0)
    [(trained, mean_loss)] = advance(setup.shape, [problem], [state], 0, 10)

    weights, losses = in_torch(state.weights), []
    optimizer = torch.optim.AdamW(jax.tree.leaves(weights), lr=1e-3, weight_decay=1e-6)
    for step in range(10):
        key = jax.random.fold_in(problem.key, step)
        tokens, labels = draw(key, problem.world, problem.answers, BATCH)
        scores, _ = torch_network(weights, in_torch(tokens), setup)
        losses.append(torch.nn.functional.cross_entropy(scores, torch.tensor(labels.tolist())))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()

    assert mean_loss == pytest.approx(torch.stack(losses).mean().item(), abs=1e-5)
    for got, expected in zip(
        jax.tree.leaves(trained.weights), jax.tree.leaves(weights), strict=True
    ):
        assert_close(got, expected, tolerance=1e-3)
