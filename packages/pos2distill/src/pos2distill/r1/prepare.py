"""R1's examples. The teacher is the starting model, so it is scored once and then let go."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from random import Random

import torch
from safetensors.torch import save
from transformers import PreTrainedModel

from pos2distill.r1.loss import Prompted
from pos2distill.settings import R1, R1Teaching
from pos2distill.teacher import MOST_TRIES, sharing, teachers_answers
from posbias.console import progress
from posbias.errors import InputError
from posbias.evaluation.sweep import Trials
from posbias.files import atomic, digest
from posbias.journal import Journal
from posbias.models.cpu import computing_on
from posbias.models.loading import load_model
from posbias.models.subject import Subject
from posbias.models.transformers_backend import TransformersBackend
from posbias.tasks.questions import Question
from posbias.tasks.task import Trial
from posbias.training.forward import response_logits
from posbias.training.objective import Example

ALONE = 0  # in place of a position: the gold items have no distractors


def training_trials(plan: R1, seed: int) -> Trials:
    """Also refuses a training that its lists are too short for."""
    teaching = plan.teaching
    sizes = {"limit": MOST_TRIES * teaching.questions, "positions": (teaching.teacher_position,)}
    trials = Trials(plan.task.changed(**sizes), seed, "train")
    if teaching.k > len(_student_positions(teaching, trials.items)):
        raise InputError(
            f"{trials.items} items have no {teaching.k} positions beside the teacher's; lower k"
        )
    return trials


def prepare_r1(
    plan: R1, folder: Path, seed: int, device: torch.device, teachers: Path | None = None
) -> tuple[list[Prompted], dict[str, int]]:
    """R1's data: the teacher's response from the best position, and K prompts with other ones.

    `folder` must belong to this training. Once it is filled, no model is loaded.
    Trainings with one folder of `teachers` ask the same teacher only once.
    """
    task, teaching, trials = plan.task, plan.teaching, training_trials(plan, seed)
    encoder = trials.encoder
    journal = Journal(folder / "teacher.jsonl")
    model = cache(lambda: load_model(task.model, task.revision, device, task.dtype))

    def backend() -> TransformersBackend:
        return Subject(task).backend_on(model(), chat=encoder.chat)

    at_best = partial(_teachers_trial, trials, teaching)
    first_prompt = [at_best(question).prompt for question in islice(trials.questions(), 1)]
    teacher = digest([Subject(task).answerer, encoder.chat, first_prompt])
    with sharing(journal, teachers / f"{teacher}.jsonl") if teachers else nullcontext():
        kept, counts = teachers_answers(trials, at_best, backend, journal, teaching)
    examples = []
    with computing_on(device), progress("training questions", len(kept)) as count:
        for number, (question, completion) in enumerate(kept):
            stored = folder / "teacher" / f"{number}.safetensors"
            placed = _placed(trials, question, teaching, Random(f"{seed}/{question.id}"))
            taught = (
                gold_example(trials, t)
                if teaching.target == "gold"
                else Example(encoder.encode(t.prompt, len(completion.ids)), list(completion.ids))
                for t in placed
            )
            anchor, *rivals = (
                Prompted(example.prompt, example.response, t.position, t is placed[0], stored)
                for example, t in zip(taught, placed, strict=True)
            )
            if teaching.target == "distribution" and not stored.exists():
                store_logits(model(), anchor, stored, task.dtype)
            examples += [anchor, *rivals] if teaching.anchor else rivals
            count(1)
    model.cache_clear()
    return examples, counts


def gold_example(trials: Trials, trial: Trial) -> Example:
    """The gold answer, and what ends it: a quote, or the end token."""
    answer = trials.ideal_response(trial)
    if trials.in_quotes:
        return Example(*trials.encoder.encode_pair(trial.prompt, answer + '"'))
    prompt, response = trials.encoder.encode_pair(trial.prompt, answer)
    return Example(prompt, [*response, trials.encoder.tokenizer.eos_token_id])


def _teachers_trial(trials: Trials, teaching: R1Teaching, question: Question) -> Trial:
    trial = trials.trial(question, teaching.teacher_position)
    if teaching.teacher_reads == "gold":
        return replace(trial, position=ALONE, parts=replace(trial.parts, items=question.golds))
    return trial


def _student_positions(teaching: R1Teaching, items: int) -> list[int]:
    taken = ALONE if teaching.teacher_reads == "gold" else teaching.teacher_position
    return [position for position in range(1, items + 1) if position != taken]


def _placed(
    trials: Trials, question: Question, teaching: R1Teaching, random: Random
) -> list[Trial]:
    """The teacher's prompt, then k at other positions with the distractors shuffled anew."""
    placed = [_teachers_trial(trials, teaching, question)]
    for position in random.sample(_student_positions(teaching, trials.items), teaching.k):
        order = tuple(random.sample(question.distractors, len(question.distractors)))
        placed.append(trials.trial(replace(question, distractors=order), position))
    return placed


@torch.no_grad()
def store_logits(model: PreTrainedModel, example: Example, path: Path, dtype: str) -> None:
    """Whole, and in the model's own precision, so that nothing of the distribution is lost."""
    (logits,) = response_logits(model, model.get_output_embeddings(), [example])
    with atomic(path) as file:
        file.write(save({"logits": logits.to("cpu", getattr(torch, dtype)).contiguous()}))
