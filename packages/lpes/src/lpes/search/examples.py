"""The search split's questions, with the answer first, in the middle and last."""

from dataclasses import asdict, dataclass, replace

from lpes.search.settings import Strategy
from posbias.evaluation.sweep import Trials
from posbias.models.decoding import Decoding
from posbias.models.subject import Subject
from posbias.tasks.task import Task, Trial


@dataclass(frozen=True)
class Examples:
    trials: list[list[Trial]]  # by question, then by position
    responses: list[list[str]]  # the right one of each trial
    weights: tuple[float, ...]  # of the positions; they sum to 1
    chat: bool
    decoding: Decoding
    answer_comes_first: bool  # a right response can only start with the answer

    @property
    def as_asked(self) -> dict[str, object]:
        """Stored keys hash this."""
        trials = [[trial.as_asked for trial in question] for question in self.trials]
        return {**vars(self), "trials": trials, "decoding": asdict(self.decoding)}


def search_examples(subject: Subject, task: Task, strategy: Strategy, seed: int) -> Examples:
    """Refuses a prompt that does not fit the model."""
    items = task.items
    weights: dict[int, float] = {}
    for position, weight in zip((1, items // 2 + 1, items), strategy.weights, strict=True):
        if weight:
            weights[position] = weights.get(position, 0) + weight / sum(strategy.weights)

    task = task.changed(limit=strategy.examples, positions=tuple(weights))
    trials = Trials(task, seed, "search", subject)
    trials.check()
    questions = [
        [replace(trial, parts=subject.rewrite(trial.parts)) for trial in question]
        for question in trials.by_question()
    ]
    return Examples(
        trials=questions,
        responses=[list(map(trials.ideal_response, question)) for question in questions],
        weights=tuple(weights.values()),
        chat=trials.encoder.chat,
        decoding=trials.decoding,
        answer_comes_first=trials.in_quotes,
    )
