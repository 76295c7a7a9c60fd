"""Prompts that ask for a chain, in our own words, and the answer at a chain's end."""

import re
from collections.abc import Sequence

from posbias.tasks.answers import exact_match, normalise
from posbias.tasks.prompts import Prompt, fill
from posbias.tasks.questions import Question

_ENDING = (
    'End with "The answer is:" and the answer alone.\n\n{search_results}\n\nQuestion: {question}'
)
TEMPLATES = {
    "thought": "Answer the question from the documents. First list what in them bears on it, and "
    "then reason step by step. " + _ENDING,
    "citation": "Answer the question from the documents. Reason step by step, and give each step "
    "the number of the document that it rests on, as in [3]. " + _ENDING,
    # A small model follows an example where it would not follow an instruction.
    "boxes": "Bo has box 23.\nBox 41 holds 77.\nBox 23 holds 60.\nPia has box 41.\n"
    "Question: What is in Pia's box?\n"
    "Reasoning: Pia has box 41. Box 41 holds 77. The answer is: 77\n\n"
    "{facts}\nQuestion: {question}\nReasoning:",
}


class _OneFactALine(Prompt):
    @property
    def parts(self) -> list[str]:
        before, _, after = self.template.partition("\n{facts}")
        lines = [f"\n{item.text}" for item in self.items]
        return [before, *lines, fill(after, {"{question}": self.question})]


def hop_prompt(style: str, question: Question) -> Prompt:
    layout = _OneFactALine if style == "boxes" else Prompt
    return layout(question.text, tuple(question.as_retrieved() or ()), template=TEMPLATES[style])


def final_answer(chain: str) -> str:
    """The line after the last "the answer is", or nothing.

    As in the authors' code, the colon may be missing, and Markdown's stars do not count.
    """
    _, *after = re.split(r"\bthe answer is\b[\s:]*", chain.replace("*", ""), flags=re.IGNORECASE)
    return after[-1].partition("\n")[0] if after else ""


def is_right(answers: Sequence[str], chain: str) -> bool:
    """By exact match. A chain with no final answer is wrong."""
    said = final_answer(chain)
    return bool(normalise(said)) and exact_match(said, answers)
