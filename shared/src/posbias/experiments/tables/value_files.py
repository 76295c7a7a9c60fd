"""A CSV of results, made by other code or stored as our `cells.csv`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from math import isfinite, sqrt
from pathlib import Path

from scipy.special import stdtrit

from posbias.console import say
from posbias.errors import InputError
from posbias.evaluation.intervals import PERCENT, RISK, Estimate, normal_quantile
from posbias.experiments.tables.contrasts import within
from posbias.experiments.tables.declarations import Address, Cell, Noise
from posbias.experiments.tables.reference import read_reference
from posbias.experiments.tables.scales import Scale
from posbias.tasks.reading.fields import Fields, Row, as_text, required
from posbias.tasks.reading.rows import read_rows

ADDRESS = ("package", "table", "row", "column", "metric")
FIELDS = Fields((*ADDRESS, "value", "n", "seeds", "sd", "low", "high", "verdict"))

FullAddress = tuple[str, str, str, str, str]  # a package, and an address in it


@dataclass(frozen=True)
class Results:
    """Values with their noise, wherever that is known."""

    cells: dict[FullAddress, Cell]
    off_protocol: Collection[FullAddress] = ()  # these are never compared with a paper

    def of(self, package: str) -> dict[Address, Cell]:
        return {at[1:]: cell for at, cell in self.cells.items() if at[0] == package}


def read_values(path: Path, scale: Scale, also_known: Collection[FullAddress] = ()) -> Results:
    """`scale` is that of the papers. A row with no value is skipped, as one that has not run."""
    known = {
        (package, *address)
        for package, paper in scale.papers.items()
        for address in read_reference(paper.reference)
    }
    known |= set(also_known)
    cells: dict[FullAddress, Cell] = {}
    off_protocol = set()
    for where, record in read_rows(path, FIELDS):
        try:
            if "value" in record and not str(record["value"] or "").strip():
                if not record.get("verdict"):  # our cells.csv has a row for all that has not run
                    say(f"{where}: has no value, and is skipped")
                continue
            address = _address(record, known)
            # Our own cells.csv says which of its values are from other models or data.
            if record.get("verdict") in ("not comparable", "no paper value"):
                off_protocol.add(address)
            elif address not in known:
                _check_is_declared(address, known, scale)
            if address in cells:
                raise InputError("this cell already has a value")
            cells[address] = _cell(address, record, scale)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    if not cells:
        raise InputError(f"{path}: holds no value. Its columns are {','.join(ADDRESS)},value,n")
    _warn_of_fractions(path, cells)
    return Results(cells, off_protocol)


def _address(record: Row, known: Collection[FullAddress]) -> FullAddress:
    # A label that a spreadsheet would run as a formula is stored behind an apostrophe.
    texts = (as_text(required(record, name), name).removeprefix("'") for name in ADDRESS)
    package, table, row, column, metric = (text.replace("\xa0", " ").strip() for text in texts)
    address = package, table, row, column, metric
    # A column that is a number comes as 1.0 from pandas, and may come as 0,1 from a spreadsheet.
    respelt = package, table, row, column.replace(",", ".").removesuffix(".0"), metric
    return respelt if address not in known and respelt in known else address


def _check_is_declared(address: FullAddress, known: set[FullAddress], scale: Scale) -> None:
    """A row of the paper's table whose values we lack may have any columns."""
    package, table, row = address[:3]
    output = scale.plans[package].outputs.get(table) if package in scale.plans else None
    if output and row in output.rows and not any(other[:3] == address[:3] for other in known):
        return
    for depth, field in enumerate(ADDRESS):
        choices = {other[depth] for other in known if other[:depth] == address[:depth]}
        if address[depth] not in choices:
            place = f" in {', '.join(address[:depth])}" if depth else ""
            nearest = _nearest(address[depth], choices)
            raise InputError(f"no {field} {address[depth]!r}{place}; did you mean {nearest!r}?")


def _nearest(name: str, choices: Collection[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in sorted(choices)}
    return by_lower_case[get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)[0]]


def _cell(address: FullAddress, record: Row, scale: Scale) -> Cell:
    package, _, row, column, metric = address
    value = _number(record, "value")
    n = _count(record, "n", least=1)
    seeds = _count(record, "seeds", least=0) if record.get("seeds") else 1
    paper = scale.studies.get(package)
    noise = paper.noise_of_value(address[1:], value, n) if paper else None
    if noise is None:
        return Cell(row, column, metric, Estimate(value), n, seeds)
    _check_range(value, noise)
    seeds = max(1, seeds)
    if record.get("sd"):
        deviation = _number(record, "sd")
        if deviation < 0 or (deviation > 0 and seeds == 1):
            raise InputError("sd is a standard deviation over seeds, and needs seeds of 2 or more")
        # numpy gives 0 for one seed. Only in our own cells.csv does it mean that none matters.
        if seeds > 1 or record.get("verdict"):
            noise = replace(noise, over_seeds=deviation**2)
    elif seeds > 1 and record.get("low") and record.get("high"):
        # The first cells.csv had no sd. Its interval covers Student's, and so bounds the spread.
        half = max(value - _number(record, "low"), _number(record, "high") - value)
        deviation = half * sqrt(seeds) / float(stdtrit(seeds - 1, 1 - RISK / 2))
        noise = replace(noise, over_seeds=deviation**2)
    reach = normal_quantile(RISK) * sqrt(noise.sampling)
    estimate = Estimate(value, value - reach, value + reach) if reach else Estimate(value)
    return Cell(row, column, metric, within(estimate, *noise.limits), n, seeds, noise)


def _check_range(value: float, noise: Noise) -> None:
    """Sampling can carry a difference beyond its limits, and never a share."""
    least, most = noise.limits
    slack = 0.0 if noise.limits == PERCENT else noise.widest
    if not least - slack <= value <= most + slack:
        raise InputError(f"the value {value:g} lies outside its range, {least:.3g} to {most:.3g}")


def _number(record: Row, name: str) -> float:
    """As a spreadsheet may write it: with a decimal comma, or a percent sign."""
    text = as_text(required(record, name), name)
    try:
        number = float(text.strip().removesuffix("%").replace("−", "-").replace(",", "."))
    except ValueError:
        number = float("nan")
    if not isfinite(number):
        raise InputError(f"the {name} {text!r} is not a number")
    return number


def _count(record: Row, name: str, least: int) -> int:
    """A spreadsheet may write 10,000, and pandas 500.0."""
    text = as_text(required(record, name), name).strip()
    is_grouped = re.fullmatch(r"[1-9]\d{0,2}([,. ]\d{3})+", text)
    digits = re.sub(r"\D", "", text) if is_grouped else text.removesuffix(".0")
    if not (digits.isdecimal() and least <= int(digits) < 10**12):
        raise InputError(f"{name} must be a whole number, {least} or more, and is {text!r}")
    return int(digits)


def _warn_of_fractions(path: Path, cells: Mapping[FullAddress, Cell]) -> None:
    percents = [c.estimate.value for c in cells.values() if c.noise and c.noise.limits == PERCENT]
    if percents and 0 < max(percents) <= 1:
        say(f"{path}: no accuracy is above 1. They are read as percent, from 0 to 100")
