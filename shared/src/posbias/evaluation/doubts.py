"""What in the responses makes a score doubtful, in words for the line that draws a conclusion."""

from posbias.evaluation.scores import Scores
from posbias.evaluation.shape import describe

NOTABLE = 0.05  # of the responses at one position
DIFFERENT = 10.0  # points between the papers' metric and the guarded one, at one position


CAUSES = {
    "refused": "were refused or filtered by the server",
    "empty": "are empty",
    "cut_off": "ran out of tokens before a right answer (see --max-new-tokens)",
    "copied": "count as right but repeat the context",
    "hedged": "count as wrong, since they deny the answer or give a distractor's too",
    "judge_unclear": "got no yes or no from the judge",
}


def doubts(scores: Scores, whose: str = "the") -> str:
    """A sentence with a space before it, or nothing."""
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


def disagreement(scores: Scores) -> str:
    """The same, if the papers' substring metric tells another story than the guarded one."""
    guarded = scores.curve(scores.strictest)
    papers = scores.curve("correct")
    apart = max((papers[p].value - guarded[p].value for p in guarded), key=abs)
    theirs = describe(scores, "correct").name
    if theirs != describe(scores).name:
        return f" By the papers' substring metric, the result would be: {theirs}."
    if abs(apart) >= DIFFERENT:
        side = "higher" if apart > 0 else "lower"
        return f" The papers' substring metric is up to {abs(apart):.0f} points {side}."
    return ""
