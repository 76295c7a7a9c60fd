"""The paper's figures and claims, declared once. Nothing here imports JAX."""

from emergence_theory.experiments.cells import noise_of_value
from emergence_theory.experiments.claims import CLAIMS
from emergence_theory.experiments.grid import Config, plan
from emergence_theory.experiments.training_figures import REFERENCE
from posbias.experiments.tables.declarations import Paper

MODEL_AND_DATA = "attention-only networks on a {vocabulary} vocabulary, for {steps:,} steps"

PAPER = Paper(
    package="emergence_theory",
    title="On the Emergence of Position Bias in Transformers",
    citation="Wu, Wang, Jegelka and Jadbabaie, ICML 2025, arXiv 2502.01951",
    reference=REFERENCE,
    claims=CLAIMS,
    config=Config,
    plan=plan,
    ran_on=lambda record: MODEL_AND_DATA.format(**record.settings),
    noise_of_value=noise_of_value,
)
