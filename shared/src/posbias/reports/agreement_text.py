"""Agreement as sentences and as rows."""

from posbias.experiments.tables.agreement import Agreement, agreements, agreements_by_table
from posbias.experiments.tables.comparison import CellsByPackage
from posbias.reports.text_tables import number, plural, to_csv

AGREEMENT_COLUMNS = (
    *("package", "table", "metric", "values", "mean_absolute_difference", "correlation"),
    *("differ", "most_by_chance"),
)


def agreement_words(agreement: Agreement) -> str:
    count = len(agreement.ours)
    places = 3 if agreement.negligible < 1 else 1
    words = f"{agreement.metric.replace('_', ' ')}, {plural(count, 'value')}: "
    words += f"mean absolute difference {number(agreement.mean_absolute_difference, places)}"
    if agreement.correlation is not None:
        words += f", correlation {number(agreement.correlation, 2)}"
    if agreement.same_sign:
        same, large = agreement.same_sign
        words += f", the same sign in {same} of the {large} above {agreement.negligible:g} in size"
    return f"{words}. Differing: {agreement.differing}; by chance up to {agreement.most_by_chance}."


def agreement_csv(by_package: CellsByPackage) -> str:
    """A row with no table is of the whole paper."""
    rows = []
    for package, cells in by_package.items():
        whole = [("", found) for found in agreements(cells)]
        for table, found in (*whole, *agreements_by_table(cells)):
            nearness = found.mean_absolute_difference, found.correlation
            counts = found.differing, found.most_by_chance
            row = package, table, found.metric, len(found.ours), *nearness, *counts
            rows.append(dict(zip(AGREEMENT_COLUMNS, row, strict=True)))
    return to_csv(AGREEMENT_COLUMNS, rows)
