"""The `pos2distill` command."""

from typing import Annotated, Literal

from typer import Option

from posbias.cli.option_groups import CureOptions, TrainingOptions, ZeroOptions
from posbias.cli.options import TrainingSeedOption, new_app, with_options
from posbias.cli.reproduce import reproduce_command
from posbias.console import run_command

app = new_app("Distil a model's good positions into its bad ones (Wang et al., EMNLP 2025).")
app.command("reproduce")(reproduce_command("pos2distill"))


class TeachingOptions(TrainingOptions, CureOptions):
    """Those that `position-bias compare` has too."""

    seed: TrainingSeedOption = 0
    questions: Annotated[
        int | None,
        Option(min=1, help="Train on at most this many questions. Default: 600, or 60 lists."),
    ] = None
    teacher_position: Annotated[
        int | None,
        Option(
            min=1, help="Where the teacher reads the answer, from 1. Default: the best position."
        ),
    ] = None
    teacher_reads: Annotated[
        Literal["all", "gold"],
        Option(help="The teacher reads all items, as in the paper, or the gold one alone."),
    ] = "all"
    epochs: Annotated[
        int | None,
        Option(min=1, help="Passes over the prompts. Default: 2, or 1 on passages below 1B."),
    ] = None
    learning_rate: Annotated[
        float | None,
        Option(
            help="Default: 3e-6. Below 1B parameters, 3e-5 on passages and 5e-5 on key-value "
            "lists. With LoRA, 1e-4."
        ),
    ] = None
    batch_size: Annotated[
        int | None,
        Option(min=1, help="Prompts a step. Default: 32; below 1B, 16 on passages, else 8."),
    ] = None
    micro_batch: Annotated[
        int | None,
        Option(
            min=1,
            help="Examples in one forward pass. Default: as many as fit.",
        ),
    ] = None


class TrainOptions(TeachingOptions, ZeroOptions):
    k: Annotated[
        int | None,
        Option(min=1, help="Other positions to train each question at. Default: up to 4."),
    ] = None
    force: Annotated[bool, Option("--force", help="Train even if no bias is found.")] = False
    normalisation: Annotated[
        Literal["code", "paper"],
        Option(
            help="Normalise the loss weights as the authors' code does, or as their paper says."
        ),
    ] = "code"


@app.command()
@with_options
def train(options: TrainOptions) -> None:
    """Train a model with R1, and test it on held-out questions. Run it again to resume."""
    from pos2distill.user_training import train_and_test

    train_and_test(options)


def main() -> None:
    run_command(app)
