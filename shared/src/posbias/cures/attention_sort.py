"""Reorder the items by the model's own attention (Peysakhovich and Lerer, arXiv 2310.01427)."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from posbias.cures.cure import Fitted
from posbias.cures.reorder import Reorder, reordered
from posbias.errors import InputError
from posbias.evaluation.sweep import Trials
from posbias.models.subject import Subject
from posbias.tasks.prompts import PLACEHOLDERS, TEXT
from posbias.tasks.task import Task


class AttentionSort(Reorder):
    label = "Attention sort"
    needs = "model"
    effort = 2.2
    complexity = 25

    rounds: PositiveInt = 1

    def fit(self, subject: Subject, task: Task, folder: Path, seed: int) -> dict[str, Any]:
        *item_fields, asked = TEXT, *PLACEHOLDERS[task.kind]
        if task.template.rfind(asked) < max(map(task.template.rfind, item_fields)):
            raise InputError("it needs a template in which the question follows the items")
        chat = Trials(task, seed, "search", subject).encoder.chat
        return super().fit(subject, task, folder, seed) | {"chat": chat}

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        """One loaded model both ranks and answers."""
        from posbias.cures.item_attention import ranked_by_attention

        with replace(subject, patches=()).model() as model:
            subject = replace(subject, loaded=(model, subject.tokenizer))
        rank = partial(ranked_by_attention, model, subject.encoder(chat=fitted.result["chat"]))
        for _ in range(self.rounds):
            subject = subject.rewritten(partial(reordered, rank, fitted.result))
        return subject

    def advice(self, fitted: Fitted) -> str:
        return "Rank the items by the model's attention. " + super().advice(fitted)
