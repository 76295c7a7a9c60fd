"""A scale's jobs, models, data, tokens, disk and hours, as text for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from math import ceil

from posbias.experiments.runs.costs import (
    OFFLOADED_BYTES,
    Hardware,
    Needs,
    assumptions,
    gpus_to_fit,
    needs_of,
    offloads,
    training_disk,
)
from posbias.experiments.runs.run import Run
from posbias.experiments.runs.shapes import MADE_ON_THE_SPOT, weights_of
from posbias.experiments.tables.ordering import RowName
from posbias.reports.text_tables import plural, to_columns

Jobs = Mapping[tuple[str, str], Sequence[Run]]  # by package and name
HEADER = ["jobs", "runs", "GPUs", "memory", "read", "generated", "trained", "GPU-hours"]
SLURM_JOBS = 64  # at once, as in profiles/slurm/config.yaml


def cost_plan(jobs: Jobs, hardware: Hardware, each_job: bool) -> str:
    """Jobs of one kind, model and size share a line, unless `each_job` is set."""
    groups: dict[tuple[str, str, str], list[tuple[Sequence[Run], Needs]]] = defaultdict(list)
    for (package, job), runs in jobs.items():
        needs = needs_of(runs, hardware)
        models = ", ".join(sorted({run.work.model or "" for run in runs} - {""}))
        kind = job if each_job else "+".join(sorted({_kind(run) for run in runs}))
        groups[f"{package} {kind}", models, f"{needs.nodes}×{needs.gpus}"].append((runs, needs))

    groups = dict(sorted(groups.items()))
    grid = [["job", "model", *HEADER]]
    grid += [[name, models, *_sums(own, gpus)] for (name, models, gpus), own in groups.items()]
    grid.append(["all", "", *_sums([job for own in groups.values() for job in own], "")])
    every = [run for runs in jobs.values() for run in runs]
    lines = [
        to_columns(grid, text=2),
        "",
        *_beyond_one_gpu(every, hardware),
        *_stores(every),
        *_while_training(jobs, hardware),
        "",
        "Assumptions:",
    ]
    machine = (
        f"A node has {hardware.gpus_per_node} × {hardware.gpu_gb:g} GB of GPUs. The column GPUs "
        "is nodes × GPUs, memory is the host's on each node, and the next three are tokens."
    )
    return "\n".join(lines + [f"- {line}" for line in (machine, *assumptions(hardware.speed))])


def order_of_rows(rows: Mapping[RowName, float]) -> str:
    grid = [["table", "row", "GPU-hours until it is done"]]
    for (package, table, row), hours in zip(rows, accumulate(rows.values()), strict=True):
        grid.append([f"{package} {table}", row, f"{hours:,.1f}"])
    return f"The rows run in this order:\n{to_columns(grid, text=2)}"


def amount(count: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= 0.9995 * size:
            return (
                f"{count / size:.3g}{unit}" if count < 999 * size else f"{count / size:,.0f}{unit}"
            )
    return f"{count:.0f}"


def _kind(run: Run) -> str:
    return run.procedure.name.rpartition(".")[2]


def _sums(jobs: Sequence[tuple[Sequence[Run], Needs]], gpus: str) -> list[str]:
    works = [run.work for runs, _ in jobs for run in runs]
    tokens = (sum(getattr(w, kind) for w in works) for kind in ("read", "generated", "trained"))
    memory = f"{max(needs.mem_mb for _, needs in jobs) / 1000:.0f} GB"
    hours = f"{sum(needs.gpu_hours for _, needs in jobs):,.1f}"
    return [str(len(jobs)), str(len(works)), gpus, memory, *map(amount, tokens), hours]


def _beyond_one_gpu(runs: Sequence[Run], hardware: Hardware) -> Iterator[str]:
    large = Counter(
        (str(work.model), bool(work.recipe), ceil(gpus))
        for work in (run.work for run in runs)
        if (gpus := gpus_to_fit(work, hardware)) > 1
    )
    if not large:
        yield f"Every run fits one GPU of {hardware.gpu_gb:g} GB."
        return
    yield f"These runs do not fit one GPU of {hardware.gpu_gb:g} GB:"
    for (model, trains, gpus), count in sorted(large.items()):
        line = f"- {plural(count, 'training' if trains else 'other run')} of {model}: {gpus} GPUs"
        least = disk(OFFLOADED_BYTES * weights_of(model))
        yield f"{line}, or offloading to {least} of host memory or more" if trains else line
    if offloading := sum(offloads(run.work, hardware) for run in runs):
        yield f"On this hardware {offloading} of them offload, which the hours and memory include."
    yield ""


def _stores(runs: Sequence[Run]) -> Iterator[str]:
    models = {m: weights_of(m) for run in runs if (m := run.work.model)}
    models = {model: size for model, size in sorted(models.items()) if size > MADE_ON_THE_SPOT}
    data = {name for run in runs for name in run.work.data_sets}
    trained = [weights_of(run.work.model) for run in runs if run.work.recipe]
    yield "Models: " + (", ".join(f"{m} ({disk(2 * n)})" for m, n in models.items()) or "none")
    yield "Data: " + (", ".join(sorted(data)) or "generated")
    yield f"Disk: {disk(2 * sum(models.values()))} for those models."
    if trained:
        yield (
            f"The {len(trained)} trained ones take {disk(2 * sum(trained))} if all are kept, and "
            "the profiles gpu and slurm keep none."
        )


def _while_training(jobs: Jobs, hardware: Hardware) -> Iterator[str]:
    """The most disk that checkpoints and new models take, with jobs side by side."""
    trainings = [
        (size, needs_of(runs, hardware).gpus)
        for runs in jobs.values()
        if (size := max(training_disk(run.work) for run in runs))
    ]
    if not trainings:
        return
    trainings.sort(reverse=True)
    free = hardware.gpus_per_node
    on_one_node = 0.0
    for size, gpus in trainings:
        if gpus <= free:
            free -= gpus
            on_one_node += size
    line = f"While they train, they take up to {disk(on_one_node)} on one node"
    if hardware.nodes != 1:
        on_a_cluster = sum(size for size, _ in trainings[:SLURM_JOBS])
        line += f", and {disk(on_a_cluster)} if Slurm runs {SLURM_JOBS} jobs side by side"
    yield f"{line}."


def disk(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e9:.1f} GB"
