"""Whether two responses to one question give the same answer, where no reference can tell."""

import regex

from posbias.tasks.answers import without_citations
from posbias.tasks.clean_hits import names_and_numbers, without_list_numbers
from posbias.tasks.key_words import key_words
from posbias.tasks.prompts import Prompt
from posbias.tasks.words import VERDICT, with_digits, words

# A passage's place changes with the order, and is no part of the answer.
_PLACE = regex.compile(
    r"(?i)\b(?:first|second|third|fourth|fifth|last|\d+(?:st|nd|rd|th)) (?:document|passage)\b"
)
_NEGATION = regex.compile(r"(?i)\b(?:no|not|never|none|cannot)\b|n['’]t\b|[不没未无]")
_ABSTENTION = regex.compile(
    r"(?i)(?:\bnot|n['’]t|cannot|unable to) (?:be |\w+ly )?"
    r"(?:know|say|tell|find|found|answer|determine|mention|provide|contain|specif|state)"
    r"|\bno (?:\w+ )?(?:information|answer|mention)|^\W*unknown\W*$|不知道|无法"
)


def same_answer(first: str, second: str, prompt: Prompt) -> bool:
    """By rules over words, which take a paraphrase with no key word in common for another answer.

    Two answers differ if one alone is negated, or if each has a name or a number that the other
    lacks. Otherwise they agree if they share a name, a number or most of their key words.
    """
    first, second = _plain(first), _plain(second)
    if words(first) == words(second):
        return bool(words(first)) or first.split() == second.split()
    if (one := VERDICT.match(first)) and (other := VERDICT.match(second)):
        return one[1].lower() == other[1].lower()
    if _ABSTENTION.search(first) and _ABSTENTION.search(second):
        return True
    if bool(_NEGATION.search(first)) != bool(_NEGATION.search(second)):
        return False

    ours, theirs = (set(key_words(text, prompt.question)) for text in (first, second))
    if not (ours and theirs):  # the question offers the choices, and the first that is named counts
        return list(key_words(first, ""))[:1] == list(key_words(second, ""))[:1]
    passages = "\n".join(f"{item.title}\n{item.text}" for item in prompt.items)
    numbers = {word for word in ours | theirs if any(map(str.isdigit, word))}
    names = (_names(first, passages) | _names(second, passages)) - numbers
    only_ours, only_theirs = ours - theirs, theirs - ours
    if any(only_ours & facts and only_theirs & facts for facts in (numbers, names)):
        return False
    # Words that both took from the passages are no rewording of each other, as in red and blue.
    if only_ours and only_theirs and ours ^ theirs <= key_words(passages, "").keys():
        return False
    shared = ours & theirs
    return bool(shared & (numbers | names)) or len(shared) > min(len(ours), len(theirs)) / 2


def _plain(response: str) -> str:
    return with_digits(_PLACE.sub(" ", without_list_numbers(without_citations(response))))


def _names(response: str, passages: str) -> set[str]:
    """Their stems. The word that opens a sentence is one if the passages only capitalise it."""
    spelt = set(regex.findall(r"\w+", passages))
    capitalised = regex.findall(r"\b\p{Lu}\w*", response)
    openers = [word for word in capitalised if word in spelt and word.lower() not in spelt]
    return set(key_words(" ".join([*names_and_numbers(response), *openers]), ""))
