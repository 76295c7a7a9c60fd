"""The `lpes` command."""

from functools import partial
from typing import Annotated

from typer import Option

from lpes.search.settings import Curve, Mode, Strategy
from posbias.cli.option_groups import BackendOptions, CureOptions
from posbias.cli.options import Options, Parsed, new_app, with_options
from posbias.cli.reproduce import reproduce_command
from posbias.console import run_command
from posbias.errors import InputError

DEFAULT = Strategy()

app = new_app("Search a RoPE scale for each layer, with no training (Wang et al., 2026).")
app.command("reproduce")(reproduce_command("lpes"))


def _numbers(option: str, text: str, count: int) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) != count:
        raise InputError(f"{option} takes {count} numbers with commas between, and not {text!r}")
    return numbers


class SearchSizeOptions(Options):
    """Those that `position-bias compare` has too."""

    examples: Annotated[int, Option(min=1, help="Search on at most this many questions.")] = (
        DEFAULT.examples
    )
    generations: Annotated[
        int,
        Option(
            min=0,
            help="Generations of the LPES search. It starts with 18 candidates, and each adds 20.",
        ),
    ] = 5


class SearchOptions(SearchSizeOptions, BackendOptions, CureOptions):
    mode: Annotated[
        Mode, Option(help="faithful generates every answer for every candidate, as the paper does.")
    ] = DEFAULT.mode
    curve: Annotated[Curve, Option(help="The curve that gives the layers their scales.")] = (
        DEFAULT.curve
    )
    points: Annotated[int | None, Option(min=2, help="How many control points the curve has.")] = (
        DEFAULT.points
    )
    span: Annotated[
        tuple[float, float] | None,
        Parsed(partial(_numbers, count=2)),
        Option(
            "--range", help="The lowest and highest scale, as in 1,2.5. Default: found by trial."
        ),
    ] = None
    weights: Annotated[
        tuple[float, float, float],
        Parsed(partial(_numbers, count=3)),
        Option(help="How much the first, middle and last position count in the fitness."),
    ] = (1, 1, 1)
    device: Annotated[
        str, Option(help="auto is every GPU, or else MPS or the CPU. Or a list: cuda:0,cuda:2.")
    ] = "auto"


@app.command()
@with_options
def search(options: SearchOptions) -> None:
    """Search scales for a model, and test them on held-out questions. Run it again to resume."""
    from lpes.user_search import search_and_test

    print(search_and_test(options))


def main() -> None:
    run_command(app)
