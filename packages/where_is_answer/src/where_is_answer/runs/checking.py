"""Whether a run's data can be read and fits its model, found without the weights."""

from functools import cache
from pathlib import Path

import numpy as np

from posbias.models.interface import Source
from where_is_answer.paraphrases import read_paraphrases
from where_is_answer.recipes import balanced
from where_is_answer.runs.corpora import corpus_of
from where_is_answer.settings import PAPER_RECIPE, Paraphrasing, RecallTest, Regularisers, Training
from where_is_answer.training import wording_of


def check(settings: Training | RecallTest | Paraphrasing, folder: Path | None) -> None:
    lesson = settings.lesson if isinstance(settings, RecallTest) else settings
    corpus = corpus_of(lesson.data, folder)
    if isinstance(lesson, Training):
        if lesson.method.balanced:
            balanced(corpus.questions["train"], np.random.default_rng(0))
        if isinstance(lesson.paraphrases, str):
            read_paraphrases(Path(lesson.paraphrases))
        if isinstance(lesson.start, Source):
            room = settings.max_new_tokens if isinstance(settings, RecallTest) else 1
            # The recipe and the swap change no length, so many runs share one check.
            alike = lesson.changed(method=Regularisers(), recipe=PAPER_RECIPE, swap=1)
            _fits(lesson.start, alike, folder, room)


@cache
def _fits(source: Source, lesson: Training, folder: Path | None, room: int) -> None:
    corpus = corpus_of(lesson.data, folder)
    wording = wording_of(source, lesson)
    wording.document(max(corpus.documents, key=lambda d: sum(map(len, d.sentences))))
    prompts = (wording.prompt(q) for split in corpus.questions.values() for q in split)
    wording.questions.encode(max(prompts, key=len), room)
