"""Conversations in ShareGPT's form, which OpenHermes has."""

from collections.abc import Iterator
from pathlib import Path

from posbias.errors import InputError
from posbias.tasks.reading.fields import Fields
from posbias.tasks.reading.rows import read_rows


def read_exchanges(path: Path) -> Iterator[tuple[str, str]]:
    """Each conversation's last reply by the model, after all that was said before it."""
    for where, row in read_rows(path, Fields((), ("conversations",))):
        turns = row.get("conversations")
        if not isinstance(turns, list) or not all(map(_is_turn, turns)):
            raise InputError(f"{where}: 'conversations' must be a list of 'from' and 'value'")
        last = max((n for n, turn in enumerate(turns) if turn["from"] == "gpt"), default=0)
        if last and turns[last]["value"].strip():
            yield "\n\n".join(turn["value"] for turn in turns[:last]), turns[last]["value"]


def _is_turn(turn: object) -> bool:
    return isinstance(turn, dict) and all(isinstance(turn.get(n), str) for n in ("from", "value"))
