"""A training step on one core, in float32: our JAX loop against a plain, eager PyTorch network.

Ours makes its data inside the timed loop. The baseline is handed ready-made batches.
"""

import os
import time
import warnings
from collections.abc import Callable
from itertools import product

import jax
import jax.extend
import numpy as np
import torch
import typer
from jax.interpreters.partial_eval import dce_jaxpr
from torch import Tensor, nn

from emergence_theory.network.model import Weights
from emergence_theory.network.sequences import draw
from emergence_theory.network.setup import BATCH, LABELS, TOKENS, WIDTH, Setup
from emergence_theory.network.steps import Problem, advance, loss, start
from posbias.experiments.runs.provenance import hardware


class PlainNetwork(nn.Module):
    def __init__(self, depth: int, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.projections = nn.ModuleList(nn.Linear(WIDTH, WIDTH, False) for _ in range(3 * depth))
        hidden = [part for _ in range(3) for part in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
        self.readout = nn.Sequential(*hidden, nn.Linear(WIDTH, LABELS))
        self.mask = torch.ones(TOKENS, TOKENS).tril().log()

    def forward(self, h: Tensor) -> Tensor:
        for first in range(0, len(self.projections), 3):
            q, k, v = (self.projections[first + n](h) for n in range(3))
            mixed = (q @ k.mT * WIDTH**-0.5 + self.mask).softmax(dim=-1) @ v
            h = h + mixed if self.residual else mixed
        return self.readout(h[:, -1])


def baseline(setup: Setup, problem: Problem, steps: int) -> Callable[[], None]:
    network = PlainNetwork(setup.depth, setup.residual)
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-3, weight_decay=1e-6)
    drawn = draw(problem.key, problem.world, problem.answers, steps * BATCH)
    tokens, labels = (torch.tensor(np.array(array)).split(BATCH) for array in drawn)

    def run() -> None:
        for batch, right in zip(tokens, labels, strict=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(batch), right.long()).backward()
            optimizer.step()

    return run


def product_flops(setup: Setup, problem: Problem, weights: Weights) -> float:
    """Of the matrix products that our step really computes, counted in its traced program."""
    batch = draw(problem.key, problem.world, problem.answers, BATCH)
    gradient = jax.grad(lambda w: loss(w, *batch, problem.positions, setup.shape))

    def count(program: jax.extend.core.Jaxpr) -> float:
        total = sum(map(count, jax.extend.core.subjaxprs(program)))
        for equation in program.eqns:
            if equation.primitive.name == "dot_general":
                (summed, _), _ = equation.params["dimension_numbers"]
                left, out = equation.invars[0].aval, equation.outvars[0].aval
                total += 2.0 * out.size * np.prod([left.shape[n] for n in summed])  # type: ignore[attr-defined]
        return total

    traced = jax.make_jaxpr(gradient)(weights).jaxpr
    return count(dce_jaxpr(traced, [True] * len(traced.outvars))[0])


def fastest(runs: list[Callable[[], object]], rounds: int) -> list[float]:
    """Seconds of each. They take turns, and the first round only warms up."""
    seconds = np.zeros((1 + rounds, len(runs)))
    for turn, index in np.ndindex(seconds.shape):
        started = time.perf_counter()
        runs[index]()
        seconds[turn, index] = time.perf_counter() - started
    return seconds[1:].min(axis=0).tolist()


def peak_flops() -> float:
    def rate(size: int) -> float:
        in_torch, in_jax = torch.ones(size, size), jax.numpy.ones((size, size))
        runs = [lambda: in_torch @ in_torch, lambda: (in_jax @ in_jax).block_until_ready()]
        return 2 * size**3 / min(fastest(runs, 10))

    return max(map(rate, (256, 512, 1024)))


def compare(setup: Setup, rounds: int, peak: float) -> str:
    steps, (problem, state) = 200 // setup.depth, start(setup, seed=0)
    runs: list[Callable[[], object]] = [baseline(setup, problem, steps)]
    runs.append(lambda: advance(setup.shape, [problem], [state], 0, steps))
    plain, ours = (seconds / steps for seconds in fastest(runs, rounds))
    share = product_flops(setup, problem, state.weights) / ours / peak
    return f"{1e3 * plain:8.1f} ms{1e3 * ours:7.2f} ms{plain / ours:7.2f}{share:9.0%}"


def main(rounds: int = 5) -> None:
    if hasattr(os, "sched_setaffinity"):  # before XLA starts its threads
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    jax.config.update("jax_platforms", "cpu")
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "The value of the smallest subnormal")
    torch.set_flush_denormal(True)  # as XLA does; denormals would slow the baseline unfairly

    peak = peak_flops()
    print(f"{hardware()}; the fastest square product runs at {peak / 1e9:.0f} GFLOP/s")
    print("depth  residual    PyTorch       JAX  ratio  of peak")
    for depth, residual in product((2, 6), (False, True)):
        row = compare(Setup(depth=depth, residual=residual), rounds, peak)
        print(f"{depth:5}  {'yes' if residual else 'no':8}{row}")


if __name__ == "__main__":
    typer.run(main)
