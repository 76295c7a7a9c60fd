"""R2's examples: the chain from the best placement, after prompts with the hops scattered."""

from math import perm
from pathlib import Path
from random import Random
from typing import Any

import torch

from pos2distill.r2.prompts import is_right
from pos2distill.r2.questions import HopQuestion
from pos2distill.r2.settings import Placement
from pos2distill.r2.trials import HopTrials
from pos2distill.settings import R2
from pos2distill.teacher import ask_teacher
from posbias.models.subject import Subject
from posbias.training.objective import Example


def prepare_r2(
    plan: R2, folder: Path, seed: int, device: torch.device
) -> tuple[list[Example], dict[str, Any]]:
    """R2's data: the chain of thought from the best placement, as the target of K others.

    `folder` must belong to this training. Once it is filled, no model is loaded.
    """
    trials, examples = HopTrials(plan.task, folder), []
    with Subject(plan.task, devices=str(device)).open_on_demand(
        chat=trials.encoder.chat
    ) as backend:
        answered = ask_teacher(
            trials.questions("train", seed),
            lambda questions: trials.answer([(q, q.best) for q in questions], backend),
            lambda question, chain: is_right(question, chain.text),
            plan.teaching,
        )
    for question, chain in answered.kept:
        for placement in scattered(question, plan.teaching.k, Random(f"{seed}/{question.id}")):
            prompt = trials.encoder.encode(trials.prompt(question, placement), len(chain.ids))
            examples.append(Example(prompt, list(chain.ids)))
    return examples, answered.notes


def scattered(question: HopQuestion, count: int, random: Random) -> list[Placement]:
    """R2's K placements: all different, and with the hops in any order."""
    drawn: dict[Placement, None] = {}
    while len(drawn) < min(count, perm(question.items, len(question.hops))):
        drawn[tuple(random.sample(range(question.items), len(question.hops)))] = None
    return list(drawn)
