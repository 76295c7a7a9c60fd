"""Self-contained HTML pages: no script, no outside file, and all text escaped."""

from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from posbias.files import write_text
from posbias.reports.cell_text import agreement_words, interval, number, signed


def write_page(
    path: Path, template: str, package: str = "posbias.reports", **content: object
) -> None:
    write_text(path, render_page(template, package, **content))


def render_page(template: str, package: str = "posbias.reports", **content: object) -> str:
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
