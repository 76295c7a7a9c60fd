"""`posbias plan`"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Option

from posbias.cli import options
from posbias.cli.reproduce import RowOption, SeedsOption, StandInsOption
from posbias.errors import InputError

NEEDS_A_GPU = 1e9  # parameters


def plan(
    package: Annotated[str | None, Argument(help="A paper's package. Default: all.")] = None,
    table: Annotated[str | None, Argument(help="A table or figure. Default: all.")] = None,
    scale: options.ScaleOption = "quick",
    row: RowOption = None,
    seeds: SeedsOption = None,
    stand_ins: StandInsOption = False,
    data: options.DataFolder = None,
    results: options.ResultsFolder = options.RESULTS,
    backend: options.BackendOption = "transformers",
    gpus_per_node: Annotated[int, Option(min=1, help="The GPUs in one node.")] = 8,
    nodes: Annotated[
        int | None,
        Option(min=1, help="The most nodes for a job. Default: any, or 1 if it has one GPU."),
    ] = None,
    gpu_gb: Annotated[float, Option(min=1, max=1e4, help="The memory of one GPU.")] = 80,
    each_job: Annotated[bool, Option("--each-job", help="Give each job a line.")] = False,
    check: Annotated[bool, Option(help="Check models, data, extras and lengths.")] = True,
    download: Annotated[
        bool, Option("--download", help="Fetch the weights too, for nodes with no network.")
    ] = False,
) -> None:
    """List the runs that are left, their cost and what they can decide; check what they need."""
    from posbias.experiments.runs.checking import advice, find_problems
    from posbias.experiments.runs.costs import Hardware, gpu_hours, read_speed
    from posbias.experiments.runs.run import Run
    from posbias.experiments.runs.shapes import weights_of
    from posbias.experiments.runs.store import RunStore
    from posbias.experiments.tables.foresight import decidable
    from posbias.experiments.tables.ordering import cheapest_first
    from posbias.experiments.tables.scales import Selection, load_scale
    from posbias.reports.cost_plan import cost_plan, order_of_rows
    from posbias.reports.one_gpu import OneGpu
    from posbias.reports.text_tables import plural

    if download and not check:
        raise InputError("--download is part of the check, so it does not go with --no-check")
    only = [package.replace("-", "_")] if package else []
    loaded = load_scale(scale, data, only)
    if stand_ins:
        loaded = loaded.with_stand_ins()
    store = RunStore(results)

    def unfinished(runs: Sequence[Run]) -> list[Run]:
        return [run for run in runs if not (store.root.exists() and store.lookup([run]))]

    selection = Selection(row or (), options.whole_numbers("--seeds", seeds) or ())
    tables = [table] if table else None
    chosen = selection.of({name: own.only(tables) for name, own in loaded.plans.items()})
    runs: dict[tuple[str, int], Run] = {}
    jobs = defaultdict(list)
    for name, own in chosen.items():
        new = {r.identity: r for r in own.runs if r.identity not in runs}
        runs |= new
        for run in unfinished(list(new.values())):
            jobs[loaded.job_of(run, name)].append(run)
    left = [run for own_runs in jobs.values() for run in own_runs]
    print(f"Scale {loaded.name}: {len(left)} of {len(runs)} runs are left.\n")
    if not left:
        return

    hardware = Hardware(
        gpus_per_node=gpus_per_node,
        nodes=nodes or (1 if gpus_per_node == 1 else None),
        gpu_gb=gpu_gb,
        speed=read_speed(results),
    )
    parts = []
    if loaded.cheapest_first:
        hours = {
            label: sum(gpu_hours(run.work, hardware) for run in unfinished(own_runs))
            for label, own_runs in cheapest_first(chosen).items()
        }
        parts.append(order_of_rows(hours))
    parts += [cost_plan(jobs, hardware, each_job), "\n".join(advice(left))]
    parts.append(decidable(loaded.papers, chosen))
    is_large = any(weights_of(run.work.model) >= NEEDS_A_GPU for run in left)
    if (is_large or gpus_per_node == 1) and not stand_ins:
        passed_on = ["--scale", scale]
        passed_on += ["--data", str(data)] if data else []
        passed_on += ["--results", str(results)] if results != options.RESULTS else []
        passed_on += ["--backend", backend] if backend != "transformers" else []
        parts.append(OneGpu(loaded, selection, hardware, unfinished, passed_on).ways(chosen, table))
    print("\n\n".join(filter(None, parts)), flush=True)
    if not check:
        return
    if problems := find_problems(left, backend, download):
        lines = (f"- {cause} ({plural(n, 'run')})" for cause, n in problems.items())
        raise InputError("\n".join(["these must be mended first:", *lines]))
    print("\nAll models, data sets, extras and context lengths are in order.")
