"""`evaluate`: the one way in which a subject is asked a task."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from posbias.evaluation.judging import judged
from posbias.evaluation.samples import Samples
from posbias.evaluation.scores import Scores
from posbias.evaluation.trials import Trials
from posbias.models.subject import Subject
from posbias.tasks.questions import Split
from posbias.tasks.task import Task


def evaluate(subject: Subject, task: Task, split: Split = "test", seed: int = 0) -> Scores:
    """Ask every question of a split at every position. A cure must never ask for "test"."""
    with TemporaryDirectory() as folder:
        return evaluate_into(Path(folder), subject, task, split, seed)


def evaluate_into(
    folder: Path,
    subject: Subject,
    task: Task,
    split: Split = "test",
    seed: int = 0,
    before_writing: Callable[[], None] = lambda: None,
) -> Scores:
    """Answer whatever `folder` lacks. Every input is checked before the folder is changed."""
    trials = Trials(task, seed, split, subject)
    samples = Samples(folder, subject, trials)
    samples.answer_the_rest(before_writing)

    # In the prompts' order, so that a resumed run leaves the same file as an unbroken one.
    graded = list(map(samples.graded_anew, trials))
    scores = Scores(items=trials.items, notes=[*trials.notes, *samples.notes])
    if judge := task.settings.judge:
        graded = judged(graded, trials, task.settings, subject, folder)
        scores.notes.append(f"The marks are model-labelled, by {judge}.")
    samples.log.replace(graded)
    for sample in graded:
        scores.add(sample)
    return scores
