"""Options and habits that the commands share."""

from pathlib import Path
from typing import Annotated

import typer

from posbias.errors import InputError

ScaleOption = Annotated[str, typer.Option(help="smoke, quick, small, paper, or a YAML file.")]
DataFolder = Annotated[
    Path | None, typer.Option(help="Folder with data sets. What it lacks is downloaded.")
]
ResultsFolder = Annotated[Path, typer.Option(help="Folder of all results.")]
OutFolder = Annotated[Path, typer.Option(help="Folder to write to.")]

RESULTS = Path("results")


def new_app(description: str) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help=description)(lambda: None)
    return app


def whole_numbers(option: str, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() for part in parts):
        raise InputError(f"{option} takes whole numbers such as 1,5,10, and not {text!r}")
    return tuple(map(int, parts))
