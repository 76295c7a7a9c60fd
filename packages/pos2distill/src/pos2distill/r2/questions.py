"""Placing a question's hops, and generated questions that a small model can do.

The hops are its `golds`, in the order of the reasoning, and `ranks` says where they stand.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from random import Random

from pos2distill.r2.settings import Placement
from posbias.errors import InputError
from posbias.tasks.questions import Document, Question, Split, split_of

SYLLABLES = ("BDKLMNRSTV", "aeiou", "lmnrs", "aio", ("", "n", "s"))
NUMBERS = range(10, 100)


def placed(question: Question, placement: Placement) -> Question:
    return replace(question, ranks=tuple(place + 1 for place in placement))


def at_its_best(question: Question) -> Question:
    """With the hops side by side, in order, and last."""
    return placed(question, tuple(range(len(question.distractors), question.items)))


def cut_to(question: Question, items: int) -> Question:
    """The first distractors stay, and all that stays keeps its order."""
    ranks = question.ranks or ()
    count = items - len(ranks)
    others = [rank for rank in range(1, question.items + 1) if rank not in ranks]
    kept = sorted([*ranks, *others[:count]])
    shorter = replace(question, distractors=question.distractors[:count])
    return placed(shorter, tuple(map(kept.index, ranks)))


def box_questions(*, facts: int, split: Split, seed: int) -> Iterator[Question]:
    """An endless series: each person has a box, and each box holds a number."""
    if facts > len(NUMBERS):
        raise InputError(f"generated two-hop questions have at most {len(NUMBERS)} facts")
    for number in count(1):
        random = Random(f"boxes/{seed}/{split}/{number}")
        names: dict[str, None] = {}  # a set that keeps its order
        while len(names) < facts // 2:
            name = "".join(random.choice(letters) for letters in SYLLABLES)
            if names or split_of(_asking(name)) == split:
                names[name] = None
        drawn = random.sample(NUMBERS, facts)
        chains = [
            (Document(f"{name} has box {box}."), Document(f"Box {box} holds {content}."))
            for name, box, content in zip(names, drawn[::2], drawn[1::2], strict=True)
        ]
        others = [fact for chain in chains[1:] for fact in chain]
        yield Question(
            id=f"{split}-{number}",
            kind="qa",
            text=_asking(next(iter(names))),
            answers=(str(drawn[1]),),
            gold=chains[0][0],
            more_gold=chains[0][1:],
            distractors=tuple(random.sample(others, len(others))),
            ranks=tuple(random.sample(range(1, facts + 1), 2)),
        )


def _asking(name: str) -> str:
    return f"What is in {name}'s box?"
