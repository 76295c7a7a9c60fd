"""Which of a record's passages supports a reference answer that is a whole sentence."""

import re
from collections.abc import Sequence

from posbias.tasks.bm25 import terms
from posbias.tasks.questions import Document
from posbias.tasks.words import words

SENTENCE_WORDS = 5  # or fewer, with a full stop
STEM = 5  # letters, so that "opens" supports "opened"
NAME_WEIGHT = 3  # of a name or a number, where another word has 1
LEAD = 0.2  # of the best passage's share over that of the next

_COMMON = """a about according after all also an and answer any are as at be because been before but
by can context could did do document does each for from had has have he her his how however i if in
into is it its may more must no not of on or our passage s she should so such t than that the their
them then there these they this those to was we were what when where which while who why will with
would yes you your"""
COMMON_WORDS = frozenset(_COMMON.split())


def is_sentence(reference: str) -> bool:
    """Unlike a short answer, it is not expected word for word in a passage or a response."""
    count = len(words(reference, dropped=()))
    return count >= SENTENCE_WORDS or (count >= 3 and reference.rstrip().endswith((".", "。")))


def best_support(question: str, reference: str, passages: Sequence[Document]) -> int | None:
    """The index of the passage that clearly holds the most of what the reference says, if any.

    The question's words do not count, since a retriever brings passages that have those.
    """
    claimed = _stems(reference) - _stems(question)
    if not claimed or not passages:
        return None
    marked = (word for word in re.findall(r"\w+", reference) if word[0].isupper() or word.isdigit())
    names = claimed & _stems(" ".join(marked))
    weights = {stem: NAME_WEIGHT if stem in names else 1 for stem in claimed}
    held = [claimed & _stems(f"{passage.title} {passage.text}") for passage in passages]
    shares = [sum(weights[stem] for stem in own) / sum(weights.values()) for own in held]
    best = shares.index(max(shares))
    rival = max(shares[:best] + shares[best + 1 :], default=0)
    # A long reference is seldom in a passage's own words. Half of a short one may be a surname.
    is_telling = len(held[best]) >= 4 or (names and names <= held[best])
    is_enough = shares[best] > 1 / 2 or (shares[best] >= 1 / 3 and is_telling)
    return best if is_enough and shares[best] - rival >= LEAD else None


def _stems(text: str) -> set[str]:
    return {t[:STEM] if t.isalpha() else t for t in terms(text) if t not in COMMON_WORDS}
