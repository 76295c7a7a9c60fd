"""Peak memory of the whole `posbias probe` command, as the questions grow tenfold."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

import typer

MAIN = "from posbias.cli.main import main; main()"


def peak_megabytes(model: str, questions: int) -> float:
    with TemporaryDirectory() as out:
        options = ["--model", model, "--task", "kv", "--limit", str(questions), "--out", out]
        command = [sys.executable, "-c", MAIN, "probe", *options]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit("the probe failed")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main(model: str = "tiny:llama", questions: int = 100) -> None:
    """A tiny model is the harder test, since its weights hide no growth."""
    few, many = (peak_megabytes(model, count) for count in (questions, 10 * questions))
    print(f"{model}: {few:.0f} MB for {questions} questions, {many:.0f} MB for ten times as many")
    print(f"ratio {many / few:.3f}")


if __name__ == "__main__":
    typer.run(main)
