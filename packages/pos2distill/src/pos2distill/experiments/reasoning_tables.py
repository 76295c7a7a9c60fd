"""The runs of the tables on R2, and of those that have both methods."""

from functools import partial

from pos2distill.experiments import cells
from pos2distill.experiments.procedures import Runs
from pos2distill.experiments.retrieval_tables import by_column
from posbias.experiments.declarations import Chart, Table
from posbias.experiments.runs import Run

BY_KIND = Chart("bars", "", "exact match (%)", columns="avg")
PLACEMENTS = (
    "[a,b] has the first hop at a and the second at b, from 0. Conn. is side by side, Disc. "
    "apart, and Rev. reversed."
)


def _others(runs: Runs, model: str) -> list[str]:
    return [name for name in runs.config.checkpoints if name.startswith(f"{model} +")]


def _by_placement(runs: Runs, name: str, title: str, trained: str | None) -> Table:
    rows: dict[str, list[Run]] = {}
    task = runs.first("reasoning")
    for model in runs.scope.models:
        rows[model] = [runs.reason(model, task)]
        if trained == "Pos2Distill":
            rows |= {other: [runs.reason(other, task)] for other in _others(runs, model)}
        if trained:
            rows[f"{model} +{trained}"] = [runs.reason(model, task, runs.r2(model, task))]
    title = f"{title} ({task})"
    return Table(
        name=name,
        title=title,
        rows=rows,
        cells=cells.placement_cells,
        chart=BY_KIND,
        note=PLACEMENTS,
    )


table5 = partial(
    _by_placement, name="table5", title="R2 by the placement of two hops", trained="Pos2Distill"
)
table8 = partial(_by_placement, name="table8", title="R2 on larger models", trained="R2")
table12 = partial(
    _by_placement, name="table12", title="Base models by the placement of two hops", trained=None
)


def table4(runs: Runs) -> Table:
    columns: dict[str, cells.Columns] = {}
    tasks = runs.scope.reasoning
    for model in runs.scope.models:
        for name, style in (("CoT", "thought"), ("CoC", "citation")):
            columns[f"{model} +{name}"] = [(t, runs.reason(model, t, style=style)) for t in tasks]
        for other in _others(runs, model):
            columns[other] = [(t, runs.reason(other, t)) for t in tasks]
        columns[f"{model} +Pos2Distill"] = [
            (t, runs.reason(model, t, runs.r2(model, t))) for t in tasks
        ]
    return Table(
        name="table4",
        title="R2 by the number or kind of hops, with documents in their given order",
        rows={row: [run for _, run in tests] for row, tests in columns.items()},
        cells=partial(cells.group_cells, columns=columns),
        chart=Chart("bars", "", "exact match (%)", columns=" all$"),
    )


def table6(runs: Runs) -> Table:
    model, scope = runs.scope.models[0], runs.scope
    trainings = {
        "Base": None,
        "R1": runs.r1(model, runs.first("retrieval")),
        "R2": runs.r2(model, runs.first("reasoning")),
    }
    columns: dict[str, cells.Columns] = {
        row: [
            *((task, runs.retrieve(model, task, training)) for task in scope.retrieval),
            *((task, runs.reason(model, task, training)) for task in scope.reasoning),
        ]
        for row, training in trainings.items()
    }
    title = f"Each method on the other's task ({model})"
    return by_column("table6", title, columns, Chart("bars", "", "accuracy (%)"), metric="accuracy")


def figure6(runs: Runs) -> Table:
    """R1 on the first model, and R2 on the last."""
    columns: dict[str, cells.Columns] = {}
    for name, kind, train, test, model in (
        ("R1", "retrieval", runs.r1, runs.retrieve, runs.scope.models[0]),
        ("R2", "reasoning", runs.r2, runs.reason, runs.scope.models[-1]),
    ):
        task = runs.first(kind)
        columns[f"{name} {task}"] = [
            (f"K={k}", test(model, task, train(model, task, k=k) if k else None))
            for k in runs.scope.sizes
        ]
    chart = Chart("curve", "K", "mean accuracy or exact match (%)")
    title = "Accuracy against the number of placements of a question"
    return by_column("figure6", title, columns, chart, note="K=0 is the base model.")
