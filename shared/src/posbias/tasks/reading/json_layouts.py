"""The ways in which one JSON object holds many records."""

from collections.abc import Iterator
from typing import Any

from posbias.tasks.reading.columns import places_of
from posbias.tasks.reading.fields import Fields, Row, tidy_name


def records_inside(whole: Row, fields: Fields) -> list[Any] | None:
    """Those under a key such as "data", or in a layout of pandas. None if it is one record."""
    values = list(whole.values())
    places = {name: places_of(tidy_name(name), fields) for name in whole}
    known = {name: p[0][0] for name, p in places.items() if p and p[0][0] in fields.names}
    by_column = any(field in fields.texts for field in known.values())
    if not values:
        return None
    if not known and _are(list, [whole.get("columns"), whole.get("data")]):
        columns, rows = list(map(str, whole["columns"])), whole["data"]
        if _are(list, rows) and all(len(row) == len(columns) for row in rows):
            return [dict(zip(columns, row, strict=True)) for row in rows]
    if _are(dict, values) and all(value.keys() == values[0].keys() for value in values):
        if not known:
            return values
        if by_column or all(map(str.isdecimal, values[0])):
            return [{name: column[key] for name, column in whole.items()} for key in values[0]]
    if by_column and _are(list, values) and len(set(map(len, values))) == 1:
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    lists = [value for value in values if isinstance(value, list) and value and _are(dict, value)]
    return max(lists, key=len) if lists and not known else None


def squad_rows(row: Row) -> Iterator[Row]:
    """An article of SQuAD gives a row for each question, as on the Hub. Any other row stays."""
    paragraphs = row.get("paragraphs")
    if not (
        isinstance(paragraphs, list)
        and paragraphs
        and _are(dict, paragraphs)
        and all(isinstance(p.get("qas"), list) and _are(dict, p["qas"]) for p in paragraphs)
    ):
        yield row
        return
    for paragraph in paragraphs:
        for asked in paragraph["qas"]:
            yield {"title": row.get("title"), "context": paragraph.get("context")} | asked


def _are(kind: type, values: list[Any]) -> bool:
    return all(isinstance(value, kind) for value in values)
