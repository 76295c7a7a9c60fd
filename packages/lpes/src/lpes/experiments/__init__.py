"""The paper's tables, figures and claims, declared once. Nothing here imports torch."""

from pathlib import Path

from lpes.experiments.cells import noise_of_value
from lpes.experiments.claims import CLAIMS
from lpes.experiments.config import Config
from lpes.experiments.tables import plan
from posbias.experiments.tables.declarations import Paper
from posbias.experiments.tables.evidence import model_and_data

PAPER = Paper(
    package="lpes",
    title="Mitigating Position Bias in Transformers via "
    "Layer-Specific Positional Embedding Scaling",
    citation="Wang, Ding, Lv et al., Findings of ACL 2026, arXiv 2606.27705",
    reference=Path(__file__).parent.with_name("reference.csv"),
    claims=CLAIMS,
    config=Config,
    plan=plan,
    ran_on=model_and_data,
    noise_of_value=noise_of_value,
    differences={
        ("kv", "Vicuna-7B, LPES minus base", "Avg", "accuracy_gain"): (
            ("kv", "Vicuna-7B, LPES", "Avg", "accuracy"),
            ("kv", "Vicuna-7B, base", "Avg", "accuracy"),
        )
    },
)
