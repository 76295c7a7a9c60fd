"""What counts as the paper's protocol, as far as that is known."""

from dataclasses import replace
from pathlib import PurePath
from typing import Any

from lpes.experiments.procedures import METHODS
from posbias.experiments.runs.run import Record
from posbias.experiments.tables.declarations import Address, Noise, noise_of_percent
from posbias.experiments.tables.evidence import Protocol, Records, task_of

# Those with known values. A converted copy counts if its folder keeps the name.
PAPER_MODELS = ("vicuna-7b-v1.5", "StableBeluga-7B")
PAPER_TASKS = (
    {"data": "nq-10", "items": 10, "template": "qa-template"},
    {"data": None, "items": 50, "template": "kv-template", "kv_form": "uuid"},
)
WHOLE_BENCHMARK = {"stand_in": False, "limit": None, "context": None, "new_tokens": None}
PAPER_QUESTIONS = 500
WHOLE_SUITES = ("zeroscrolls", "leval", "general")  # both sides ask all of their items
PAPER_SEARCH = {"mode": "faithful", "examples": 200, "generations": 20, "span": [1.0, 2.5]}


def protocol(records: Records) -> Protocol | None:
    """The paper's spread over searches is unknown, so its tolerance has sampling alone."""
    if not all(map(_follows_the_paper, records)):
        return None
    asked = task_of(records[0])["limit"] or PAPER_QUESTIONS  # a benchmark is asked whole
    return Protocol(size_ratio=asked / PAPER_QUESTIONS, varies_by_seed=False)


def noise_of_value(address: Address, value: float, n: int) -> Noise | None:
    """A gain is a difference of two shares, each taken to vary as much as one can."""
    table, row, column, metric = address
    if metric == "accuracy_gain":
        share = noise_of_value((table, row, column, "accuracy"), 50.0, n)
        return share and replace(
            share,
            sampling=2 * share.sampling,
            paper_sampling=2 * share.paper_sampling,
            limits=(-100.0, 100.0),
        )
    noise = noise_of_percent(address, value, n)
    paper_n = n if table in WHOLE_SUITES else PAPER_QUESTIONS
    return noise and replace(noise, paper_sampling=noise.sampling * n / paper_n)


def _follows_the_paper(record: Record) -> bool:
    for cure in record.settings.get("cures", ()):
        if cure["name"] not in METHODS.values():
            return False
        if cure["name"] == "lpes" and not (
            PAPER_SEARCH.items() <= cure["options"]["strategy"].items()
            and _is_the_papers(cure["fitted_on"])
        ):
            return False
    if "suite" in (task := task_of(record)):
        known = PurePath(task["model"]).name in PAPER_MODELS
        return known and WHOLE_BENCHMARK.items() <= task.items()
    return _is_the_papers(task) and task["limit"] >= PAPER_QUESTIONS


def _is_the_papers(sweep: dict[str, Any]) -> bool:
    known = PurePath(sweep["model"]).name in PAPER_MODELS and not sweep["max_new_tokens"]
    known = known and not sweep.get("passage_words") and not sweep.get("passage_window")
    return known and any(task.items() <= sweep.items() for task in PAPER_TASKS)
