import pytest

from posbias.tasks.answers import contains_answer, exact_match, f1, substring_match


def test_answers_are_normalised_and_the_best_gold_counts():
    assert substring_match("It was the Eiffel  Tower.", ["Louvre", "An Eiffel tower"])
    assert not substring_match("Eiffel", ["Eiffel Tower"])
    assert exact_match("The U.S.", ["us"])
    assert not exact_match("in the US", ["us"])
    assert f1("red red fox", ["wolf", "the red fox jumps high"]) == pytest.approx(4 / 7)


@pytest.mark.parametrize("gold", ["*", "the"])
def test_an_answer_that_normalises_to_nothing_counts_only_in_the_papers_metric(gold):
    assert substring_match("anything", [gold])
    assert not contains_answer("anything", [gold])
    assert contains_answer("any thing", [gold, "thing"])
