"""The paper's tables, figures and claims, declared once. Nothing here imports torch."""

from pathlib import Path

from posbias.experiments.tables.declarations import Paper
from where_is_answer.experiments.claims import CLAIMS
from where_is_answer.experiments.config import Config
from where_is_answer.experiments.protocol import model_and_data, noise_of_value
from where_is_answer.experiments.tables import plan

PAPER = Paper(
    package="where_is_answer",
    title="Where is the answer? An empirical study of positional bias "
    "for parametric knowledge extraction in language model",
    citation="Saito, Lee, Sohn and Ushiku, NAACL 2025, arXiv 2402.12170",
    reference=Path(__file__).parent.with_name("reference.csv"),
    claims=CLAIMS,
    config=Config,
    plan=plan,
    ran_on=model_and_data,
    noise_of_value=noise_of_value,
)
