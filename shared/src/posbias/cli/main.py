"""The `posbias` command."""

from typer import Exit, Typer

from posbias.cli.diff import diff
from posbias.cli.graph import graph_job, graph_output, graph_salvage
from posbias.cli.option_groups import ProbeOptions
from posbias.cli.options import new_app, with_options
from posbias.cli.plan import plan
from posbias.cli.reproduce import reproduce_command
from posbias.cli.results import publish
from posbias.cli.selftest.command import selftest
from posbias.cli.serve import serve
from posbias.console import FELL_SHORT, run_command


@with_options
def probe(options: ProbeOptions) -> None:
    """Measure a model's accuracy by the position of the answer. Run it again to resume."""
    from posbias.cli.probe import Probe

    planned = Probe(options)
    if options.dry_run:
        print(planned.write_prompts())
        return
    report = planned.measure()
    print(report.summary(options.out))
    if report.passed is False:
        raise Exit(FELL_SHORT)


def add_user_commands(app: Typer) -> None:
    app.command()(probe)
    app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(serve)
    for command in (selftest, plan, diff, publish):
        app.command()(command)


app = new_app("Measure position bias in a model, and compare our results with the papers'.")
add_user_commands(app)
app.command("reproduce")(reproduce_command("posbias"))
for rule in (graph_job, graph_output, graph_salvage):  # for the Snakefile only; they may change
    app.command(hidden=True)(rule)


def main() -> None:
    run_command(app)
