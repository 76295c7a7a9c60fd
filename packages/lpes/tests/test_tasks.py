"""The long-document benchmarks: readers, truncation and metrics worked out by hand."""

import json
from zipfile import ZipFile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau

from lpes.tasks.leval import chosen_letters, read_leval, several_options
from lpes.tasks.zeroscrolls import concordance, read_zeroscrolls, rouge, token_f1
from posbias.errors import InputError
from posbias.models.encoding import PromptEncoder
from posbias.models.tiny import tiny_tokenizer

ENCODER = PromptEncoder(tiny_tokenizer(), chat=False, limit=None)  # BOS, then a token a byte
ROW = {"id": "a", "input": "Read:" + "0123456789" * 3 + "Who?", "truncation_seperator": "[..]"}
ROW |= {"document_start_index": 5, "query_start_index": 35, "output": "Ada"}


def zipped(path, rows, name="qasper/validation.jsonl"):
    with ZipFile(path, "w") as archive:
        archive.writestr(name, "\n".join(map(json.dumps, rows)))
    return path


def test_rouge_is_the_geometric_mean_of_three_measures():
    # Unigrams 3 of 4, bigrams 1 of 3, and a common subsequence of 3.
    assert rouge("one two three four", ["one two five four"]) == pytest.approx((3 / 16) ** (1 / 3))
    assert rouge("one two", ["six", "one two"]) == 1
    assert rouge("", ["one two"]) == 0


def test_f1_takes_the_best_reference_and_ignores_accents():
    assert token_f1("the café Mozart", ["Vienna", "cafe"]) == pytest.approx(2 / 3)


@given(st.permutations(range(1, 7)), st.permutations(range(1, 7)))
def test_concordance_is_kendalls_tau_rescaled(said, right):
    tau = kendalltau([said.index(n) for n in right], range(6)).statistic
    assert concordance(f"Order: {said}", [str(right)]) == pytest.approx((tau + 1) / 2)
    assert concordance(str(said[1:]), [str(right)]) == 0


def test_rows_of_one_id_are_one_item_and_a_cut_keeps_the_query(tmp_path):
    path = zipped(tmp_path / "t.zip", [ROW, ROW | {"output": "Lovelace"}, ROW | {"id": "b"}])
    item, other = read_zeroscrolls(path, "qasper")
    assert (item.score("Ada"), item.score("Lovelace"), other.score("Lovelace")) == (1, 1, 0)
    assert item.fit(ENCODER, 40) == (ROW["input"], 40, 0)
    assert item.fit(ENCODER, 20) == ("Read:012345[..]Who?", 40, 20)
    with pytest.raises(InputError, match="even with no document"):
        item.fit(ENCODER, 13)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"output": None}, "'output' is missing"), ({"query_start_index": 99}, "do not fit")],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=rf"t\.zip/qasper/validation\.jsonl, line 2: .*{message}"):
        read_zeroscrolls(zipped(tmp_path / "t.zip", [ROW, ROW | change]), "qasper")


def test_a_wrong_archive_is_refused(tmp_path):
    with pytest.raises(InputError, match="no validation"):
        read_zeroscrolls(path := zipped(tmp_path / "t.zip", [ROW], "test.jsonl"), "qasper")
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="damaged"):
        read_zeroscrolls(path, "qasper")


@pytest.mark.parametrize(
    ("response", "letters"),
    [
        ("BD", "BD"),
        ("The answers are A, C and D.", "ACD"),
        ("(B) Because Clinton left", "B"),
        ("A good choice is C", "C"),
        ("A and B", "AB"),
        ("The answer is A given the text", "A"),
        ("A because it rains", "A"),
        ("A. this one, C. that one", "AC"),
        ("A is right, and C is not", "A"),
        ("I cannot tell", ""),
    ],
)
def test_letters_are_found(response, letters):
    assert "".join(chosen_letters(response)) == letters


def test_a_subset_of_the_right_options_earns_a_quarter():
    assert [several_options("AC", said) for said in ("C, A", "C", "ABC", "")] == [1, 0.25, 0, 0]


def test_science_fiction_is_asked_by_the_story_and_by_fact(tmp_path):
    asked = "We fly, True or False? Answer this question based on the world in it."
    row = {"input": "Tale", "instructions": [asked], "outputs": ["True [fact: False]"]}
    (path := tmp_path / "f.jsonl").write_text(json.dumps(row))
    story, fact = read_leval(path, "sci_fi")
    assert [item.score("It is true, not false.") for item in (story, fact)] == [1, 0]
    assert "real world" in fact.tail
    assert "based on" not in fact.tail
    path.write_text(json.dumps(row | {"outputs": []}))
    with pytest.raises(InputError, match=r"f\.jsonl, line 1: .*equally many"):
        read_leval(path, "sci_fi")
