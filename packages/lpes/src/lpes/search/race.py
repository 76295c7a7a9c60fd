"""How many questions each candidate gets.

In the faithful mode all get all. In the fast one all get a sixteenth, the best quarter of each
generation gets a quarter, and only the search's finalists get the rest. The sixteenth changes
with each generation, or the quirks of a few questions would steer the whole search.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from math import ceil
from statistics import fmean

from lpes.curves import RopeScales
from lpes.search.devices import ScoreCandidates
from lpes.search.scorer import Request
from posbias.files import digest
from posbias.journal import Journal

NARROWING = 4
FINALISTS = 3
FEWEST_QUESTIONS = 2


@dataclass(frozen=True)
class Stages:
    screening: int
    heat: int
    final: int

    @classmethod
    def of(cls, questions: int, mode: str) -> "Stages":
        if mode == "faithful":
            return cls(questions, questions, questions)
        sizes = (max(FEWEST_QUESTIONS, ceil(questions / NARROWING**n)) for n in (2, 1, 0))
        return cls(*(min(size, questions) for size in sizes))

    def cost(self, generations: Sequence[int]) -> int:
        """At most so many questions are scored, given each generation's new candidates."""
        promoted = sum(ceil(new / NARROWING) for new in generations) + 1
        return (
            sum(generations) * self.screening
            + promoted * (self.heat - self.screening)
            + (FINALISTS + 1) * (self.final - self.heat)
        )


class FitnessCache:
    """Every candidate's marks, so that none is scored twice on a question, even across a kill."""

    def __init__(
        self, score: ScoreCandidates, journal: Journal, context: str, count: Callable[[int], None]
    ) -> None:
        """`context` names all but the scales that marks depend on. `count` shows progress."""
        self._score, self._journal, self._context, self._count = score, journal, context, count
        self.marks: dict[RopeScales, dict[int, float]] = defaultdict(dict)  # by question
        self.seconds = 0.0  # of devices' time, in all attempts

    def means(self, candidates: Sequence[RopeScales], questions: range) -> dict[RopeScales, float]:
        lacking = {s: tuple(n for n in questions if n not in self.marks[s]) for s in candidates}
        requests = [Request(s, numbers) for s, numbers in lacking.items() if numbers]
        missing = [request for request in requests if self._journal.get(self._key(request)) is None]
        for request in requests:
            if request not in missing:
                self._enter(request)
        for request, marks, seconds in self._score(missing):
            self._journal.add(self._key(request), {"marks": marks, "seconds": round(seconds, 3)})
            self._enter(request)
        return {s: fmean(self.marks[s][n] for n in questions) for s in candidates}

    def _enter(self, request: Request) -> None:
        entry = self._journal.get(self._key(request))
        self.marks[request.rope_scales] |= zip(request.questions, entry["marks"], strict=True)
        self.seconds += entry["seconds"]
        self._count(len(request.questions))

    def _key(self, request: Request) -> str:
        return digest([self._context, request])


class Race:
    def __init__(self, cache: FitnessCache, stages: Stages, plain: RopeScales) -> None:
        """`plain` is no scaling. If it is entered, it is never dropped."""
        self._cache, self._stages, self._plain = cache, stages, plain
        self._in_heat: dict[RopeScales, float] = {}
        self._screenings = cycle(range(0, stages.heat - stages.screening + 1, stages.screening))

    def standings(self, entrants: Sequence[RopeScales]) -> list[float]:
        """Numbers to sort by. Means on unequal sets do not compare, so the dropped come last."""
        first = next(self._screenings)
        screened = self._cache.means(entrants, range(first, first + self._stages.screening))
        drops = self._stages.screening < self._stages.heat
        promoted = self._best(screened, ceil(len(screened) / NARROWING) if drops else len(screened))
        self._in_heat |= self._cache.means(promoted, range(self._stages.heat))
        return [self._in_heat.get(s, screened[s] - 2) for s in entrants]

    def fitness(self, rope_scales: RopeScales) -> float | None:
        """On the questions of the heat. None: it was dropped."""
        return self._in_heat.get(rope_scales)

    def podium(self) -> list[RopeScales]:
        """The finalists by their mean on all questions; of equals, no scaling comes first."""
        finalists = self._best(self._in_heat, FINALISTS)
        finals = self._cache.means(finalists, range(self._stages.final))
        return sorted(finals, key=lambda s: (-finals[s], s != self._plain))

    def _best(self, means: dict[RopeScales, float], count: int) -> list[RopeScales]:
        scaled = sorted((s for s in means if s != self._plain), key=lambda s: -means[s])
        return [self._plain] * (self._plain in means) + scaled[:count]
