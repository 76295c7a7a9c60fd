"""Every candidate's marks, so that none is scored twice on a question, even across a kill."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from lpes.curves import RopeScales
from lpes.search.devices import ScoreCandidates
from lpes.search.scorer import Request
from posbias.files import digest
from posbias.journal import Journal


class FitnessCache:
    def __init__(
        self, score: ScoreCandidates, journal: Journal, context: str, count: Callable[[int], None]
    ) -> None:
        """`context` names all but the scales that marks depend on. `count` shows progress."""
        self._score, self._journal, self._context, self._count = score, journal, context, count
        self.marks: dict[RopeScales, dict[int, float]] = defaultdict(dict)  # by question
        self.seconds = 0.0  # of devices' time, in all attempts

    def means(self, candidates: Sequence[RopeScales], questions: range) -> dict[RopeScales, float]:
        lacking = {s: tuple(n for n in questions if n not in self.marks[s]) for s in candidates}
        requests = [Request(scales, numbers) for scales, numbers in lacking.items() if numbers]
        missing = [request for request in requests if self._journal.get(self._key(request)) is None]
        for request in requests:
            if request not in missing:
                self._enter(request)
        for request, marks, seconds in self._score(missing):
            self._journal.add(self._key(request), {"marks": marks, "seconds": round(seconds, 3)})
            self._enter(request)
        return {scales: fmean(self.marks[scales][n] for n in questions) for scales in candidates}

    def _enter(self, request: Request) -> None:
        entry = self._journal.get(self._key(request))
        self.marks[request.scales] |= zip(request.questions, entry["marks"], strict=True)
        self.seconds += entry["seconds"]
        self._count(len(request.questions))

    def _key(self, request: Request) -> str:
        return digest([self._context, request])
