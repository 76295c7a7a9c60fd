"""The `position-bias` command: `compare`, and every command of the other packages."""

from pathlib import Path
from typing import Annotated

from typer import Option

from emergence_theory import cli as emergence_theory
from lpes import cli as lpes
from pos2distill import cli as pos2distill
from posbias.cli.main import add_user_commands
from posbias.cli.option_groups import NamedValues, ServerOptions
from posbias.cli.options import CURE_OPTION_HELP, Parsed, method_list, new_app, with_options
from posbias.cli.reproduce import reproduce_command
from posbias.console import run_command
from posbias.errors import InputError
from where_is_answer import cli as where_is_answer

app = new_app("Measure position bias in a model, cure it, and reproduce four papers on it.")


class CompareOptions(lpes.SearchSizeOptions, ServerOptions, pos2distill.TeachingOptions):
    methods: Annotated[
        tuple[str, ...] | None,
        Parsed(method_list),
        Option(
            help="Cures with commas between, such as pi,lpes,sft, a chain such as "
            "pos2distill+lpes, or your own as FILE.py:CLASS. Default: all that are installed."
        ),
    ] = None
    option: Annotated[NamedValues, Option(help=CURE_OPTION_HELP)] = None
    text: Annotated[
        Path | None,
        Option(help="A text file to measure perplexity on. Default: the passages of --data."),
    ] = None
    max_perplexity_rise: Annotated[
        float, Option(min=0, help="Recommend no cure that raises perplexity by more percent.")
    ] = 10
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the cost.")] = False
    budget: Annotated[
        float | None,
        Option(min=0.01, metavar="MINUTES", help="Skip the cures that would not end in time."),
    ] = None


@app.command()
@with_options
def compare(options: CompareOptions) -> None:
    """Measure the bias, try the cures, and recommend one or none. Run it again to resume."""
    from position_bias.cure_folder import loaders_of
    from position_bias.user_comparison import compare_cures

    out = options.out
    if report := compare_cures(options):
        print(report.text)
        if report.recommended:
            print(f"Load it with {loaders_of(report.recommended)}({str(out / 'cure')!r})")
        print(f"Report: {out / 'report.html'}")
        if report.unfinished:
            raise InputError(
                f"the comparison is incomplete, without {', '.join(report.unfinished)}. "
                "Run it again once the cause is mended, or name the others in --methods"
            )


add_user_commands(app)
app.command("reproduce", help="Run the published comparison of all cures.")(
    reproduce_command("position_bias")
)
for name, paper in {
    "emergence-theory": emergence_theory,
    "lpes": lpes,
    "pos2distill": pos2distill,
    "where-is-answer": where_is_answer,
}.items():
    app.add_typer(paper.app, name=name, rich_help_panel="The papers' methods and experiments")


def main() -> None:
    run_command(app)
