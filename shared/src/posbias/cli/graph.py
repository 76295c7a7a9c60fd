"""What the graph's rules call."""

import os
import shutil
from contextlib import nullcontext
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from posbias.cli.diff import diff
from posbias.cli.options import RESULTS
from posbias.cli.reproduce import reproduce_command

if TYPE_CHECKING:
    from posbias.experiments.tables.scales import Scale

_DRAWING = Lock()  # matplotlib's settings are global, and Snakemake gives each job a thread


def draw_if_finished(scale: "Scale", package: str, name: str, log: str) -> bool:
    """Write a table or figure inside Snakemake, since starting Python takes longer than that.

    False if one of its runs has been deleted. `graph_output` then makes it again.
    """
    from posbias.experiments.runs.store import RunStore
    from posbias.experiments.tables.comparison import gather
    from posbias.files import write_text
    from posbias.reports.outputs import write_output

    output = scale.plan(package).outputs[name]
    folder = RESULTS / scale.name
    evidence = gather(output, RunStore(RESULTS).lookup)
    if any(len(evidence.get(row, ())) < len(runs) for row, runs in output.rows.items()):
        return False
    with _DRAWING:
        write_output(folder, scale.studies[package], output, evidence)
    write_text(Path(log), f"{folder / package / name}.csv\n")
    return True


def graph_output(package: str, name: str, scale: str = "quick", data: Path | None = None) -> None:
    reproduce_command(package)(name, scale, data=data)


def graph_job(
    package: str,
    job: str,
    keys: Path,
    scale: str = "quick",
    data: Path | None = None,
    backend: str = "transformers",
    nodes: int = 1,
    gpus: int = 0,
    cores: int = 0,
    remove_models: bool = False,
) -> None:
    """Finish a job's runs, and list their keys in the file that Snakemake tracks."""
    if cores:  # NPROC sizes XLA's thread pool, as OMP_NUM_THREADS does torch's
        os.environ["OMP_NUM_THREADS"] = str(cores)
    os.environ["NPROC"] = os.environ.get("OMP_NUM_THREADS", "1")

    from posbias.experiments.runs.gpus import own_gpus
    from posbias.experiments.runs.run import Compute, Run
    from posbias.experiments.runs.store import RunStore
    from posbias.experiments.tables.scales import load_scale
    from posbias.files import write_text

    loaded = load_scale(scale, data)
    store = RunStore(RESULTS, Compute(backend, nodes=nodes))
    runs = loaded.runs_of_job(package, job)

    def is_awaited(run: Run) -> bool:
        return len(store.lookup(users := loaded.users(run))) < len(users)

    with own_gpus(gpus) if gpus else nullcontext():
        store.complete(runs, with_models=filter(is_awaited, runs))
    for need in (need for run in runs for need in run.needs):
        if remove_models and not is_awaited(need):
            store.remove_model(need)
    write_text(keys, "".join(f"{run.key}\n" for run in runs))


def graph_salvage(scale: str = "quick", data: Path | None = None) -> None:
    """After a failure: the report, and the blocked tables with the rows that they do have.

    Those go into a folder of their own, or Snakemake would take them for finished.
    """
    from posbias.experiments.runs.store import RunStore
    from posbias.experiments.tables.comparison import gather
    from posbias.experiments.tables.scales import load_scale
    from posbias.reports.outputs import write_output

    loaded = load_scale(scale, data)
    store = RunStore(RESULTS)
    partial = RESULTS / loaded.name / "partial"
    shutil.rmtree(partial, ignore_errors=True)
    for package, plan in loaded.plans.items():
        for output in plan.outputs.values():
            if 0 < len(store.lookup(output.runs)) < len(output.runs):
                write_output(partial, loaded.studies[package], output, gather(output, store.lookup))
    diff(scale=scale, data=data)
    if partial.exists():
        print(f"Tables that lack some rows: {partial}")
