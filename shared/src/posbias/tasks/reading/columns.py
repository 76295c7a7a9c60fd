"""A record's own names to a reader's fields: `--column`, and what a table has spread out."""

import re
from functools import lru_cache

from posbias.errors import InputError
from posbias.tasks.reading.fields import Fields, Row, tidy
from posbias.tasks.reading.literals import opened

_NUMBERED = re.compile(r"(\D+?)[_./\[-]?(\d{1,6})\]?")  # distractor_2
_PART = re.compile(r"(\D+?)([_./\[-]?\d+\]?)?[_./](text|title)(_?\d+)?")  # distractor_2_title


def arranged(row: Row, fields: Fields, are_cells: bool) -> Row:
    """With tidy names, the user's columns under their fields' names, and spread values gathered."""
    row = tidy(row)
    mapped = {field: _nested(row, column) for field, column in fields.columns}
    hidden = set(mapped).union(*(names for names in fields.synonyms if mapped.keys() & set(names)))
    found: Row = {}
    objects: dict[str, Row] = {}
    numbered: dict[str, dict[int, object]] = {}
    for name, value in row.items():
        field = field_of(name, fields)
        if field in hidden:
            continue
        if field is None or field == name:
            found[name] = value
        elif value is None:
            continue
        elif (item := _NUMBERED.fullmatch(name)) and field in (item[1], item[1] + "s"):
            numbered.setdefault(field, {})[int(item[2])] = value
        elif re.fullmatch(rf"{field}(\.\D.*|_text|_title)", name):
            objects.setdefault(field, {})[name[len(field) + 1 :]] = value
        else:
            raise InputError(f"{name!r} is a part of {field!r}; put all of that in one, as JSON")
    for field, parts in objects.items():
        own = found.get(field)
        if not isinstance(own, list):
            found[field] = (own if isinstance(own, dict) else {"text": own}) | parts
    for field, items in numbered.items():
        own = opened(found.pop(field, None) or found.pop(field.removesuffix("s"), None), field)
        first = own if isinstance(own, list) else [own] if own else []
        found[field] = first + [items[number] for number in sorted(items)]
    found |= mapped
    for field in filter(found.get, fields.structured if are_cells else ()):
        # Beside a reference, `answer` is a system's reply, which may look like anything.
        has_rival = any(field in s and len(found.keys() & s) > 1 for s in fields.synonyms)
        found[field] = opened(found[field], field, may_be_text=has_rival)
    return found


@lru_cache(4096)
def field_of(name: str, fields: Fields) -> str | None:
    """The field to which the column with this tidy name belongs, as a whole or as a part."""
    for field, column in fields.columns:
        if column == name or (is_part_of(column, name) and name not in fields.names):
            return field
    if name in fields.names:
        return name
    spread = _PART.fullmatch(name) or _NUMBERED.fullmatch(name)
    stems = [name.partition(".")[0]]
    if spread:
        stems += [spread[1] + "s", spread[1]] if re.search(r"\d", name) else [spread[1]]
    return next((stem for stem in stems if stem in fields.structured + fields.optional), None)


def is_part_of(path: str, name: str) -> bool:
    return path == name or path.startswith((f"{name}.", f"{name}["))


def _nested(value: object, path: str) -> object:
    """`a.b` is a key, `a.0` or `a[0]` an item, and a key after a list is that of every item."""
    if not (path := re.sub(r"\[(\d*|\*)\]", r".\1", path).lstrip(".*")):
        return value
    value = opened(value, "lists")
    if isinstance(value, list):
        step, _, rest = path.partition(".")
        if not step.isdecimal():
            return [_nested(item, path) for item in value]
        return _nested(value[int(step)], rest) if int(step) < len(value) else None
    keys = tidy(value) if isinstance(value, dict) else {}
    key = max((key for key in keys if is_part_of(path, key)), key=len, default=None)
    return None if key is None else _nested(keys[key], path.removeprefix(key))
