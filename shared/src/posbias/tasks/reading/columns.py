"""A record's own names to a reader's fields: `--column`, and lists that a table has spread out."""

import re
from functools import lru_cache
from typing import Any

from posbias.errors import InputError
from posbias.tasks.reading.fields import Fields, Row, tidy
from posbias.tasks.reading.literals import opened

Steps = tuple[str | int, ...]

# distractor_2, distractor_2_text, distractors.0.text, distractors[0].text, distractor_text_2
_NUMBERED = re.compile(r"(?P<list>\D+?)(_(?P<early>text|title))?[_./\[-]?(?P<number>\d{1,6})\]?")
_ITEM_KEYS = ("text", "title", "content", "contents", "page_content", "isgold", "has_answer")


def arranged(row: Row, fields: Fields) -> Row:
    """With tidy names, the user's columns under their fields' names, and spread lists gathered."""
    row = tidy(row)
    arranged: Row = {}
    spread: Row = {}
    for name, value in row.items():
        for field, *steps in places_of(name, fields):
            if not steps:
                arranged[str(field)] = value
            elif value is not None:
                _put(spread, (field, *steps), value)
    for field, parts in spread.items():
        if any(isinstance(step, int) for step in parts):
            own = arranged.pop(field, None) or arranged.pop(field.removesuffix("s"), None)
            own = opened(own, field)
            arranged[field] = (own if isinstance(own, list) else [own] if own else []) + [
                parts[number] for number in sorted(n for n in parts if isinstance(n, int))
            ]
        elif not isinstance(own := arranged.get(field), list):
            text = {"text": own} if own else {}
            arranged[field] = (own if isinstance(own, dict) else text) | parts
    for field, column in fields.columns:
        if column not in row and field not in arranged:
            arranged[field] = _nested(row, column)
    return arranged


@lru_cache(4096)
def places_of(name: str, fields: Fields) -> list[Steps]:
    """Where the value of the column with this tidy name belongs: a field, and steps into it."""
    renamed = [
        field + name.removeprefix(column)
        for field, column in fields.columns
        if re.fullmatch(rf"{re.escape(column)}(\..+|[_\[]?\d.*)?", name)
    ]
    mapped = {field for field, _ in fields.columns}
    hidden = mapped.union(*(names for names in fields.synonyms if mapped & set(names)))
    place = _steps(name, fields)
    if name in dict(fields.columns).values():
        return [(field,) for field, column in fields.columns if column == name]
    if renamed and name not in fields.names:
        return [_steps(own, fields) for own in renamed]
    return [] if place[0] in hidden else [place]


def holds(name: str, column: str) -> bool:
    """Whether a record's field or column `name` has the user's `column`, or a part of it."""
    short, long = sorted((name, column), key=len)
    return bool(short and re.fullmatch(rf"{re.escape(short)}([.\[].+|_?\d.*)?", long))


def _steps(name: str, fields: Fields) -> Steps:
    nested = fields.structured + fields.optional
    if name in fields.names:
        return (name,)
    if found := _NUMBERED.match(name):
        rest = found["early"] or name[found.end() :].lstrip("_./")
        whole = next((n for n in (found["list"] + "s", found["list"]) if n in nested), None)
        if whole and (not rest or rest in _ITEM_KEYS or "." in name):
            return whole, int(found["number"]), *(rest or "text").split(".")
    parent, _, key = name.partition(".")
    if not key and name.endswith(("_title", "_text")):
        parent, _, key = name.rpartition("_")
    return (parent, *key.split(".")) if key and parent in nested else (name,)


def _put(tree: dict[Any, Any], steps: Steps, value: Any) -> None:
    for step in steps[:-1]:
        if not isinstance(tree := tree.setdefault(step, {}), dict):
            raise InputError(f"{step!r} is given both whole and in parts")
    tree[steps[-1]] = value


def _nested(value: Any, path: str) -> Any:
    """`a.b` is a key, `a.0` or `a[0]` an item, and a key after a list is that of every item."""
    if not (path := re.sub(r"\[(\d*|\*)\]", r".\1", path).lstrip(".*")):
        return value
    value, (step, _, rest) = opened(value, "lists"), path.partition(".")
    if isinstance(value, list):
        if not step.isdecimal():
            return [_nested(item, path) for item in value]
        return _nested(value[int(step)], rest) if int(step) < len(value) else None
    keys = tidy(value) if isinstance(value, dict) else {}
    key = max((key for key in keys if f"{path}.".startswith(f"{key}.")), key=len, default=None)
    return None if key is None else _nested(keys[key], path.removeprefix(key))
