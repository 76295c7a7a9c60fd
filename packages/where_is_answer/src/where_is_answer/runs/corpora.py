"""The corpus that a run's settings name."""

from functools import lru_cache
from pathlib import Path

from where_is_answer.data.corpus import Corpus
from where_is_answer.data.films import read_films
from where_is_answer.data.generators import generate
from where_is_answer.data.published import read_published
from where_is_answer.settings import Data

PARAPHRASES = "paraphrases.jsonl"  # in the folder of the run that wrote them


@lru_cache(maxsize=4)
def corpus_of(data: Data, folder: Path | None) -> Corpus:
    if data.films:
        return read_films(data.films, folder)
    return generate(data.people) if data.people else read_published(str(data.published), folder)
