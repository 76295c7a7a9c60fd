"""An answer after sorting by attention, as a ratio to the base model's on the same prompt."""

import time
from pathlib import Path
from statistics import quantiles

import typer

from posbias.api import Fitted, Subject
from posbias.cures.attention_sort import AttentionSort
from posbias.evaluation.sweep import Sweep, Trials
from posbias.experiments.runs.provenance import hardware


def main(
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct", pairs: int = 12, lists: int = 12
) -> None:
    """The two take turns on each prompt. The order that is chosen has no bearing on the time."""
    sweep = Sweep(model=model, items=pairs, limit=lists + 1, positions=(pairs // 2,))
    best_first = {"depths": [0, 1], "accuracy": [100, 0], "chat": False}
    sorting, trials = (
        AttentionSort().apply(Subject(sweep), Fitted(Path(), best_first)),
        Trials(sweep, 0),
    )
    ratios = []
    with sorting.model() as loaded:
        backend = sorting.backend_on(loaded, chat=False, share_prefixes=False)
        for trial in trials:
            started = time.perf_counter()
            list(backend.generate([trial.prompt], trials.decoding))
            between = time.perf_counter()
            list(backend.generate([sorting.rewrite(trial.parts).text], trials.decoding))
            ratios.append((time.perf_counter() - between) / (between - started))
    low, middle, high = quantiles(ratios[1:])  # a first call is slow
    print(f"{model}, {pairs} pairs, {lists} lists; {hardware()}")
    print(
        f"attention-sort takes {middle:.2f} times the base model's time ({low:.2f} to {high:.2f})"
    )


if __name__ == "__main__":
    typer.run(main)
