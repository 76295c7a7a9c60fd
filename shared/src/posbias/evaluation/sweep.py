"""A subject and a task together, as a scale's file and a run's record write them."""

from typing import TYPE_CHECKING

from posbias.models.interface import SubjectSettings
from posbias.tasks.settings import TaskSettings
from posbias.tasks.task import Task

if TYPE_CHECKING:
    from posbias.models.subject import Subject


class Sweep(TaskSettings, SubjectSettings):
    """One model, asked one task with the answer at each position in turn."""

    @classmethod
    def of(cls, subject: "Subject", task: Task) -> "Sweep":
        return cls(**dict(subject.settings), **dict(task.settings))

    @property
    def model_alone(self) -> "Sweep":
        return Sweep(model=self.model, revision=self.revision, dtype=self.dtype)
