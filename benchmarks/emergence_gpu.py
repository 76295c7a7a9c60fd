"""Training on a GPU: the tiled kernels against the same network as XLA compiles it."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import jax
import typer

from emergence_theory.network.setup import Setup
from emergence_theory.network.steps import advance, start
from emergence_theory.network.tiling import shape_on_device


def main(networks: int = 20, steps: int = 300, rounds: int = 3) -> None:
    """Both draw their data inside the loop, and train all networks side by side."""
    setups = [Setup(depth=d, residual=True, encoding=e) for d in (2, 6) for e in ("none", "rope")]
    if not shape_on_device(setups[0]).tiled:
        sys.exit("the tiled kernels need JAX on a Hopper GPU")

    def microseconds(setup: Setup, tiled: bool) -> float:
        problem, state = start(setup, 0)
        shape, started = setup.shape._replace(tiled=tiled), time.perf_counter()
        advance(shape, [problem] * networks, [state] * networks, 0, steps)
        return (time.perf_counter() - started) / (networks * steps) * 1e6

    with ThreadPoolExecutor() as pool:  # compiles
        list(pool.map(microseconds, setups * 2, [False] * len(setups) + [True] * len(setups)))
    print(f"{jax.devices()[0].device_kind}, {networks} networks; µs for a step of one network")
    for setup in setups:
        times = [(microseconds(setup, False), microseconds(setup, True)) for _ in range(rounds)]
        plain, tiled = map(median, zip(*times, strict=True))
        ratio = median(a / b for a, b in times)
        name = f"depth {setup.depth}, {setup.encoding}"
        print(f"{name:15}XLA {plain:6.1f}   tiled {tiled:6.1f}   ratio {ratio:.2f}")


if __name__ == "__main__":
    typer.run(main)
