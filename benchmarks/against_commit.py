"""Any command of the product, at an earlier commit and now, in this environment's libraries."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import typer

from posbias.experiments.runs.provenance import hardware

ROOT = Path(__file__).parents[1]
MAIN = "from position_bias.cli import main; main()"


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(checkout: Path, arguments: list[str]) -> Cost:
    """A child's peak memory starts at its parent's, so this script imports no torch."""
    sources = [checkout / "src", checkout / "shared/src", *checkout.glob("packages/*/src")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sources))}
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-c", MAIN, *arguments, "--out", f"{folder}/out"]
        started = time.perf_counter()
        process = subprocess.Popen(command, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        raise SystemExit(f"the command failed in {checkout}")
    return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def main(commit: str, arguments: list[str], rounds: int = 3) -> None:
    """ARGUMENTS follow `--`, and are those of `position-bias` without --out."""
    with TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", "--shared", ROOT, folder], check=True)
        subprocess.run(["git", "-C", folder, "checkout", "--quiet", commit], check=True)
        pairs = [
            (measure(Path(folder), arguments), measure(ROOT, arguments)) for _ in range(rounds)
        ]
    print(hardware())
    for name, costs in zip((commit, "now"), zip(*pairs, strict=True), strict=True):
        seconds = median(cost.seconds for cost in costs)
        print(f"{name:10}{seconds:7.1f} s{max(cost.megabytes for cost in costs):7.0f} MB")
    ratios = [then.seconds / now.seconds for then, now in pairs]
    print(f"speed ratio {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    typer.run(main)
