"""Prompts that ask for a chain, in our own words, and the answer at a chain's end."""

import re

from pos2distill.r2.questions import HopQuestion
from pos2distill.r2.settings import Placement
from posbias.tasks.answers import exact_match, normalise
from posbias.tasks.prompts import fill, numbered_passages

_ENDING = 'End with "The answer is:" and the answer alone.\n\n{documents}\n\nQuestion: {question}'
TEMPLATES = {
    "thought": "Answer the question from the documents. First list what in them bears on it, and "
    "then reason step by step. " + _ENDING,
    "citation": "Answer the question from the documents. Reason step by step, and give each step "
    "the number of the document that it rests on, as in [3]. " + _ENDING,
    # A small model follows an example where it would not follow an instruction.
    "boxes": "Bo has box 23.\nBox 41 holds 77.\nBox 23 holds 60.\nPia has box 41.\n"
    "Question: What is in Pia's box?\n"
    "Reasoning: Pia has box 41. Box 41 holds 77. The answer is: 77\n\n"
    "{documents}\nQuestion: {question}\nReasoning:",
}


def hop_prompt(style: str, question: HopQuestion, placement: Placement | None) -> str:
    documents = question.documents(placement)
    laid_out = (
        "\n".join(d.text for d in documents) if style == "boxes" else numbered_passages(documents)
    )
    return fill(TEMPLATES[style], {"{documents}": laid_out, "{question}": question.text})


def final_answer(chain: str) -> str:
    """The line after the last "the answer is", or nothing.

    As in the authors' code, the colon may be missing, and Markdown's stars do not count.
    """
    _, *after = re.split(r"\bthe answer is\b[\s:]*", chain.replace("*", ""), flags=re.IGNORECASE)
    return after[-1].partition("\n")[0] if after else ""


def is_right(question: HopQuestion, chain: str) -> bool:
    """By exact match. A chain with no final answer is wrong."""
    said = final_answer(chain)
    return bool(normalise(said)) and exact_match(said, question.answers)
