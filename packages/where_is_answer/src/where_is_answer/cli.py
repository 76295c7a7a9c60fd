"""The `where-is-answer` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from posbias.cli.option_groups import ColumnOption, ModelOptions, ServerOptions, ZeroOptions
from posbias.cli.options import SeedOption, TrainingSeedOption, new_app, with_options
from posbias.cli.reproduce import reproduce_command
from posbias.console import run_command

app = new_app("Teach a model documents so that it recalls all of them (Saito et al., 2025).")
app.command("reproduce")(reproduce_command("where_is_answer"))


class DocumentOptions(ModelOptions):
    documents: Annotated[
        Path, Option(help="Markdown, plain text, or records with `text` and `title`.")
    ]
    column: ColumnOption = None


class TrainOptions(ZeroOptions, DocumentOptions):
    questions: Annotated[Path, Option(help="Records with `question` and `answer`.")]
    recipe: Annotated[
        str, Option(help="ar, d-ar, shuffle or attn-drop, or several: d-ar+shuffle.")
    ] = "d-ar"
    noise: Annotated[
        float | None, Option(help="The share of tokens that D-AR replaces. Default: 0.2.")
    ] = None
    dropout: Annotated[
        float | None, Option(help="The attention dropout of attn-drop. Default: 0.2.")
    ] = None
    paraphrases: Annotated[
        Path | None, Option(help="Further documents, as `paraphrase` writes them.")
    ] = None
    average: Annotated[
        Literal["tokens", "samples"],
        Option(help="Average the loss over tokens, as the authors' code does, or over samples."),
    ] = "tokens"
    rehearse: Annotated[
        bool | None,
        Option(
            help="Rehearse the model's own answers, so that it keeps its other abilities. "
            "It is the default, and doubles an epoch. The paper does not.",
        ),
    ] = None
    test_share: Annotated[
        float, Option(min=0, max=1, help="The share of documents whose questions are held out.")
    ] = 0.5
    epochs: Annotated[
        int | None, Option(min=1, help="Default: 100, or 20 below 1B parameters.")
    ] = None
    steps: Annotated[int | None, Option(min=1, help="Training steps, in place of --epochs.")] = None
    learning_rate: Annotated[
        float | None,
        Option(
            help="Default: 1e-5. With LoRA, 1e-4. Below 1B parameters, 1e-4, "
            "or 3e-4 with --no-rehearse."
        ),
    ] = None
    batch_size: Annotated[
        int | None, Option(min=1, help="Samples per step. Default: 256, or 8 below 1B parameters.")
    ] = None
    micro_batch: Annotated[
        int | None,
        Option(
            min=1,
            help="Examples in one forward pass. Default: as many as fit on a GPU, else up to 8.",
        ),
    ] = None
    sampled: Annotated[
        bool, Option("--sampled/--greedy", help="Sample the answers, as the paper does.")
    ] = False
    max_new_tokens: Annotated[int, Option(min=1, help="The longest answer.")] = 32
    seed: TrainingSeedOption = 0


class ParaphraseOptions(ServerOptions, DocumentOptions):
    out: Annotated[Path, Option(help="The JSONL file to write.")]
    count: Annotated[int, Option(min=1, help="Paraphrases of each document.")] = 4
    max_new_tokens: Annotated[int, Option(min=1, help="The longest paraphrase.")] = 512
    seed: SeedOption = 0


@app.command()
@with_options
def train(options: TrainOptions) -> None:
    """Teach a model your documents, and report its recall by sentence. Run it again to resume."""
    from where_is_answer.user_training import train_and_ask

    train_and_ask(options)


@app.command()
@with_options
def paraphrase(options: ParaphraseOptions) -> None:
    """Have a model say your documents in other words, for `train --paraphrases`."""
    from where_is_answer.user_paraphrases import paraphrase_file

    print(paraphrase_file(options))


def main() -> None:
    run_command(app)
