"""A paper's reported values. They are compared with ours, and never feed a computation."""

import csv
import io
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

from posbias.errors import InputError, unknown

COLUMNS = ("table", "row", "column", "metric", "value", "origin")
ORIGINS = ("printed", "plot", "summary", "earlier version", "Ms-PoE paper")

Address = tuple[str, str, str, str]  # table, row, column, metric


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
    try:
        reader = csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    rows = ([field.strip() for field in row] for row in reader if any(map(str.strip, row)))
    header = [name.lower() for name in next(rows, [])]
    if not set(COLUMNS) <= set(header):
        raise InputError(
            f"{path}, line {reader.line_num or 1}: the header must be {','.join(COLUMNS)}"
        )

    values: dict[Address, PaperValue] = {}
    for fields in rows:
        where = f"{path}, line {reader.line_num}"
        if len(fields) != len(header):
            raise InputError(f"{where}: has {len(fields)} fields, and the header {len(header)}")
        table, row, column, metric, text, origin = (fields[header.index(n)] for n in COLUMNS)
        try:
            value = Decimal(text)
        except InvalidOperation:
            value = Decimal("nan")
        if not value.is_finite():
            raise InputError(f"{where}: the value {text!r} is not a number")
        doubt = fields[header.index("doubt")] if "doubt" in header else ""
        if origin not in ORIGINS:
            raise InputError(f"{where}: {unknown('origin', origin, ORIGINS)}")
        if (table, row, column, metric) in values:
            raise InputError(f"{where}: this cell already has a value")
        values[table, row, column, metric] = PaperValue(value, origin, doubt)
    return values
