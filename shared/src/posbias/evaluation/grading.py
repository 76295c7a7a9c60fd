"""A response to its scores, and to flags on behaviour that makes the scores mislead."""

from posbias.evaluation.scores import KEY_WORDS
from posbias.evaluation.sweep import Trials
from posbias.journal import Entry
from posbias.models.decoding import Decoding, UntilAnswered, answer_start, reasoning_end
from posbias.models.interface import Completion
from posbias.tasks.answers import (
    contains_answer,
    exact_match,
    f1,
    guarded_exact_match,
    guarded_f1,
    normalise,
    substring_match,
)
from posbias.tasks.clean_hits import (
    denies,
    gives_a_rival,
    gives_answer,
    names_and_numbers,
    without_abstentions,
)
from posbias.tasks.key_words import is_sentence, shared_key_words
from posbias.tasks.task import Trial
from posbias.tasks.words import words

COPIED_WORDS = 12
COPIED_LINE_START = 30


def grade(
    trial: Trial, response: str, ran_out: bool, decoding: Decoding, refused: bool = False
) -> Entry:
    """`correct` is the papers' substring metric, and `guarded` matches whole words."""
    if isinstance(decoding, UntilAnswered):
        scored, answer = _answer(response, decoding)
        marks = _users_marks(trial, scored, answer)
        # A model may quote its source after it has answered.
        telling = next((n for n in scored.split("\n") if contains_answer(n, trial.answers)), scored)
    else:
        scored = telling = _first_line(response, decoding)
        marks = _papers_marks(trial, scored)
    flags = {
        "starts_with_newline": response.lstrip(" ").startswith(("\n", "\r")),
        "repeats_context": _is_copied(telling, trial.prompt),
        "empty_response": not (scored or refused or (ran_out and response.strip())),
        "refused": refused,
        "ran_out_of_tokens": ran_out,
        "empty_gold_answer": not all(map(normalise, trial.answers)),
    }
    if marks.get("marked_by") == KEY_WORDS:  # a sentence from the gold passage is a fair answer
        flags["repeats_context"] = False
    return marks | {"flags": [name for name, raised in flags.items() if raised]}


def has_sentences(trial: Trial) -> bool:
    """Its references are sentences, which a user's scoring marks by key words."""
    return trial.parts.kind == "qa" and bool(trial.answers) and all(map(is_sentence, trial.answers))


def grade_line(trial: Trial, done: Completion, decoding: Decoding, scoring: str) -> Entry:
    """For a search or a teacher, which generate only the papers' first line."""
    if scoring == "guarded" and has_sentences(trial):
        decoding = UntilAnswered(decoding.max_new_tokens, decoding.stop)
    return grade(trial, done.text, done.ran_out, decoding)


def whole_answers(trials: Trials) -> UntilAnswered:
    """A user's decoding, which goes on past a line's end unless the answer stands in quotes."""
    stop = trials.decoding.stop
    if stop == ("\n",):
        stop = () if trials.encoder.chat else _next_example(trials.task.template)
    return UntilAnswered(trials.decoding.max_new_tokens, stop)


def _next_example(template: str) -> tuple[str, ...]:
    """Without chat, a model goes on with further questions or documents in the prompt's form."""
    label = template.partition("{question}")[0].rpartition("\n")[2].strip()
    starts = ("Question:", "Q:", "Document [", label)
    return tuple(f"\n{start}" for start in dict.fromkeys(starts) if start)


def _papers_marks(trial: Trial, line: str) -> Entry:
    own = bool(trial.is_right(trial, line)) if trial.is_right else None
    return {
        "correct": substring_match(line, trial.answers) if own is None else own,
        "guarded": contains_answer(line, trial.answers) if own is None else own,
        "exact_match": exact_match(line, trial.answers),
        "f1": round(f1(line, trial.answers), 4),
    }


def _users_marks(trial: Trial, scored: str, answer: str) -> Entry:
    """`answer` is `scored` without the lines that announce it."""
    if not trial.answers:  # it is only compared with other responses
        return {"answer": scored}
    is_hedged = False
    if trial.is_right:
        marked_by = "scorer"
        correct = guarded = bool(trial.is_right(trial, answer))
    else:
        said = without_abstentions(scored, trial.answers)
        given = [a for a in trial.answers if gives_answer(said, [a], trial.parts.question)]
        marked_by = "answer"
        if has_sentences(trial):
            marked_by = KEY_WORDS
            given = given or _key_facts(trial, said)
        is_hedged = bool(given) and _is_hedged(trial, scored, given)
        guarded = bool(given) and not is_hedged
        correct = guarded if marked_by == KEY_WORDS else substring_match(scored, trial.answers)
    return {
        "answer": scored,
        "correct": correct,
        "guarded": guarded,
        "exact_match": guarded_exact_match(answer, trial.answers),
        "f1": round(guarded_f1(answer, trial.answers), 4),
        "marked_by": marked_by,
        "hedged": is_hedged,
    }


def _key_facts(trial: Trial, response: str) -> list[str]:
    """The key words that it shares with a reference: the names and numbers, if there are any."""
    for reference in trial.answers:
        if shared := shared_key_words(trial.parts.question, response, reference):
            facts = words(" ".join(names_and_numbers(reference)))
            return [word for word in shared if word in facts] or [" ".join(shared)]
    return []


def _is_hedged(trial: Trial, response: str, given: list[str]) -> bool:
    """It denies what it has `given`, or offers a distractor's answer too."""
    if denies(response, given, trial.parts):
        return not any(denies(reference, given, trial.parts) for reference in trial.answers)
    return gives_a_rival(response, [*given, *trial.answers], trial.parts)


def _first_line(response: str, decoding: Decoding) -> str:
    """Where decoding stops at a newline, only the first line that holds text is scored."""
    return response.strip().partition("\n")[0] if "\n" in decoding.stop else response.strip()


def _answer(response: str, decoding: Decoding) -> tuple[str, str]:
    """What follows any reasoning: with the lines that announce the answer, and without them."""
    if (start := reasoning_end(response)) is None:
        return "", ""
    kept = response[: decoding.end_of(response)]
    for stop in decoding.stop:
        if stop.startswith("\n"):  # the next example's first words
            kept = kept.removesuffix(stop)
    return kept[start:].strip(), kept[answer_start(response) or start :].strip()


def _is_copied(answer: str, prompt: str) -> bool:
    """It holds how one of the prompt's lines starts, or a long run of the prompt's words."""
    starts = (line.strip(" {},")[:COPIED_LINE_START] for line in prompt.splitlines())
    if any(len(start) >= 12 and start in answer for start in starts):
        return True
    words, context = answer.split(), " ".join(prompt.split())
    runs = (words[n : n + COPIED_WORDS] for n in range(len(words) - COPIED_WORDS + 1))
    return any(" ".join(run) in context for run in runs)
