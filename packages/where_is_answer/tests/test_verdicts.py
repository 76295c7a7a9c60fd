"""The tables and claims on made-up records."""

import numpy as np
import pytest

from posbias.errors import InputError
from posbias.experiments.runs.provenance import provenance
from posbias.experiments.runs.run import Record
from posbias.experiments.tables.comparison import compare
from posbias.experiments.tables.scales import SCALES, load_scale
from where_is_answer.settings import RecallTest

ORIGIN, EACH = provenance("cpu", 0), 200


def result(exam, seed, sign):
    """With a sign of 1, a world in which the paper is right."""
    lesson, method = exam.lesson, exam.lesson.method
    people = lesson.data.people
    facts = people.facts if people else {"wiki2023": 6}.get(lesson.data.published, 5)
    fall = 20 if "Llama" in getattr(lesson.start, "model", "") else 10
    gain = 20 * bool(method.noise) + 4 * method.shuffle + 4 * bool(method.dropout)
    positions, marks = [], []
    for position in range(1, facts + 1):
        right = 2 * (50 + sign * (gain - fall * (position > 1 or lesson.swap > 1))) + seed
        positions += [position] * EACH
        marks += [100] * right + [0] * (EACH - right)
    surprise = 2 + sign * (lesson.swap - 1) * (0.1 if method.noise else 0.3)
    return {
        "positions": positions,
        **dict.fromkeys(("exact_match", "f1", "log_likelihood"), marks),
        "documents": [0.01 * seed + 0.1 * (1 - sign) + 0.001 * n for n in range(30)],
        "first_sentences": np.random.default_rng([seed, lesson.swap, gain])
        .normal(surprise, 0.01, 30)
        .tolist(),
        "entropy": {"mean": [1.0] * 256, "n": [30] * 256},
    }


def judged(scale, sign, result=result):
    def record(run):
        return Record(
            procedure=run.procedure.name,
            settings=run.settings.model_dump(mode="json"),
            seed=run.seed,
            key=run.setup,
            inputs={},
            provenance=ORIGIN,
            result=result(run.settings, run.seed, sign)
            if isinstance(run.settings, RecallTest)
            else {},
        )

    return compare(load_scale(scale), "where_is_answer", lambda runs: list(map(record, runs)))


def test_the_paper_scale_fills_every_cell_and_its_claims_can_hold():
    comparison = judged("paper", 1)
    assert [(c.table, c.row, c.column) for c in comparison.cells if c.verdict == "not run"] == []
    assert {claim.verdict for claim in comparison.claims} == {"holds"}
    cells = {(c.table, c.row, c.column, c.metric): c for c in comparison.cells}
    average = cells["table1", "AR", "Avg", "exact_match"]
    assert average.ours.estimate.value == pytest.approx((50.5 + 5 * 30.5) / 6)
    assert average.verdict == "differs"


def test_every_claim_fails_in_the_opposite_world():
    assert {claim.verdict for claim in judged("paper", -1).claims} == {"fails"}


@pytest.mark.parametrize("ours", ["wording: authors", "max_new_tokens: 256"])
def test_our_own_wording_never_passes_for_the_authors(tmp_path, ours):
    (own := tmp_path / "own.yaml").write_text((SCALES / "paper.yaml").read_text().replace(ours, ""))
    assert {c.verdict for c in judged(str(own), 1).cells if c.paper} == {"not comparable"}


def test_a_small_model_never_passes_for_the_papers():
    verdicts = {cell.verdict for cell in judged("small", 1, with_binding(0)).cells}
    assert verdicts <= {"not comparable", "not run", "no paper value"}


def on_films(folder, data="{films: {train: 1, test: 1}}"):
    (own := folder / "own.yaml").write_text(
        "description: Films.\n"
        "where_is_answer:\n"
        "  scope: two films\n"
        "  tables:\n"
        "    table1_films:\n"
        f"      subjects: &tiny {{tiny: {{start: {{model: 'tiny:llama'}}, data: {data}}}}}\n"
        "    figure6a_films: {subjects: *tiny, sizes: [1, 4]}\n"
        "    tableF_films: {subjects: *tiny}\n"
    )
    return str(own)


def test_films_without_binding_are_judged_by_exact_match(tmp_path):
    scale = on_films(tmp_path)
    right = judged(scale, 1)
    assert {claim.verdict for claim in right.tested} == {"holds"}
    assert {claim.number for claim in right.tested} == set(range(1, 10))
    assert right.ran_on(right.tested[0]) == ["tiny:llama on film articles"]
    assert {claim.verdict for claim in judged(scale, -1).tested} == {"fails"}
    assert {cell.verdict for cell in right.cells if cell.ours} == {"no paper value"}


def with_binding(late_loss, copies=1):
    """120 films with a question about each sentence. Exact match says the opposite of binding."""

    def made_up(exam, seed, sign):
        if not exam.binding:
            return result(exam, seed, sign)
        method, swap = exam.lesson.method, exam.lesson.swap
        positions = np.tile([1, 2, 3, 4], 120)
        trained_at = np.array([0, swap, 2, 3, 1 if swap == 4 else 4])[positions]
        gain = 2 * bool(method.noise) + 0.5 * method.shuffle
        noise = np.random.default_rng([swap, int(2 * gain), bool(method.dropout)]).normal(0, 1, 480)
        binding = 3 * (positions == 1) + sign * gain - late_loss * (trained_at == 4) + noise
        by_question = {
            "positions": positions,
            "about": np.arange(480) // 4,
            "binding": binding,
            "identification": 100 * (binding > 1),
            **dict.fromkeys(("exact_match", "f1", "log_likelihood"), 100 * (binding < 1)),
        }
        repeated = {name: np.repeat(own, copies).tolist() for name, own in by_question.items()}
        return result(exam, seed, sign) | repeated

    return made_up


def by_binding(comparison):
    return {claim.number: claim for claim in comparison.claims if "binding" in claim.subject}


@pytest.mark.parametrize(("sign", "late_loss", "verdict"), [(1, 2, "holds"), (-1, 0, "fails")])
def test_films_are_judged_by_binding_and_a_nil_effect_of_the_swap_fails(sign, late_loss, verdict):
    comparison = judged("small", sign, with_binding(late_loss))
    claims = by_binding(comparison)
    assert {n: claim.verdict for n, claim in claims.items()} == dict.fromkeys(range(1, 6), verdict)
    assert claims[5].effect.value == pytest.approx(late_loss - 1, abs=0.25)
    cells = {(c.table, c.row, c.column, c.metric): c.ours for c in comparison.cells}
    gain = cells["table1_films", "D-AR", "Avg less AR", "binding"].estimate
    assert tuple(gain) == pytest.approx(tuple(claims[1].effect))
    for row, columns in {"sentence 1": (3, 3 - late_loss), "sentence 4": (0, -late_loss)}.items():
        found = [
            cells["swap_films", f"AR, {row}", f"trained {when}", "binding"].estimate.value
            for when in ("first", "later")
        ]
        assert found == pytest.approx(columns, abs=0.3)


def test_more_questions_about_the_same_films_narrow_no_interval():
    once, thrice = (judged("small", 1, with_binding(2, copies)) for copies in (1, 3))
    for number, claim in by_binding(once).items():
        assert tuple(by_binding(thrice)[number].effect) == pytest.approx(tuple(claim.effect))
    cells = [c.ours for c in thrice.cells if c.table in ("table1_films", "swap_films")]
    assert {cell.n for cell in cells if cell.metric != "perplexity"} == {120}


def test_a_table_on_films_takes_no_other_data(tmp_path):
    with pytest.raises(InputError, match="table1_films: the data of tiny must be films"):
        judged(on_films(tmp_path, "{published: synthlang}"), 1)
