"""Which runs each of the paper's tables and figures needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from posbias.errors import InputError, unknown
from posbias.experiments.runs.run import Record, Run
from posbias.experiments.tables.declarations import (
    ONE_PANEL,
    Cell,
    Chart,
    Evidence,
    Plan,
    Role,
    Table,
)
from posbias.experiments.tables.evidence import Read
from where_is_answer.data.films import FEWEST_SENTENCES
from where_is_answer.experiments.cells import (
    at,
    average,
    column_cells,
    entropy_cells,
    gain_cells,
    log_perplexity,
    metrics,
    position_cells,
    swap_cells,
    swap_of,
)
from where_is_answer.experiments.config import Config, Scope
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
    "is how often its own title gives the highest; a guess gets 20%. A title hints at a film's "
    "language, so even an untrained model scores a little: compare rows. Each film counts once, "
    "with the mean of its questions, so n and the intervals are over films."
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

    def _table(
        self,
        title: str,
        recipes: tuple[str, ...],
        form: str = "{recipe}",
        columns: Sequence[Mapping[str, float]] = ({},),
        note: str = "",
        **fields: Any,
    ) -> Table:
        """A row for each subject and recipe. Each of `columns` changes the row's training."""
        subjects = self.scope.subjects
        for name in self.scope.recipes or ():
            if name not in recipes:
                raise InputError(unknown("recipe", name, recipes))
        if "{subject}" not in form and len(subjects) > 1:
            form = "{subject}, " + form
        elif "{subject}" not in form:
            title += f" ({next(iter(subjects))})"
        shows_recall = fields["chart"].metric is not None
        if shows_recall and any(subject.binding for subject in subjects.values()):
            note = f"{note} {BINDING_NOTE}".strip()

        rows = {}
        roles = {}
        for (label, subject), name in product(subjects.items(), self.scope.recipes or recipes):
            row = form.format(subject=label, recipe=name)
            recipe, changes = VARIANTS.get(name, (name, {}))
            exams = partial(self.exams, subject, recipe, **changes)
            rows[row] = [run for column in columns for run in exams(**column)]
            roles[row] = Role(f"{label} on {data_name(subject.data)}", name)
        return Table(name=self.name, title=title, rows=rows, roles=roles, note=note, **fields)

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
        table = self._table(
            title,
            recipes,
            form,
            [{"longer": longer}],
            base="AR" if self.name == "text" else recipes[0],  # text has no base row
            cells=partial(position_cells, first=first, match=match),
            chart=chart,
            note=f"{note} log_likelihood is that of the right answer, in nats. "
            "With several seeds the interval also covers their spread.",
        )

        def with_gains(evidence: Evidence) -> Iterator[Cell]:
            yield from table.cells(evidence)
            yield from gain_cells(evidence, table.roles, table.base)

        return replace(table, cells=with_gains) if self.binding else table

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
        return self._table(
            title,
            recipes,
            form,
            [{"swap": int(k), "longer": longer} for k in self.scope.sizes or swaps],
            cells=partial(column_cells, column_of=lambda r: f"k={swap_of(r)}", readings=readings),
            chart=chart,
            decimals=1 + perplexity,
            note="Each k is a model trained with sentences 1 and k swapped, and tested on the "
            "sentence that was first.",
            base=recipes[0],
        )

    def both_ways(self) -> Table:
        """The paper's swap, with questions about both of the sentences that change places."""
        if not self.binding:
            raise InputError("each subject needs `binding: true`")
        return self._table(
            "The same facts trained first and fourth, on film articles",
            TWO,
            columns=[{"swap": 1}, {"swap": FEWEST_SENTENCES}],
            cells=partial(swap_cells, k=FEWEST_SENTENCES),
            chart=Chart("bars", "", "binding (nats)", metric="binding", columns="trained"),
            decimals=2,
            note="One model learns the articles as they are, and one with sentences 1 and 4 "
            "swapped. Both get the same questions, so the difference is paired.",
        )

    def moved_first(self) -> Table:
        """Each sentence has rows of its own, which are read at its position."""

        def column_of(record: Record) -> str:
            return "in place" if swap_of(record) == 1 else "moved first"

        def cells(evidence: Evidence) -> Iterator[Cell]:
            for k, table in tables.items():
                own = {row: evidence[row] for row in table.rows if row in evidence}
                yield from column_cells(own, column_of, {"exact_match": at(k)})

        chart = Chart("bars", "", "exact match (%)")
        make = partial(self._table, "A later sentence moved to the front", cells=cells, chart=chart)
        sentences = [int(k) for k in self.scope.sizes or (3, 5)]
        tables = {k: make(("AR",), f"sentence {k}", [{"swap": 1}, {"swap": k}]) for k in sentences}
        rows = {row: runs for table in tables.values() for row, runs in table.rows.items()}
        return replace(tables[sentences[0]], rows=rows, roles={})

    def by_noise(self) -> Table:
        def column_of(record: Record) -> str:
            return f"{record.settings['lesson']['method']['noise']:g}"

        readings: dict[str, Read] = {metric: average(metric) for metric in metrics(self.binding)}
        return self._table(
            "The share of tokens replaced",
            ("D-AR",),
            columns=[{"noise": noise} for noise in self.scope.sizes or (0.1, 0.2, 0.3, 0.4)],
            cells=partial(column_cells, column_of=column_of, readings=readings),
            chart=Chart("bars", "", "average exact match (%)", metric="exact_match"),
        )

    def entropy(self) -> Table:
        tokens = list(map(int, self.scope.sizes or (50, 100, 150, 200)))
        return self._table(
            "Attention entropy by token",
            TWO,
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
