"""A sweep's scores question by question: small enough to publish, and enough to judge again."""

from collections import Counter

from pydantic import BaseModel

from posbias.evaluation.intervals import Estimate, proportion
from posbias.journal import Entry
from posbias.models.interface import Usage

KEY_WORDS = "key words"  # a sample's `marked_by`, where its references are sentences
BY_KEY_WORDS = (
    "References that are sentences were scored by their key words: those that the question lacks. "
    "A paraphrase in other words counts as wrong; --judge MODEL or --scorer marks another way."
)
EARLIER_ANSWERS = "The server gave no reply, so these are the answers of an earlier run."
NOTABLE = 0.05  # of the responses at one position
CAUSES = {
    "refused": "were refused or filtered by the server",
    "empty": "are empty",
    "cut_off": "ran out of tokens before a right answer (see --max-new-tokens)",
    "copied": "count as right but repeat the context",
    "hedged": "count as wrong, since they deny the answer or give a distractor's too",
    "judge_unclear": "got no yes or no from the judge",
}


class Scores(BaseModel):
    items: int
    ids: list[str] = []  # of the questions
    # By position, a "1" or "0" for each question, in one order.
    correct: dict[int, str] = {}
    guarded: dict[int, str] = {}
    exact_match: dict[int, str] = {}
    f1_sum: dict[int, float] = {}
    flags: Counter[str] = Counter()
    doubtful: dict[str, Counter[int]] = {}  # by cause and position, as `CAUSES` names them
    prompt_characters: int = 0  # in all, as the model got them
    # Of a server: what these answers took, with checks and retries, and the models that it named.
    usage: Usage | None = None
    served_models: list[str] = []
    notes: list[str] = []

    def add(self, sample: Entry) -> None:
        position = sample["position"]
        for name in ("correct", "guarded", "exact_match"):
            marks = getattr(self, name)
            marks[position] = marks.get(position, "") + str(int(sample[name]))
        if len(marks[position]) > len(self.ids):
            self.ids.append(sample["id"])
        self.f1_sum[position] = round(self.f1_sum.get(position, 0) + sample["f1"], 4)
        self.flags.update(flags := sample["flags"])
        notes = list(sample.get("notes", ()))
        if sample.get("marked_by") == KEY_WORDS:
            notes.append(BY_KEY_WORDS)
        self.notes += [note for note in notes if note not in self.notes]
        self.prompt_characters += sample.get("prompt_characters", 0)
        if "spent" in sample:
            self.usage = (self.usage or Usage()) + Usage(**sample["spent"])
        if (model := sample.get("served_model")) and model not in self.served_models:
            self.served_models.append(model)
        causes = {
            "refused": "refused" in flags,
            "empty": "empty_response" in flags,
            "cut_off": "ran_out_of_tokens" in flags and not sample["guarded"],
            "copied": "repeats_context" in flags and sample["guarded"],
            "hedged": sample.get("hedged", False),
            "judge_unclear": "judge_unclear" in flags,
        }
        for cause in filter(causes.get, causes):
            self.doubtful.setdefault(cause, Counter())[position] += 1

    @property
    def positions(self) -> list[int]:
        return sorted(self.correct)

    @property
    def questions(self) -> int:
        return len(self.correct[self.positions[0]])

    @property
    def strictest(self) -> str:
        """The measure that a user's run draws its conclusions from."""
        return "guarded" if self.guarded else "correct"

    def curve(self, measure: str = "correct") -> dict[int, Estimate]:
        marks = getattr(self, measure)
        return {p: proportion(marks[p].count("1"), self.questions) for p in self.positions}


def doubts(scores: Scores, whose: str = "the") -> str:
    """What in the responses makes them doubtful: a sentence with a space before it, or nothing."""
    found = []
    for cause, counts in scores.doubtful.items():
        notable = [p for p in scores.positions if counts.get(p, 0) >= NOTABLE * scores.questions]
        if notable:
            share = sum(counts[p] for p in notable) / (len(notable) * scores.questions)
            noun = "positions" if len(notable) > 1 else "position"
            places = f" at {noun} {', '.join(map(str, notable))}"
            where = places if len(notable) < len(scores.positions) else ""
            found.append(f"{share:.0%} of the responses{where} {CAUSES[cause]}")
    if len(scores.served_models) > 1:
        found.append(f"the replies name several models ({', '.join(scores.served_models)})")
    return f" But {whose} score is doubtful: {'; '.join(found)}." if found else ""
