"""Options and habits that the commands share."""

import json
from collections.abc import Callable
from copy import copy
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import typer

from posbias.errors import InputError

Command = TypeVar("Command", bound=Callable[..., None])

ScaleOption = Annotated[
    str, typer.Option(help="smoke, quick, small, headline, paper, or a YAML file.")
]
DataFolder = Annotated[
    Path | None, typer.Option(help="A folder of data sets. Missing ones are downloaded.")
]
ResultsFolder = Annotated[Path, typer.Option(help="The folder that holds all runs and tables.")]
_SEED = "The random seed, which also decides the generated questions."
SeedOption = Annotated[int, typer.Option(min=0, help=_SEED)]
OutFolder = Annotated[Path, typer.Option(help="A new or empty folder for the results.")]

# Of every command that asks a model questions.
ModelOption = Annotated[str, typer.Option(help="A Hugging Face model's name, or its folder.")]
TaskOption = Annotated[
    str | None,
    typer.Option(help="kv for key-value lists, facts for facts hidden in text, or FILE.py:CLASS."),
]
QuestionsOption = Annotated[
    Path | None,
    typer.Option(help="Your questions or retriever log, as JSONL, JSON, CSV, TSV or Parquet."),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(help="Read a field from another column, as in question=Query. May be repeated."),
]
ItemsOption = Annotated[
    int | None,
    typer.Option(
        min=2,
        help="Pairs or passages in each prompt. "
        "Default: 12 pairs, or as many passages as the file gives, or else 10.",
    ),
]
PassageWordsOption = Annotated[
    int | None, typer.Option(min=1, help="Leave out passages that have more words than this.")
]
KeyFormOption = Annotated[
    Literal["short", "uuid"],
    typer.Option(help="Keys and values are four hex digits, or UUIDs, which are harder."),
]
TemplateOption = Annotated[Path | None, typer.Option(help="A file with your own prompt template.")]
ChatOption = Annotated[
    bool | None,
    typer.Option(help="Apply the chat template. Default: for passages, but not for lists."),
]
NewTokensOption = Annotated[
    int | None,
    typer.Option(
        min=1, help="The longest response. Default: 100, 8 for short lists, 4,096 with reasoning."
    ),
]
RevisionOption = Annotated[str | None, typer.Option(help="A Hub model's branch, tag or commit.")]
DtypeOption = Annotated[
    Literal["auto", "float32", "bfloat16", "float16"],
    typer.Option(help="auto is bfloat16 on CUDA, else float32."),
]

DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
BackendOption = Annotated[
    Literal["transformers", "vllm"],
    typer.Option(help="What runs the model. vllm needs the extra `vllm` and a GPU."),
]

# Of every command that can ask a server.
UrlOption = Annotated[
    str | None, typer.Option(help="Ask an OpenAI-compatible server: http://127.0.0.1:8000/v1.")
]
ConcurrencyOption = Annotated[
    int, typer.Option(min=1, max=1024, help="How many requests to send at once.")
]
TimeoutOption = Annotated[float, typer.Option(min=0.01, help="Seconds to wait for the server.")]
KeyVariableOption = Annotated[
    str | None,
    typer.Option(
        help="The environment variable that holds the server's API key. "
        "Default: OPENAI_API_KEY for https://api.openai.com, and no key for any other server."
    ),
]

# Of the cures' commands, and of the one that compares them.
HeldOutOption = Annotated[
    int, typer.Option(min=1, help="Test on at most this many held-out questions.")
]
ExamplesOption = Annotated[int, typer.Option(min=1, help="Search on at most this many questions.")]
GenerationsOption = Annotated[
    int,
    typer.Option(
        min=0,
        help="Generations of the LPES search. It starts with 18 candidates, and each adds 20.",
    ),
]
TrainingQuestionsOption = Annotated[
    int, typer.Option(min=1, help="How many questions to train on. The paper uses 300.")
]
TeacherOption = Annotated[
    int | None,
    typer.Option(
        min=1, help="Where the teacher reads the answer, from 1. Default: the best position."
    ),
]
DistillingBatchOption = Annotated[
    int | None,
    typer.Option(min=1, help="Prompts per training step. Default: 32, or 8 below 1B parameters."),
]
DistillingPassOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        help="Examples in one forward pass. Default: as many as fit on a GPU, and one on a CPU.",
    ),
]
DistillingRateOption = Annotated[
    float | None,
    typer.Option(
        help="Default: 3e-6. Below 1B parameters, 1e-5 on passages and 5e-5 on key-value lists. "
        "With LoRA, 1e-4."
    ),
]

# Of every command that trains.
TrainingSeedOption = Annotated[int, typer.Option(min=0, max=2**31, help=_SEED)]
EpochsOption = Annotated[int, typer.Option(min=1, help="Passes over the training prompts.")]
LoraOption = Annotated[
    int | None,
    typer.Option(min=1, help="Train a LoRA adapter of this rank. Default: train all weights."),
]
CheckpointingOption = Annotated[
    bool, typer.Option(help="Recompute activations, which saves memory and costs time.")
]
ZeroOption = Annotated[
    int, typer.Option(help="Use DeepSpeed ZeRO stage 2 or 3. It needs torchrun.")
]
OffloadOption = Annotated[
    bool, typer.Option(help="With --zero: keep the optimiser's state in host memory.")
]

RESULTS = Path("results")


def new_app(description: str) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help=description)(lambda: None)
    return app


def of_questions(
    task: TaskOption = None,
    data: QuestionsOption = None,
    column: ColumnOption = None,
    items: ItemsOption = None,
    passage_words: PassageWordsOption = None,
    kv_form: KeyFormOption = "short",
    template: TemplateOption = None,
    chat: ChatOption = None,
    system: Annotated[
        str | None, typer.Option(help="A system prompt, or a file that holds one.")
    ] = None,
    template_arg: Annotated[
        list[str] | None,
        typer.Option(
            help="An argument of the chat template, as in enable_thinking=true. Repeatable."
        ),
    ] = None,
    haystack: Annotated[
        Path | None, typer.Option(help="With --task facts: your own text to hide them in.")
    ] = None,
    gold_apart: Annotated[
        bool, typer.Option("--gold-apart", help="Spread out a question's several gold passages.")
    ] = False,
) -> None:
    """Questions and prompts"""


def of_scoring(
    max_new_tokens: NewTokensOption = None,
    scorer: Annotated[
        str | None,
        typer.Option(help="f1, or FILE.py:FUNCTION. Default: look for the answer in the response."),
    ] = None,
    judge: Annotated[
        str | None, typer.Option(help="A model that marks each response against the reference.")
    ] = None,
    judge_url: Annotated[
        str | None, typer.Option(help="The judge's own server, with its key in $JUDGE_API_KEY.")
    ] = None,
) -> None:
    """Responses and scores"""


def of_model(
    revision: RevisionOption = None, device: DeviceOption = "auto", dtype: DtypeOption = "auto"
) -> None:
    """Loading the model"""


def of_server(
    url: UrlOption = None,
    concurrency: ConcurrencyOption = 8,
    timeout: TimeoutOption = 120,
    api_key_env: KeyVariableOption = None,
    request_field: Annotated[
        list[str] | None,
        typer.Option(help="A field for each request, as in reasoning_effort=low. Repeatable."),
    ] = None,
) -> None:
    """Asking a server"""


def sharing(*groups: Callable[..., None]) -> Callable[[Command], Command]:
    """Give a command the parameters of each group as options. They arrive in its `**shared`."""

    def add(command: Command) -> Command:
        *own, _ = signature(command).parameters.values()
        by_name = {parameter.name: parameter for parameter in own}
        for group in groups:
            for name, parameter in signature(group).parameters.items():
                kind, option = get_args(parameter.annotation)
                (option := copy(option)).rich_help_panel = group.__doc__
                by_name.setdefault(name, parameter.replace(annotation=Annotated[kind, option]))
        command.__signature__ = Signature(list(by_name.values()))  # type: ignore[attr-defined]
        command.__annotations__ = {name: p.annotation for name, p in by_name.items()}
        return command

    return add


def column_pairs(given: list[str] | None) -> tuple[tuple[str, str], ...]:
    pairs: dict[str, str] = {}
    for text in given or ():
        field, _, column = (part.strip() for part in text.partition("="))
        if not field or not column or field.lower() in pairs:
            raise InputError(f"--column takes FIELD=NAME, once for a field, and not {text!r}")
        pairs[field.lower()] = column
    return tuple(sorted(pairs.items()))


def named_values(option: str, given: list[str] | dict[str, Any] | None) -> dict[str, Any]:
    """Each is NAME=VALUE. A value is read as JSON if it is JSON, and else taken as text."""
    if isinstance(given, dict):
        return given
    values = {}
    for text in given or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not name or not equals:
            raise InputError(f"{option} takes NAME=VALUE, and not {text!r}")
        try:
            values[name] = json.loads(value.lower() if value in ("True", "False") else value)
        except ValueError:
            values[name] = value
    return values


def whole_numbers(option: str, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() for part in parts):
        raise InputError(f"{option} takes whole numbers such as 1,5,10, and not {text!r}")
    return tuple(map(int, parts))
