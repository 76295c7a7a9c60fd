"""Records to scores by question, which cells and claims then pair."""

from collections.abc import Callable, Sequence

import numpy as np

from posbias.experiments.declarations import Noise
from posbias.experiments.runs import Record
from posbias.metrics.intervals import Estimate, paired_bootstrap
from posbias.probe.scores import Scores

PAPER_MODELS = ("lmsys/vicuna-7b-v1.5", "stabilityai/StableBeluga-7B")  # those with known values
PAPER_QUESTIONS = 500
PAPER_SEARCH = {"mode": "faithful", "examples": 200, "generations": 20, "span": [1.0, 2.5]}
WIDEST_POINTS = 10.0

Reading = Callable[[Record], np.ndarray]  # one score a question


def scores(record: Record) -> Scores:
    return Scores.model_validate(record.result)


def mean_accuracy(record: Record) -> np.ndarray:
    return scores(record).percent().mean(axis=0)


def middle_over_ends(record: Record) -> np.ndarray:
    percent = scores(record).percent()
    return percent[1:-1].mean(axis=0) - percent[[0, -1]].mean(axis=0)


def item_scores(record: Record) -> np.ndarray:
    """Of a benchmark, in percent."""
    if "correct" in record.result:
        return 100.0 * np.array(list(map(int, record.result["correct"])))
    return np.array(record.result["scores"])


def over_seeds(records: Sequence[Record], read: Reading) -> np.ndarray:
    """Questions with one number stay one unit, so more seeds never pass for more questions."""
    return np.mean([read(record) for record in records], axis=0)


def by_task(records: Sequence[Record]) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.settings["task"], []).append(record)
    return groups


def paired(
    first: Sequence[Record], second: Sequence[Record], read: Reading
) -> tuple[np.ndarray, np.ndarray] | None:
    """On the seeds that both have."""
    seeds = {record.seed for record in first} & {record.seed for record in second}
    if not seeds:
        return None
    a, b = (over_seeds([r for r in side if r.seed in seeds], read) for side in (first, second))
    return (a, b) if a.shape == b.shape else None  # not so if they read different data files


def lead(
    first: Sequence[Record], second: Sequence[Record], read: Reading = mean_accuracy
) -> Estimate | None:
    both = paired(first, second, read)
    return paired_bootstrap(*both) if both else None


def follows_the_paper(record: Record) -> bool:
    """As far as its protocol is known."""
    settings = record.settings
    subject = settings["task"] if isinstance(settings.get("task"), dict) else settings
    strategy = (settings.get("search") or {}).get("strategy", PAPER_SEARCH)
    whole = subject["limit"] is None if "suite" in settings else subject["limit"] >= PAPER_QUESTIONS
    return (
        subject["model"] in PAPER_MODELS
        and whole
        and not settings.get("stand_in")
        and PAPER_SEARCH.items() <= strategy.items()
    )


def sampling_noise(
    records: Sequence[Record], by_question: np.ndarray, widest: float = WIDEST_POINTS
) -> Noise | None:
    """From the questions alone. The paper is taken to have asked as many, or its 500."""
    if not all(map(follows_the_paper, records)):
        return None
    variance, ours = float(by_question.var()), len(by_question)
    theirs = PAPER_QUESTIONS if "items" in records[0].result else ours
    return Noise(variance / ours, variance / theirs, 0.0, 1, widest)
