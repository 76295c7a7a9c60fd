"""`position-bias diff` on files of values, and on what is published."""

import csv
from collections import Counter
from pathlib import Path

import pytest

from posbias.cli.main import main
from posbias.experiments.tables.reference import read_reference
from posbias.experiments.tables.scales import load_scale

HEADER = "package,table,row,column,metric,value,n\n"
PUBLISHED = Path(__file__).parents[1] / "results" / "published"
PAPERS = load_scale("paper").papers
CELL = "pos2distill,table1,NQ: Mistral-7B,1,accuracy"


def printed(name, package="pos2distill", table="table1", rows="NQ: Mistral", n=500, shift=None):
    """The paper's own values as a user's file. `shift` gives what to add to a row's."""
    with Path(name).open("w", newline="") as file:
        file.write(HEADER)
        for address, paper in read_reference(PAPERS[package].reference).items():
            if address[0] == table and address[1].startswith(rows):
                value = float(paper.value) + (shift(address[1]) if shift else 0)
                csv.writer(file).writerow([package, *address, value, n])
    return name


def lines(name):
    return list(csv.DictReader(Path("out", name).read_text().splitlines()))


def verdicts():
    return Counter(cell["verdict"] for cell in lines("cells.csv") if cell["value"])


@pytest.mark.parametrize(
    ("package", "table", "rows", "n", "values", "central"),
    [
        ("emergence_theory", "figure4", "", 10_000, 27, 0.077),
        ("lpes", "kv", "", 500, 1, 11.2),
        ("pos2distill", "table1", "NQ: Mistral", 500, 30, 6.3),
        ("where_is_answer", "table1", "", 265, 56, 15.5),
    ],
)
def test_a_papers_own_values_match_and_bear_out_its_central_claim(
    command, package, table, rows, n, values, central
):
    file = printed("mine.csv", package, table, rows, n)
    code, output = command(main, "diff", file, "--out", "out", "--strict")
    assert (code, verdicts()) == (0, {"matches": values}), output
    claim = lines("claims.csv")[0]
    assert (float(claim["effect"]), claim["verdict"]) == (pytest.approx(central), "holds")
    assert "verdict  holds (one seed)" in output
    assert {row["mean_absolute_difference"] for row in lines("agreement.csv")} == {"0"}


def test_values_far_lower_differ_and_keep_the_papers_gain(command):
    file = printed("mine.csv", shift=lambda row: -50)
    assert command(main, "diff", file, "--out", "out")[0] == 0
    assert verdicts() == {"differs": 29, "inconclusive": 1}  # one average is doubtful
    gain = next(row for row in lines("gains.csv") if row["row"].endswith("Pos2Distill"))
    assert (gain["gain"], gain["paper_gain"]) == ("6.3", "6.3")
    code, output = command(main, "diff", file, "--out", "out", "--strict")
    assert (code, "pos2distill table1: 29 of 30 differ; chance explains 2" in output) == (1, True)


def test_strict_fails_with_a_claim_and_allows_what_chance_explains(command):
    file = printed("mine.csv", shift=lambda row: -15 * row.endswith("Pos2Distill"))
    code, output = command(main, "diff", file, "--out", "out", "--strict")
    assert (code, "claim 1 fails: R1 lifts accuracy. Mistral-7B on NQ" in output) == (1, True)
    text = Path(printed("mine.csv")).read_text()
    Path("mine.csv").write_text(text.replace(f"{CELL},72.5", f"{CELL},95"))
    assert command(main, "diff", "mine.csv", "--out", "out", "--strict")[0] == 0
    assert verdicts()["differs"] == 1


def test_strict_fails_if_no_value_is_decided(command):
    file = printed("mine.csv", n=20)
    for others in ((), (file,)):
        code, output = command(main, "diff", file, *others, "--out", "out", "--strict")
        assert (code, verdicts()) == (1, {"inconclusive": 30}), output
        assert "no value matches: inconclusive 30. cells.csv says what would decide" in output
    assert command(main, "diff", file, "--out", "out")[0] == 0


@pytest.mark.parametrize(("gain", "code"), [(2, 1), (30, 0)])
def test_strict_needs_a_claim_to_hold_where_no_value_has_a_papers_beside_it(command, gain, code):
    pairs = ("base", 40), ("LPES", 40 + gain)
    rows = (f'lpes,mdqa,"Vicuna-7B, {m}",Avg,accuracy,{value},500\n' for m, value in pairs)
    Path("mine.csv").write_text(HEADER + "".join(rows))
    found, output = command(main, "diff", "mine.csv", "--out", "out", "--strict")
    assert (found, verdicts()) == (code, {"no paper value": 2}), output
    assert ("no claim holds: inconclusive 1" in output) == bool(code)


def test_a_printed_gain_follows_from_its_two_rows(command):
    rows = (
        f'lpes,kv,"Vicuna-7B, {m}",Avg,accuracy,{v},500\n' for m, v in (("base", 40), ("LPES", 52))
    )
    Path("mine.csv").write_text(HEADER + "".join(rows))
    output = command(main, "diff", "mine.csv", "--out", "out")[1]
    assert verdicts() == {"matches": 1, "no paper value": 2}
    assert "ours     +12.0 points" in output and "+11.2 points, by the same protocol" in output


@pytest.mark.parametrize(
    ("columns", "fields", "verdict"),
    [
        ("", "", "differs"),
        (",seeds,sd", ",3,0.001", "differs"),
        (",seeds,sd", ",3,0.04", "inconclusive"),
        (",seeds,low,high", ",3,0.04,0.24", "inconclusive"),
    ],
)
def test_the_spread_over_seeds_widens_the_tolerance(command, columns, fields, verdict):
    row = 'emergence_theory,figure4,"none, depth 2",first-last,gap,0.14,10000'
    Path("mine.csv").write_text(f"{HEADER.strip()}{columns}\n{row}{fields}\n")
    command(main, "diff", "mine.csv", "--out", "out")
    assert verdicts() == {verdict: 1}


@pytest.mark.parametrize(
    ("columns", "fields", "verdict"),
    [(",seeds,sd", ",1,0", "inconclusive"), (",seeds,sd,verdict", ",1,0,differs", "differs")],
)
def test_one_seed_keeps_its_margin_unless_our_own_file_says_that_seeds_play_no_part(
    command, columns, fields, verdict
):
    Path("mine.csv").write_text(f"{HEADER.strip()}{columns}\n{CELL},63.5,500{fields}\n")
    command(main, "diff", "mine.csv", "--out", "out")
    assert verdicts() == {verdict: 1}


def test_a_column_is_found_where_pandas_has_written_it_as_a_float(command):
    Path("mine.csv").write_text(f"{HEADER}{CELL.replace(',1,', ',1.0,')},72.5,500\n")
    command(main, "diff", "mine.csv", "--out", "out")
    (cell,) = (cell for cell in lines("cells.csv") if cell["value"])
    assert (cell["column"], cell["verdict"]) == ("1", "matches")


def test_two_files_are_compared_with_each_other(command):
    first = printed("a.csv", shift=lambda row: -30)
    second = printed("b.csv", rows="NQ: Mistral-7B +S", shift=lambda row: -30 * ("SFT" in row))
    code, output = command(main, "diff", first, second, "--out", "out", "--strict")
    assert (code, verdicts()) == (1, {"matches": 6, "differs": 6, "only in A": 18}), output
    share = 0.383
    tolerance = 196 * (2 * share * (1 - share) / 500) ** 0.5
    assert float(lines("cells.csv")[0]["tolerance"]) == pytest.approx(tolerance, abs=0.01)
    other = printed("b.csv", rows="TQA")
    assert (
        "nothing was compared" in command(main, "diff", first, other, "--out", "out", "--strict")[1]
    )


def test_a_stored_value_of_another_protocol_never_passes_for_the_papers(command):
    """In the columns that cells.csv first had."""
    Path("cells.csv").write_text(
        "package,table,row,column,metric,value,low,high,n,seeds,paper_value,verdict\n"
        f"{CELL},72.5,60,80,40,1,72.5,not comparable\n"
        "posbias,position_sweep,mine,1,accuracy,50,35,65,400,1,,no paper value\n"
        "pos2distill,table1,NQ: Mistral-7B,5,accuracy,,,,,,62.3,not run\n"
    )
    code, output = command(main, "diff", "cells.csv", "--out", "out", "--strict")
    assert (code, verdicts()) == (1, {"not comparable": 1, "no paper value": 1}), output
    command(main, "diff", "cells.csv", "cells.csv", "--out", "out")
    assert verdicts() == {"inconclusive": 1, "matches": 1}


def test_a_spreadsheets_file_gives_the_clean_files_result(command):
    Path("clean.csv").write_text(f"{HEADER}{CELL},70.5,1000\n")
    saved = f"{HEADER.title()}{CELL},".replace(",", ";") + "70,5%;1.000\n;;;;;;\n"
    Path("saved.csv").write_text(saved.replace("\n", "\r\n"), encoding="utf-8-sig")
    found = []
    for file in ("clean.csv", "saved.csv"):
        assert command(main, "diff", file, "--out", "out")[0] == 0
        found.append(lines("cells.csv"))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (CELL.replace("Mistral", "Mistrall") + ",70,500", "did you mean 'NQ: Mistral-7B'?"),
        (CELL.replace("table1", "Table 1") + ",70,500", "did you mean 'table1'?"),
        (CELL.replace("accuracy", "acuracy") + ",70,500", "did you mean 'accuracy'?"),
        (f"{CELL},70,500", "already has a value"),
        (CELL.replace(",1,", ",5,") + ",high,500", "the value 'high' is not a number"),
        (CELL.replace(",1,", ",5,") + ",170,500", "outside its range"),
        (CELL.replace(",1,", ",5,") + ",70,0", "n must be a whole number"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_written(command, row, message):
    Path("mine.csv").write_text(f"{HEADER}{CELL},70,500\n{row}\n")
    code, output = command(main, "diff", "mine.csv", "--out", "out")
    assert (code, "mine.csv, line 3: " in output, message in output) == (1, True, True), output
    assert not Path("out").exists()


def test_diff_writes_over_nothing_of_the_users(command):
    assert "give --out" in command(main, "diff", printed("mine.csv"))[1]
    assert "would be written to" in command(main, "diff", "mine.csv", "--out", ".")[1]
    Path("notes").mkdir()
    Path("notes/report.html").write_text("Mine")
    assert "holds other files" in command(main, "diff", "mine.csv", "--out", "notes")[1]
    assert "not a results folder" in command(main, "diff", "notes", "--out", "out")[1]


def test_the_published_runs_give_the_published_verdicts(command):
    code, output = command(main, "diff", PUBLISHED / "quick", "--out", "out")
    assert code == 0, output
    for name in ("cells.csv", "claims.csv"):
        stored = csv.DictReader((PUBLISHED / "quick" / name).read_text().splitlines())
        assert [row["verdict"] for row in lines(name)] == [row["verdict"] for row in stored]
    closing = output[output.index("The papers' central claims") :]
    assert all(f"\n{name}: " in closing for name, paper in PAPERS.items() if paper.reference)


def test_our_own_experiments_are_no_papers_but_two_runs_of_them_are_compared(command):
    header = "package,table,row,column,metric,value,n,verdict\n"
    for name, value in (("a.csv", 50), ("b.csv", 51)):
        row = f"posbias,position_sweep,tiny,1,accuracy,{value},500,no paper value\n"
        Path(name).write_text(header + row)
    assert "posbias: matches 1" in command(main, "diff", "a.csv", "b.csv", "--out", "both")[1]
    summary = command(main, "diff", "--scale", "smoke")[1]
    papers, ours = summary.split("Our own experiments")
    assert "\nlpes: " in papers and "posbias" not in papers and "position_bias" not in papers
    assert "\nposbias: " in ours and "\nposition_bias: " in ours
