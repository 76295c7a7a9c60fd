"""The papers' claims, tested on our comparisons on other tasks, such as real text."""

from collections.abc import Callable, Iterable, Iterator

from lpes.experiments import claims as lpes
from pos2distill.experiments import claims as pos2distill
from posbias.experiments.tables.contrasts import Contrasts
from posbias.experiments.tables.declarations import Claim, Part, Row, Tables
from position_bias.methods import BASE

FIRST_TABLE = "cures"  # its runs are those of the papers' own tables, and are judged there
TEST = "test"  # the column of a row's sweep, among its fits and its side effects
SWEEPS = Contrasts("accuracy")


def _again(claim: Claim, methods: list[str], parts: Callable[..., Iterable[Part]]) -> Claim:
    """`parts` takes a subject, and the sweep of each of the methods."""

    def on_each_subject(tables: Tables) -> Iterator[Part]:
        others = (name for name in tables if name != FIRST_TABLE)
        for subject, rows in tables.subjects(*others, having=methods).items():
            yield from parts(subject, *(rows[method].by_column()[TEST] for method in methods))

    return Claim(claim.text, on_each_subject, claim.decimals, claim.unit, same_as=claim)


def _leads(subject: str, first: Row, second: Row) -> Iterator[Part]:
    yield SWEEPS.lead(subject, f"{first.name} − {second.name}", first, second, None)


def _evens_out(subject: str, ours: Row, base: Row) -> Iterator[Part]:
    yield SWEEPS.evener(subject, "spread of base − of R1", ours, base)


def _gains_in_the_middle(subject: str, ours: Row, base: Row) -> Iterator[Part]:
    yield lpes.gain_in_the_middle(subject, ours, base)


CLAIMS = (
    _again(lpes.lifts, ["lpes", BASE], _leads),
    _again(lpes.gains_most_in_the_middle, ["lpes", BASE], _gains_in_the_middle),
    _again(pos2distill.r1_lifts, ["pos2distill", BASE], _leads),
    _again(pos2distill.r1_evens_out, ["pos2distill", BASE], _evens_out),
    _again(pos2distill.r1_beats_sft, ["pos2distill", "sft"], _leads),
    _again(pos2distill.first_is_best, [BASE], pos2distill.first_beats_each),
)
