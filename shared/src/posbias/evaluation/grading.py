"""A response to its scores, and to flags on behaviour that makes the scores mislead."""

from posbias.journal import Entry
from posbias.models.interface import Decoding, UntilAnswered
from posbias.models.reasoning import answer_start, reasoning_end
from posbias.tasks.answers import (
    contains_answer,
    exact_match,
    f1,
    guarded_exact_match,
    guarded_f1,
    normalise,
    substring_match,
)
from posbias.tasks.task import Trial

COPIED_WORDS = 12
COPIED_LINE_START = 30


def grade(
    trial: Trial, response: str, ran_out: bool, decoding: Decoding, refused: bool = False
) -> Entry:
    """`correct` is the papers' substring metric, and `guarded` matches whole words."""
    by_the_papers = not isinstance(decoding, UntilAnswered)
    scored, answer = (
        _first_line(response, decoding) if by_the_papers else _answer(response, decoding)
    )
    flags = {
        "starts_with_newline": response.lstrip(" ").startswith(("\n", "\r")),
        "repeats_context": _is_copied(scored, trial.prompt),
        "empty_response": not (scored or refused or (ran_out and response.strip())),
        "refused": refused,
        "ran_out_of_tokens": ran_out,
        "empty_gold_answer": not all(map(normalise, trial.answers)),
    }
    own = bool(trial.is_right(trial, answer)) if trial.is_right else None
    equals, overlap = (exact_match, f1) if by_the_papers else (guarded_exact_match, guarded_f1)
    return {
        **({} if by_the_papers else {"answer": scored}),
        "correct": substring_match(scored, trial.answers) if own is None else own,
        "guarded": contains_answer(scored, trial.answers) if own is None else own,
        "exact_match": equals(answer, trial.answers),
        "f1": round(overlap(answer, trial.answers), 4),
        "flags": [name for name, raised in flags.items() if raised],
    }


def _first_line(response: str, decoding: Decoding) -> tuple[str, str]:
    """Where decoding stops at a newline, only the first line that holds text is scored."""
    line = response.strip().partition("\n")[0] if "\n" in decoding.stop else response.strip()
    return line, line


def _answer(response: str, decoding: Decoding) -> tuple[str, str]:
    """What follows any reasoning: with the lines that announce the answer, and without them."""
    if (start := reasoning_end(response)) is None:
        return "", ""
    end = decoding.end_of(response)
    return response[start:end].strip(), response[answer_start(response) or start : end].strip()


def _is_copied(answer: str, prompt: str) -> bool:
    """It holds how one of the prompt's lines starts, or a long run of the prompt's words."""
    starts = (line.strip(" {},")[:COPIED_LINE_START] for line in prompt.splitlines())
    if any(len(start) >= 12 and start in answer for start in starts):
        return True
    words, context = answer.split(), " ".join(prompt.split())
    runs = (words[n : n + COPIED_WORDS] for n in range(len(words) - COPIED_WORDS + 1))
    return any(" ".join(run) in context for run in runs)
