"""The `position-bias` command."""

from posbias.commands import options
from posbias.console import run_command

app = options.new_app("Try all the cures for position bias on one model.")


def main() -> None:
    run_command(app)
