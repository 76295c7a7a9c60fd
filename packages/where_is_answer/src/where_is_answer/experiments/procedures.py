"""The kinds of run, and how each exam is tied to the training before it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from posbias.backends.identity import model_fingerprint
from posbias.backends.interface import Source
from posbias.data.sources import fingerprint
from posbias.errors import InputError
from posbias.experiments.runs import Procedure, Run
from posbias.files import digest
from posbias.settings import Settings, validate
from where_is_answer.data.generators import languages
from where_is_answer.data.published import data_sets
from where_is_answer.experiments import costs
from where_is_answer.experiments.config import Config, Subject
from where_is_answer.lessons import Exam, Lesson, Method, Paraphrasing, method_fields


def _inputs(settings: Lesson | Exam | Paraphrasing, folder: Path | None) -> dict[str, str]:
    lesson = settings.lesson if isinstance(settings, Exam) else settings
    start, data = lesson.start if isinstance(lesson, Lesson) else lesson.writer, lesson.data
    names = list(data_sets(data.published) if data.published else ())
    if isinstance(lesson, Lesson) and isinstance(lesson.paraphrases, str):
        names.append(lesson.paraphrases)
    inputs = {name: fingerprint(name, folder) for name in names}
    if data.people and data.people.facts_about == "languages":
        inputs["languages"] = digest(languages())
    if isinstance(start, Source):
        inputs[start.model] = model_fingerprint(start.model, start.revision)
    return inputs


def _procedure(name: str, function: str, settings: type[Settings], work: Any) -> Procedure:
    runs = "where_is_answer.runs"
    check = f"{runs}.checking:check"
    return Procedure(
        f"where_is_answer.{name}", f"{runs}.{function}", settings, _inputs, work, check
    )


TEACH = _procedure("train", "teaching:teach_all", Lesson, costs.of_lesson)
EXAMINE = _procedure("exam", "examining:examine_all", Exam, costs.of_exam)
PARAPHRASE = _procedure(
    "paraphrase", "paraphrasing:paraphrase_all", Paraphrasing, costs.of_paraphrasing
)


@dataclass(frozen=True)
class Runs:
    config: Config
    data: Path | None

    def exams(
        self, subject: Subject, recipe: str, *, swap: int = 1, longer: bool = False, **changes: Any
    ) -> list[Run]:
        """One for each seed. `recipe` is a name such as "D-AR + Shuffle" or "AR + paraphrases"."""
        named = recipe.removesuffix(" + paraphrases")
        method = validate(Method, method_fields(named, dropout=subject.dropout) | changes)
        length = subject.recipe.model_dump(include={"steps", "epochs"}, exclude_none=True)
        lesson = Lesson(
            start=subject.start,
            data=subject.data,
            method=method,
            recipe=subject.recipe.changed(**{name: n * (1 + longer) for name, n in length.items()}),
            swap=swap,
            paraphrases=self._paraphrases(subject) if named != recipe else None,
        )
        written = lesson.paraphrases
        needs = [self._run(PARAPHRASE, written)] if isinstance(written, Paraphrasing) else []
        asking = subject.model_dump(include={"sampled", "max_new_tokens", "documents"})
        exam = Exam(lesson=lesson, split=self.config.split, **asking)
        run = self._run(EXAMINE, exam, self._run(TEACH, lesson, *needs))
        return [self._with_seed(run, seed) for seed in dict.fromkeys(subject.seeds)]

    def _paraphrases(self, subject: Subject) -> Paraphrasing | str:
        if (source := self.config.paraphrases) is None:
            raise InputError("give the model that writes paraphrases, or a file of them")
        if isinstance(source, str):
            return source
        tokens = self.config.paraphrase_tokens
        return Paraphrasing(data=subject.data, writer=source, max_new_tokens=tokens)

    def _run(self, procedure: Procedure, settings: Settings, *needs: Run) -> Run:
        job = f"{procedure.name.rpartition('.')[2]}-{digest(settings.model_dump())[:8]}"
        return Run(procedure, settings, 0, job, self.data, needs)

    def _with_seed(self, run: Run, seed: int) -> Run:
        job = "all" if self.config.few_jobs else f"{run.job}-{seed}"
        needs = tuple(self._with_seed(need, seed) for need in run.needs)
        return replace(run, seed=seed, job=job, needs=needs)
