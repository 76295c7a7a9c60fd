"""What all four papers' claims must be."""

import pytest

from posbias.experiments.tables.comparison import compare
from posbias.experiments.tables.scales import load_scale
from posbias.reports.overview import central_lines

PACKAGES = {"emergence_theory": 0.077, "lpes": 11.2, "pos2distill": 6.3, "where_is_answer": 15.5}
PAPER_SCALE = load_scale("paper")


def before_any_run(scale, package):
    return compare(scale, package, lambda runs: [])


@pytest.mark.parametrize(("package", "known"), [*zip(PACKAGES, (120, 9, 150, 55), strict=True)])
def test_every_contrast_has_the_claimed_sign_in_the_papers_own_values(package, known):
    claims = before_any_run(PAPER_SCALE, package).claims
    assert all(claim.parts for claim in claims)
    effects = {(c.number, c.subject, p.label): p.paper_effect for c in claims for p in c.parts}
    effects = {contrast: effect for contrast, effect in effects.items() if effect is not None}
    assert len(effects) >= known
    assert [contrast for contrast, effect in effects.items() if effect <= 0] == []


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize("scale", ["quick", "headline"])
def test_each_paper_has_one_central_claim_that_the_cheap_scales_test(scale, package):
    comparison = before_any_run(load_scale(scale), package)
    claim, _, effect = comparison.central
    assert [other for other in comparison.study.claims if other.central] == [claim]
    assert effect == pytest.approx(PACKAGES[package])
    assert comparison.claims[0].claim is claim and comparison.claims[0].parts
    assert central_lines([comparison])[-1] == "  verdict  not run"
