"""A scale's rows from the cheapest to the dearest, so that results come early."""

from collections.abc import Mapping

from posbias.experiments.runs.costs import Hardware, gpu_hours
from posbias.experiments.runs.run import Run, with_needs
from posbias.experiments.tables.declarations import Plan

RowName = tuple[str, str, str]  # its package, table and label


def cheapest_first(plans: Mapping[str, Plan]) -> dict[RowName, list[Run]]:
    """Each row with its runs and those that they need, unless an earlier row has them.

    The order rests on the assumed speed, so that it is the same on every machine.
    """
    rows = {
        (package, table.name, label): list(with_needs(runs))
        for package, plan in plans.items()
        for table in plan.tables
        for label, runs in table.rows.items()
    }
    hardware = Hardware(gpus_per_node=1, nodes=1)
    ordered = {}
    seen: set[tuple[str, int]] = set()
    for row in sorted(rows, key=lambda row: sum(gpu_hours(r.work, hardware) for r in rows[row])):
        own = {run.identity: run for run in rows[row]}
        ordered[row] = [run for name, run in own.items() if name not in seen]
        seen |= own.keys()
    return ordered
