from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

from posbias.errors import InputError
from posbias.experiments.declarations import Cell, Noise, Part
from posbias.experiments.reference import PaperValue, read_reference
from posbias.experiments.verdicts import TableSpread, cell_verdict, claim_verdict, tolerance
from posbias.metrics.intervals import Estimate

PAPER = PaperValue(Decimal("60.0"), "printed")
HOLDS, WEAKER = Estimate(5, 1, 9), Estimate(2, 1, 3)
UNSURE, FAILS = Estimate(4, -1, 9), Estimate(-5, -9, -1)


def cell(value, seeds=1, **changes):
    noise = {"sampling": 4, "paper_sampling": 5, "over_seeds": 0, "paper_seeds": 1, "widest": 10}
    return Cell("r", "c", "m", Estimate(value), 500, seeds, Noise(**noise | changes))


def test_the_tolerance_adds_both_samples_the_printing_the_plot_and_the_tables_size():
    assert tolerance(cell(60), PAPER, TableSpread(1)) == pytest.approx(1.96 * 3 + 0.05, abs=1e-3)
    assert tolerance(cell(60), PAPER, TableSpread(20)) == pytest.approx(3.023 * 3 + 0.05, abs=1e-2)
    plotted = PaperValue(Decimal("60"), "plot")
    assert tolerance(cell(60, plot_error=1), plotted, TableSpread(1)) == pytest.approx(
        1.96 * 3 + 1.5, abs=1e-3
    )
    seeds_alone = cell(60, 3, sampling=0, paper_sampling=0, over_seeds=1, paper_seeds=5)
    expected = stats.t.ppf(0.975, 2) * (1 / 3 + 1 / 5) ** 0.5 + 0.05
    assert tolerance(seeds_alone, PAPER, TableSpread.of([seeds_alone], 1)) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("ours", "paper", "verdict"),
    [
        (cell(64), PAPER, "matches"),
        (cell(53), PAPER, "differs"),
        (cell(67), PAPER, "differs"),
        (cell(64, widest=5), PAPER, "inconclusive"),
        (cell(90, widest=5), PAPER, "differs"),
        (cell(60, over_seeds=None), PAPER, "inconclusive"),
        (Cell("r", "c", "m", Estimate(60), 9, 1), PAPER, "not comparable"),
        (None, PAPER, "not run"),
        (cell(60), None, "no paper value"),
    ],
)
def test_each_cell_verdict(ours, paper, verdict):
    assert cell_verdict(ours, paper, TableSpread(1)) == verdict


@pytest.mark.parametrize(
    ("spreads", "seeds"), [([2], 5), ([2] * 6, 3), ([1, 1, 1, 2, 2, 4], 3), ([1] * 6, 3)]
)
def test_a_faithful_table_rarely_has_a_cell_that_differs_and_a_wrong_one_does(spreads, seeds):
    random = np.random.default_rng(0)

    def any_differs(offset):
        cells, values = [], []
        for row, spread in enumerate(spreads):
            ours, theirs = random.normal(offset, spread, seeds), random.normal(0, spread, 5)
            noise = Noise(1, 1, ours.var(ddof=1), paper_seeds=5, widest=99)
            cells.append(Cell(str(row), "c", "m", Estimate(ours.mean()), 9, seeds, noise))
            values.append(PaperValue(Decimal(f"{theirs.mean():.4f}"), "printed"))
        table = TableSpread.of(cells, len(cells))
        return "differs" in map(cell_verdict, cells, values, [table] * len(cells))

    assert sum(any_differs(0) for _ in range(1000)) < 80
    assert sum(any_differs(8) for _ in range(100)) > 90


@pytest.mark.parametrize(
    ("ways", "judged"),
    [
        ([[HOLDS, WEAKER]], ("holds", WEAKER)),
        ([[WEAKER, UNSURE]], ("inconclusive", UNSURE)),
        ([[HOLDS, None]], ("inconclusive", HOLDS)),
        ([[Estimate(50)]], ("inconclusive", Estimate(50))),
        ([[HOLDS, FAILS, None]], ("fails", FAILS)),
        ([[None]], ("not run", None)),
        ([[FAILS], [HOLDS]], ("holds", HOLDS)),
        ([[FAILS], [None]], ("inconclusive", None)),
    ],
)
def test_a_claim_is_as_strong_as_the_weakest_part_of_its_best_way(ways, judged):
    parts = [Part("", effect, str(n)) for n, effects in enumerate(ways) for effect in effects]
    assert claim_verdict(parts) == judged


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("t,r,d,m,high,plot", "'high' is not a number"),
        ("t,r,c,m,2,plot", "already"),
        ("t,r", "2 f"),
        ("t,r,d,m,2,Plot", "did you mean 'plot'"),
    ],
)
def test_a_bad_reference_row_is_named(tmp_path, row, message):
    path = tmp_path / "reference.csv"
    path.write_text(f"table,row,column,metric,value,origin\nt,r,c,m,1.50,printed\n\n{row}\n")
    with pytest.raises(InputError, match=f"reference.csv, line 4: .*{message}"):
        read_reference(path)
