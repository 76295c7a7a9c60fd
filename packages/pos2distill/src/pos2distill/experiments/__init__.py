"""The paper's tables, figures and claims, declared once. Nothing here imports torch."""

from pathlib import Path

from pos2distill.experiments.claims import CLAIMS
from pos2distill.experiments.config import Config
from pos2distill.experiments.plan import plan
from pos2distill.experiments.protocol import noise_of_value
from posbias.experiments.tables.declarations import Paper
from posbias.experiments.tables.evidence import model_and_data

PAPER = Paper(
    package="pos2distill",
    title="Position Bias Mitigates Position Bias",
    citation="Wang, Xiong, Wang, Li, Chu and Zeng, EMNLP 2025, arXiv 2508.15709",
    reference=Path(__file__).parent.with_name("reference.csv"),
    claims=CLAIMS,
    config=Config,
    plan=plan,
    ran_on=model_and_data,
    noise_of_value=noise_of_value,
)
