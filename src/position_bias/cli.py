"""The `position-bias` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from posbias.commands import options
from posbias.commands.reproduce import reproduce_command
from posbias.console import run_command

app = options.new_app("Try all the cures for position bias on one model.")
app.command("reproduce")(reproduce_command("position_bias"))


@app.command()
def compare(
    model: options.ModelOption,
    out: options.OutFolder,
    task: options.TaskOption = None,
    data: options.QuestionsOption = None,
    methods: Annotated[
        str | None,
        Option(
            help="Some of pi,lpes,sft,pos2distill,pos2distill+lpes,ms-poe,moice,buckets. "
            "Default: all."
        ),
    ] = None,
    text: Annotated[
        Path | None, Option(help="Paragraphs for perplexity. Default: the passages of --data.")
    ] = None,
    max_perplexity_rise: Annotated[
        float, Option(min=0, help="In percent, for a cure to be recommended.")
    ] = 10,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the cost.")] = False,
    items: options.ItemsOption = None,
    limit: options.HeldOutOption = 100,
    examples: options.ExamplesOption = 48,
    generations: options.GenerationsOption = 5,
    questions: options.TrainingQuestionsOption = 60,
    teacher_position: options.TeacherOption = None,
    epochs: Annotated[int, Option(min=1)] = 2,
    learning_rate: options.DistillingRateOption = None,
    batch_size: options.DistillingBatchOption = None,
    micro_batch: options.DistillingPassOption = 1,
    lora_rank: options.LoraOption = None,
    activation_checkpointing: options.CheckpointingOption = False,
    kv_form: options.KeyFormOption = "short",
    template: options.TemplateOption = None,
    chat: options.ChatOption = None,
    max_new_tokens: options.NewTokensOption = None,
    column: options.ColumnOption = None,
    passage_words: options.PassageWordsOption = None,
    revision: options.RevisionOption = None,
    device: options.DeviceOption = "auto",
    dtype: options.DtypeOption = "auto",
    backend: options.BackendOption = "transformers",
) -> None:
    """Measure the bias, try the cures, and recommend one or none. Run it again to resume."""
    given = options.with_questions(dict(locals(), text=text and str(text)))
    if methods is not None:
        given["methods"] = [name.strip() for name in methods.lower().split(",")]

    from position_bias.user_comparison import compare_cures

    compare_cures(given)


def main() -> None:
    run_command(app)
