"""The `lpes` command."""

from typing import Annotated, Any, Literal

from typer import Option

from posbias.cli import options
from posbias.cli.reproduce import reproduce_command
from posbias.console import run_command
from posbias.errors import InputError
from posbias.output_folder import check_output

app = options.new_app("Search a RoPE scale for each layer, with no training (Wang et al., 2026).")
app.command("reproduce")(reproduce_command("lpes"))


@app.command()
@options.sharing(options.of_questions, options.of_scoring, options.of_model)
def search(
    model: options.ModelOption,
    out: options.OutFolder,
    examples: options.ExamplesOption = 48,
    limit: options.HeldOutOption = 100,
    generations: options.GenerationsOption = 5,
    mode: Annotated[
        Literal["fast", "faithful"],
        Option(help="faithful generates every answer for every candidate, as the paper does."),
    ] = "fast",
    curve: Annotated[
        Literal["bezier", "linear", "step"],
        Option(help="The curve that gives the layers their scales."),
    ] = "bezier",
    points: Annotated[int, Option(min=2, help="How many control points the curve has.")] = 4,
    span: Annotated[
        str | None,
        Option(
            "--range", help="The lowest and highest scale, as in 1,2.5. Default: found by trial."
        ),
    ] = None,
    weights: Annotated[
        str, Option(help="How much the first, middle and last position count in the fitness.")
    ] = "1,1,1",
    seed: options.SeedOption = 0,
    device: Annotated[
        str, Option(help="auto is every GPU, or else MPS or the CPU. Or a list: cuda:0,cuda:2.")
    ] = "auto",
    backend: options.BackendOption = "transformers",
    **shared: Any,
) -> None:
    """Search scales for a model, and test them on held-out questions. Run it again to resume."""
    given = dict(locals(), **shared)
    check_output(out, "lpes search", given)
    given["span"] = span and _numbers("--range", span, 2)
    given["weights"] = _numbers("--weights", weights, 3)

    from lpes.cure import LPES
    from lpes.search.settings import Strategy
    from posbias.settings import given_fields, validate

    cure = LPES(strategy=validate(Strategy, given_fields(Strategy, given)))

    from lpes.user_search import search_and_test

    print(search_and_test(cure, given))


def _numbers(option: str, text: str, count: int) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) != count:
        raise InputError(f"{option} takes {count} numbers with commas between, and not {text!r}")
    return numbers


def main() -> None:
    run_command(app)
