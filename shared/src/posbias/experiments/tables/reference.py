"""A paper's reported values. They are compared with ours, and never feed a computation."""

from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

from posbias.errors import InputError, unknown
from posbias.experiments.tables.declarations import Address
from posbias.tasks.reading.fields import Fields, as_text, required
from posbias.tasks.reading.rows import read_rows
from posbias.text_files import LARGEST_SETTINGS, check_size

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
    check_size(path, path.stat().st_size, LARGEST_SETTINGS)
    for where, record in read_rows(path, Fields(COLUMNS)):
        try:
            fields = [as_text(required(record, name), name) for name in COLUMNS]
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        table, row, column, metric, text, origin = fields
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
