"""Text as the words that the guarded scores compare, in any script."""

import unicodedata
from collections.abc import Container, Iterable
from functools import lru_cache

import regex

# Scripts that put no space between words, or, in Korean, none before a particle.
UNSPACED = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
    r"&&\p{L}]"
)
ARTICLES = ("a", "an", "the")
# They carry no content. "Yes", "no" and "not" do.
FUNCTION_WORDS = frozenset(
    regex.findall(
        r"\w+",
        """a an the and or but if as than so because of in on at to for from by with into about
        is are was were be been has have had do does did can could may might will would should
        i you he she it we they his her its their this that these those there here which who what
        when where how also however according based answer document documents 的 是 了 在 和 为""",
    )
)

_WORD = regex.compile(
    rf"""(?V1x)
      {UNSPACED} \p{{M}}* | [\p{{Sm}}--\p{{ASCII}}]
    | (?: (?<![\w.)%-]) - (?=\d) )?                      # -5 is not 5
      (?: [[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}]++ | (?<=\d) \. (?=\d) )++  # nor is 3.5
      (?: (?<=\p{{L}}) (?: \+\+ | \# ) (?!\w)            # C++ is not C
        | (?<=\b(?:a|b|ab|o)) [-+] (?![-\w]) )?          # nor is O- O+
    """
)
_UNSEEN = regex.compile(r"\p{Default_Ignorable_Code_Point}|(?<=i)\u0307")  # İ folds to i and a dot
_APOSTROPHE = regex.compile(r"[‘’ʼ`´]")
# 1,999.0 is 1999
_NUMBER_FILLING = regex.compile(r",(?<=\d,)(?=\d{3}(?!\d))|\.(?<=(?<![\w.])\d+\.)0+(?!\.?\w)")
_CONTRACTION = regex.compile(r"'(?<=\p{L}')(?:s\b|(?=(?:t|d|m|ll|re|ve)\b))")
_INSIDE_A_WORD = regex.compile(r"[-‐.'&](?<=\p{L}.)(?=[\p{L}\d])")

VERDICT = regex.compile(r"(?i)\W*(yes|no)\s*(?:[,.!;:*—–]|$)")  # that opens an answer
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_LARGER = "fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy"
_NUMBER_WORDS = f"{_SMALL} {_LARGER} eighty ninety".split()
_VALUES = dict(zip(_NUMBER_WORDS, [*range(20), *range(20, 100, 10)], strict=True))
_SPELT_NUMBER = regex.compile(
    r"(?ia)\b(?:\L<tens>[- ](?=\L<units>\b))?\L<all>\b(?! (?:hundred|thousand))",
    tens=_NUMBER_WORDS[20:],
    units=_NUMBER_WORDS[1:10],
    all=_NUMBER_WORDS,
)


def fold(text: str) -> str:
    """One spelling for all that differ only in case, in width or in how accents are stored."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _APOSTROPHE.sub("'", text).replace("−", "-"))
        text = unicodedata.normalize("NFKC", _UNSEEN.sub("", text.casefold()))
    return _NUMBER_FILLING.sub("", text.lower())


def words(text: str, closed_up: bool = False, dropped: Container[str] = ARTICLES) -> list[str]:
    """Without articles or a possessive 's. In a script without spaces, each character is a word.

    Punctuation ends a word. If `closed_up`, that inside one is dropped instead, as in U.S.
    """
    joined = (_INSIDE_A_WORD if closed_up else _CONTRACTION).sub("", fold(text))
    return [word for word in _WORD.findall(joined) if word not in dropped]


def with_digits(text: str, but: Container[str] = ()) -> str:
    """English numbers below a hundred, as in twenty-one."""

    def digits(found: regex.Match[str]) -> str:
        number = found[0].lower()
        return found[0] if number in but else str(sum(map(_VALUES.__getitem__, words(number))))

    return _SPELT_NUMBER.sub(digits, text)


def spelt_in(text: str, phrases: Iterable[str]) -> list[str]:
    """Those whose words are all somewhere in `text`, if only inside others. A quick first sieve."""
    letters = _squeezed(fold(text))
    return [phrase for phrase in phrases if all(word in letters for word in _sieve(phrase))]


@lru_cache(1024)
def _sieve(phrase: str) -> list[str]:
    return list(map(_squeezed, words(phrase)))


def _squeezed(text: str) -> str:
    for mark in "-‐.'&":
        text = text.replace(mark, "")
    return text
