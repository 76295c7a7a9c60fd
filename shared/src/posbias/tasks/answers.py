"""Is a response right? All measures take the best over the gold answers.

`substring_match`, `exact_match` and `f1` are the papers' own, and suit only English. The guarded
measures compare whole words, in any script.
"""

import re
import string
from collections import Counter
from collections.abc import Iterable

from posbias.tasks.words import ARTICLES, fold, spelt_in, words

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_CITATION = re.compile(
    r"""(?ix) \[\d{1,3}\] | \b (?:doc|document|passage|source|context)
      (?: s? \ ? \[\d[\d, ]*\]
        | s \ \d{1,3} (?: (?:,\ |,?\ and\ |,?\ or\ |-) \d{1,3}\b )+
        | s? \ ? \#? \d{1,3}\b )"""
)
# As in "no information", and unlike "No it is not".
_NO_BEFORE_A_NOUN = re.compile(
    r"(?i)\bno (?!(?:i|it|he|she|we|they|there|the|this|that|not|and|but|as|since|because)\b)(?=\w)"
)


def normalise(text: str) -> str:
    """SQuAD's rule: lower case, without punctuation, articles or extra spaces."""
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split())


def substring_match(response: str, answers: Iterable[str]) -> bool:
    """The papers' accuracy. An answer such as `*` normalises to nothing and matches anything."""
    said = normalise(response)
    return any(normalise(answer) in said for answer in answers)


def exact_match(response: str, answers: Iterable[str]) -> bool:
    return normalise(response) in map(normalise, answers)


def f1(response: str, answers: Iterable[str]) -> float:
    return max(_f1(normalise(response).split(), normalise(answer).split()) for answer in answers)


def contains_answer(text: str, answers: Iterable[str]) -> bool:
    """The guarded match: an answer's words stand in `text`, whole and in a row.

    A citation such as "Document [1]" is not the number 1. An answer with no word but an article,
    such as `A` or `*`, counts only where the text ends with it.
    """
    if not (answers := spelt_in(text, answers)):
        return False
    if not any(map(_CITATION.search, answers)):
        text = without_citations(text)
    for answer in answers:
        if not words(answer):
            if _ends_with(text, answer):
                return True
            continue
        own = _NO_BEFORE_A_NOUN.sub(" ", text) if words(answer) == ["no"] else text
        if any(f" {' '.join(g)} " in f" {' '.join(s)} " for s, g in _spellings(own, [answer])):
            return True
    return False


def without_citations(text: str) -> str:
    return _CITATION.sub(" ", text)


def guarded_exact_match(response: str, answers: Iterable[str]) -> bool:
    return any(said == gold for said, gold in _spellings(response, answers))


def guarded_f1(response: str, answers: Iterable[str]) -> float:
    """Over words, and over characters in a script without spaces."""
    return max(_f1(said, gold) for said, gold in _spellings(response, answers))


def _spellings(response: str, answers: Iterable[str]) -> Iterable[tuple[list[str], list[str]]]:
    for answer in answers:
        if not words(answer):
            yield _tokens(response), _tokens(answer)
            continue
        # The end of "Vitamin A" is no article.
        dropped = ("an", "the") if words(answer, dropped=())[-1] == "a" else ARTICLES
        for closed_up in (False, True):
            yield words(response, closed_up, dropped), words(answer, closed_up, dropped)


def _tokens(text: str) -> list[str]:
    """For an answer that `words` would leave nothing of."""
    return [token.strip(".,:()\"'") or token for token in fold(text).split()]


def _ends_with(text: str, answer: str) -> bool:
    gold = _tokens(answer)
    return bool(gold) and _tokens(text)[-len(gold) :] == gold


def _f1(said: list[str], gold: list[str]) -> float:
    return 2 * (Counter(said) & Counter(gold)).total() / max(1, len(said) + len(gold))
