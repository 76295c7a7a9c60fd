"""R1's examples. The teacher is the starting model, so it is scored once and then let go."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from random import Random

import torch
from safetensors.torch import save
from transformers import PreTrainedModel

from pos2distill.r1.loss import Prompted
from pos2distill.settings import R1
from pos2distill.teacher import MOST_TRIES, teachers_answers
from posbias.console import progress
from posbias.errors import InputError
from posbias.evaluation.sweep import Trials
from posbias.files import atomic
from posbias.journal import Journal
from posbias.models.cpu import computing_on
from posbias.models.loading import load_model
from posbias.models.subject import Subject
from posbias.models.transformers_backend import TransformersBackend
from posbias.tasks.questions import Question
from posbias.tasks.task import Trial
from posbias.training.forward import response_logits
from posbias.training.objective import Example


def training_trials(plan: R1, seed: int) -> Trials:
    """Also refuses a training that its lists are too short for."""
    teaching = plan.teaching
    sizes = {"limit": MOST_TRIES * teaching.questions, "positions": (teaching.teacher_position,)}
    trials = Trials(plan.task.changed(**sizes), seed, "train")
    if teaching.k >= trials.items:
        raise InputError(
            f"{trials.items} items have no {teaching.k} positions beside the teacher's; lower k"
        )
    return trials


def prepare_r1(
    plan: R1, folder: Path, seed: int, device: torch.device
) -> tuple[list[Prompted], dict[str, int]]:
    """R1's data: the teacher's response from the best position, and K prompts with other ones.

    `folder` must belong to this training. Once it is filled, no model is loaded.
    """
    task, teaching, trials = plan.task, plan.teaching, training_trials(plan, seed)
    best, encoder = teaching.teacher_position, trials.encoder
    journal = Journal(folder / "teacher.jsonl")
    model = cache(lambda: load_model(task.model, task.revision, device, task.dtype))

    def backend() -> TransformersBackend:
        return Subject(task).backend_on(model(), chat=encoder.chat)

    at_best = partial(trials.trial, position=best)
    answered = teachers_answers(trials, at_best, backend, journal, teaching)
    examples = []
    with computing_on(device), progress("training questions", len(answered.kept)) as count:
        for number, (question, completion) in enumerate(answered.kept):
            stored = folder / "teacher" / f"{number}.safetensors"
            placed = _placed(trials, question, plan, Random(f"{seed}/{question.id}"))
            taught = (
                gold_example(trials, t)
                if teaching.target == "gold"
                else Example(encoder.encode(t.prompt, len(completion.ids)), list(completion.ids))
                for t in placed
            )
            anchor, *rivals = (
                Prompted(example.prompt, example.response, t.position, t.position == best, stored)
                for example, t in zip(taught, placed, strict=True)
            )
            if teaching.target == "distribution" and not stored.exists():
                store_logits(model(), anchor, stored, task.dtype)
            examples += [anchor, *rivals] if teaching.anchor else rivals
            count(1)
    model.cache_clear()
    return examples, answered.notes


def gold_example(trials: Trials, trial: Trial) -> Example:
    """The gold answer, and what ends it: a quote, or the end token."""
    answer = trials.ideal_response(trial)
    if trials.in_quotes:
        return Example(*trials.encoder.encode_pair(trial.prompt, answer + '"'))
    prompt, response = trials.encoder.encode_pair(trial.prompt, answer)
    return Example(prompt, [*response, trials.encoder.tokenizer.eos_token_id])


def _placed(trials: Trials, question: Question, plan: R1, random: Random) -> list[Trial]:
    """The teacher's prompt, then k at other positions with the distractors shuffled anew."""
    best = plan.teaching.teacher_position
    placed = [trials.trial(question, best)]
    for position in random.sample(
        [p for p in range(1, trials.items + 1) if p != best], plan.teaching.k
    ):
        order = tuple(random.sample(question.distractors, len(question.distractors)))
        placed.append(trials.trial(replace(question, distractors=order), position))
    return placed


@torch.no_grad()
def store_logits(model: PreTrainedModel, example: Example, path: Path, dtype: str) -> None:
    """Whole, and in the model's own precision, so that nothing of the distribution is lost."""
    (logits,) = response_logits(model, model.get_output_embeddings(), [example])
    with atomic(path) as file:
        file.write(save({"logits": logits.to("cpu", getattr(torch, dtype)).contiguous()}))
