"""What a training is. The defaults are the paper's. Reading this imports no torch."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from pos2distill.r2.settings import HopSweep
from posbias.evaluation.sweep import Sweep
from posbias.settings import Settings
from posbias.training.recipe import Recipe

PAPER_RECIPE = Recipe(
    epochs=2,
    batch_size=32,
    learning_rate=3e-6,
    schedule="cosine",
    warm_up=0.05,
    beta2=0.95,
    weight_decay=0.01,
)
# For commands, by the kind of task. Those for passages are the sizes of the table `teachers`.
QUESTIONS = {"kv": 60, "qa": 600}
# Below a billion weights. On NQ the lists' settings raise R1's own loss on held-out questions.
SMALL_MODELS = {
    "kv": {"learning_rate": 5e-5, "batch_size": 8},
    "qa": {"learning_rate": 3e-5, "batch_size": 16, "epochs": 1},
}


class Teaching(Settings):
    questions: PositiveInt  # after those that the teacher gets wrong are dropped
    k: PositiveInt = 4  # placements of each
    keep_wrong: bool = False
    recipe: Recipe = PAPER_RECIPE


class R1Teaching(Teaching):
    questions: PositiveInt = 300
    teacher_position: PositiveInt = 1
    # "gold": the gold items with no distractors, so that there is no position to choose.
    teacher_reads: Literal["all", "gold"] = "all"
    target: Literal["distribution", "response", "gold"] = "distribution"  # KL, SeqKD or SFT
    align: bool = True
    anchor: NonNegativeFloat = 1.0  # λ
    normalisation: Literal["code", "paper"] = "code"


class R2Teaching(Teaching):
    questions: PositiveInt = 500


class R1(Settings):
    task: Sweep  # the model and the questions, of which the train split is used
    teaching: R1Teaching


class R2(Settings):
    task: HopSweep
    teaching: R2Teaching
