"""Typed options, and the command line that is made from them."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_type_hints

from pydantic import JsonValue, model_validator
from pydantic.fields import FieldInfo
from typer import Context, Option, Typer
from typer.core import TyperCommand
from typer.models import OptionInfo

from posbias.errors import InputError
from posbias.settings import Settings, validate

T = TypeVar("T")

RESULTS = Path("results")
CURE_OPTION_HELP = "An option of one of --methods, as in top-k.keep=3. Repeatable."

ScaleOption = Annotated[str, Option(help="smoke, quick, small, headline, paper, or a YAML file.")]
DataFolder = Annotated[
    Path | None, Option(help="A folder of data sets. Missing ones are downloaded.")
]
ResultsFolder = Annotated[Path, Option(help="The folder that holds all runs and tables.")]
OutFolder = Annotated[Path, Option(help="A new or empty folder for the results.")]
_SEED = "The random seed, which also decides the generated questions."
SeedOption = Annotated[int, Option(min=0, help=_SEED)]
TrainingSeedOption = Annotated[int, Option(min=0, max=2**31, help=_SEED)]
ModelOption = Annotated[str, Option(help="A Hugging Face model's name, or its folder.")]
RevisionOption = Annotated[str | None, Option(help="A Hub model's branch, tag or commit.")]
DtypeOption = Annotated[
    Literal["auto", "float32", "bfloat16", "float16"],
    Option(help="auto is bfloat16 on CUDA, else float32."),
]
DeviceOption = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
BackendOption = Annotated[
    Literal["transformers", "vllm"],
    Option(help="What runs the model. vllm needs the extra `vllm` and a GPU."),
]


@dataclass(frozen=True)
class Parsed:
    """Marks a field that the command line gives as text. Python may give the value itself."""

    parse: Callable[[str, Any], object]  # of the option's flag and its text
    repeats: bool = False  # the text is a list, with an entry for each time that it was given


class Options(Settings):
    """A command's options. Each field is annotated with the `typer.Option` that documents it."""

    panel: ClassVar[str | None] = None  # in --help, of the fields that this very class adds

    @model_validator(mode="before")
    @classmethod
    def _parse_texts(cls, given: dict[str, object]) -> dict[str, object]:
        values = dict(given)
        for name, field in cls.model_fields.items():
            parsed = _mark(field, Parsed)
            if parsed and isinstance(given.get(name), list | tuple if parsed.repeats else str):
                values[name] = parsed.parse(_flag(name, field), given[name])
        return values

    @model_validator(mode="after")
    def _keep_within_limits(self) -> Self:
        """Typer checks these for the command line alone."""
        for name, value in self:
            option = _mark(type(self).model_fields[name], OptionInfo)
            if option and value is not None:
                if option.min is not None and value < option.min:
                    raise ValueError(f"{name} must be at least {option.min}, and is {value}")
                if option.max is not None and value > option.max:
                    raise ValueError(f"{name} must be at most {option.max}, and is {value}")
        return self


def with_options(work: Callable[..., None]) -> Callable[..., None]:
    """A command for Typer, from a function whose parameter `options` is of a class of `Options`."""
    kind: type[Options] = get_type_hints(work)["options"]

    def command(**values: object) -> None:
        work(validate(kind, {name: value for name, value in values.items() if value is not None}))

    parameters = [_parameter(kind, name) for name in kind.model_fields]
    parameters.sort(key=lambda parameter: parameter.default is not Parameter.empty)
    command.__name__ = work.__name__
    command.__doc__ = work.__doc__
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _parameter(kind: type[Options], name: str) -> Parameter:
    field = kind.model_fields[name]
    option = copy(_mark(field, OptionInfo))
    assert option, f"{kind.__name__}.{name} needs a typer.Option"
    annotation: object = field.annotation
    default = field.default
    if parsed := _mark(field, Parsed):
        annotation = list[str] | None if parsed.repeats else str | None
        default = ",".join(map(str, default)) if default else None
    if field.is_required():
        default = Parameter.empty
    else:
        owner = next(base for base in kind.__mro__ if name in vars(base).get("__annotations__", ()))
        option.rich_help_panel = vars(owner).get("panel")
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[annotation, option]
    )


def _mark(field: FieldInfo, kind: type[T]) -> T | None:
    return next((mark for mark in field.metadata if isinstance(mark, kind)), None)


def _flag(name: str, field: FieldInfo) -> str:
    option = _mark(field, OptionInfo)
    if option and isinstance(option.default, str):  # where Typer keeps a flag that is spelled out
        return option.default
    return "--" + name.replace("_", "-")


class _Command(TyperCommand):
    """Refuses a second value for an option that takes one, of which Typer would keep the last."""

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:  # type: ignore[override]
        *_, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                ctx.fail(f"{option.opts[0]} takes one value, and was given {count} times.")
        return super().parse_args(ctx, args)


class _App(Typer):
    def command(self, name: str | None = None, **settings: Any) -> Any:
        return super().command(name, cls=_Command, **settings)


def new_app(description: str) -> Typer:
    app = _App(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help=description)(lambda: None)
    return app


def column_names(option: str, texts: Sequence[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for text in texts:
        field, _, column = (part.strip() for part in text.partition("="))
        if not field or not column or field.lower() in columns:
            raise InputError(f"{option} takes FIELD=NAME, once for a field, and not {text!r}")
        columns[field.lower()] = column
    return columns


def column_pairs(columns: Mapping[str, str] | None) -> tuple[tuple[str, str], ...]:
    """As a task's settings hold them."""
    return tuple(sorted((field.lower(), name) for field, name in (columns or {}).items()))


def named_values(option: str, texts: Sequence[str]) -> dict[str, JsonValue]:
    """Each is NAME=VALUE. A value is read as JSON if it is JSON, and else taken as text."""
    values: dict[str, JsonValue] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not name or not equals or name in values:
            raise InputError(f"{option} takes NAME=VALUE, once for a name, and not {text!r}")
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


def lengths(option: str, text: str) -> list[int]:
    """Rising. 2k is 2,048."""
    parts = [re.fullmatch(r"(\d+)(k?)", part) for part in text.lower().replace(",", " ").split()]
    found = {int(part[1]) * (1024 if part[2] else 1) for part in parts if part}
    if not all(parts) or min(found, default=0) < 2:
        raise InputError(
            f"{option} takes numbers from 2 on, such as 5,10,20 or 2k,8k, and not {text!r}"
        )
    return sorted(found)


def method_list(option: str, text: str) -> list[str]:
    from posbias.cures.registry import method_names  # too slow for --help

    return method_names(text)
