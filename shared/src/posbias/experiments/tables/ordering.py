"""A scale's rows from the cheapest to the dearest, so that results come early."""

from collections.abc import Iterator, Mapping, Sequence

from posbias.experiments.runs.costs import Hardware, gpu_hours
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.declarations import Plan

Row = tuple[str, str, str]  # its package, table and label


def cheapest_first(plans: Mapping[str, Plan]) -> dict[Row, list[Run]]:
    """Each row with its runs and those that they need, unless an earlier row has them.

    The order rests on the assumed speed, so that it is the same on every machine.
    """
    rows = {
        (package, table.name, label): list(_with_needs(runs))
        for package, plan in plans.items()
        for table in plan.tables
        for label, runs in table.rows.items()
    }
    hardware, ordered = Hardware(gpus_per_node=1, nodes=1), {}
    seen: set[tuple[str, int]] = set()
    for row in sorted(rows, key=lambda row: sum(gpu_hours(r.work, hardware) for r in rows[row])):
        own = {(run.setup, run.seed): run for run in rows[row]}
        ordered[row] = [run for name, run in own.items() if name not in seen]
        seen |= own.keys()
    return ordered


def _with_needs(runs: Sequence[Run]) -> Iterator[Run]:
    for run in runs:
        yield from _with_needs(run.needs)
        yield run
