"""What counts as the paper's protocol: its kinds of model, its data at full length, its recipe."""

from dataclasses import replace
from typing import Any

from pos2distill.experiments.procedures import ROPE
from pos2distill.settings import PAPER_RECIPE
from posbias.cures.pear import PEAR
from posbias.evaluation.marks import Marks
from posbias.experiments.runs.run import Record
from posbias.experiments.tables.declarations import Address, Noise, noise_of_percent
from posbias.experiments.tables.evidence import Protocol, Records, task_of

PAPER_FAMILIES = ("Mistral-7B", "Qwen1.5-7B", "Llama-3", "Qwen2.5-", "Llama-2-7b")
PAPER_QUESTIONS = 500
FEWEST_QUESTIONS = 300  # MuSiQue has fewer than 500 two-hop questions in our test split
DEV_FILES = ("dpr-webq-dev", "dpr-tqa-dev")  # the authors test on these, and never train on them
FEWEST_OF_A_DEV_FILE = 200  # WebQ's has fewer than 300
FEWEST_TAUGHT = 300  # questions to train on
PLOT_ERROR = 0.3
# The paper's retrieval sets, and the passages that each has for a question. With more items than
# that, distractors are borrowed from other questions.
PASSAGES = {"nq-10": 10, "nq-20": 20, "nq-30": 30, "dpr-nq": 100} | dict.fromkeys(DEV_FILES, 100)
AS_PUBLISHED = {*ROPE.values()} - {"ms-poe"}  # its public code ranks the heads in another way
TRAININGS = ("sft", "anchored-sft", "pos2distill", "pos2distill-r2")


def protocol(records: Records, any_size: bool = False) -> Protocol | None:
    """`any_size`: the amount of training is what the table varies."""
    first, asked = records[0], Marks.of(records[0].result).questions
    task, cures = task_of(first), first.settings.get("cures", ())
    whole_dev_file = task["data"] in DEV_FILES and not task["test_split_only"]
    follows = (
        _is_the_papers(task)
        and (whole_dev_file or task["data"] not in DEV_FILES)
        and all(cure["name"] in AS_PUBLISHED or _by_the_recipe(cure, any_size) for cure in cures)
        and task.get("style") != "citation"  # that prompt is our own guess
        and task["limit"] >= PAPER_QUESTIONS
        and asked >= (FEWEST_OF_A_DEV_FILE if whole_dev_file else FEWEST_QUESTIONS)
    )
    if not follows:
        return None
    ratio = 1 if whole_dev_file else asked / PAPER_QUESTIONS
    return Protocol(plot_error=PLOT_ERROR, size_ratio=ratio, varies_by_seed=is_trained(first))


def is_trained(record: Record) -> bool:
    return any(cure["name"] in TRAININGS for cure in record.settings.get("cures", ()))


def noise_of_value(address: Address, value: float, n: int) -> Noise | None:
    """A part of a test, such as one kind of hops or WebQ's short file, has `n` on both sides."""
    table, row, column, _ = address
    # Best minus worst is a difference of two shares, each taken to vary as much as one can.
    noise = noise_of_percent(address, 50.0 if column == "Gap" else value, n)
    if noise is None:
        return None
    sampling = noise.sampling * (2 if column == "Gap" else 1)
    is_a_part = (table == "table4" and not column.endswith(" all")) or "WebQ" in row + column
    paper_n = min(n, PAPER_QUESTIONS) if is_a_part else PAPER_QUESTIONS
    paper_sampling = sampling * n / paper_n
    return replace(noise, sampling=sampling, paper_sampling=paper_sampling, plot_error=PLOT_ERROR)


def _by_the_recipe(cure: dict[str, Any], any_size: bool) -> bool:
    if cure["name"] == "pear":
        return PEAR.model_validate(cure["options"]) == PEAR()
    if cure["name"] not in TRAININGS:
        return False
    teaching = cure["options"]["teaching"]
    same = ("epochs", "batch_size", "learning_rate", "lora_rank")
    return (
        _is_the_papers(cure["options"].get("hops") or cure["fitted_on"])
        and all(teaching["recipe"][name] == getattr(PAPER_RECIPE, name) for name in same)
        and teaching.get("teacher_reads", "all") == "all"
        and (any_size or teaching["questions"] >= FEWEST_TAUGHT)
    )


def _is_the_papers(task: dict[str, Any]) -> bool:
    real = task["data"] or (task.get("kv_form"), task["items"]) == ("uuid", 140)
    whole = not task.get("passage_words") and not task.get("passage_window")
    shuffled = not task["data"] or task.get("shuffle_distractors", True)  # hops have no such order
    known = any(family in task["model"] for family in PAPER_FAMILIES)
    is_retrieval = bool(task["data"]) and "placements" not in task
    own_distractors = not is_retrieval or (task["items"] or 0) <= PASSAGES.get(task["data"], -1)
    return bool(real) and whole and shuffled and known and own_distractors
