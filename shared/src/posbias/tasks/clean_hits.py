"""Whether a user's model really gives the answer, and does not merely have its words.

These are rules over words, with cues for English and Chinese. They judge responses only: which
passages hold an answer is left to `contains_answer`, on which the prompts depend.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import regex

from posbias.tasks.answers import contains_answer, without_citations
from posbias.tasks.prompts import Prompt
from posbias.tasks.questions import Document
from posbias.tasks.words import FUNCTION_WORDS, UNSPACED, fold, words

_LIST_NUMBER = regex.compile(
    r"(?m)^[ \t*#]*(?:\(?\d{1,2}(?:[.)]\**[ \t]+|、)|Step \d{1,2}:\**\s+)(?=\S)"
)
_OPENS_A_REASON = regex.compile(r"(?i)(?:it|this|that|there|as|because|see|according|document)\b")

# Within each match, the marks become a letter, so that the whole number is one word.
_COMPOUND_NUMBERS = {
    "c": regex.compile(r"(?<![\d,])\d+,(?!(?:19|20)\d\d\b)\d+(?!,?\d)"),
    "f": regex.compile(r"(?<![\d/])\d{1,3}[/⁄]\d{1,3}(?!/?\d)"),  # a date keeps its parts
    "r": regex.compile(r"(?<![\w:–-])\d{1,3}[:–-]\d{1,3}(?![:–-]?\d)"),
    "w": regex.compile(
        r"\b(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty[- ])?"
        r"(?:one|two|three|four|five|six|seven|eight|nine|ten)(?: hundred| thousand)?\b"
    ),
}
_HAN_NUMBER = regex.compile(r"[零〇一二两三四五六七八九十百千万亿]+")

# Both are matched against words with single spaces, from which the articles are gone.
_DENIAL_BEFORE = (
    r"(?:\b(?:not|never|neither|nor|isnt|wasnt|arent|cannot|cant|couldnt|rather than|instead of)"
    r"(?: (?:be|in|on|at|by|really|actually))*|不 是|并 非|而 非) "
)
_DENIAL_AFTER = (
    r" (?:(?:is|was) (?:wrong|incorrect)|(?:is not|isnt|was not) (?:answer|correct|right))\b"
)

_CLAUSE_END = regex.compile(r"[\n;,。]|[.?!](?!\S)")
_BETWEEN_CANDIDATES = regex.compile(r"(?i)\b(?:or|and)\b|[\n;/|、，；。或和]|[,.:?!](?!\S)")
_ALTERNATIVE = regex.compile(r"(?i)\bor\b|或")
_NAME_OR_NUMBER = r"[\p{Lu}\d](?:[\w'’-]|[.,](?=\d))*"
_NAMES = regex.compile(rf"(?<!\w){_NAME_OR_NUMBER}(?: {_NAME_OR_NUMBER})*")
_HAS_A_NAME = regex.compile(r"[\p{Lu}\d]")
_IS_UNSPACED = regex.compile(UNSPACED, flags=regex.V1)


def gives_answer(response: str, answers: Sequence[str]) -> bool:
    """As `contains_answer`, but a list's "1." or a part of a longer number is no number."""
    return any(_gives(response, a) for a in answers if contains_answer(response, [a]))


def without_list_numbers(response: str) -> str:
    """A lone "3. It says so." is an answer with its reason, and stays."""
    marks = list(_LIST_NUMBER.finditer(response))
    if len(marks) == 1 and _OPENS_A_REASON.match(response, marks[0].end()):
        return response
    return _LIST_NUMBER.sub("", response)


def denies(response: str, answers: Sequence[str], prompt: Prompt) -> bool:
    """It says "not ANSWER" or "ANSWER is wrong", and not in words that it quotes from a passage."""
    for answer in filter(words, answers):
        plain = _spaced(answer).strip()
        pattern = regex.escape(plain)
        denial = regex.compile(rf"{_DENIAL_BEFORE}{pattern}(?= )|(?<= ){pattern}{_DENIAL_AFTER}")
        text = fold(response).replace(fold(answer), plain)  # its own commas end no clause
        for clause in _CLAUSE_END.split(text):
            if denial.search(_spaced(clause)) and not _is_in(
                clause, [d.text for d in prompt.items]
            ):
                return True
    return False


def gives_a_rival(response: str, answers: Sequence[str], prompt: Prompt) -> bool:
    """It also offers a candidate that only the distractors hold.

    One is enough if it follows the same word there as the answer does in the gold passage, or if
    it is an alternative ("or"). Otherwise it takes a list of two, since "Paris, France" is fine.
    """
    if any(words(response) == words(answer) for answer in answers):
        return False
    golds: list[Document] = []
    distractors: list[Document] = []
    for item in prompt.items:
        holds_it = contains_answer(f"{item.title}\n{item.text}", answers)
        (golds if holds_it else distractors).append(item)
    if prompt.kind == "kv":
        values = (d.text for d in distractors if not _is_in(d.text, [prompt.question, *answers]))
        return any(
            gives_answer(response, [v]) and not denies(response, [v], prompt) for v in values
        )

    own_texts = [prompt.question, prompt.template, *answers]
    own_texts += [f"{item.title}\n{item.text}" for item in golds]
    gold_slots = {w for item in golds for a in answers for w in _words_before(a, item.text)}
    listed = set()
    for candidate, stands_alone in _candidates(response, answers, gold_slots):
        if _is_in(candidate, own_texts):
            continue
        slots = {word for item in distractors for word in _words_before(candidate, item.text)}
        if not slots or denies(response, [candidate], prompt):
            continue
        if slots & gold_slots:
            return True
        if stands_alone:
            listed.add(_spaced(candidate))
    return len(listed) >= (1 if _ALTERNATIVE.search(response) else 2)


def names_and_numbers(text: str) -> Iterator[str]:
    """Runs of words with a capital or a digit. The capital that opens a sentence is no sign."""
    for found in _NAMES.finditer(text):
        before = text[: found.start()].rstrip(" *-\"'(")
        opens_a_sentence = not before or before[-1] in ".?!\n"
        first, _, rest = found[0].partition(" ")
        if opens_a_sentence and fold(first) in FUNCTION_WORDS:
            yield from filter(None, [rest])
        elif not (opens_a_sentence and found[0].isalpha()):
            yield found[0]


def _gives(response: str, answer: str) -> bool:
    if not _LIST_NUMBER.match(answer):  # as in "1. FC Köln"
        response = without_list_numbers(response)
    if without_citations(answer) == answer:
        response = without_citations(response)
    has_han_number = bool(_HAN_NUMBER.match(answer))
    return contains_answer(_joined(response, has_han_number), [_joined(answer, has_han_number)])


def _joined(text: str, han_numbers: bool) -> str:
    """With each number as one word."""
    text = fold(text)
    for letter, number in _COMPOUND_NUMBERS.items():
        text = number.sub(lambda found, mark=letter: regex.sub(r"\W", mark, found[0]), text)
    if han_numbers:
        text = _HAN_NUMBER.sub(lambda found: f" h{found[0].encode().hex()} ", text)
    return text


def _candidates(
    response: str, answers: Sequence[str], slots: set[str]
) -> Iterator[tuple[str, bool]]:
    """Phrases of the answer's sort, and whether each is all there is to a clause."""
    sorts = set(map(_sort_of, answers))
    text = without_list_numbers(without_citations(response))
    clauses = [clause.strip(" \t*-•\"'()") for clause in _BETWEEN_CANDIDATES.split(text)]
    found = [(clause, True) for clause in clauses]
    found += [(name, False) for name in names_and_numbers(text)]
    if not _HAS_A_NAME.search("".join(answers)):
        for clause in clauses:
            endings = (_spaced(clause).rpartition(f" {slot} ")[2] for slot in slots if slot)
            found += [(ending, False) for ending in endings]
    for phrase, stands_alone in found:
        if _sort_of(phrase) in sorts and set(words(phrase)) - FUNCTION_WORDS:
            yield phrase, stands_alone


def _sort_of(phrase: str) -> str:
    if any(map(str.isdigit, phrase)):
        return "number"
    return "characters" if _IS_UNSPACED.search(phrase) else "words"


def _words_before(phrase: str, text: str) -> set[str]:
    """At each place where `text` has `phrase`. At its very start, the word is empty."""
    *befores, _ = _spaced(text).split(_spaced(phrase))
    return {before.rpartition(" ")[2] for before in befores}


def _is_in(phrase: str, texts: Sequence[str]) -> bool:
    return any(_spaced(phrase) in _spaced(text) for text in texts)


@lru_cache(1024)
def _spaced(text: str) -> str:
    """Its words, each between spaces."""
    return f" {' '.join(words(text))} "
