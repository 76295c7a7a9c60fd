"""Every package's `reproduce`."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from posbias.cli.options import (
    CURE_OPTION_HELP,
    RESULTS,
    BackendOption,
    DataFolder,
    ResultsFolder,
    ScaleOption,
    method_list,
    named_values,
    whole_numbers,
)
from posbias.console import say
from posbias.errors import InputError, unknown
from posbias.output_folder import check_results

if TYPE_CHECKING:
    from posbias.experiments.tables.scales import Scale

RowOption = Annotated[
    list[str] | None, Option(help="Take only the rows whose label contains this. Repeatable.")
]
SeedsOption = Annotated[
    str | None, Option(help="Which seeds, as in 0,1,2 for three. Default: the scale's.")
]
StandInsOption = Annotated[
    bool,
    Option(
        "--stand-ins",
        help="Train with LoRA and search in the fast mode. That is cheaper, and not comparable.",
    ),
]


def reproduce_command(package: str) -> Callable[..., None]:
    def reproduce(
        table: Annotated[str | None, Argument(help="A table or figure. Default: all.")] = None,
        scale: ScaleOption = "quick",
        row: RowOption = None,
        seeds: SeedsOption = None,
        stand_ins: StandInsOption = False,
        data: DataFolder = None,
        results: ResultsFolder = RESULTS,
        backend: BackendOption = "transformers",
        unpublished: Annotated[
            bool, Option("--unpublished", help="Skip the runs that are in results/published/.")
        ] = False,
        model: Annotated[
            str | None, Option(help="Run on this model, in place of the scale's models.")
        ] = None,
        methods: Annotated[
            str | None, Option(help="Add a row for each of these cures, as in FILE.py:CLASS.")
        ] = None,
        option: Annotated[list[str] | None, Option(help=CURE_OPTION_HELP)] = None,
    ) -> None:
        """Make the paper's tables and figures, without Snakemake. Finished runs are reused."""
        from posbias.experiments.runs.run import Compute, Record, Run
        from posbias.experiments.runs.store import RunStore
        from posbias.experiments.runs.sweeps import is_only_values
        from posbias.experiments.tables.comparison import gather
        from posbias.experiments.tables.published import Published
        from posbias.experiments.tables.scales import Selection, load_scale
        from posbias.reports.outputs import write_output

        check_results(results)
        selection = Selection(row or (), whole_numbers("--seeds", seeds) or ())
        declared = load_scale(scale, data, [package])
        outputs = declared.plan(package).outputs
        if not outputs:
            raise InputError(f"{package} has no experiment at the {declared.name} scale")
        if table is not None and table not in outputs:
            raise InputError(unknown(f"table at the {declared.name} scale", table, outputs))
        if stand_ins and not declared.stand_ins:
            raise InputError(f"the tables of {package} have no cheaper stand-in")

        loaded = declared.with_stand_ins() if stand_ins else declared
        cures = method_list("--methods", methods) if methods else []
        if option:
            loaded = _with_cure_options(loaded, package, cures, named_values("--option", option))
        loaded = loaded.adapted(package, model, cures)
        plan = loaded.plan(package).only([table] if table else None)
        if cures:
            plain = declared.adapted(package, model, ()).plan(package).outputs
            cured = loaded.plan(package).outputs
            taking = [name for name in cured if len(cured[name].rows) > len(plain[name].rows)]
            if not plan.outputs.keys() & taking:
                raise InputError(f"--methods adds rows only to: {', '.join(taking) or 'no table'}")

        chosen = selection.of({package: plan})[package]
        wanted = [run for output in chosen.outputs.values() for run in output.runs]
        store = RunStore(results, Compute(backend))
        if unpublished:  # those of the checkout count too, wherever the new runs go
            folders = [Published(folder, loaded) for folder in {results, RESULTS}]
            done = {run.identity for run in wanted if any(own.holds(run) for own in folders)}
            wanted = [run for run in wanted if run.identity not in done]
            say(f"Runs that are already published, and so skipped: {len(done)}")
            for need in (need for run in wanted for need in run.needs if is_only_values(need)):
                for record in chain.from_iterable(own.lookup([need]) for own in folders):
                    store.take(need, record)
        failure = None
        try:
            store.complete(wanted)
        except InputError as error:  # the other rows are still written
            failure = error

        def lookup(runs: Sequence[Run]) -> list[Record]:
            """Under the scale's seeds, and under any others that were asked for."""
            every = {run.identity: run for run in (*runs, *selection.seeded(runs))}
            return store.lookup(sorted(every.values(), key=lambda run: run.seed))

        for output in plan.outputs.values():
            if (evidence := gather(output, lookup)) or not output.rows:
                write_output(results / loaded.name, loaded.studies[package], output, evidence)
                print(results / loaded.name / package / f"{output.name}.csv")
        if failure:
            raise failure

    return reproduce


def _with_cure_options(
    scale: "Scale", package: str, methods: Sequence[str], given: Mapping[str, object]
) -> "Scale":
    from posbias.cli.cure_options import options_by_method
    from posbias.experiments.runs.sweeps import WithOwnCures

    config = scale.configs[package]
    if not methods or not isinstance(config, WithOwnCures):
        raise InputError("--option is for the cures that --methods adds to a table")
    cures = options_by_method(given, methods, config.cures, getattr(config, "offered", {}))
    words = (f"{key.rpartition(':')[2]}-{value}" for key, value in sorted(given.items()))
    return scale.changed({package: config.changed(cures=cures)}, *words)
