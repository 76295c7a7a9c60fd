"""Marking a response against a reference that is a sentence, which no model repeats exactly."""

import regex

from posbias.tasks.answers import guarded_f1, without_citations
from posbias.tasks.clean_hits import SENTENCE_END, names_and_numbers, without_list_numbers
from posbias.tasks.scorers import PASS
from posbias.tasks.words import FUNCTION_WORDS, UNSPACED, VERDICT, with_digits, words

_UNSPACED = regex.compile(UNSPACED, flags=regex.V1)
_ENDING = regex.compile(r"(?<=^\p{L}{3,})(?:ing|ed|es|s|e)$")
# It has the word that is negated. With a limit, "not after May" may agree with "until May".
_FLAT_DENIAL = regex.compile(
    r"(?i)(?:\b(?:not|never|cannot)|n['’]t) (?:(?:be|been|have|an?|the) )*(\w++)"
    r"(?!.*\b(?:after|before|until|unless|without|than|beyond|except|if|when|outside)\b)"
)
_NEGATED = regex.compile(r"(?i)\b(?:no|not|never|none|neither|nor|cannot|only)\b|n['’]t\b")


def is_sentence(reference: str) -> bool:
    """Eight words or more, or four and a full stop. A name or a title, in capitals, is none."""
    characters = len(_UNSPACED.findall(reference))
    spaced = _UNSPACED.sub(" ", reference).split()
    fewest = 4 if SENTENCE_END.match(reference.rstrip()[-1:]) else 8
    small = [word for word in spaced if word.islower() and word not in ("of", "the", "and")]
    return len(spaced) + characters // 2 >= fewest and bool(small or characters)


def shared_key_words(question: str, response: str, reference: str) -> list[str]:
    """Those of the reference that the response gives, or none if they are too few.

    A text's key words are its content words that the question lacks. The response, or one of its
    sentences, must share over half of its own or of the reference's, so that a short and a long
    answer can both be right. If both have names, or both have numbers, one must agree.
    """
    if _contradict(response, reference):
        return []
    # "One" is seldom a number.
    question, response, reference = (
        with_digits(text, but=["one"]) for text in (question, response, reference)
    )
    wanted = key_words(reference, question)
    if not wanted:
        return [reference] if guarded_f1(response, [reference]) >= PASS else []
    text = without_list_numbers(without_citations(response))
    said = key_words(text, question)
    for theirs, ours in zip(_facts(reference, question), _facts(text, question), strict=True):
        if theirs and ours - wanted.keys() and not theirs & said.keys():
            return []
    for part in (text, *SENTENCE_END.split(text)):
        own = key_words(part, question).keys()
        if len(own & wanted) > min(len(own), len(wanted)) / 2:
            return [said[stem] for stem in said if stem in wanted]
    return []


def _contradict(first: str, second: str) -> bool:
    """One says yes and the other no, or one negates a word of the other, which negates nothing."""
    if (one := VERDICT.match(first)) and (other := VERDICT.match(second)):
        return one[1].lower() != other[1].lower()
    return any(
        key_words(" ".join(_FLAT_DENIAL.findall(sentence)), "").keys() & key_words(plain, "")
        and _is_about_the_same(sentence, plain)
        for denying, plain in ((first, second), (second, first))
        if not _NEGATED.search(plain)
        for sentence in SENTENCE_END.split(denying)
    )


def _is_about_the_same(sentence: str, text: str) -> bool:
    """Unlike "Cash is not accepted" and "Cards are accepted"."""
    own = key_words(_NEGATED.sub(" ", sentence.replace("n't", " not")), "").keys()
    return len(own & key_words(text, "")) > len(own) * 2 / 3


def _facts(text: str, question: str) -> tuple[set[str], set[str]]:
    """The stems of its numbers, and of its names."""
    numbers = {stem for stem in key_words(text, question) if any(map(str.isdigit, stem))}
    names = key_words(" ".join(names_and_numbers(text)), question).keys()
    return numbers, names - numbers


def key_words(text: str, question: str) -> dict[str, str]:
    """By their stems."""
    asked = {_ENDING.sub("", word) for word in words(question)}
    found = {_ENDING.sub("", word): word for word in words(text) if word not in FUNCTION_WORDS}
    return {stem: word for stem, word in found.items() if stem not in asked}
