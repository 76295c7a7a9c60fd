"""All that a cure or a task of your own needs. docs/extending.md explains it."""

from posbias.cures.cure import Cure, Fitted, ScalesCure
from posbias.evaluation.evaluate import evaluate
from posbias.models.answering import Generate
from posbias.models.patches import item_spans
from posbias.models.subject import Subject
from posbias.tasks.prompts import Prompt
from posbias.tasks.questions import Document, Question
from posbias.tasks.task import Task, Trial

__all__ = [
    "Cure",
    "Document",
    "Fitted",
    "Generate",
    "Prompt",
    "Question",
    "ScalesCure",
    "Subject",
    "Task",
    "Trial",
    "evaluate",
    "item_spans",
]
