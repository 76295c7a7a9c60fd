"""The paper's claims and values. No experiment is declared, so all of them show as not run."""

from pathlib import Path

from posbias.experiments.declarations import Claim, Paper

PAPER = Paper(
    package="lpes",
    title="Mitigating Position Bias in Transformers via "
    "Layer-Specific Positional Embedding Scaling",
    citation="Wang, Ding, Lv et al., Findings of ACL 2026, arXiv 2606.27705",
    reference=Path(__file__).with_name("reference.csv"),
    claims=(
        Claim("Searched scales beat the base model and all baselines, by most in the middle."),
        Claim("They cost no time, whereas Ms-PoE and MoICE slow the model down."),
        Claim("At equal budget, searching a curve does better than searching each layer."),
        Claim("Bézier is the best curve, and smooth scales change representations least."),
        Claim("Scales found on one task carry over to others, and general ability stays."),
    ),
)
