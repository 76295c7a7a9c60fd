"""The paper's claims and values. No experiment is declared, so all of them show as not run."""

from pathlib import Path

from posbias.experiments.declarations import Claim, Paper

PAPER = Paper(
    package="where_is_answer",
    title="Where is the answer? An empirical study of positional bias "
    "for parametric knowledge extraction in language model",
    citation="Saito, Lee, Sohn and Ushiku, NAACL 2025, arXiv 2402.12170",
    reference=Path(__file__).with_name("reference.csv"),
    claims=(
        Claim("Plain fine-tuning memorises documents, yet recalls their later facts worse."),
        Claim("D-AR helps at all positions, and beats Shuffle and Attn Drop on average."),
        Claim("Late sentences have higher perplexity on their own, less so after D-AR."),
        Claim("The recipes combine well, while more steps or parameters leave the bias."),
        Claim("The bias is weaker in Mistral and Zephyr than in Llama."),
    ),
)
