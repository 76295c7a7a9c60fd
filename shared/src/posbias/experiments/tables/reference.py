"""A paper's reported values. They are compared with ours, and never feed a computation."""

import csv
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from io import StringIO
from pathlib import Path

from posbias.errors import InputError, unknown
from posbias.experiments.tables.declarations import Address
from posbias.text_files import read_text

COLUMNS = ("table", "row", "column", "metric", "value", "origin")
ORIGINS = ("printed", "plot", "summary", "earlier version", "Ms-PoE paper")


@dataclass(frozen=True)
class PaperValue:
    value: Decimal  # keeps the printed digits
    origin: str
    doubt: str = ""  # why it is a poor target

    @property
    def rounding(self) -> float:
        """Half of the last printed digit."""
        return 0.5 * 10.0 ** int(self.value.as_tuple().exponent)


def read_reference(path: Path | None) -> dict[Address, PaperValue]:
    if path is None:
        return {}
    values: dict[Address, PaperValue] = {}
    records = csv.DictReader(StringIO(read_text(path)))
    if not set(COLUMNS) <= set(records.fieldnames or ()):
        raise InputError(f"{path}, line 1: must name the columns {','.join(COLUMNS)}, with commas")
    for record in (record for record in records if any(record.values())):
        where = f"{path}, line {records.line_num}"
        if None in record or not all(record[name] for name in COLUMNS):
            raise InputError(f"{where}: needs one field for each of {','.join(COLUMNS)}")
        table, row, column, metric, text, origin = (record[name].strip() for name in COLUMNS)
        try:
            value = Decimal(text)
        except InvalidOperation:
            value = Decimal("nan")
        if not value.is_finite():
            raise InputError(f"{where}: the value {text!r} is not a number")
        if origin not in ORIGINS:
            raise InputError(f"{where}: {unknown('origin', origin, ORIGINS)}")
        if (table, row, column, metric) in values:
            raise InputError(f"{where}: this cell already has a value")
        values[table, row, column, metric] = PaperValue(value, origin, record.get("doubt") or "")
    return values
