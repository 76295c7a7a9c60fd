"""The `pos2distill` command."""

from typing import Annotated, Any, Literal

from typer import Option

from posbias.cli import options
from posbias.cli.reproduce import reproduce_command
from posbias.console import run_command

app = options.new_app(
    "Distil a model's good positions into its bad ones (Wang et al., EMNLP 2025)."
)
app.command("reproduce")(reproduce_command("pos2distill"))


@app.command()
@options.sharing(options.of_questions, options.of_scoring, options.of_model)
def train(
    model: options.ModelOption,
    out: options.OutFolder,
    questions: options.TrainingQuestionsOption = 60,
    limit: options.HeldOutOption = 100,
    k: Annotated[
        int | None,
        Option(min=1, help="Other positions to train each question at. Default: up to 4."),
    ] = None,
    teacher_position: options.TeacherOption = None,
    force: Annotated[bool, Option("--force", help="Train even if no bias is found.")] = False,
    epochs: options.EpochsOption = 2,
    learning_rate: options.DistillingRateOption = None,
    batch_size: options.DistillingBatchOption = None,
    micro_batch: options.DistillingPassOption = None,
    lora_rank: options.LoraOption = None,
    activation_checkpointing: options.CheckpointingOption = False,
    zero: options.ZeroOption = 0,
    offload: options.OffloadOption = False,
    normalisation: Annotated[
        Literal["code", "paper"],
        Option(
            help="Normalise the loss weights as the authors' code does, or as their paper says."
        ),
    ] = "code",
    seed: options.TrainingSeedOption = 0,
    **shared: Any,
) -> None:
    """Train a model with R1, and test it on held-out questions. Run it again to resume."""
    given = dict(locals(), **shared)

    from pos2distill.user_training import train_and_test

    train_and_test(given)


def main() -> None:
    run_command(app)
