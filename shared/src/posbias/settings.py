"""Typed settings that reject unknown fields, with errors that a person can act on."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from posbias.errors import InputError, unknown

KeyPath = tuple[str | int, ...]


class Settings(BaseModel):
    """Base of every config and of every run's settings.

    Stored runs are read back through these classes. So a new field needs a default that
    reproduces the old behaviour.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    data_fields: ClassVar[tuple[str, ...]] = ()  # those that name a data set, or a file of one

    def changed(self, **changes: object) -> Self:
        return self.model_validate({**dict(self), **changes})

    @classmethod
    def part_of(cls, whole: "Settings") -> Self:
        """From those fields of `whole` that this class has."""
        return cls(**{name: value for name, value in whole if name in cls.model_fields})

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: object) -> object:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                message = unknown("key", str(key), cls.model_fields)
                raise PydanticCustomError("unknown_key", "{text}", {"text": message, "key": key})
        return given


S = TypeVar("S", bound=Settings)


def given_fields(kind: type[Settings], options: Settings) -> dict[str, object]:
    """Those of a command's options that are fields of `kind`, and are set. Paths become text."""
    return {
        name: str(value) if isinstance(value, Path) else value
        for name, value in options
        if name in kind.model_fields and value is not None
    }


def validate(kind: type[S], given: object, locate: Callable[[KeyPath], str] | None = None) -> S:
    """Build settings from plain values. `locate` says where a bad key stands in its file."""
    try:
        return kind.model_validate(given)
    except ValidationError as failure:
        error = failure.errors()[0]
    keys = error["loc"]
    cause = error["msg"].removeprefix("Value error, ")
    if error["type"] == "unknown_key":
        keys = (*keys, error["ctx"]["key"])
    elif keys:
        cause = f"{'.'.join(map(str, keys))}: {cause}"
    raise InputError(f"{locate(keys)}: {cause}" if locate else cause)
