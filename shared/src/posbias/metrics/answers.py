"""Is a response right? All measures take the best over the gold answers."""

import re
import string
from collections import Counter
from collections.abc import Iterable

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def normalise(text: str) -> str:
    """SQuAD's rule: lower case, without punctuation, articles or extra spaces."""
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split())


def substring_match(response: str, answers: Iterable[str]) -> bool:
    """The papers' accuracy. An answer such as `*` normalises to nothing and matches anything."""
    said = normalise(response)
    return any(normalise(answer) in said for answer in answers)


def contains_answer(text: str, answers: Iterable[str]) -> bool:
    """The guarded substring match, where an answer that normalises to nothing never counts."""
    return substring_match(text, filter(normalise, answers))


def exact_match(response: str, answers: Iterable[str]) -> bool:
    return normalise(response) in map(normalise, answers)


def f1(response: str, answers: Iterable[str]) -> float:
    said = Counter(normalise(response).split())

    def against(answer: str) -> float:
        gold = Counter(normalise(answer).split())
        return 2 * (said & gold).total() / max(1, said.total() + gold.total())

    return max(map(against, answers))
