"""Self-contained HTML pages, and the report that a command makes around one.

A page has no script and no outside file, and all its text is escaped.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from posbias.errors import InputError
from posbias.files import write_json, write_text
from posbias.output_folder import owning
from posbias.reports.agreement_text import agreement_words
from posbias.reports.text_tables import interval, number, signed, write_csv

if TYPE_CHECKING:
    from pandas import DataFrame

PAGE = "report.html"

Rows = Sequence[Mapping[str, object]]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Report:
    """It writes a folder, prints, and shows in a notebook."""

    command: ClassVar[str]  # that would write it, for the reports that Python gets

    text: str  # for a terminal
    template: str  # in `package`'s folder `templates`
    package: str = "posbias.reports"
    page: Mapping[str, object]  # what the template shows
    tables: Mapping[str, Rows]  # by file name
    details: Mapping[str, Mapping[str, object]] = field(default_factory=dict)  # JSON, by file name

    def save(self, folder: str | PathLike[str]) -> None:
        """Write it into a new or an empty folder."""
        if any((folder := Path(folder)).glob("[!.]*")):
            raise InputError(f"{folder}: is not empty; choose a new folder")
        with owning(folder, self.command):
            self.write(folder)

    def write(self, folder: Path) -> str:
        """Returns the text, and where the page is."""
        for name, rows in self.tables.items():
            write_csv(folder / name, rows)
        write_text(folder / PAGE, self.html())
        for name, content in self.details.items():
            write_json(folder / name, content)
        return self.summary(folder)

    def summary(self, folder: Path) -> str:
        return f"{self.text}\nReport: {folder / PAGE}"

    def html(self) -> str:
        return render_page(self.template, self.package, **self.page)

    def to_pandas(self, table: str | None = None) -> "DataFrame":
        """With the columns of that CSV file. By default, of the first: summary or grid."""
        import pandas

        return pandas.DataFrame(self.tables[f"{table}.csv" if table else next(iter(self.tables))])

    def _repr_html_(self) -> str:
        """Without the page's styles, which would change the whole notebook."""
        return self.html().partition("<body>")[2].rpartition("</body>")[0]

    def __repr__(self) -> str:
        return self.text


def write_page(path: Path, template: str, **content: object) -> None:
    write_text(path, render_page(template, "posbias.reports", **content))


def render_page(template: str, package: str, **content: object) -> str:
    """`template` lies in `package`'s folder `templates`, and may extend base.html."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("posbias.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number, interval=interval, signed=signed, agreement=agreement_words
    )
    return environment.get_template(template).render(content)
