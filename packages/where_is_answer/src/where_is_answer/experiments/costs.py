"""The tokens of each kind of run and the size of its result, estimated from its settings."""

from dataclasses import replace
from typing import NamedTuple

from posbias.evaluation.work import Work
from posbias.models.interface import Source
from where_is_answer.recall import BINDING_METRICS, OTHER_TITLES
from where_is_answer.settings import Data, Paraphrasing, RecallTest, Scratch, Training

# Assumed tokens.
QUESTION = 30
ANSWER = 8
SENTENCE = 12  # a generated one
LONGEST_DOCUMENT = 512


class _Sizes(NamedTuple):
    documents: int
    tokens: int  # of each
    train: int  # questions
    test: int


def _sizes(data: Data) -> _Sizes:
    if people := data.people:
        each = people.facts * (2 if people.asked_as == "yes-no" else 1)
        return _Sizes(
            people.count, people.facts * SENTENCE, people.train * each, people.test * each
        )
    if films := data.films:
        return _Sizes(films.count, 160, 6 * films.train, 6 * max(films.val, films.test))
    if data.published == "synthlang":
        return _Sizes(3000, 5 * SENTENCE, 10_000, 2500)
    return _Sizes(2385, 100, 5500, 1550)


def _work(start: Source | Scratch, data: Data, tokens: Work) -> Work:
    return replace(
        tokens, **start.model_dump(include={"model", "revision"}), data_sets=data.data_sets
    )


def of_training(lesson: Training) -> Work:
    sizes, recipe = _sizes(lesson.data), lesson.recipe
    documents = sizes.documents * (5 if lesson.paraphrases else 1)
    samples = documents + sizes.train
    each = (documents * sizes.tokens + sizes.train * QUESTION) / samples
    steps = recipe.total_steps(samples)
    tokens = steps * recipe.batch_size * each
    return _work(lesson.start, lesson.data, Work(trained=tokens, recipe=recipe, steps=steps))


def of_recall_test(exam: RecallTest) -> Work:
    sizes = _sizes(exam.lesson.data)
    passes = 2 + (1 + OTHER_TITLES if exam.binding else 0)  # over each question
    read = passes * sizes.test * QUESTION + 2 * min(exam.documents, sizes.documents) * sizes.tokens
    longest = max(sizes.tokens, QUESTION + exam.max_new_tokens)
    tokens = Work(read=read, generated=sizes.test * ANSWER, longest=longest)
    return _work(exam.lesson.start, exam.lesson.data, tokens)


def rehearse_recall_test(exam: RecallTest) -> dict[str, object]:
    """The questions are spread evenly over the sentences. Only the sizes of this result count."""
    data = exam.lesson.data
    sizes = _sizes(data)
    sentences = data.people.facts if data.people else 5 if data.published == "synthlang" else 6
    marks = [100 * (number // sentences % 2) for number in range(sizes.test)]
    result: dict[str, object] = {
        "positions": [1 + number % sentences for number in range(sizes.test)],
        **dict.fromkeys(("exact_match", "f1", "log_likelihood"), marks),
        **dict.fromkeys(("documents", "first_sentences"), (0.0, 1.0)),
        "entropy": {"mean": [0.0] * LONGEST_DOCUMENT, "n": [1] * LONGEST_DOCUMENT},
    }
    if exam.binding:
        result["about"] = [number // sentences for number in range(sizes.test)]
        result |= dict.fromkeys(BINDING_METRICS, marks)
    return result


def of_paraphrasing(settings: Paraphrasing) -> Work:
    sizes = _sizes(settings.data)
    tokens = settings.count * sizes.documents * sizes.tokens
    longest = sizes.tokens + settings.max_new_tokens
    work = Work(read=tokens, generated=tokens, longest=longest)
    return _work(settings.writer, settings.data, work)
