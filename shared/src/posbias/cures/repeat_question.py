"""Ask before the items as well as after them (Liu et al., arXiv 2307.03172)."""

from dataclasses import replace

from posbias.cures.cure import Cure, Fitted
from posbias.models.subject import Subject
from posbias.tasks.prompts import PLACEHOLDERS, TEXT, Prompt

ASKING = {"kv": 'Key: "{key}"\n\n', "qa": "Question: {question}\n\n"}


class RepeatQuestion(Cure):
    label = "Repeat question"
    complexity = 1

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        return subject.rewritten(_asked_twice)

    def advice(self, fitted: Fitted) -> str:
        return "Put the question before the items as well as after them."


def _asked_twice(prompt: Prompt) -> Prompt:
    numbered, _ = PLACEHOLDERS[prompt.kind]
    items = numbered if numbered in prompt.template else TEXT
    return replace(prompt, template=prompt.template.replace(items, ASKING[prompt.kind] + items, 1))
