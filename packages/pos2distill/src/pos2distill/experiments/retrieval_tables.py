"""The runs of the tables on R1."""

from collections.abc import Sequence
from functools import partial
from itertools import product

from pos2distill.experiments import cells
from pos2distill.experiments.names import Names
from pos2distill.experiments.procedures import (
    DIVERGENCE,
    FURTHER_TRAINED,
    PERPLEXITY,
    ROPE,
    TRAINED,
)
from posbias.errors import InputError, unknown
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.declarations import ONE_PANEL, Chart, Role, Table

Roles = dict[str, Role]
PLUS = r"(?P<panel>.*?)(?: \+(?P<curve>.*))?"  # "A" and "A +x" share a panel


def _by_position(
    names: Names, name: str, title: str, rows: dict[str, list[Run]], roles: Roles, pattern: str
) -> Table:
    return Table(
        name=name,
        title=title,
        rows=rows,
        cells=partial(cells.position_cells, columns=names.scope.columns),
        chart=Chart("rivals", "position of the gold item", "accuracy (%)", rows=pattern),
        roles=roles,
    )


def _on_each_model(names: Names, suffixes: dict[str, str]) -> tuple[dict[str, list[Run]], Roles]:
    """A row for each task, model and method. `suffixes` end the methods' rows."""
    rows = {}
    roles = {}
    for task, model, method in product(names.scope.retrieval, names.scope.models, suffixes):
        row = f"{task}: {model}{suffixes[method]}"
        rows[row] = [names.by_method(model, task, method)]
        roles[row] = Role(f"{model} on {task}", method)
    return rows, roles


def _on_one_model(names: Names, name: str, title: str, methods: Sequence[str], r1: str) -> Table:
    """A row for each method. `r1` is the name of Pos2Distill's."""
    model, task = names.first_retrieval
    by_row = {{"base": "Base", "Pos2Distill": r1}.get(method, method): method for method in methods}
    rows = {row: [names.by_method(model, task, method)] for row, method in by_row.items()}
    roles = {row: Role(f"{model} on {task}", method) for row, method in by_row.items()}
    return _by_position(names, name, f"{title} ({model}, {task})", rows, roles, ONE_PANEL)


def by_column(
    name: str,
    title: str,
    columns: dict[str, cells.Columns],
    chart: Chart,
    note: str = "",
    metric: str = "",
    roles: Roles | None = None,
) -> Table:
    rows = {row: [run for _, run in tests] for row, tests in columns.items()}
    read = partial(cells.mean_cells, columns=columns, metric=metric)
    roles = {
        row: role._replace(columns=[column for column, _ in columns[row]])
        for row, role in (roles or {}).items()
    }
    return Table(name=name, title=title, rows=rows, cells=read, chart=chart, note=note, roles=roles)


def table1(names: Names) -> Table:
    methods = names.methods("base", "Ms-PoE", "SFT", "SeqKD", "Pos2Distill")
    methods += tuple(names.config.own_labels)
    rows, roles = _on_each_model(names, {m: "" if m == "base" else f" +{m}" for m in methods})
    for model in names.scope.models if "Pos2Distill" in methods else ():
        repeated = f"{names.first('retrieval')}: {model} +Pos2Distill"
        rows[repeated] = [rows[repeated][0].seeded(seed) for seed in names.config.r1_seeds]
    return _by_position(names, "table1", "R1 and its baselines by position", rows, roles, PLUS)


def table2(names: Names) -> Table:
    model, shortest = names.first_retrieval
    rows = {}
    roles = {}
    for task in names.scope.retrieval:
        size, _, rest = task.partition(" ")
        for method, cures in (("base", ()), ("Pos2Distill", names.cures(model, shortest))):
            row = f"{size} {method} {rest}".strip()
            rows[row] = [names.retrieve(model, task, cures)]
            roles[row] = Role(f"{model} with {size} items", method)
    title = f"Longer contexts than R1 was trained on ({model})"
    return _by_position(names, "table2", title, rows, roles, r"(?P<panel>\S+) (?P<curve>\S+).*")


def table13(names: Names) -> Table:
    model, tasks = names.scope.models[0], names.scope.retrieval
    if missing := set(map(str, names.scope.sizes)) - set(tasks):
        raise InputError(f"there is no task named {min(missing)!r} to train on")
    rows = {
        f"test {task} / train {size}": [names.retrieve(model, task, names.cures(model, str(size)))]
        for task, size in product(tasks, names.scope.sizes)
    }
    title = f"R1 by the number of items in training and in the test ({model})"
    return _by_position(names, "table13", title, rows, {}, "(?P<panel>.*) / (?P<curve>.*)")


def table3(names: Names) -> Table:
    methods = names.methods("base", *(method for method in TRAINED if method != "SFT"))
    return _on_one_model(names, "table3", "The parts of R1's loss", methods, "KL+Align+Anchor")


def table7(names: Names) -> Table:
    suffixes = {"base": "", "Pos2Distill": " +R1"}
    rows, roles = _on_each_model(names, {m: suffixes[m] for m in names.methods(*suffixes)})
    return _by_position(names, "table7", "R1 on other models and lengths", rows, roles, PLUS)


def table10(names: Names) -> Table:
    methods = names.methods("base", *ROPE, "Pos2Distill", if_named=("PEAR",))
    methods += tuple(names.config.own_labels)
    if "PEAR" in names.config.checkpoints:
        methods += ("PEAR",)
    return _on_one_model(names, "table10", "R1 against the RoPE methods", methods, "Pos2Distill-R1")


def teachers(names: Names) -> Table:
    """Ours: R1 beside another teacher, and beside plainer losses on as many prompts."""
    methods = names.methods("base", "Pos2Distill", "KL", *FURTHER_TRAINED)
    if unknown_methods := names.scope.seeds.keys() - set(methods):
        raise InputError(f"seeds: {unknown('method', min(unknown_methods), methods)}")
    rows, roles = _on_each_model(names, {m: "" if m == "base" else f" +{m}" for m in methods})
    for row, (run,) in rows.items():
        rows[row] = [run.seeded(seed) for seed in names.scope.seeds.get(roles[row].method, [0])]
    return Table(
        name="teachers",
        title="R1, its ablation and another teacher",
        rows=rows,
        cells=partial(cells.gain_cells, roles=roles),
        chart=Chart(
            "rivals", "position of the gold item", "accuracy (%)", metric="accuracy", rows=PLUS
        ),
        roles=roles,
        note="This table is ours. KL is R1 without its anchor and alignment. Gains and changes are "
        "against the base model, and are not corrected for their number.",
    )


def figure1(names: Names) -> Table:
    rows = {
        model: [names.retrieve(model, names.first("retrieval"))] for model in names.scope.models
    }
    return _by_position(names, "figure1", "A base model at every position", rows, {}, PLUS)


def figure5(names: Names) -> Table:
    columns: dict[str, cells.Columns] = {}
    roles: Roles = {}
    methods = names.methods("SFT", "Pos2Distill", "KL", "SeqKD")
    for task, model, method in product(names.scope.retrieval, names.scope.models, methods):
        each = names.config.r1.k + (method == "Pos2Distill")  # an anchor is a prompt too
        trainings = {
            n: names.cures(model, task, method, questions=max(1, n // each))
            for n in names.scope.sizes
        }
        row = f"{model} {task}, {method}"
        if method == "Pos2Distill":
            row += " (adaptive)"
        columns[row] = [(str(n), names.retrieve(model, task, t)) for n, t in trainings.items()]
        roles[row] = Role(f"{model} on {task}", method)
    chart = Chart("rivals", "training prompts", "mean accuracy (%)")
    title = "Accuracy against the amount of training data"
    return by_column("figure5", title, columns, chart, roles=roles)


def table9(names: Names) -> Table:
    pairs = product(names.scope.models, names.scope.retrieval)
    return Table(
        name="table9",
        title="KL between the first and the middle position, by response token",
        rows={
            f"{model}, {task}": [names.analyse(DIVERGENCE, model, task)] for model, task in pairs
        },
        cells=cells.divergence_cells,
        chart=Chart("curve", "response token", "KL"),
        decimals=4,
        note="One example: the first that the model gets right at the start and wrong in the "
        "middle, or else the very first. The paper's is another, so none is comparable.",
    )


def figure9(names: Names) -> Table:
    model, task = names.first_retrieval
    return Table(
        name="figure9",
        title=f"The perplexity of fixed responses by the gold item's index ({model}, {task})",
        rows={model: [names.analyse(PERPLEXITY, model, task)]},
        cells=cells.perplexity_cells,
        chart=Chart("curve", "index of the gold item, from 0", "perplexity"),
        decimals=2,
        note="sink is the response from the first position, recent that from the last, and SFT "
        "label the gold answer. The paper's model and averaging are unknown.",
    )
