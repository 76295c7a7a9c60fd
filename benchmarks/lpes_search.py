"""The fast search against the faithful one: their time, and their scales on held-out lists."""

from pathlib import Path

import typer

from lpes.search.run import run_search
from lpes.search.settings import Strategy
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.marks import Marks, contrast
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.provenance import hardware
from posbias.models.loading import choose_device, choose_dtype, device_name
from posbias.models.subject import Subject
from posbias.reports.text_tables import interval
from posbias.tasks.task import open_task

POPULATION = {"first_population": 12, "kept": 6, "mutants": 10, "crossovers": 2}


def main(
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    pairs: int = 12,
    examples: int = 32,
    generations: int = 4,
    held_out: int = 100,
    out: Path = Path("results/benchmarks/lpes_search"),
) -> None:
    """It resumes in OUT, with the times on record there. Both modes batch and share prefixes."""
    device, seconds, accuracy = choose_device(), {}, {}
    task = Sweep(model=model, items=pairs, limit=held_out).changed(
        dtype=choose_dtype("auto", device)
    )
    print(f"{model}, {pairs} pairs, {examples} lists; {device_name(device)} ({hardware()})")
    for mode in ("fast", "faithful"):
        strategy = Strategy().changed(
            **POPULATION, mode=mode, examples=examples, generations=generations
        )
        found = run_search(Subject(task), open_task(task), strategy, out / mode, seed=0)
        scores = evaluate_into(out / mode, Subject(task).scaled(found.scales), open_task(task))
        seconds[mode] = found.device_seconds
        accuracy[mode] = Marks.of(scores)
        size = f"{len(found.tried)} candidates in {seconds[mode]:.0f} s"
        print(f"{mode:9}{size}; held-out accuracy {accuracy[mode].values.mean():.1f}", flush=True)

    lead = contrast(accuracy["fast"], accuracy["faithful"])
    print(f"time of fast / faithful: {seconds['fast'] / seconds['faithful']:.3f}")
    print(f"accuracy of fast − faithful: {lead.value:+.1f} {interval(lead, 1)}")


if __name__ == "__main__":
    typer.run(main)
