"""What the key of a search or a training knows of how its responses are marked."""

from collections.abc import Iterable

from posbias.evaluation.grading import has_sentences
from posbias.experiments.runs.code_digest import method_digest
from posbias.tasks.scorers import SCORERS
from posbias.tasks.task import TaskSettings, Trial


def marking_key(settings: TaskSettings, trials: Iterable[Trial]) -> list[str]:
    """Nothing where `grade_line` only looks for the answer, so that those stored keys stay."""
    if settings.scorer:
        return [settings.scorer, method_digest(SCORERS.code(settings.scorer))]
    by_key_words = settings.scoring == "guarded" and any(map(has_sentences, trials))
    return ["key words"] if by_key_words else []
