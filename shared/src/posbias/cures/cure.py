"""What every cure is. A cure's module imports no torch at its top, since Snakemake reads it."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from posbias.errors import InputError
from posbias.evaluation import costs
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.files import link_or_copy
from posbias.models.subject import Subject
from posbias.settings import Settings
from posbias.tasks.task import DEFAULT_QUESTIONS, Task

SCALES = "scales.json"


class Fitted(NamedTuple):
    """What `fit` left: its files, and the values that it returned."""

    folder: Path
    result: dict[str, Any]


NOT_FITTED = Fitted(Path(os.devnull), {})


class Cure(Settings):
    """Its fields are its options. A subclass gives `apply`, and `fit` if it learns from data."""

    label: ClassVar[str] = ""  # in tables; empty: the name of the class
    needs: ClassVar[Literal["text", "model", "rope"]] = "text"  # of the subject
    files: ClassVar[tuple[str, ...]] = ()  # that `fit` writes and `apply` reads
    effort: ClassVar[float] = 1  # an answer costs so many passes of the plain model
    # Of two cures that do equally well, `compare` recommends the one with the lower number.
    # None keeps an installed cure out of `compare`, unless it is asked for.
    complexity: ClassVar[int | None] = 100

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        """The subject with this cure on it."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(self, subject, fitted)")

    def fit(self, subject: Subject, task: Task, folder: Path, seed: int) -> dict[str, Any]:
        """Learn from the train and search splits, and return a few plain values.

        `folder` survives a kill, and is this fit's alone.
        """
        raise NotImplementedError

    @property
    def needs_fitting(self) -> bool:
        return type(self).fit is not Cure.fit

    def obstacle(self, subject: Subject) -> str | None:
        """Why it cannot apply, known before any work."""
        try:
            subject.require(self.needs)
            self.check_model(subject)
        except InputError as error:
            return str(error)
        return None

    def advice(self, fitted: Fitted) -> str:
        """What to do, for someone who would apply the cure by hand."""
        return ""

    def check_model(self, subject: Subject) -> None:
        """Raise `InputError` if it needs more of the model than `needs` says."""

    def fitting_task(self, sweep: Sweep) -> Sweep:
        """Without what `fit` does not depend on, so that tests which differ in that share a fit."""
        return sweep.changed(positions=None, limit=DEFAULT_QUESTIONS)

    def work(self, sweep: Sweep) -> Work:
        """An estimate for `fit`. By default, of one sweep."""
        return costs.sweep_work(sweep)

    def check(self, sweep: Sweep, data: Path | None) -> None:
        """For `posbias plan`: raise `InputError` if `fit` would fail on its questions."""

    def save(self, subject: Subject, fitted: Fitted, folder: Path) -> dict[str, Any]:
        """Put what `load` needs into `folder`, and return the values to store beside it."""
        for name in self.files:
            if (fitted.folder / name).is_dir():
                shutil.copytree(fitted.folder / name, folder / name, copy_function=link_or_copy)
            else:
                link_or_copy(fitted.folder / name, folder / name)
        return fitted.result

    def load(self, subject: Subject, saved: Fitted) -> Subject:
        for name in self.files:
            if not (saved.folder / name).exists():
                raise InputError(f"{saved.folder}: lacks {name}, which this cure needs")
        return self.apply(subject, saved)


class ScalesCure(Cure):
    """One RoPE scale a layer. vLLM can apply such a cure, and it is saved as a scales file."""

    needs = "rope"

    def scales(self, subject: Subject, fitted: Fitted) -> Sequence[float]:
        raise NotImplementedError(
            f"{type(self).__name__} must define scales(self, subject, fitted)"
        )

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        return subject.scaled(self.scales(subject, fitted))

    def save(self, subject: Subject, fitted: Fitted, folder: Path) -> dict[str, Any]:
        from posbias.models.scales_file import write_scales_for

        write_scales_for(subject.source, folder / SCALES, self.scales(subject, fitted))
        return {}

    def load(self, subject: Subject, saved: Fitted) -> Subject:
        from posbias.models.scales_file import read_scales

        if not (saved.folder / SCALES).exists():
            raise InputError(f"{saved.folder}: lacks {SCALES}, which this cure needs")
        file = read_scales(saved.folder / SCALES)
        file.check_stored(subject.source.model, subject.source.revision)
        return subject.scaled(file.scales)
