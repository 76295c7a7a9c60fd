"""The ways in which one JSON object holds many records."""

from collections.abc import Iterator

from posbias.tasks.reading.columns import field_of
from posbias.tasks.reading.fields import Fields, Row, tidy_name


def records_inside(whole: Row, fields: Fields) -> list[Row]:
    """Those under a key such as "data", or given column by column. Empty if it is one record."""
    values = list(whole.values())
    known = _known(whole, fields)
    if not known:
        lists = [records_inside(v, fields) if isinstance(v, dict) else v for v in values]
        found = (rows for rows in lists if _are_objects(rows))
        # DeepEval's scores may outnumber its test cases.
        if best := max(found, key=lambda r: (bool(_known(r[0], fields)), len(r)), default=None):
            return best
    by_column = not known.isdisjoint(fields.texts)
    if _are_objects(values) and all(value.keys() == values[0].keys() for value in values):
        if not known:
            return values
        if by_column or all(map(str.isdecimal, values[0])):  # as pandas saves by default
            return [{name: column[key] for name, column in whole.items()} for key in values[0]]
    if by_column and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    return []


def _known(row: Row, fields: Fields) -> set[str]:
    return {field for name in row if (field := field_of(tidy_name(name), fields))}


def squad_rows(row: Row) -> Iterator[Row]:
    """An article of SQuAD gives a row for each question, as on the Hub. Any other row stays."""
    paragraphs = row.get("paragraphs") or []
    if not (_are_objects(paragraphs) and any(_are_objects(p.get("qas")) for p in paragraphs)):
        yield row
        return
    for paragraph in paragraphs:
        for asked in paragraph["qas"] if _are_objects(paragraph.get("qas")) else ():
            yield {"title": row.get("title"), "context": paragraph.get("context")} | asked


def _are_objects(values: object) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(v, dict) for v in values)
