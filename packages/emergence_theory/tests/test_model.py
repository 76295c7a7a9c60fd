"""The rearranged network against the paper's equations, written out in float64 PyTorch."""

import math
from functools import partial

import jax
import numpy as np
import pytest
import torch

from emergence_theory.network.kernels import compiler_options
from emergence_theory.network.model import attention_maps, logits
from emergence_theory.network.sequences import draw
from emergence_theory.network.setup import BATCH, Setup
from emergence_theory.network.steps import advance, loss, start


def plain_bias(setup):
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


def plain_network(weights, x, setup):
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
        maps.append(((q @ k.mH).real / 8 + plain_bias(setup)).softmax(-1))
        x = x + maps[-1] @ v if setup.residual else maps[-1] @ v
    x = x[:, -1]
    for number, (matrix, bias) in enumerate(weights.readout):
        x = x @ matrix + bias
        x = x.relu() if number < 3 else x
    return x, torch.stack(maps, 1)


def in_torch(tree):
    return jax.tree.map(lambda a: torch.tensor(np.array(a, float), requires_grad=True), tree)


def assert_close(ours, plain, tolerance=2e-4):
    plain = plain.detach().numpy()
    assert np.abs(np.asarray(ours) - plain).max() <= tolerance * np.abs(plain).max()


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
    def ours(weights):
        given = problem.positions, setup.shape
        with jax.default_matmul_precision("float32"):
            gradient = jax.grad(loss)(weights, tokens, labels, *given)
            maps = attention_maps(weights, tokens, *given)
            return logits(weights, tokens, *given), maps, gradient

    scores, maps, gradient = ours(weights)
    plain_weights = in_torch(weights)
    plain_scores, plain_maps = plain_network(plain_weights, in_torch(tokens), setup)
    torch.nn.functional.cross_entropy(plain_scores, torch.tensor(labels)).backward()

    assert_close(scores, plain_scores)
    assert_close(maps, plain_maps)
    for got, plain in zip(jax.tree.leaves(gradient), jax.tree.leaves(plain_weights), strict=True):
        assert_close(got, plain.grad)
    other = setup.model_copy(update={"encoding": "none" if encoding != "none" else "rope"})
    with pytest.raises(AssertionError):
        assert_close(scores, plain_network(plain_weights, in_torch(tokens), other)[0])


def test_ten_steps_equal_pytorchs_adamw():
    setup = Setup(residual=True, data_scale="variance")
    problem, state = start(setup, seed=0)
    [(trained, mean_loss)] = advance(setup.shape, [problem], [state], 0, 10)

    weights, losses = in_torch(state.weights), []
    optimizer = torch.optim.AdamW(jax.tree.leaves(weights), lr=1e-3, weight_decay=1e-6)
    for step in range(10):
        key = jax.random.fold_in(problem.key, step)
        tokens, labels = draw(key, problem.world, problem.answers, BATCH)
        scores, _ = plain_network(weights, in_torch(tokens), setup)
        losses.append(torch.nn.functional.cross_entropy(scores, torch.tensor(labels.tolist())))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()

    assert mean_loss == pytest.approx(torch.stack(losses).mean().item(), abs=1e-5)
    for got, plain in zip(jax.tree.leaves(trained.weights), jax.tree.leaves(weights), strict=True):
        assert_close(got, plain, tolerance=1e-3)
