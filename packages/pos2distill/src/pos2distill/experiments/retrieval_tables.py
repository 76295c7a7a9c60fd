"""The runs of the tables on R1."""

from functools import partial
from itertools import product

from pos2distill.experiments import cells
from pos2distill.experiments.procedures import DIVERGENCE, PERPLEXITY, ROPE, TRAINED, Runs
from posbias.errors import InputError
from posbias.experiments.declarations import ONE_PANEL, Chart, Table
from posbias.experiments.runs import Run

Rows = dict[str, list[Run]]
PLUS = r"(?P<panel>.*?)(?: \+(?P<curve>.*))?"  # "A" and "A +x" share a panel


def _by_position(
    runs: Runs, name: str, title: str, rows: Rows, pattern: str, note: str = ""
) -> Table:
    return Table(
        name=name,
        title=title,
        rows=rows,
        cells=partial(cells.position_cells, columns=runs.scope.columns),
        chart=Chart("rivals", "position of the gold item", "accuracy (%)", rows=pattern),
        note=note,
    )


def by_column(
    name: str,
    title: str,
    columns: dict[str, cells.Columns],
    chart: Chart,
    note: str = "",
    metric: str = "",
) -> Table:
    rows = {row: [run for _, run in tests] for row, tests in columns.items()}
    read = partial(cells.mean_cells, columns=columns, metric=metric)
    return Table(name=name, title=title, rows=rows, cells=read, chart=chart, note=note)


def _model_and_task(runs: Runs) -> tuple[str, str]:
    return runs.scope.models[0], runs.first("retrieval")


def table1(runs: Runs) -> Table:
    rows: Rows = {}
    methods = runs.methods("base", "Ms-PoE", "SFT", "SeqKD", "Pos2Distill")
    for task, model, method in product(runs.scope.retrieval, runs.scope.models, methods):
        repeated = method == "Pos2Distill" and task == runs.first("retrieval")
        run = runs.by_method(model, task, method)
        row = f"{task}: {model}" + f" +{method}" * (method != "base")
        rows[row] = [run.seeded(seed) for seed in (runs.config.r1_seeds if repeated else [0])]
    return _by_position(runs, "table1", "R1 and its baselines by position", rows, PLUS)


def table2(runs: Runs) -> Table:
    model, shortest = _model_and_task(runs)
    rows: Rows = {}
    for task in runs.scope.retrieval:
        size, _, rest = task.partition(" ")
        for method, training in (("base", None), ("Pos2Distill", runs.r1(model, shortest))):
            rows[f"{size} {method} {rest}".strip()] = [runs.retrieve(model, task, training)]
    title = f"Longer contexts than R1 was trained on ({model})"
    return _by_position(runs, "table2", title, rows, r"(?P<panel>\S+) (?P<curve>\S+).*")


def table13(runs: Runs) -> Table:
    model, tasks = runs.scope.models[0], runs.scope.retrieval
    if missing := set(map(str, runs.scope.sizes)) - set(tasks):
        raise InputError(f"there is no task named {min(missing)!r} to train on")
    rows = {
        f"test {task} / train {size}": [runs.retrieve(model, task, runs.r1(model, str(size)))]
        for task, size in product(tasks, runs.scope.sizes)
    }
    title = f"R1 by the number of items in training and in the test ({model})"
    return _by_position(runs, "table13", title, rows, "(?P<panel>.*) / (?P<curve>.*)")


def table3(runs: Runs) -> Table:
    model, task = _model_and_task(runs)
    names = {"base": "Base", "Pos2Distill": "KL+Align+Anchor"}
    methods = runs.methods("base", *(method for method in TRAINED if method != "SFT"))
    rows = {names.get(method, method): [runs.by_method(model, task, method)] for method in methods}
    return _by_position(
        runs, "table3", f"The parts of R1's loss ({model}, {task})", rows, ONE_PANEL
    )


def table7(runs: Runs) -> Table:
    rows = {
        f"{task}: {model}{suffix}": [runs.by_method(model, task, method)]
        for task, model in product(runs.scope.retrieval, runs.scope.models)
        for method, suffix in (("base", ""), ("Pos2Distill", " +R1"))
    }
    return _by_position(runs, "table7", "R1 on other models and lengths", rows, PLUS)


def table10(runs: Runs) -> Table:
    model, task = _model_and_task(runs)
    names = {"base": "Base", "Pos2Distill": "Pos2Distill-R1"}
    methods = runs.methods("base", *ROPE, "Pos2Distill")
    rows = {names.get(method, method): [runs.by_method(model, task, method)] for method in methods}
    if "PEAR" in runs.config.checkpoints:
        rows["PEAR"] = [runs.retrieve("PEAR", task)]
    title = f"R1 against the RoPE methods ({model}, {task})"
    return _by_position(runs, "table10", title, rows, ONE_PANEL)


def figure1(runs: Runs) -> Table:
    rows = {model: [runs.retrieve(model, runs.first("retrieval"))] for model in runs.scope.models}
    return _by_position(runs, "figure1", "A base model at every position", rows, PLUS)


def figure5(runs: Runs) -> Table:
    columns: dict[str, cells.Columns] = {}
    methods = runs.methods("SFT", "Pos2Distill", "KL", "SeqKD")
    for task, model, method in product(runs.scope.retrieval, runs.scope.models, methods):
        each = runs.config.r1.k + (method == "Pos2Distill")  # an anchor is a prompt too
        trainings = {
            n: runs.r1(model, task, method, questions=max(1, n // each)) for n in runs.scope.sizes
        }
        row = f"{model} {task}, {method}" + " (adaptive)" * (method == "Pos2Distill")
        columns[row] = [(str(n), runs.retrieve(model, task, t)) for n, t in trainings.items()]
    chart = Chart("rivals", "training prompts", "mean accuracy (%)")
    return by_column("figure5", "Accuracy against the amount of training data", columns, chart)


def table9(runs: Runs) -> Table:
    pairs = product(runs.scope.models, runs.scope.retrieval)
    return Table(
        name="table9",
        title="KL between the first and the middle position, by response token",
        rows={f"{model}, {task}": [runs.analyse(DIVERGENCE, model, task)] for model, task in pairs},
        cells=cells.divergence_cells,
        chart=Chart("curve", "response token", "KL"),
        decimals=4,
        note="One example: the first that the model gets right at the start and wrong in the "
        "middle, or else the very first. The paper's is another, so none is comparable.",
    )


def figure9(runs: Runs) -> Table:
    model, task = _model_and_task(runs)
    return Table(
        name="figure9",
        title=f"The perplexity of fixed responses by the gold item's index ({model}, {task})",
        rows={model: [runs.analyse(PERPLEXITY, model, task)]},
        cells=cells.perplexity_cells,
        chart=Chart("curve", "index of the gold item, from 0", "perplexity"),
        decimals=2,
        note="sink is the response from the first position, recent that from the last, and SFT "
        "label the gold answer. The paper's model and averaging are unknown.",
    )
