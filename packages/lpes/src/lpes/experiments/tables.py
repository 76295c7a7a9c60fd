"""Which runs each of the paper's tables needs."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

from lpes.experiments import cells
from lpes.experiments.config import Config
from lpes.experiments.figures import figures
from lpes.experiments.procedures import METHODS, SIMILARITY, Runs
from posbias.errors import InputError
from posbias.experiments.declarations import Chart, Plan, Table
from posbias.experiments.runs import Run
from posbias.probe.settings import Sweep

BY_POSITION = Chart("rivals", "position of the gold item", "accuracy (%)", (0, 100), "accuracy")
BY_VARIANT = Chart("bars", "", "mean accuracy (%)", metric="accuracy")
TASKS = {"kv": "Key-value retrieval", "mdqa": "Multi-document QA"}
SUITES = {"zeroscrolls": "ZeroSCROLLS", "leval": "L-Eval", "general": "General ability"}

_by_position = partial(Table, cells=cells.position_cells, chart=BY_POSITION)


def plan(config: Config, data: Path | None) -> Plan:
    runs = Runs(config, data)
    studied = getattr(config, config.studied.task)[config.studied.model]
    tables = [*_sweeps(runs), *_ms_poe(runs), *_variants(runs, studied)]
    tables += [*_analyses(runs, studied), *_benchmarks(runs)]

    strategy = config.strategy
    new = strategy.generations * (strategy.mutants + strategy.crossovers)
    scope = (
        f"{', '.join(config.kv | config.mdqa)}; {strategy.mode} searches of "
        f"{strategy.first_population + new} candidates on {strategy.examples} questions; "
        f"{studied.limit} held out"
    )
    tables = [table for table in tables if table.rows]
    return Plan(scope=scope, tables=tables, figures=list(figures(runs, studied))).only(config.only)


def _methods(runs: Runs, model: str, task: Sweep, names: Iterable[str]) -> dict[str, list[Run]]:
    return {f"{model}, {name}": [runs.method(task, METHODS[name])] for name in names}


def _sweeps(runs: Runs) -> Iterator[Table]:
    config = runs.config
    for name, title in TASKS.items():
        rows: dict[str, list[Run]] = {}
        for model, task in getattr(config, name).items():
            every = config.baselines_on is None or model in config.baselines_on
            rows |= _methods(runs, model, task, METHODS if every else ("base", "LPES"))
        note = "The baselines keep their published settings, which were chosen for 7B models."
        yield _by_position(name=name, title=f"{title} by position", rows=rows, note=note)

    rows = {}
    for model, task in config.long_context.items():  # seven caches of that length would not fit
        rows |= _methods(runs, model, task, ("base", "PI", "Ms-PoE", "LPES"))
    yield _by_position(name="long_context", title="Longer contexts", rows=rows)


def _ms_poe(runs: Runs) -> Iterator[Table]:
    model = runs.config.studied.model
    for name, columns in runs.config.ms_poe_columns.items():
        if (task := getattr(runs.config, name).get(model)) is None:
            raise InputError(f"ms_poe_columns needs {model} under {name}")
        positions = [min(index + 1, task.items) for index in columns]
        if positions != sorted(set(positions)):
            raise InputError(f"ms_poe_columns: those of {name} must rise, within its items")
        yield Table(
            name=f"ms_poe_{name}",
            title=f"{TASKS[name]}, as in Ms-PoE's paper",
            rows=_methods(runs, model, task.changed(positions=positions), ("base", "PI", "Ms-PoE")),
            cells=partial(cells.position_cells, columns=columns),
            chart=Chart(
                "rivals", "index of the gold item, from 0", "accuracy (%)", (0, 100), "accuracy"
            ),
            note="A check on our baselines."
            + " The paper's PI row is doubtful: its cells average 71.32, not 67.60."
            * (name == "kv"),
        )


def _variants(runs: Runs, task: Sweep) -> Iterator[Table]:
    config = runs.config
    label = f"{config.studied.model}, {config.studied.task}"

    def table(name: str, title: str, searches: dict[str, Run], note: str = "") -> Table:
        rows = {"base": [runs.method(task, "base")]}
        rows |= {row: [runs.scaled(task, search)] for row, search in searches.items()}
        title = f"{title} ({label})"
        return Table(
            name=name,
            title=title,
            rows=rows,
            cells=cells.variant_cells,
            chart=BY_VARIANT,
            note=note,
        )

    search = partial(runs.search, task)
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
    yield Table(
        name="transfer",
        title=f"Scales found on one model, used on another ({config.studied.task})",
        rows={
            f"{target}, {f'scales of {source}' if source else 'base'}": [
                runs.scaled(models[target], runs.search(models[source]))
                if source
                else runs.method(models[target], "base")
            ]
            for target, source in product(models, [None, *models])
        },
        cells=cells.position_cells,
        chart=BY_POSITION,
        note="Between models of unequal depth, a layer takes the scale at its relative depth.",
    )


def _analyses(runs: Runs, task: Sweep) -> Iterator[Table]:
    model = runs.config.studied.model
    yield Table(
        name="speed",
        title=f"Time to answer one prompt with {runs.config.timed_tokens} tokens ({model})",
        rows={model: [runs.timing(task)]},
        cells=cells.speed_cells,
        chart=Chart("bars", "", "time against the base model", metric="relative_time"),
        decimals=2,
        note="The methods take turns on each prompt. These are our implementations, so the "
        "paper's ratios are not comparable at any scale.",
    )
    yield Table(
        name="representation",
        title=f"How far scales move the layers' similarity structure ({model})",
        rows={model: [runs.analysis(SIMILARITY, task)]},
        cells=cells.similarity_cells,
        chart=Chart("bars", "", "distance from the base model, (1 − r) × 1000"),
        decimals=2,
        note="A layer's structure is the correlation between every two tokens' states, and r "
        "compares it with the base model's. Smooth is the best curve that is not flat.",
    )


def _benchmarks(runs: Runs) -> Iterator[Table]:
    for suite, title in SUITES.items():
        yield Table(
            name=suite,
            title=f"{title}, under the scales found on multi-document QA",
            rows={
                f"{model}, {method}": [
                    runs.benchmark(suite, name, task, scaled=method == "LPES")
                    for name in cells.COLUMN_NAMES[suite]
                ]
                for (model, task), method in product(runs.config.mdqa.items(), ("base", "LPES"))
            },
            cells=cells.benchmark_cells,
            chart=Chart("bars", "", "score", metric="accuracy" if suite == "general" else "score"),
            decimals=2,
            note="items_cut and tokens_cut give, in percent, what the benchmark's truncation took."
            * (suite != "general"),
        )
