"""The runs of the tables on R2, and of those that have both methods."""

from functools import partial

from pos2distill.experiments import cells
from pos2distill.experiments.names import Names
from pos2distill.experiments.retrieval_tables import by_column
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.declarations import Chart, Role, Table

BY_KIND = Chart("bars", "", "exact match (%)", columns="avg")
PLACEMENTS = (
    "[a,b] has the first hop at a and the second at b, from 0. Conn. is side by side, Disc. "
    "apart, and Rev. reversed."
)


def _others(names: Names, model: str) -> list[str]:
    return [name for name in names.config.checkpoints if name.startswith(f"{model} +")]


def _by_placement(names: Names, name: str, title: str, trained: str | None) -> Table:
    rows: dict[str, list[Run]] = {}
    roles: dict[str, Role] = {}
    task = names.first("reasoning")
    for model in names.scope.models:
        subject = f"{model} on {task}"
        rows[model] = [names.reason(model, task)]
        roles[model] = Role(subject, "base")
        for other in _others(names, model) if trained == "Pos2Distill" else ():
            rows[other] = [names.reason(other, task)]
            roles[other] = Role(subject, other)
        if trained:
            rows[f"{model} +{trained}"] = [names.reason(model, task, names.r2(model, task))]
            roles[f"{model} +{trained}"] = Role(subject, "R2")
    title = f"{title} ({task})"
    return Table(
        name=name,
        title=title,
        rows=rows,
        cells=cells.placement_cells,
        chart=BY_KIND,
        note=PLACEMENTS,
        roles=roles,
    )


table5 = partial(
    _by_placement, name="table5", title="R2 by the placement of two hops", trained="Pos2Distill"
)
table8 = partial(_by_placement, name="table8", title="R2 on larger models", trained="R2")
table12 = partial(
    _by_placement, name="table12", title="Base models by the placement of two hops", trained=None
)


def table4(names: Names) -> Table:
    columns: dict[str, cells.Columns] = {}
    roles: dict[str, Role] = {}
    tasks = names.scope.reasoning
    for model in names.scope.models:
        for name, style in (("CoT", "thought"), ("CoC", "citation")):
            columns[f"{model} +{name}"] = [(t, names.reason(model, t, style=style)) for t in tasks]
            roles[f"{model} +{name}"] = Role(model, name)
        for other in _others(names, model):
            columns[other] = [(t, names.reason(other, t)) for t in tasks]
            roles[other] = Role(model, other)
        row = f"{model} +Pos2Distill"
        columns[row] = [(t, names.reason(model, t, names.r2(model, t))) for t in tasks]
        roles[row] = Role(model, "R2")
    return Table(
        name="table4",
        title="R2 by the number or kind of hops, with documents in their given order",
        rows={row: [run for _, run in tests] for row, tests in columns.items()},
        cells=partial(cells.group_cells, columns=columns),
        chart=Chart("bars", "", "exact match (%)", columns=" all$"),
        roles=roles,
        base="CoT",
    )


def table6(names: Names) -> Table:
    model, scope = names.scope.models[0], names.scope
    trainings = {
        "Base": (),
        "R1": names.cures(model, names.first("retrieval")),
        "R2": names.r2(model, names.first("reasoning")),
    }
    columns: dict[str, cells.Columns] = {
        row: [
            *((task, names.retrieve(model, task, training)) for task in scope.retrieval),
            *((task, names.reason(model, task, training)) for task in scope.reasoning),
        ]
        for row, training in trainings.items()
    }
    title = f"Each method on the other's task ({model})"
    roles = {"Base": Role(model, "base"), "R1": Role(model, "Pos2Distill"), "R2": Role(model, "R2")}
    chart = Chart("bars", "", "accuracy (%)")
    return by_column("table6", title, columns, chart, metric="accuracy", roles=roles)


def figure6(names: Names) -> Table:
    """R1 on the first model, and R2 on the last."""
    columns: dict[str, cells.Columns] = {}
    for name, kind, train, test, model in (
        ("R1", "retrieval", names.cures, names.retrieve, names.scope.models[0]),
        ("R2", "reasoning", names.r2, names.reason, names.scope.models[-1]),
    ):
        task = names.first(kind)
        columns[f"{name} {task}"] = [
            (f"K={k}", test(model, task, train(model, task, k=k) if k else ()))
            for k in names.scope.sizes
        ]
    chart = Chart("curve", "K", "mean accuracy or exact match (%)")
    title = "Accuracy against the number of placements of a question"
    return by_column("figure6", title, columns, chart, note="K=0 is the base model.")
