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

_UNITS = "one|two|three|four|five|six|seven|eight|nine"
_TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
_MAGNITUDE = regex.compile(r"(?:hundred|thousand|million|billion|trillion|dozen)(?=s?\b)|[万亿]")
# Other spellings of one number: .5 is 0.5, 5 000 is 5000, and minus 5 is -5.
_SPELLINGS = {
    "0": regex.compile(r"(?<![\w.)\]])(?=\.\d)"),
    "": regex.compile(r"(?<=(?<![\w.,])\d{1,3}(?:[ ']\d{3})*)[ '](?=\d{3}\b)"),
    "-": regex.compile(r"\b(?:minus|negative) (?=\d)"),
}
# Within each match, the marks become a letter, so that the whole number is one word.
_COMPOUND_NUMBERS = {
    "c": regex.compile(r"(?<![\d,])\d+,(?!(?:19|20)\d\d\b)\d+(?!,?\d)"),
    "f": regex.compile(r"(?<![\d/])(?:\d{1,3} (?=\d/\d\b))?\d{1,3}[/⁄]\d{1,3}(?!/?\d)"),
    "r": regex.compile(r"(?<![\w:–-])\d{1,3}[:–-]\d{1,3}(?![:–-]?\d)"),
    "w": regex.compile(rf"\b{_TENS}[- ](?:{_UNITS})\b"),
}
# The end of a day, a month, an hour or the 5 of "5 million". A date's year stands for itself.
_END_OF_A_PART = regex.compile(
    rf"""(?<=\d[:/–-]\d{{1,3}})\b | (?<=\b\d{{1,3}})(?=[:/–-]\d)
       | (?<=\d|{_UNITS}|\bten|eleven|twelve|teen|{_TENS}) (?=[\ -]?(?:{_MAGNITUDE.pattern}))""",
    flags=regex.VERBOSE,
)
_HAN_NUMBER = regex.compile(r"[零〇一二两三四五六七八九十百千万亿]+")

# Both are matched against words with single spaces, from which the articles are gone.
_NEGATION = (
    r"\b(?:not|never|neither|nor|(?:is|was|are|do|does|did|ca|could)nt|cannot|rather than"
    r"|instead of|no longer|anything but)\b|不 是|并 非|而 非"
)
_FILLERS = "be|in|on|at|by|to|from|really|actually|(?:think|believe)(?: (?:that|it|answer|is|was))*"
_DENIAL_AFTER = (
    r" (?:(?:is|was|would be) (?:wrong|incorrect)"
    r"|(?:is not|isnt|was not) (?:answer|correct|right))\b"
)
_HAS_A_DENIAL = regex.compile(f"{_NEGATION}|{_DENIAL_AFTER}")  # spares compiling one per answer

# A clause in which the model, or its sources, cannot answer. "It does not contain nuts" is none.
_ABSTAINING_CLAUSE = regex.compile(
    r"""(?ix) (?: ^ | (?<=[\n,;:.?!]) | (?<=\bbut\b) ) \s*
      (?: I | (?:the\ )? (?:provided\ |given\ )? (?:documents?|passages?|context|search\ results) )
      (?: \ (?:do|does|did|could|can) \ ?(?:not|n?['’]t)
        | (?:\ am|['’]m)\ (?:unable|not\ able)\ to )
      \ (?:\w+ly\ )?
      (?:know|say|tell|find|answer|determine|mention|provide|contain|specify|state) \b
      .*? (?= [\n,;:—] | [.?!](?!\S) | \b(?:but|except|other\ than|besides|beyond)\b | $ )"""
)

SENTENCE_END = regex.compile(r"[.?!](?!\S)|[\n。？！]")
_CLAUSE_END = regex.compile(r"[\n;,。]|[.?!](?!\S)")
_ALTERNATIVE = regex.compile(
    r"(?i)\b(?:or|maybe|perhaps|possibly|alternatively|(?:could|might|may) (?:also )?be)\b"
    r"|或者?是?|也许是?|可能是?"
)
_CONCLUSION = regex.compile(r"(?i)\b(?:so|therefore|thus|hence|answer)\b|因此|所以|答案")
_BETWEEN_CANDIDATES = regex.compile(
    _ALTERNATIVE.pattern
    + r"|\band\b|[\n;/|()、，；。（）和]|[,.:?!](?!\S)|(?<=\p{Han}) (?=\p{Han})"
)
_NAME_OR_NUMBER = r"[\p{Lu}\d](?:[\w'’-]|[.,](?=\d))*"
_NAMES = regex.compile(rf"(?<!\w){_NAME_OR_NUMBER}(?: {_NAME_OR_NUMBER})*")
_HAS_A_NAME = regex.compile(r"[\p{Lu}\d]")
_IS_UNSPACED = regex.compile(UNSPACED, flags=regex.V1)


def gives_answer(response: str, answers: Sequence[str], question: str = "") -> bool:
    """As `contains_answer`, but a list's "1." or a part of a longer number is no number."""
    return any(_gives(response, answer, question) for answer in answers)


def without_list_numbers(response: str) -> str:
    """A lone "3. It says so." is an answer with its reason, and stays."""
    marks = list(_LIST_NUMBER.finditer(response))
    if len(marks) == 1 and _OPENS_A_REASON.match(response, marks[0].end()):
        return response
    return _LIST_NUMBER.sub("", response)


def without_abstentions(response: str, answers: Sequence[str]) -> str:
    """Drops "I cannot tell whether it is Paris", unless abstaining is the right answer."""
    if any(map(_ABSTAINING_CLAUSE.search, answers)):
        return response
    return _ABSTAINING_CLAUSE.sub(" ", response)


def denies(response: str, answers: Sequence[str], prompt: Prompt) -> bool:
    """It says "not ANSWER" or "ANSWER is wrong", and not in words that it quotes from a passage."""
    fillers = _FILLERS
    if not regex.search(_NEGATION, _spaced(prompt.question)):
        # "She did not move to X" denies that X is where she moved.
        asked = set(words(prompt.question)) - FUNCTION_WORDS
        fillers += "".join(rf"|{regex.escape(word[:4])}\w*" for word in asked if len(word) > 3)
    for answer in filter(words, answers):
        plain = _spaced(answer).strip()
        pattern = regex.escape(plain)
        after = rf"(?<= ){pattern}{_DENIAL_AFTER}"
        denial = rf"(?:{_NEGATION})(?: (?:{fillers}))* {pattern}(?= )|{after}"
        text = fold(response).replace(fold(answer), plain)  # its own commas end no clause
        for clause in filter(_HAS_A_DENIAL.search, map(_spaced, _CLAUSE_END.split(text))):
            if regex.search(denial, clause) and not _is_in(clause, [d.text for d in prompt.items]):
                return True
    return False


def gives_a_rival(response: str, answers: Sequence[str], prompt: Prompt) -> bool:
    """It also offers a candidate that only the distractors hold.

    One is enough if it follows the same word there as the answer does in the gold passage, or if
    it is an alternative ("or"). Otherwise it takes a list of two, since "Paris, France" is fine.
    One that it sets in its own context, as in "Turin (Lyon is for Amy)", is not offered, unless
    the response only goes through the passages and never picks the answer out.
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
    own_words = FUNCTION_WORDS.union(*map(words, own_texts))
    is_unsure = bool(_ALTERNATIVE.search(response))
    listed = set()
    explained = set()
    for clause in _clauses(response):
        for candidate, stands_alone in _candidates(clause, answers, gold_slots, distractors):
            if _is_in(candidate, own_texts) or denies(response, [candidate], prompt):
                continue
            holders = [item.text for item in distractors if _is_in(candidate, [item.text])]
            if not any(_words_before(candidate, text) & gold_slots for text in holders):
                if holders and stands_alone:
                    listed.add(_spaced(candidate))
                continue
            context = set(words(clause)) - set(words(candidate)) - own_words
            if is_unsure or stands_alone or not any(_is_in(word, holders) for word in context):
                return True
            explained.add(_spaced(clause))
    is_recital = len(explained) > 1 or any(
        _is_in(clause, [item.text for item in distractors]) for clause in explained
    )
    if is_recital and not _picks_out(response, answers, golds):
        return True
    return len(listed - explained) >= (1 if is_unsure else 2)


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


def _gives(response: str, answer: str, question: str) -> bool:
    if not contains_answer(_respelt(response), [_respelt(answer)]):
        return False
    if not _LIST_NUMBER.match(answer):  # as in "1. FC Köln"
        response = without_list_numbers(response)
    if without_citations(answer) == answer:
        response = without_citations(response)
    for unit in _MAGNITUDE.findall(fold(question)):  # "5 million" answers "How many million?"
        if unit not in fold(answer):
            response = fold(response).replace(unit, "")
    has_han_number = bool(_HAN_NUMBER.match(answer))
    return contains_answer(_joined(response, has_han_number), [_joined(answer, has_han_number)])


def _respelt(text: str) -> str:
    text = fold(text)
    for usual, other in _SPELLINGS.items():
        text = other.sub(usual, text)
    return text


def _joined(text: str, han_numbers: bool) -> str:
    """With each number as one word, and a letter after each part of one."""
    text = _respelt(text)
    for letter, number in _COMPOUND_NUMBERS.items():
        text = number.sub(lambda found, mark=letter: regex.sub(r"\W", mark, found[0]), text)
    text = _END_OF_A_PART.sub("p", text)
    if han_numbers:
        text = _HAN_NUMBER.sub(lambda found: f" h{found[0].encode().hex()} ", text)
    return text


def _clauses(response: str) -> list[str]:
    text = without_list_numbers(without_citations(response))
    return [clause.strip(" \t*-•\"'") for clause in _BETWEEN_CANDIDATES.split(text)]


def _picks_out(response: str, answers: Sequence[str], golds: Sequence[Document]) -> bool:
    """The answer stands alone, is in a conclusion, or comes more often than in the passages."""
    sentences = SENTENCE_END.split(response)
    if any(_CONCLUSION.search(text) and gives_answer(text, answers) for text in sentences):
        return True
    clauses = list(map(_spaced, _clauses(response)))
    passages = _spaced("\n".join(item.text for item in golds))
    return any(
        answer in clauses or _spaced(response).count(answer) > passages.count(answer)
        for answer in map(_spaced, answers)
    )


def _candidates(
    clause: str, answers: Sequence[str], slots: set[str], distractors: Sequence[Document]
) -> Iterator[tuple[str, bool]]:
    """Phrases of the answer's sort, and whether each stands there with no more than its like."""
    found = [(clause, True)]
    texts = [item.text for item in distractors]
    for run in _NAMES.findall(clause):
        if _is_in(run, texts):
            found.append((run, False))
        else:  # it may be several, as in "Lyon Turin Porto"
            theirs = {name for text in texts for name in _names_in(text) if name in _spaced(run)}
            found += [(name, run == clause) for name in theirs]
    if not _HAS_A_NAME.search("".join(answers)):
        found += [(_spaced(clause).rpartition(f" {slot} ")[2], False) for slot in slots if slot]
    if _is_bare_list(clause, answers, slots, texts):
        found += [(word, True) for word in words(clause)]
    sorts = set(map(_sort_of, answers))
    for phrase, stands_alone in found:
        if _sort_of(phrase) in sorts and set(words(phrase)) - FUNCTION_WORDS:
            yield phrase, stands_alone


def _is_bare_list(clause: str, answers: Sequence[str], slots: set[str], texts: list[str]) -> bool:
    """As is "blue red green": beside the answer, it has only words that fill the answer's slot."""
    others = set(words(clause)).difference(*map(words, answers))
    return len(others) > 1 and all(
        any(_words_before(word, text) & slots for text in texts) for word in others
    )


@lru_cache(1024)
def _names_in(text: str) -> list[str]:
    return [f" {' '.join(words(name))} " for name in _NAMES.findall(text)]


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
