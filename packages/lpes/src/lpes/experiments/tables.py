"""Which runs each of the paper's tables needs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path, PurePath
from typing import NamedTuple

from lpes.experiments import cells
from lpes.experiments.config import Config
from lpes.experiments.figures import figures
from lpes.experiments.procedures import GENERAL, LONG_TASK, METHODS, SIMILARITY, TIMING, UNIFORM
from lpes.runs.settings import Analysis, Benchmark, Timing
from posbias.cures.registry import Treatment
from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.run import Run
from posbias.experiments.runs.sweeps import Runs
from posbias.experiments.tables.declarations import Chart, Plan, Role, Table

BY_POSITION = Chart("rivals", "position of the gold item", "accuracy (%)", (0, 100), "accuracy")
BY_VARIANT = Chart("bars", "", "mean accuracy (%)", metric="accuracy")
TASKS = {"kv": "Key-value retrieval", "mdqa": "Multi-document QA"}
SUITES = {"zeroscrolls": "ZeroSCROLLS", "leval": "L-Eval", "general": "General ability"}
ON_CUTTING = "items_cut and tokens_cut give, in percent, what the benchmark's truncation took."


def plan(config: Config, data: Path | None) -> Plan:
    runs = Runs(data, config.few_jobs)
    studied = getattr(config, config.studied.task)[config.studied.model]
    tables = [*_sweeps(config, runs), *_ms_poe(config, runs), *_variants(config, runs, studied)]
    tables += [*_analyses(config, runs, studied), *_benchmarks(config, runs)]

    strategy = config.strategy
    scope = (
        f"{', '.join(config.kv | config.mdqa)}; {strategy.mode} searches of "
        f"{strategy.candidates} candidates on {strategy.examples} questions; "
        f"{studied.limit} held out"
    )
    tables = [table for table in tables if table.rows]
    return Plan(scope=scope, tables=tables, figures=list(figures(config, runs, studied))).only(
        config.only
    )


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


def _sweeps(config: Config, runs: Runs) -> Iterator[Table]:
    for name, title in TASKS.items():
        rows = _Rows({}, {})
        for model, task in getattr(config, name).items():
            every = config.baselines_on is None or model in config.baselines_on
            _add_methods(rows, config, runs, model, task, list(METHODS)[1:] if every else ["LPES"])
        note = "The baselines keep their published settings, which were chosen for 7B models."
        yield rows.by_position(name, f"{title} by position", note)

    rows = _Rows({}, {})
    # Attention Buckets is left out, since its seven caches would not fit at that length.
    for model, task in config.long_context.items():
        _add_methods(rows, config, runs, model, task, ("PI", "Ms-PoE", "MoICE", "LPES"))
    yield rows.by_position("long_context", "Longer contexts")


def _ms_poe(config: Config, runs: Runs) -> Iterator[Table]:
    model = config.studied.model
    for name, columns in config.ms_poe_columns.items():
        if (task := getattr(config, name).get(model)) is None:
            raise InputError(f"ms_poe_columns needs {model} under {name}")
        positions = [min(index + 1, task.items) for index in columns]
        if positions != sorted(set(positions)):
            raise InputError(f"ms_poe_columns: those of {name} must rise, within its items")
        rows = _Rows({}, {})
        _add_methods(rows, config, runs, model, task.changed(positions=positions), ("PI", "Ms-PoE"))
        note = (
            "Not comparable: the printed values come from Ms-PoE's code, which numbers the "
            "documents and ranks the heads otherwise than its paper, which we follow."
        )
        if name == "kv":
            note += " The paper's PI row is doubtful: its cells average 71.32, not 67.60."
        yield replace(
            rows.by_position(f"ms_poe_{name}", f"{TASKS[name]}, as in Ms-PoE's paper", note),
            cells=partial(cells.position_cells, roles={}, columns=columns, comparable=False),
            chart=replace(BY_POSITION, x_label="index of the gold item, from 0"),
        )


def _variants(config: Config, runs: Runs, task: Sweep) -> Iterator[Table]:
    label = f"{config.studied.model}, {config.studied.task}"

    def table(name: str, title: str, searches: dict[str, Treatment], note: str = "") -> Table:
        rows = {"base": [runs.sweep(task)]}
        rows |= {row: [runs.sweep(task, search)] for row, search in searches.items()}
        title = f"{title} ({label})"
        return Table(
            name=name,
            title=title,
            rows=rows,
            roles={row: Role(_subject(config.studied.model, task), row) for row in rows},
            cells=cells.variant_cells,
            chart=BY_VARIANT,
            note=note,
        )

    search = partial(config.cure, "lpes", task)
    by_points = {f"{count} points": search(points=count) for count in config.control_points}
    yield table(
        "control_points",
        "The number of control points",
        by_points | {"brute force": search(points=None)},
        "Brute force searches each layer's scale with as many candidates. A search has converged "
        "in the generation that its winner first appears in.",
    )
    curves = {"Bézier": "bezier", "linear": "linear", "step": "step"}
    yield table(
        "curve_type",
        "The kind of curve",
        {row: search(curve=curve) for row, curve in curves.items()},
        "Each kind has a search of its own. Curvature is the root mean square of the second "
        "differences of the scales.",
    )
    repeats = {f"search {n + 1}": search(repeat=n) for n in range(config.repeats)}
    yield table("search_seeds", "Repeated searches", repeats)
    optimisers = {"genetic": search(), "gradient descent": search(optimiser="gradient")}
    yield table("gradient", "Gradient descent on the scales", optimisers)

    models = getattr(config, config.studied.task)
    transfers = _Rows({}, {})
    for target, source in product(models, [None, *models]):
        method = f"scales of {source}" if source else "base"
        cures = [config.cure("lpes", models[source])] if source else []
        role = Role(_subject(target, models[target]), method)
        transfers.add(f"{target}, {method}", role, runs.sweep(models[target], *cures))
    yield transfers.by_position(
        "transfer",
        f"Scales found on one model, used on another ({config.studied.task})",
        "Between models of unequal depth, a layer takes the scale at its relative depth.",
    )


def _analyses(config: Config, runs: Runs, task: Sweep) -> Iterator[Table]:
    model, cures = config.studied.model, (config.cure("lpes", task),)
    analysis = Analysis(task=task, cures=cures, prompts=config.analysed_prompts)
    rivals = tuple(config.cure(name, task) for name in ("pi", "buckets", "ms-poe", "moice"))
    timing = Timing(**dict(analysis), new_tokens=config.timed_tokens, rivals=rivals)
    fits = [fit for rival in rivals for fit in runs.fits([rival])]
    yield Table(
        name="speed",
        title=f"Time to answer one prompt with {config.timed_tokens} tokens ({model})",
        rows={model: [runs.run(TIMING, timing, *fits)]},
        cells=cells.speed_cells,
        chart=Chart("bars", "", "time against the base model", metric="relative_time"),
        decimals=2,
        note="The methods take turns on each prompt. These are our implementations, so the "
        "paper's ratios are not comparable at any scale.",
    )
    yield Table(
        name="representation",
        title=f"How far scales move the layers' similarity structure ({model})",
        rows={model: [runs.run(SIMILARITY, analysis)]},
        cells=cells.similarity_cells,
        chart=Chart("bars", "", "distance from the base model, (1 − r) × 1000"),
        decimals=2,
        note="A layer's structure is the correlation between every two tokens' states, and r "
        "compares it with the base model's. Smooth is the best curve that is not flat.",
    )


def _benchmarks(config: Config, runs: Runs) -> Iterator[Table]:
    def benchmark(suite: str, name: str, task: Sweep, scaled: bool) -> Run:
        fields = task.model_dump(include={"model", "revision", "dtype"}) | dict(config.benchmarks)
        cures = (config.cure("lpes", task),) if scaled else ()
        settings = Benchmark.model_validate(fields | {"suite": suite, "task": name, "cures": cures})
        return runs.run(GENERAL if suite == "general" else LONG_TASK, settings)

    for suite, title in SUITES.items():
        rows = _Rows({}, {})
        columns = cells.COLUMN_NAMES[suite]
        for (model, task), method in product(config.mdqa.items(), ("base", "LPES")):
            subject = model if suite == "general" else f"{model} on {title}"
            tests = (benchmark(suite, name, task, scaled=method == "LPES") for name in columns)
            rows.add(f"{model}, {method}", Role(subject, method, list(columns.values())), *tests)
        yield Table(
            name=suite,
            title=f"{title}, under the scales found on multi-document QA",
            rows=rows.runs,
            roles=rows.roles,
            cells=cells.benchmark_cells,
            chart=Chart("bars", "", "score", metric="accuracy" if suite == "general" else "score"),
            decimals=2,
            note="" if suite == "general" else ON_CUTTING,
        )
