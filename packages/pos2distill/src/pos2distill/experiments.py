"""The paper's claims and values. No experiment is declared, so all of them show as not run."""

from pathlib import Path

from posbias.experiments.declarations import Claim, Paper

PAPER = Paper(
    package="pos2distill",
    title="Position Bias Mitigates Position Bias",
    citation="Wang, Xiong, Wang, Li, Chu and Zeng, EMNLP 2025, arXiv 2508.15709",
    reference=Path(__file__).with_name("reference.csv"),
    claims=(
        Claim("The best place is first for retrieval, and last, in order, for two hops."),
        Claim("R1 lifts and evens out accuracy by position, more than SFT or SeqKD does."),
        Claim("Both alignment and the anchor add to R1; the anchor saves the first position."),
        Claim("R1 needs few questions, and its gain lasts in longer contexts."),
        Claim("R2 lifts and evens out exact match over placements of the hops."),
        Claim("R1 also helps reasoning, and R2 also helps retrieval."),
    ),
)
