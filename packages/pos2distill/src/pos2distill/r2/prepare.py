"""R2's examples: the chain from the best placement, after prompts with the hops scattered."""

from math import perm
from pathlib import Path
from random import Random

import torch

from pos2distill.r2.questions import at_its_best, placed
from pos2distill.r2.settings import Placement
from pos2distill.r2.task import MultiHop
from pos2distill.settings import R2
from pos2distill.teacher import MOST_TRIES, teachers_answers
from posbias.evaluation.sweep import Trials
from posbias.journal import Journal
from posbias.models.subject import Subject
from posbias.tasks.questions import Question
from posbias.training.objective import Example


def prepare_r2(
    plan: R2, folder: Path, seed: int, device: torch.device
) -> tuple[list[Example], dict[str, int]]:
    """R2's data: the chain of thought from the best placement, as the target of K others.

    `folder` must belong to this training. Once it is filled, no model is loaded.
    """
    subject = Subject(plan.task, devices=str(device))
    settings = plan.task.changed(limit=MOST_TRIES * plan.teaching.questions, placements=())
    trials = Trials(MultiHop.for_subject(settings, subject), seed, "train", subject)
    journal = Journal(folder / "chains.jsonl")
    with subject.open_on_demand(chat=trials.encoder.chat) as backend:
        kept, counts = teachers_answers(
            trials, lambda q: trials.trial(at_its_best(q), 1), backend, journal, plan.teaching
        )
    examples = []
    for question, chain in kept:
        for placement in scattered(question, plan.teaching.k, Random(f"{seed}/{question.id}")):
            prompt = trials.trial(placed(question, placement), 1).prompt
            examples.append(Example(trials.encoder.encode(prompt, len(chain.ids)), list(chain.ids)))
    return examples, counts


def scattered(question: Question, count: int, random: Random) -> list[Placement]:
    """R2's K placements: all different, and with the hops in any order."""
    drawn: dict[Placement, None] = {}
    while len(drawn) < min(count, perm(question.items, len(question.golds))):
        drawn[tuple(random.sample(range(question.items), len(question.golds)))] = None
    return list(drawn)
