"""What one position sweep is."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from posbias.data.key_values import Form
from posbias.errors import InputError
from posbias.settings import Settings

DEFAULT_PAIRS = 12
DEFAULT_QUESTIONS = 100


class Sweep(Settings):
    model: str = Field(min_length=1)
    revision: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    rope_scales: tuple[PositiveFloat, ...] | None = None

    # `data` and `template` are files; in a scale's config, they are names of data sets.
    data: str | None = None  # None: generated key-value lists
    kv_form: Form = "short"
    test_split_only: bool = False
    items: int | None = Field(default=None, ge=2)
    positions: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1)
    limit: PositiveInt = DEFAULT_QUESTIONS

    template: str | None = None
    chat: bool | None = None  # None: for passages, if the model has a chat template
    max_new_tokens: PositiveInt | None = None


def choose_positions(asked: tuple[int, ...] | None, items: int) -> list[int]:
    """Rising, from 1. By default at 0, 25, 50, 75 and 100% of the way."""
    if asked is None:
        return sorted({1 + (quarter * (items - 1) + 2) // 4 for quarter in range(5)})
    if max(asked) > items:
        raise InputError(f"there is no position {max(asked)} among {items} items")
    return sorted(set(asked))
