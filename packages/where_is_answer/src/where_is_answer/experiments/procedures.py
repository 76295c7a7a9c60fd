"""The kinds of run, and how each exam is tied to the training before it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from posbias.errors import InputError
from posbias.evaluation.work import Work
from posbias.experiments.runs.run import Procedure, Run
from posbias.experiments.runs.sweeps import Runs
from posbias.files import digest
from posbias.models.identity import model_fingerprint
from posbias.models.interface import Source
from posbias.settings import S, validate
from posbias.tasks.sources import fingerprint
from where_is_answer.data.generators import languages
from where_is_answer.experiments import costs
from where_is_answer.experiments.config import Config, ModelAndData
from where_is_answer.settings import (
    Asking,
    Paraphrasing,
    RecallTest,
    Regularisers,
    Training,
    method_fields,
)


def _inputs(settings: Training | RecallTest | Paraphrasing, folder: Path | None) -> dict[str, str]:
    lesson = settings.lesson if isinstance(settings, RecallTest) else settings
    start, data = lesson.start if isinstance(lesson, Training) else lesson.writer, lesson.data
    names = list(data.data_sets)
    if isinstance(lesson, Training) and isinstance(lesson.paraphrases, str):
        names.append(lesson.paraphrases)
    inputs = {name: fingerprint(name, folder) for name in names}
    if data.people and data.people.facts_about == "languages":
        inputs["languages"] = digest(languages())
    if isinstance(start, Source):
        inputs[start.model] = model_fingerprint(start.model, start.revision)
    return inputs


def _procedure(name: str, function: str, settings: type[S], work: Callable[[S], Work]) -> Procedure:
    runs = "where_is_answer.runs"
    check = f"{runs}.checking:check"
    return Procedure(
        f"where_is_answer.{name}", f"{runs}.{function}", settings, _inputs, work, check
    )


TEACH = _procedure("train", "teaching:train", Training, costs.of_training)
EXAMINE = replace(
    _procedure("exam", "examining:examine", RecallTest, costs.of_recall_test),
    rehearsal=costs.rehearse_recall_test,
)
PARAPHRASE = _procedure(
    "paraphrase", "paraphrasing:paraphrase", Paraphrasing, costs.of_paraphrasing
)


def exams(
    config: Config,
    data: Path | None,
    subject: ModelAndData,
    recipe: str,
    *,
    swap: int = 1,
    longer: bool = False,
    **changes: float,
) -> list[Run]:
    """One for each seed. `recipe` is a name such as "D-AR + Shuffle" or "AR + paraphrases"."""
    named = recipe.removesuffix(" + paraphrases")
    length = subject.recipe.model_dump(include={"steps", "epochs"}, exclude_none=True)
    lesson = Training(
        start=subject.start,
        data=subject.data,
        method=validate(Regularisers, method_fields(named, dropout=subject.dropout) | changes),
        recipe=subject.recipe.changed(**{name: n * (1 + longer) for name, n in length.items()}),
        wording=subject.wording,
        swap=swap,
        paraphrases=_paraphrases(config, subject) if named != recipe else None,
    )
    asking = subject.model_dump(include=set(Asking.model_fields))
    exam, written = RecallTest(lesson=lesson, split=config.split, **asking), lesson.paraphrases

    def declare(runs: Runs) -> Run:
        needs = [runs.run(PARAPHRASE, written)] if isinstance(written, Paraphrasing) else []
        return runs.run(EXAMINE, exam, runs.run(TEACH, lesson, *needs))

    return [declare(Runs(data, config.few_jobs, seed)) for seed in dict.fromkeys(subject.seeds)]


def _paraphrases(config: Config, subject: ModelAndData) -> Paraphrasing | str:
    if (source := config.paraphrases) is None:
        raise InputError("give the model that writes paraphrases, or a file of them")
    if isinstance(source, str):
        return source
    return Paraphrasing(data=subject.data, writer=source, max_new_tokens=config.paraphrase_tokens)
