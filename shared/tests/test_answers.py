"""The guarded scores are right in any script, and the papers' stay as they are."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from posbias.tasks.answers import (
    contains_answer,
    exact_match,
    f1,
    guarded_exact_match,
    guarded_f1,
    substring_match,
)


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        ("I do not know.", "No"),
        ("2019", "1"),
        ("Document [1]", "1"),
        ("See document 1 and [1].", "1"),
        ("Australia", "US"),
        ("3.5", "5"),
        ("3.5", "35"),
        ("1,000", "1"),
        ("1-2", "12"),
        ("It is -5", "5"),
        ("C++", "C"),
        ("I don't know", "Don"),
        ("It's unknown", "S"),
        ("It is a guess", "A"),
        ("**bold**", "*"),
        ("Москвариум", "Москва"),
        ("भारतीय", "भारत"),
        ("2019年", "1"),
    ],
)
def test_what_only_the_papers_metric_takes_for_the_answer(response, answer):
    assert substring_match(response, [answer])
    assert not contains_answer(response, [answer])


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        ("北京。", "北京"),
        ("北京", "「北京」"),
        ("Jose\u0301", "José"),
        ("O’Neill", "O'Neill"),
        ("１９９９", "1999"),
        ("STRASSE", "Straße"),
        ("İstanbul", "istanbul"),
        ("«Paris»", "Paris"),
        ("Pa\u00adris", "Paris"),
        ("1914–1918", "1914-1918"),
        ("Spanish-American", "Spanish American"),
        ("The U.S.", "US"),
        ("McDonald's", "McDonalds"),
        ("COVID-19", "covid19"),
        ("1,000", "1000"),
        ("1999", "1999.0"),
        ("−5", "-5"),
        ("(A)", "A"),
        ("*", "*"),
    ],
)
def test_other_spellings_of_the_answer_are_right(response, answer):
    assert contains_answer(response, ["other", answer])
    assert guarded_exact_match(response, ["other", answer])
    assert guarded_f1(response, ["other", answer]) == 1


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        ("中国的首都是北京市。", "北京"),
        ("他生于1999年", "1999"),
        ("首都は東京です", "東京"),
        ("수도는 서울입니다", "서울"),
        ("เมืองหลวงคือกรุงเทพมหานคร", "กรุงเทพ"),
        ("Document [2] says 1.", "1"),
        ("It prints [1]", "[1]"),
        ("It is Ada's.", "Ada"),
        ("C'est l'Italie", "Italie"),
        ("The answer is A.", "A"),
        ("**No**, never", "No"),
    ],
)
def test_an_answer_is_found_inside_a_sentence(response, answer):
    assert contains_answer(response, [answer])
    assert not guarded_exact_match(response, [answer])


def test_f1_counts_characters_where_there_are_no_spaces():
    assert guarded_f1("北京市。", ["北京"]) == pytest.approx(2 * 2 / (3 + 2))
    assert guarded_f1("red red fox", ["the red fox jumps high"]) == pytest.approx(4 / 7)
    assert (f1("北京市。", ["北京"]), exact_match("北京。", ["北京"])) == (0, False)


ALPHABETS = ["bcdéñöü", "бвгдйё", "βγδάέ", "بتثج", "कखगघ", "0123456789"]
PHRASES = st.sampled_from(ALPHABETS).flatmap(
    lambda letters: st.lists(st.text(letters, min_size=1, max_size=3), min_size=1, max_size=6)
)


@given(PHRASES, st.sampled_from(["NFC", "NFD"]), st.sampled_from([" ", ", ", "。", "—"]), st.data())
def test_the_guarded_match_is_a_search_for_whole_words(said, form, between, data):
    pieces = [*said, *(word[1:] or word for word in said)]
    gold = data.draw(st.lists(st.sampled_from(pieces), min_size=1, max_size=2))
    response = unicodedata.normalize(form, f"“{between.join(said).upper()}”")
    expected = any(said[n : n + len(gold)] == gold for n in range(len(said)))
    assert contains_answer(response, [" ".join(gold)]) == expected
    assert guarded_exact_match(response, [" ".join(gold)]) == (said == gold)


@given(st.text("北京上海のカ서울", max_size=8), st.text("北京上海のカ서울", min_size=1, max_size=2))
def test_without_spaces_it_is_a_search_for_characters(said, gold):
    response = unicodedata.normalize("NFD", f"{said}。")
    assert contains_answer(response, [gold]) == (gold in said)


@given(st.text(min_size=1).filter(str.split))
def test_any_answer_matches_itself(answer):
    assert guarded_exact_match(answer, [answer])


@pytest.mark.parametrize(
    ("answer", "wrong", "right"),
    [
        ("Vitamin A", "Vitamin C", "It is vitamin A."),
        ("Serie A", "Serie B, a league", "In the Serie A"),
        ("O+", "O-", "Type O+."),
        ("No", "The documents give no information.", "No it is not"),
        ("No", "No information is given.", "The answer is no."),
        ("2", "Documents 1 and 2 do not say.", "Documents 1 and 3 say 2."),
        ("1", "Passage 1 does not say", "By passage 4, 1"),
    ],
)
def test_a_near_miss_is_wrong(answer, wrong, right):
    assert not contains_answer(wrong, [answer]) and contains_answer(right, [answer])
