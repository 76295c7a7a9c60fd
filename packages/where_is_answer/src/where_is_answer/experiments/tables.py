"""Which runs each of the paper's tables and figures needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

from posbias.errors import InputError, unknown
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.declarations import ONE_PANEL, Chart, Plan, Role, Row, Table
from posbias.experiments.tables.evidence import Read
from where_is_answer.data.films import FEWEST_SENTENCES
from where_is_answer.experiments.cells import (
    Column,
    at,
    average,
    column_cells,
    entropy_cells,
    log_perplexity,
    metrics,
    position_cells,
    swap_cells,
)
from where_is_answer.experiments.config import Config, ModelAndData, Scope
from where_is_answer.experiments.procedures import exams
from where_is_answer.experiments.protocol import data_name

FOUR = ("AR", "Shuffle", "Attn Drop", "D-AR")
THREE = ("AR", "Attn Drop", "D-AR")
TWO = ("AR", "D-AR")
COMBINED = ("D-AR", "D-AR + Shuffle", "D-AR + Attn Drop", "D-AR + Shuffle + Attn Drop")
BY_SUBJECT = "(?:(?P<panel>.*), )?(?P<curve>.*)"
BINDING_NOTE = (
    "Binding and identification are our measures, and not the paper's. A question is asked with "
    "its film's title and with those of four other trained films. Binding is the right answer's "
    "log-likelihood under its own title less the mean under the others, in nats. Identification "
    "is how often its own title gives the highest; a guess gets 20%. Each film counts once, with "
    "the mean of its questions, so n and the intervals are over films."
)
# Rows of their own: the recipe that each changes, and how.
VARIANTS: dict[str, tuple[str, dict[str, bool]]] = {
    "noise on documents": ("D-AR", {}),
    "noise on documents and QA": ("D-AR", {"noisy_questions": True}),
    "D-AR, no loss at replaced positions": ("D-AR", {"loss_at_replaced": False}),
    "AR, questions balanced by position": ("AR", {"balanced": True}),
}


@dataclass(frozen=True)
class _Maker:
    """A `form` spells a row as the paper does. With several subjects, a row always names its."""

    name: str
    scope: Scope
    exams: Callable[..., list[Run]]  # of a subject and a recipe

    @property
    def binding(self) -> bool:
        return all(subject.binding for subject in self.scope.subjects.values())

    def _rows(self, recipes: tuple[str, ...], form: str) -> Iterator[tuple[str, ModelAndData, str]]:
        for recipe in self.scope.recipes or ():
            if recipe not in recipes:
                raise InputError(unknown("recipe", recipe, recipes))
        if len(self.scope.subjects) > 1 and "{subject}" not in form:
            form = "{subject}, " + form
        for label, subject in self.scope.subjects.items():
            for recipe in self.scope.recipes or recipes:
                yield form.format(subject=label, recipe=recipe), subject, recipe

    def _roles(self, recipes: tuple[str, ...], form: str) -> dict[str, Role]:
        """In the order of `_rows`, which goes through the recipes of each subject."""
        each = self.scope.recipes or recipes
        subjects = (f"{name} on {data_name(s.data)}" for name, s in self.scope.subjects.items())
        roles = (Role(subject, recipe) for subject, recipe in product(subjects, each))
        return dict(zip((row for row, _, _ in self._rows(recipes, form)), roles, strict=True))

    def _table(self, title: str, form: str, **fields: Any) -> Table:
        if len(self.scope.subjects) == 1 and "{subject}" not in form:
            title += f" ({next(iter(self.scope.subjects))})"
        if any(subject.binding for subject in self.scope.subjects.values()):
            fields["note"] = f"{fields.get('note', '')} {BINDING_NOTE}".strip()
        return Table(name=self.name, title=title, **fields)

    def _exams(
        self, recipes: tuple[str, ...], form: str, longer: bool = False
    ) -> dict[str, list[Run]]:
        rows = {}
        for row, subject, label in self._rows(recipes, form):
            recipe, changes = VARIANTS.get(label, (label, {}))
            rows[row] = self.exams(subject, recipe, longer=longer, **changes)
        return rows

    def by_position(
        self,
        title: str,
        recipes: tuple[str, ...],
        form: str = "{recipe}",
        *,
        longer: bool = False,
        first: int = 1,
        match: str = "exact_match",
    ) -> Table:
        panels = BY_SUBJECT if form.endswith("{recipe}") and self.name != "text" else ONE_PANEL
        chart = Chart("rivals", "sentence", "exact match (%)", (0, 100), match, rows=panels)
        note = "Avg is the unweighted mean over positions."
        if self.binding:
            chart = Chart("rivals", "sentence", "binding (nats)", None, "binding", rows=panels)
            note = "Avg takes all of a film's questions."
        return self._table(
            title,
            form,
            rows=self._exams(recipes, form, longer=longer),
            roles=self._roles(recipes, form),
            base="AR" if self.name == "text" else recipes[0],  # text has no base row
            cells=partial(position_cells, first=first, match=match),
            chart=chart,
            note=f"{note} log_likelihood is that of the right answer, in nats. "
            "With several seeds the interval also covers their spread.",
        )

    def _by_column(
        self, title: str, form: str, columns: dict[str, list[Column]], **more: Any
    ) -> Table:
        rows = {row: [run for c in own for run in c.runs] for row, own in columns.items()}
        return self._table(
            title, form, rows=rows, cells=partial(column_cells, columns=columns), **more
        )

    def by_swap(
        self,
        title: str,
        recipes: tuple[str, ...],
        form: str,
        swaps: tuple[int, ...] = (1, 3, 5),
        *,
        longer: bool = False,
        perplexity: bool = False,
    ) -> Table:
        readings: dict[str, Read] = {metric: at(1, metric) for metric in metrics(self.binding)}
        chart = Chart("rivals", "k", "exact match (%)", (0, 100), "exact_match", rows=BY_SUBJECT)
        if perplexity:
            readings = {"perplexity": log_perplexity("first_sentences")}
            chart = Chart("rivals", "k", "perplexity on its own", rows=ONE_PANEL, logarithmic=True)
        columns = {
            row: [
                Column(f"k={k}", self.exams(subject, recipe, swap=k, longer=longer), readings)
                for k in map(int, self.scope.sizes or swaps)
            ]
            for row, subject, recipe in self._rows(recipes, form)
        }
        note = "Each k is a model trained with sentences 1 and k swapped, and tested on the "
        note += "sentence that was first."
        roles = {
            row: role._replace(columns=[own.name for own in columns[row] for _ in own.runs])
            for row, role in self._roles(recipes, form).items()
        }
        return self._by_column(
            title,
            form,
            columns,
            chart=chart,
            decimals=1 + perplexity,
            note=note,
            roles=roles,
            base=recipes[0],
        )

    def both_ways(self) -> Table:
        """The paper's swap, with questions about both of the sentences that change places."""
        if not self.binding:
            raise InputError("each subject needs `binding: true`")
        rows = {}
        roles = self._roles(TWO, "{recipe}")
        for name, subject, recipe in self._rows(TWO, "{recipe}"):
            runs = {f"k={k}": self.exams(subject, recipe, swap=k) for k in (1, FEWEST_SENTENCES)}
            columns = [column for column, seeds in runs.items() for _ in seeds]
            rows[name] = Row(self.name, name, list(chain(*runs.values())), columns=columns)
            roles[name] = roles[name]._replace(columns=columns)
        return self._table(
            "The same facts trained first and fourth, on film articles",
            "",
            rows={name: row.runs for name, row in rows.items()},
            roles=roles,
            cells=partial(swap_cells, rows=rows),
            chart=Chart("bars", "", "binding (nats)", metric="binding", columns="trained"),
            decimals=2,
            note="One model learns the articles as they are, and one with sentences 1 and 4 "
            "swapped. Both get the same questions, so the difference is paired.",
        )

    def moved_first(self) -> Table:
        columns = {}
        for k in map(int, self.scope.sizes or (3, 5)):
            for row, subject, recipe in self._rows(("AR",), f"sentence {k}"):
                columns[row] = [
                    Column(name, self.exams(subject, recipe, swap=swap), {"exact_match": at(k)})
                    for name, swap in (("in place", 1), ("moved first", k))
                ]
        chart = Chart("bars", "", "exact match (%)")
        return self._by_column("A later sentence moved to the front", "", columns, chart=chart)

    def by_noise(self) -> Table:
        readings: dict[str, Read] = {metric: average(metric) for metric in metrics(self.binding)}
        columns = {
            row: [
                Column(f"{noise:g}", self.exams(subject, recipe, noise=noise), readings)
                for noise in self.scope.sizes or (0.1, 0.2, 0.3, 0.4)
            ]
            for row, subject, recipe in self._rows(("D-AR",), "{recipe}")
        }
        chart = Chart("bars", "", "average exact match (%)", metric="exact_match")
        return self._by_column("The share of tokens replaced", "", columns, chart=chart)

    def entropy(self) -> Table:
        tokens = list(map(int, self.scope.sizes or (50, 100, 150, 200)))
        return self._table(
            "Attention entropy by token",
            "",
            rows=self._exams(TWO, "{recipe}"),
            cells=partial(entropy_cells, tokens=tokens),
            chart=Chart("rivals", "token", "entropy (nats)", rows=BY_SUBJECT),
            decimals=2,
            note="The mean over layers, heads, and the n training documents that are so long.",
        )


NAMED = "{subject}, {recipe}"
ALL_FIVE = (1, 2, 3, 4, 5)
TABLES: dict[str, Callable[[_Maker], Table]] = {
    "table1": lambda m: m.by_position("The recipes by position", FOUR),
    "table2": lambda m: m.by_position("AR and D-AR by model", TWO, NAMED),
    "figure4": lambda m: m.by_swap(
        "Recall of a sentence trained k-th", THREE, "{recipe}", ALL_FIVE
    ),
    "figure5": lambda m: m.by_swap("Recall of a sentence trained k-th, by model", TWO, NAMED),
    "figure6a": lambda m: m.by_swap(
        "Perplexity of a sentence trained k-th",
        THREE,
        "{subject} {recipe}",
        ALL_FIVE,
        perplexity=True,
    ),
    "figure6b": lambda m: m.by_swap(
        "Perplexity of a sentence trained k-th, by model", ("AR",), "{subject}", perplexity=True
    ),
    "figure6c": lambda m: m.by_swap("After twice the steps", TWO, NAMED, longer=True),
    "figure7": _Maker.entropy,
    "figure8": lambda m: m.by_position("Yes or no", TWO, NAMED, match="accuracy"),
    "figureF": lambda m: m.by_position("SynthLang by position", TWO, NAMED),
    "figureG": lambda m: m.by_position("D-AR on longer documents", ("D-AR",), "{subject}"),
    "figureH": lambda m: m.by_position("SynthID by position", ("AR",), "{subject}", first=0),
    "figureI": lambda m: m.by_swap("Another model after twice the steps", TWO, NAMED, longer=True),
    "figureJ": lambda m: m.by_position(
        "SynthID after twice the steps", ("AR",), "{subject}, trained longer", longer=True, first=0
    ),
    "figureK": _Maker.by_noise,
    "tableC": _Maker.moved_first,
    "tableD": lambda m: m.by_position("Noise on the questions too", tuple(VARIANTS)[:2]),
    "tableE": lambda m: m.by_position(
        "With model-written paraphrases", ("AR", "AR + paraphrases", "D-AR", "D-AR + paraphrases")
    ),
    "tableF": lambda m: m.by_position("The recipes combined", COMBINED),
    "text": lambda m: m.by_position("Two variants", tuple(VARIANTS)[2:]),
}
ON_FILMS = "_films"  # ends the name of a table that repeats one of the paper's on film articles


def _on_films(maker: _Maker) -> Table:
    for label, subject in maker.scope.subjects.items():
        if not subject.data.films:
            raise InputError(f"the data of {label} must be films")
    table = TABLES[maker.name.removesuffix(ON_FILMS)](maker)
    return replace(table, title=f"{table.title}, on film articles")


TABLES |= {name + ON_FILMS: _on_films for name in ("table1", "figure4", "figure6a", "tableF")}
TABLES["swap_films"] = _Maker.both_ways


def plan(config: Config, data: Path | None) -> Plan:
    declare = partial(exams, config, data)
    on_val = "; the validation questions" if config.split == "val" else ""
    wanted = {name: _Maker(name, scope, declare) for name, scope in config.tables.items()}
    return Plan.of(config.scope + on_val, wanted, TABLES)
