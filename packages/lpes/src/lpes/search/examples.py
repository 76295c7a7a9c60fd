"""The search split's questions, with the answer first, in the middle and last."""

from dataclasses import dataclass

from lpes.search.settings import Search
from posbias.backends.interface import Decoding
from posbias.probe.trials import Trial, Trials


@dataclass(frozen=True)
class Examples:
    trials: list[list[Trial]]  # by question, then by position
    responses: list[list[str]]  # the right one of each trial
    weights: tuple[float, ...]  # of the positions; they sum to 1
    chat: bool
    decoding: Decoding
    answer_comes_first: bool  # a right response can only start with the answer


def search_examples(search: Search, seed: int) -> Examples:
    """Refuses a prompt that does not fit the model."""
    task = search.task.changed(limit=search.strategy.examples, positions=None)
    items = Trials(task, seed, "search").items
    weights: dict[int, float] = {}
    for position, weight in zip((1, items // 2 + 1, items), search.strategy.weights, strict=True):
        if weight:
            weights[position] = weights.get(position, 0) + weight / sum(search.strategy.weights)

    trials = Trials(task.changed(positions=tuple(weights)), seed, "search")
    trials.check()
    questions = trials.by_question()
    return Examples(
        trials=questions,
        responses=[list(map(trials.ideal_response, question)) for question in questions],
        weights=tuple(weights.values()),
        chat=trials.encoder.chat,
        decoding=trials.decoding,
        answer_comes_first=trials.in_quotes,
    )
