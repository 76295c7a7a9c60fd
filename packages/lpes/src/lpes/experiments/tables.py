"""Which runs each of the paper's tables and figures needs."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path, PurePath
from typing import NamedTuple

from lpes import drawings
from lpes.experiments import cells
from lpes.experiments.config import LARGER, Config, Enlargeable, TaskName
from lpes.experiments.procedures import (
    ATTENTION,
    GENERAL,
    LONG_TASK,
    METHODS,
    SIMILARITY,
    TIMING,
    UNIFORM,
)
from lpes.runs.settings import Analysis, Benchmark, Timing
from lpes.search.found import Found
from posbias.cures.registry import Treatment
from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.run import Run
from posbias.experiments.runs.sweeps import Runs
from posbias.experiments.tables.declarations import Chart, Evidence, Figure, Plan, Role, Table

BY_POSITION = Chart("rivals", "position of the gold item", "accuracy (%)", (0, 100), "accuracy")
BY_VARIANT = Chart("bars", "", "mean accuracy (%)", metric="accuracy")
TASKS: dict[TaskName, str] = {"kv": "Key-value retrieval", "mdqa": "Multi-document QA"}
SUITES = {"zeroscrolls": "ZeroSCROLLS", "leval": "L-Eval", "general": "General ability"}
ON_BASELINES = "The baselines keep their published settings, which were chosen for 7B models."
ON_CUTTING = "items_cut and tokens_cut give, in percent, what the benchmark's truncation took."


def plan(config: Config, data: Path | None) -> Plan:
    strategy = config.strategy
    scope = (
        f"{', '.join(config.kv | config.mdqa)}; {strategy.mode} searches of "
        f"{strategy.candidates} candidates on {strategy.examples} questions; "
        f"{config.studied_task.limit} held out"
    )
    if config.larger:
        scope += f", or up to {max(config.larger.values())} in the larger tables"
    makers = {name: partial(make, config) for name, make in MAKERS.items()}
    makers |= {name + LARGER: partial(_larger, name, config) for name in config.larger}
    names = makers if config.only is None else config.only
    planned = Plan.of(scope, dict.fromkeys(names, Runs(data, config.few_jobs)), makers)
    return replace(planned, tables=[t for t in planned.tables if t.rows]).only(config.only)


class _Rows(NamedTuple):
    runs: dict[str, list[Run]]
    roles: dict[str, Role]

    def add(self, row: str, role: Role, *runs: Run) -> None:
        self.runs[row] = list(runs)
        self.roles[row] = role

    def by_position(self, name: str, title: str, note: str = "") -> Table:
        return Table(
            name=name,
            title=title,
            rows=self.runs,
            roles=self.roles,
            cells=partial(cells.position_cells, roles=self.roles),
            chart=BY_POSITION,
            note=note,
        )


def _add_methods(
    rows: _Rows, config: Config, runs: Runs, model: str, task: Sweep, labels: Iterable[str]
) -> None:
    """The base model, the paper's methods by their labels, and any cures of the user's own."""
    cures = {"base": (), **{label: (config.cure(METHODS[label], task),) for label in labels}}
    if config.uniform and "LPES" in cures:
        cures[UNIFORM] = (config.cure("uniform", task),)
    cures |= {label: config.own_cure(label, task) for label in config.own_labels}
    for label, own in cures.items():
        rows.add(f"{model}, {label}", Role(_subject(model, task), label), runs.sweep(task, *own))


def _subject(model: str, task: Sweep) -> str:
    return f"{model} on {PurePath(task.data).name if task.data else 'key-value lists'}"


def _methods(name: TaskName, config: Config, runs: Runs) -> Table:
    rows = _Rows({}, {})
    for model, task in getattr(config, name).items():
        every = config.baselines_on is None or model in config.baselines_on
        _add_methods(rows, config, runs, model, task, list(METHODS)[1:] if every else ["LPES"])
    note = "" if config.baselines_on == () else ON_BASELINES
    return rows.by_position(name, f"{TASKS[name]} by position", note)


def _long_context(config: Config, runs: Runs) -> Table:
    """Attention Buckets is left out, since its seven caches would not fit at that length."""
    rows = _Rows({}, {})
    for model, task in config.long_context.items():
        _add_methods(rows, config, runs, model, task, ("PI", "Ms-PoE", "MoICE", "LPES"))
    return rows.by_position("long_context", "Longer contexts")


def _ms_poe(name: TaskName, config: Config, runs: Runs) -> Table:
    model = config.studied.model
    rows = _Rows({}, {})
    if columns := config.ms_poe_columns.get(name):
        if (task := getattr(config, name).get(model)) is None:
            raise InputError(f"ms_poe_columns needs {model} under {name}")
        positions = [min(index + 1, task.items) for index in columns]
        if positions != sorted(set(positions)):
            raise InputError(f"ms_poe_columns: those of {name} must rise, within its items")
        _add_methods(rows, config, runs, model, task.changed(positions=positions), ("PI", "Ms-PoE"))
    note = (
        "Not comparable: the printed values come from Ms-PoE's code, which numbers the "
        "documents and ranks the heads otherwise than its paper, which we follow."
    )
    if name == "kv":
        note += " The paper's PI row is doubtful: its cells average 71.32, not 67.60."
    return replace(
        rows.by_position(f"ms_poe_{name}", f"{TASKS[name]}, as in Ms-PoE's paper", note),
        cells=partial(cells.position_cells, roles={}, columns=columns, comparable=False),
        chart=replace(BY_POSITION, x_label="index of the gold item, from 0"),
    )


def _variants(
    config: Config,
    runs: Runs,
    name: str,
    title: str,
    searches: dict[str, Treatment],
    note: str = "",
) -> Table:
    task = config.studied_task
    rows = {"base": [runs.sweep(task)]}
    rows |= {row: [runs.sweep(task, search)] for row, search in searches.items()}
    return Table(
        name=name,
        title=f"{title} ({config.studied.model}, {config.studied.task})",
        rows=rows,
        roles={row: Role(_subject(config.studied.model, task), row) for row in rows},
        cells=cells.variant_cells,
        chart=BY_VARIANT,
        note=note,
    )


def _control_points(config: Config, runs: Runs) -> Table:
    searches = {f"{count} points": config.search(points=count) for count in config.control_points}
    searches["brute force"] = config.search(points=None)
    note = (
        "Brute force searches each layer's scale with as many candidates. A search has converged "
        "in the generation that its winner first appears in. If that is its last, it may need more."
    )
    return _variants(config, runs, "control_points", "The number of control points", searches, note)


def _curve_type(config: Config, runs: Runs) -> Table:
    curves = {"Bézier": "bezier", "linear": "linear", "step": "step"}
    searches = {row: config.search(curve=curve) for row, curve in curves.items()}
    note = (
        "Each kind has a search of its own. Curvature is the root mean square of the second "
        "differences of the scales."
    )
    return _variants(config, runs, "curve_type", "The kind of curve", searches, note)


def _search_seeds(config: Config, runs: Runs) -> Table:
    searches = {f"search {n + 1}": config.search(repeat=n) for n in range(config.repeats)}
    return _variants(config, runs, "search_seeds", "Repeated searches", searches)


def _gradient(config: Config, runs: Runs) -> Table:
    searches = {"genetic": config.search(), "gradient descent": config.search(optimiser="gradient")}
    return _variants(config, runs, "gradient", "Gradient descent on the scales", searches)


def _transfer(config: Config, runs: Runs) -> Table:
    models = getattr(config, config.studied.task)
    rows = _Rows({}, {})
    for target, source in product(models, [None, *models]):
        method = f"scales of {source}" if source else "base"
        cures = [config.cure("lpes", models[source])] if source else []
        role = Role(_subject(target, models[target]), method)
        rows.add(f"{target}, {method}", role, runs.sweep(models[target], *cures))
    return rows.by_position(
        "transfer",
        f"Scales found on one model, used on another ({config.studied.task})",
        "Between models of unequal depth, a layer takes the scale at its relative depth.",
    )


def _carry_over(config: Config, runs: Runs) -> Table:
    """Nothing is searched on these tasks, so the uniform scale too is the studied task's."""
    model = config.studied.model
    cures = {"base": [], "LPES": [config.search()]}
    if config.uniform:
        cures[UNIFORM] = [config.cure("uniform", config.studied_task)]
    rows = _Rows({}, {})
    for (name, task), method in product(config.carry_over.items(), cures):
        role = Role(f"{model} on {name}", method)
        rows.add(f"{name}, {method}", role, runs.sweep(task, *cures[method]))
    source = f"{_subject(model, config.studied_task)}, {config.studied_task.items} items"
    return replace(
        rows.by_position("carry_over", f"Other tasks under the scales found for {source}"),
        cells=partial(cells.position_cells, roles=rows.roles, comparable=False),
    )


def _analysis(config: Config) -> Analysis:
    prompts = config.analysed_prompts
    return Analysis(task=config.studied_task, cures=(config.search(),), prompts=prompts)


def _speed(config: Config, runs: Runs) -> Table:
    model = config.studied.model
    names = ("pi", "buckets", "ms-poe", "moice")
    rivals = tuple(config.cure(name, config.studied_task) for name in names)
    timing = Timing(**dict(_analysis(config)), new_tokens=config.timed_tokens, rivals=rivals)
    fits = [fit for rival in rivals for fit in runs.fits([rival])]
    return Table(
        name="speed",
        title=f"Time to answer one prompt with {config.timed_tokens} tokens ({model})",
        rows={model: [runs.run(TIMING, timing, *fits)]},
        cells=cells.speed_cells,
        chart=Chart("bars", "", "time against the base model", metric="relative_time"),
        decimals=2,
        note="The methods take turns on each prompt. These are our implementations, so the "
        "paper's ratios are not comparable at any scale.",
    )


def _representation(config: Config, runs: Runs) -> Table:
    return Table(
        name="representation",
        title=f"How far scales move the layers' similarity structure ({config.studied.model})",
        rows={config.studied.model: [runs.run(SIMILARITY, _analysis(config))]},
        cells=cells.similarity_cells,
        chart=Chart("bars", "", "distance from the base model, (1 − r) × 1000"),
        decimals=2,
        note="A layer's structure is the correlation between every two tokens' states, and r "
        "compares it with the base model's. Smooth is the best curve that is not flat.",
    )


def _benchmarks(suite: str, config: Config, runs: Runs) -> Table:
    def benchmark(name: str, task: Sweep, scaled: bool) -> Run:
        fields = task.model_dump(include={"model", "revision", "dtype"}) | dict(config.benchmarks)
        cures = (config.cure("lpes", task),) if scaled else ()
        settings = Benchmark.model_validate(fields | {"suite": suite, "task": name, "cures": cures})
        return runs.run(GENERAL if suite == "general" else LONG_TASK, settings)

    rows = _Rows({}, {})
    columns = cells.COLUMN_NAMES[suite]
    for (model, task), method in product(config.mdqa.items(), ("base", "LPES")):
        subject = model if suite == "general" else f"{model} on {SUITES[suite]}"
        tests = (benchmark(name, task, scaled=method == "LPES") for name in columns)
        rows.add(f"{model}, {method}", Role(subject, method, list(columns.values())), *tests)
    return Table(
        name=suite,
        title=f"{SUITES[suite]}, under the scales found on multi-document QA",
        rows=rows.runs,
        roles=rows.roles,
        cells=cells.benchmark_cells,
        chart=Chart("bars", "", "score", metric="accuracy" if suite == "general" else "score"),
        decimals=2,
        note="" if suite == "general" else ON_CUTTING,
    )


def _searches(config: Config, runs: Runs) -> dict[str, list[Run]]:
    return {
        f"{model}, {name}": runs.fits([config.cure("lpes", task)])
        for name in TASKS
        for model, task in getattr(config, name).items()
    }


def _found(evidence: Evidence) -> dict[str, Found]:
    return {row: Found(**records[0].result) for row, records in evidence.items()}


def _curves(config: Config, runs: Runs) -> Figure:
    return Figure(
        name="curves",
        title="The scales found",
        rows=_searches(config, runs),
        data=lambda evidence: drawings.curve_data(_found(evidence)),
        draw=drawings.draw_curves,
    )


def _fitness(config: Config, runs: Runs) -> Figure:
    return Figure(
        name="fitness",
        title="Fitness by generation",
        rows=_searches(config, runs),
        data=lambda evidence: drawings.fitness_data(_found(evidence)),
        draw=drawings.draw_fitness,
        note="On the search's own questions, so it overstates the gain.",
    )


def _attention(config: Config, runs: Runs) -> Figure:
    model = config.studied.model
    return Figure(
        name="attention",
        title="The last token's attention over the prompt",
        rows={model: [runs.run(ATTENTION, _analysis(config))]},
        data=lambda evidence: drawings.attention_data(evidence[model][0].result),
        draw=drawings.draw_attention,
        note="The mean over heads, layers and prompts, with the answer in the middle. The first "
        "token is left out, and 1 is an even spread.",
    )


def _larger(name: Enlargeable, config: Config, runs: Runs) -> Table | Figure:
    count = config.larger[name]
    table = MAKERS[name](config.with_questions(count), runs)
    return replace(table, name=name + LARGER, title=f"{table.title}, on {count} questions")


MAKERS: dict[str, Callable[[Config, Runs], Table | Figure]] = {
    **{name: partial(_methods, name) for name in TASKS},
    "long_context": _long_context,
    **{f"ms_poe_{name}": partial(_ms_poe, name) for name in reversed(TASKS)},
    "control_points": _control_points,
    "curve_type": _curve_type,
    "search_seeds": _search_seeds,
    "gradient": _gradient,
    "transfer": _transfer,
    "carry_over": _carry_over,
    "speed": _speed,
    "representation": _representation,
    **{suite: partial(_benchmarks, suite) for suite in SUITES},
    "curves": _curves,
    "fitness": _fitness,
    "attention": _attention,
}
