"""L-Eval (An et al., 2023): four closed-ended tasks, with prompts in our own words."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lpes.tasks.long_item import LongItem
from posbias.errors import InputError
from posbias.tasks.reading.rows import read_rows

ROOM = 512  # tokens that the benchmark leaves free after the prompt

HEAD = "Read this document, and then answer a question on it.\n\n"
ASK_ONE = "Give only the letter of the right option."
ASK_SEVERAL = "One or more options are right. Give only their letters."
ASK_TRUTH = {
    "story": "Go by the document's world, and say only True or False.",
    "fact": "Go by the real world and not by the document, and say only True or False.",
}

_ARTICLE = re.compile(r"(^|[.!?]\s+)A (?!(and|or|is|are|because|since|as|seems)\b)(?=[a-z])")
_LETTERS = r"\b[A-H]{1,8}\b"
_LIST = re.compile(rf"{_LETTERS}(?:(?:[\s,&/()]|\band\b)+{_LETTERS})*")
_LABEL = re.compile(r"\b([A-H])[.)] ")


def chosen_letters(response: str) -> list[str]:
    """The first run of letters, as in "BD" or "B and D", or the labels in "B. this, D. that"."""
    text = _ARTICLE.sub(r"\1", response.strip())
    if not (found := _LIST.search(text)):
        return []
    letters = re.findall("[A-H]", found[0])
    return (
        _LABEL.findall(text, found.start())
        if _LABEL.match(text, found.start()) and len(letters) == 1
        else letters
    )


def one_option(right: str, response: str) -> float:
    return float(chosen_letters(response)[:1] == chosen_letters(right)[:1])


def several_options(right: str, response: str) -> float:
    said, gold = set(chosen_letters(response)), set(chosen_letters(right))
    return 1.0 if said == gold else 0.25 if said and said < gold else 0.0


def true_or_false(right: str, response: str) -> float:
    return float(re.findall(r"\b(?:true|false)\b", response.lower())[:1] == [right.lower()])


def read_leval(path: Path, task: str) -> list[LongItem]:
    items = []
    for number, (where, row) in enumerate(read_rows(path), 1):
        document, questions, answers = (row.get(n) for n in ("input", "instructions", "outputs"))
        if not isinstance(document, str):
            raise InputError(f"{where}: 'input' must be the document's text")
        if not (isinstance(questions, list) and isinstance(answers, list)) or not (
            len(questions) == len(answers) and all(isinstance(t, str) for t in questions + answers)
        ):
            raise InputError(f"{where}: 'instructions' and 'outputs' must be equally many texts")
        for index, (question, answer) in enumerate(zip(questions, answers, strict=True), 1):
            for suffix, asked, score in _askings(
                f"{where}, output {index}", task, question, answer
            ):
                tail = f"\n\nQuestion: {asked}\nAnswer:"
                items.append(
                    LongItem(f"{number}-{index}{suffix}", HEAD, document, tail, tail, score)
                )
    return items


def _askings(
    where: str, task: str, question: str, answer: str
) -> Iterator[tuple[str, str, partial[float]]]:
    if task == "sci_fi":
        truths = re.match(r"(true|false)\W+fact\W+(true|false)", answer.strip(), re.IGNORECASE)
        if not truths:
            raise InputError(f"{where}: expected the form 'True [fact: False]'")
        # The data's own last sentence ties the question to the story.
        claim = re.sub(r"Answer this question based on.*", "", question, flags=re.DOTALL).strip()
        for (world, ask), truth in zip(ASK_TRUTH.items(), truths.groups(), strict=True):
            yield f"-{world}", f"{claim}\n{ask}", partial(true_or_false, truth)
    elif not chosen_letters(answer):
        raise InputError(f"{where}: names no option's letter")
    elif task == "coursera":
        yield "", f"{question}\n{ASK_SEVERAL}", partial(several_options, answer)
    else:
        yield "", f"{question}\n{ASK_ONE}", partial(one_option, answer)
