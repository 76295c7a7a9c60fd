"""The options that several commands share, and those of `probe`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, JsonValue, field_validator
from typer import Option

from posbias.cli.options import (
    BackendOption,
    DeviceOption,
    DtypeOption,
    ModelOption,
    Options,
    OutFolder,
    Parsed,
    RevisionOption,
    SeedOption,
    column_names,
    lengths,
    named_values,
    whole_numbers,
)

NamedValues = Annotated[dict[str, JsonValue] | None, Parsed(named_values, repeats=True)]
Lengths = Annotated[tuple[Annotated[int, Field(ge=2)], ...] | None, Parsed(lengths)]
ColumnOption = Annotated[
    dict[str, str] | None,
    Parsed(column_names, repeats=True),
    Option(help="Read a field from another column, as in question=Query. May be repeated."),
]
_DEFAULT_ITEMS = "Default: 12 pairs, or as many passages as the file gives, or else 10."


class ModelOptions(Options):
    panel = "Loading the model"

    model: ModelOption
    out: OutFolder
    revision: RevisionOption = None
    device: DeviceOption = "auto"
    dtype: DtypeOption = "auto"


class BackendOptions(ModelOptions):
    backend: BackendOption = "transformers"


class ServerOptions(BackendOptions):
    panel = "Asking a server"

    url: Annotated[
        str | None, Option(help="Ask an OpenAI-compatible server: http://127.0.0.1:8000/v1.")
    ] = None
    concurrency: Annotated[
        int, Option(min=1, max=1024, help="How many requests to send at once.")
    ] = 8
    timeout: Annotated[float, Option(min=0.01, help="Seconds to wait for the server.")] = 120
    api_key_env: Annotated[
        str | None,
        Option(
            help="The environment variable that holds the server's API key. "
            "Default: OPENAI_API_KEY for https://api.openai.com, and no key for any other server."
        ),
    ] = None
    request_field: Annotated[
        NamedValues,
        Option(help="A field for each request, as in reasoning_effort=low. Repeatable."),
    ] = None


class ScoringOptions(Options):
    panel = "Responses and scores"

    max_new_tokens: Annotated[
        int | None,
        Option(
            min=1,
            help="The longest response. Default: 100, 8 for short lists, 4,096 with reasoning.",
        ),
    ] = None
    scorer: Annotated[
        str | None,
        Option(help="f1, or FILE.py:FUNCTION. Default: look for the answer in the response."),
    ] = None
    judge: Annotated[
        str | None, Option(help="A model that marks each response against the reference.")
    ] = None
    judge_url: Annotated[
        str | None, Option(help="The judge's own server, with its key in $JUDGE_API_KEY.")
    ] = None


class TaskOptions(ScoringOptions, ModelOptions):
    panel = "Questions and prompts"

    task: Annotated[
        str | None,
        Option(help="kv for key-value lists, facts for facts hidden in text, or FILE.py:CLASS."),
    ] = None
    data: Annotated[
        Path | None,
        Option(help="Your questions or retriever log, as JSONL, JSON, CSV, TSV or Parquet."),
    ] = None
    column: ColumnOption = None
    passage_words: Annotated[
        int | None, Option(min=1, help="Leave out passages that have more words than this.")
    ] = None
    passage_window: Annotated[
        int | None,
        Option(
            min=1,
            help="Cut passages to so many words. A gold passage keeps a window that holds the "
            "answer word for word, or its question is skipped.",
        ),
    ] = None
    kv_form: Annotated[
        Literal["short", "uuid"],
        Option(help="Keys and values are four hex digits, or UUIDs, which are harder."),
    ] = "short"
    template: Annotated[Path | None, Option(help="A file with your own prompt template.")] = None
    chat: Annotated[
        bool | None,
        Option(help="Apply the chat template. Default: for passages, but not for lists."),
    ] = None
    system: Annotated[str | None, Option(help="A system prompt, or a file that holds one.")] = None
    template_arg: Annotated[
        NamedValues,
        Option(help="An argument of the chat template, as in enable_thinking=true. Repeatable."),
    ] = None
    haystack: Annotated[
        Path | None, Option(help="With --task facts: your own text to hide them in.")
    ] = None
    gold_apart: Annotated[
        bool, Option("--gold-apart", help="Spread out a question's several gold passages.")
    ] = False


class CureOptions(TaskOptions):
    """Of every command that makes a cure, and tests it on held-out questions."""

    items: Annotated[
        int | None, Option(min=2, help=f"Pairs or passages in each prompt. {_DEFAULT_ITEMS}")
    ] = None
    limit: Annotated[int, Option(min=1, help="Test on at most this many held-out questions.")] = 100
    seed: SeedOption = 0


class TrainingOptions(Options):
    panel = "Saving memory"

    lora_rank: Annotated[
        int | None,
        Option(min=1, help="Train a LoRA adapter of this rank. Default: train all weights."),
    ] = None
    activation_checkpointing: Annotated[
        bool, Option(help="Recompute activations, which saves memory and costs time.")
    ] = False


class ZeroOptions(TrainingOptions):
    panel = TrainingOptions.panel

    zero: Annotated[int, Option(help="Use DeepSpeed ZeRO stage 2 or 3. It needs torchrun.")] = 0
    offload: Annotated[
        bool, Option(help="With --zero: keep the optimiser's state in host memory.")
    ] = False


class GateOptions(Options):
    panel = "A gate, which exits with status 3"

    min_accuracy: Annotated[
        float | None, Option(help="Fail if the worst position's accuracy is below this percentage.")
    ] = None
    max_gap: Annotated[
        float | None,
        Option(
            help="Fail if the best position leads the worst by more points, "
            "and the bias is beyond noise."
        ),
    ] = None

    @field_validator("min_accuracy", "max_gap")
    @classmethod
    def _is_in_percent(cls, limit: float | None) -> float | None:
        """0.8 is surely meant as 80%, and would let nearly every model pass."""
        if limit and not 1 <= limit <= 100:
            raise ValueError(f"takes a percentage from 1 to 100, or 0, and not {limit:g}")
        return limit


class ProbeOptions(GateOptions, ServerOptions, TaskOptions):
    items: Annotated[
        Lengths,
        Option(
            help="Pairs or passages in a prompt, or several lengths, as in 5,10,20. "
            + _DEFAULT_ITEMS
        ),
    ] = None
    tokens: Annotated[
        Lengths, Option(help="Lengths in tokens, as in 2k,8k,32k, in place of --items.")
    ] = None
    positions: Annotated[
        tuple[int, ...] | None,
        Parsed(whole_numbers),
        Option(help="Where to put the answer, as in 1,5,10. Default: five even steps."),
    ] = None
    limit: Annotated[int, Option(min=1, help="Ask at most this many questions.")] = 100
    rope_scales: Annotated[
        Path | None, Option(help="A JSON file with one RoPE scale per layer.")
    ] = None
    dry_run: Annotated[
        bool,
        Option("--dry-run", help="Only write prompts.jsonl, and estimate a server's bill."),
    ] = False
    seed: SeedOption = 0
    batch_size: Annotated[int, Option(min=1, help="Decode at most this many prompts together.")] = (
        64
    )
