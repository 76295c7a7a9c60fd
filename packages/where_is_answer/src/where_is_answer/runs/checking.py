"""Whether a run's data can be read and fits its model, found without the weights."""

from functools import cache
from pathlib import Path

import numpy as np

from posbias.models.interface import Source
from where_is_answer.paraphrases import read_paraphrases
from where_is_answer.recipes import balanced
from where_is_answer.runs.corpora import corpus_of
from where_is_answer.settings import Data, Paraphrasing, RecallTest, Style, Training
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
            _fits(lesson.start, lesson.data, folder, lesson.max_tokens, lesson.wording, room)


@cache
def _fits(
    source: Source, data: Data, folder: Path | None, max_tokens: int, style: Style, room: int
) -> None:
    corpus = corpus_of(data, folder)
    wording = wording_of(source, completes=data.completes, max_tokens=max_tokens, style=style)
    wording.document(max(corpus.documents, key=lambda d: sum(map(len, d.sentences))))
    prompts = (wording.prompt(q) for split in corpus.questions.values() for q in split)
    wording.questions.encode(max(prompts, key=len), room)
