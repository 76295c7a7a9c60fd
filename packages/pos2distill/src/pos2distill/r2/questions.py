"""A question that takes several documents, and the generated ones that a small model can do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from random import Random

from pos2distill.r2.settings import Placement
from posbias.errors import InputError
from posbias.tasks.questions import Document, Split, split_of

SYLLABLES = ("BDKLMNRSTV", "aeiou", "lmnrs", "aio", ("", "n", "s"))
NUMBERS = range(10, 100)


@dataclass(frozen=True)
class HopQuestion:
    id: str
    text: str
    answers: tuple[str, ...]
    group: str  # such as "3-hop" or "bridge"
    hops: tuple[Document, ...]  # in the order of the reasoning
    distractors: tuple[Document, ...]
    given: Placement  # where the data set has the hops

    @property
    def items(self) -> int:
        return len(self.hops) + len(self.distractors)

    @property
    def best(self) -> Placement:
        """Side by side, in order, and last."""
        return tuple(range(len(self.distractors), self.items))

    def documents(self, placement: Placement | None) -> list[Document]:
        documents = list(self.distractors)
        for place, hop in sorted(
            zip(placement or self.given, self.hops, strict=True), key=lambda pair: pair[0]
        ):
            documents.insert(place, hop)
        return documents

    def cut_to(self, items: int) -> "HopQuestion":
        """The first distractors stay, and all that stays keeps its order."""
        others = [place for place in range(self.items) if place not in self.given]
        kept = sorted([*self.given, *others[: items - len(self.hops)]])
        distractors = self.distractors[: items - len(self.hops)]
        return replace(self, distractors=distractors, given=tuple(map(kept.index, self.given)))


def box_questions(*, facts: int, split: Split, seed: int) -> Iterator[HopQuestion]:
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
        yield HopQuestion(
            id=f"{split}-{number}",
            text=_asking(next(iter(names))),
            answers=(str(drawn[1]),),
            group="2-hop",
            hops=chains[0],
            distractors=tuple(random.sample(others, len(others))),
            given=tuple(random.sample(range(facts), 2)),
        )


def _asking(name: str) -> str:
    return f"What is in {name}'s box?"
