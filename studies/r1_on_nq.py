"""Why R1 gains little on NQ: changes to its training, judged on the search split alone."""

from collections import Counter
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import torch
import typer
from transformers import PreTrainedModel

from pos2distill.r1.loss import Distillation, token_divergences
from pos2distill.r1.prepare import prepare_r1
from pos2distill.settings import PAPER_RECIPE, R1, R1Teaching
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.grading import grade
from posbias.evaluation.marks import Marks, contrast
from posbias.evaluation.scores import Scores
from posbias.evaluation.sweep import Sweep, Trials
from posbias.experiments.runs.run import Result
from posbias.files import read_json, write_json
from posbias.journal import Journal
from posbias.models.remembered import generate_once
from posbias.models.subject import Subject
from posbias.reports.text_tables import interval, number
from posbias.tasks.questions import Question, Split
from posbias.tasks.sources import with_files
from posbias.tasks.task import open_task
from posbias.training.fine_tuning import fine_tune, training_notes
from posbias.training.forward import response_logits
from posbias.training.objective import Example
from posbias.training.recipe import MODEL

# Half the passages of the published comparison, and so half the time.
TASK = Sweep(
    model="HuggingFaceTB/SmolLM2-135M-Instruct",
    revision="12fd25f77366fa6b3b4b768ec3050bf629380bac",
    data="nq-oracle",
    test_split_only=True,
    items=5,
    passage_words=60,
    positions=(1, 3, 5),
    limit=151,  # the whole search split
    max_new_tokens=32,
)
BEST = 5
TEACHING = R1Teaching(
    questions=60,
    teacher_position=BEST,
    recipe=PAPER_RECIPE.changed(epochs=1, batch_size=8, micro_batch=8, learning_rate=5e-5),
)
CUT_OFF, COPIED = "ran_out_of_tokens", "repeats_context"
DIVERGENCE_QUESTIONS = 64  # asked. Those that the teacher gets right are used, as in training


class Arm(NamedTuple):
    teaching: R1Teaching
    whole_answers: int | None = None  # keep so many that are neither cut off nor copied


SLOWER = TEACHING.changed(recipe=TEACHING.recipe.changed(learning_rate=1e-5))
ARMS = {
    "r1": Arm(TEACHING),
    "lower-rate": Arm(SLOWER),
    "more-questions": Arm(SLOWER.changed(questions=150, k=2)),
    "whole-answers": Arm(SLOWER.changed(questions=150), whole_answers=60),
}


class Answer(NamedTuple):
    question: Question
    ids: list[int]
    flags: list[str]


def right_answers(task: Sweep, split: Split, asked: int, teacher: Path) -> list[Answer]:
    """The teacher's, to the first questions of a split. Those of R1 are already in the journal."""
    trials = Trials(task.changed(limit=asked), 0, split)
    questions, journal = list(trials.questions()), Journal(teacher / "teacher.jsonl")
    placed = [trials.trial(question, BEST) for question in questions]
    with Subject(task).open_on_demand(chat=trials.encoder.chat) as backend:
        done = generate_once(backend, [t.prompt for t in placed], trials.decoding, journal, None)
    return [
        Answer(question, list(completion.ids), grades["flags"])
        for question, trial, completion in zip(questions, placed, done, strict=True)
        if (grades := grade(trial, completion.text, completion.ran_out, trials.decoding))["guarded"]
    ]


def train(task: Sweep, arm: Arm, folder: Path, teacher: Path) -> Subject:
    subject, teaching = Subject(task), arm.teaching
    if not training_notes(folder / MODEL):
        examples, notes = prepare_r1(R1(task=task, teaching=teaching), teacher, 0, subject.device)
        answers = right_answers(task, "train", notes["questions_asked"], teacher)
        if arm.whole_answers:
            whole = [a for a in answers if not {CUT_OFF, COPIED} & set(a.flags)]
            answers = whole[: arm.whole_answers]
            examples = [e for e in examples if e.response in [a.ids for a in answers]]
        fine_tune(
            task,
            Distillation(teaching),
            examples,
            teaching.recipe,
            work=folder / "work",
            target=folder / MODEL,
            device=subject.device,
            seed=0,
            notes={
                "questions": len(answers),
                "prompts": len(examples),
                "teacher_flags": Counter(flag for answer in answers for flag in answer.flags),
            },
        )
    return subject.with_weights(folder / MODEL)


@torch.no_grad()
def divergences(task: Sweep, student: Subject, teacher: Path) -> dict[int, float]:
    """R1's loss by position, in nats a token, on questions that it never trained on."""
    trials = Trials(task, 0, "search")
    answers = right_answers(task, "search", DIVERGENCE_QUESTIONS, teacher)

    def logits(model: PreTrainedModel, answer: Answer, position: int) -> torch.Tensor:
        prompt = trials.encoder.encode(trials.trial(answer.question, position).prompt)
        head = model.get_output_embeddings()
        return response_logits(model, head, [Example(prompt, answer.ids)])[0]

    with Subject(task).model() as model:
        taught = [logits(model, answer, BEST) for answer in answers]
    with student.model() as model:
        return {
            position: mean(
                token_divergences(wanted, logits(model, answer, position)).mean().item()
                for answer, wanted in zip(answers, taught, strict=True)
            )
            for position in trials.positions
        }


def measure(task: Sweep, name: str, out: Path) -> Result:
    folder, teacher = out / name, out / "teacher"
    if not (folder / "result.json").exists():
        subject = Subject(task) if name == "base" else train(task, ARMS[name], folder, teacher)
        scores = evaluate_into(folder, subject, open_task(task), "search")
        result = {"scores": scores.model_dump(), "kl": divergences(task, subject, teacher)}
        write_json(folder / "result.json", result | (training_notes(folder / MODEL) or {}))
    return read_json(folder / "result.json")


def main(out: Path, arm: list[str] | None = None, data: Path | None = None) -> None:
    """Print a row for the base model and for each arm, or for all arms. Run it again to resume."""
    if unknown := set(arm or ()) - {*ARMS}:
        raise typer.BadParameter(f"{', '.join(unknown)}: the arms are {', '.join(ARMS)}")
    task = with_files(TASK, data)
    base = Marks.of(Scores(**measure(task, "base", out)["scores"]))
    for name in ("base", *(arm or ARMS)):
        result = measure(task, name, out)
        marks = Marks.of(Scores(**result["scores"]))
        accuracy = " ".join(number(found.value, 1) for found in marks.curve().values())
        gain, kl = contrast(marks, base), " ".join(number(n, 3) for n in result["kl"].values())
        change = f"gain {number(gain.value, 1)} {interval(gain, 1)}, " * (name != "base")
        print(f"{name}: accuracy {accuracy}, {change}held-out KL {kl}")


if __name__ == "__main__":
    typer.run(main)
