"""Binding and identification: whether a model knows which document an answer belongs to.

These measures are ours, and not the paper's. A question is asked with its own document's title and
with four other documents' titles in that place, or as many as there are. The right answer is scored
under each.

    binding        = ln p(answer | own title) − the mean of ln p(answer | other title)
    identification = whether the own title gives the highest

A model too small to say an answer can still score, and one that is merely less sure gains nothing.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from transformers import PreTrainedModel

from posbias.console import progress
from posbias.tasks.words import FUNCTION_WORDS, words
from where_is_answer.data.corpus import PlacedQuestion
from where_is_answer.measures import answer_likelihoods
from where_is_answer.recall import OTHER_TITLES, Recall
from where_is_answer.samples import Wording


def with_binding(
    recall: Recall, model: PreTrainedModel, wording: Wording, questions: Sequence[PlacedQuestion]
) -> Recall:
    """`questions` are those of `recall`, which are of one split."""
    binding: list[float | None] = [None] * len(questions)
    identification: list[int | None] = [None] * len(questions)
    with progress("questions under other titles", len(questions)) as count:
        for number, versions in enumerate(under_other_titles(questions)):
            if versions:
                own, *others = answer_likelihoods(model, wording, versions).tolist()
                binding[number] = round(own - sum(others) / len(others), 2)
                identification[number] = 100 * (own > max(others))
            count(1)
    numbers = {title: n for n, title in enumerate(dict.fromkeys(q.title for q in questions))}
    about = [numbers[question.title] for question in questions]
    return {**recall, "about": about, "binding": binding, "identification": identification}


def under_other_titles(questions: Sequence[PlacedQuestion]) -> list[list[PlacedQuestion]]:
    """Each question as it is, and then with the titles of other questions' documents.

    The draw is fixed, so that all models are asked alike. A question gets an empty list if it does
    not name its title, or if its answer has a word of the title, which a model could copy.
    """
    random = np.random.default_rng(0)
    names = _names(questions)
    versions: list[list[PlacedQuestion]] = []
    for question in questions:
        own = _name(question.title)
        others = [name for name in names if name != own]
        around = _split_at(own, question.text)
        copied = set(words(own, dropped=FUNCTION_WORDS)) & set(words(question.answers[0]))
        if not others or len(around) == 1 or copied:
            versions.append([])
            continue
        drawn = random.choice(len(others), min(OTHER_TITLES, len(others)), replace=False)
        versions.append(
            [question, *(replace(question, text=others[n].join(around)) for n in drawn)]
        )
    return versions


def titles_compared(questions: Sequence[PlacedQuestion]) -> int:
    """Under how many titles a question is asked, with its own."""
    return min(1 + OTHER_TITLES, len(_names(questions)))


def _names(questions: Sequence[PlacedQuestion]) -> list[str]:
    return sorted({_name(question.title) for question in questions} - {""})


def _name(title: str) -> str:
    """A question calls "Chowk (2023 film)" just "Chowk"."""
    return re.sub(r" \([^()]*\)$", "", title)


def _split_at(name: str, text: str) -> list[str]:
    """The text around each whole mention. Letter case is ignored only if that finds none."""
    if not name:
        return [text]
    # Only Latin letters and digits continue a word, since some scripts put no space after one.
    mention = rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])"
    return re.split(mention, text, flags=0 if re.search(mention, text) else re.IGNORECASE)
