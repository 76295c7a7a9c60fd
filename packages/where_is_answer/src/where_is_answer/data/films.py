"""Wikipedia's articles on films of 2023, with model-written questions, as a corpus."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field, NonNegativeInt

from posbias.errors import InputError
from posbias.files import digest
from posbias.settings import Settings
from posbias.tasks.answers import normalise
from posbias.tasks.sources import locate
from where_is_answer.data.corpus import Article, Corpus, PlacedQuestion, Split
from where_is_answer.data.finder import Finder, Unplaced
from where_is_answer.data.readers import Asked, read_asked, read_records

# Shorter articles are left out, so that every position draws on the same films. This sentence and
# all later ones are scored as one position.
FEWEST_SENTENCES = 4
MOST_SENTENCES = 8  # a longer article might be cut, and lose its last answers
# An answer such as "2023" or "Drama" can be guessed, and most such stand in the first sentence.
GUESSABLE_FROM_FILMS = 3
_DEALING: tuple[Split, ...] = ("test", "train", "test", "train", "val")


class Films(Settings):
    """How many films' questions are trained on, are for choosing settings, and for the test."""

    train: NonNegativeInt
    val: NonNegativeInt = 0
    test: NonNegativeInt = 0
    film_set: Literal["films", "films_train"] = "films"  # of 256 articles, or of 1,720 others
    # Each article is cut to so many sentences.
    first_sentences: int | None = Field(default=None, ge=FEWEST_SENTENCES, le=MOST_SENTENCES)

    @property
    def data_sets(self) -> tuple[str, str]:
        return f"{self.film_set}-documents", f"{self.film_set}-questions"

    @property
    def count(self) -> int:
        return self.train + self.val + self.test


def read_films(films: Films, folder: Path | None) -> Corpus:
    """A film's split depends on `first_sentences`, and not on how many films each split takes."""
    documents_file, questions_file = (locate(name, folder) for name in films.data_sets)
    asked = _unguessable(read_asked(questions_file, (("document", "wiki_id"),)))
    placed = {}
    for whole, row in read_records(documents_file):
        article = replace(whole, sentences=whole.sentences[: films.first_sentences])
        fits = FEWEST_SENTENCES <= len(article.sentences) <= MOST_SENTENCES
        if fits and (questions := _placed(article, asked[row.get("wiki_id")])):
            placed[article] = questions
    order = sorted(placed, key=lambda article: digest(vars(article)))

    corpus = Corpus([], {})
    for split in get_args(Split):
        wanted = getattr(films, split)
        pool = [article for n, article in enumerate(order) if _DEALING[n % len(_DEALING)] == split]
        if wanted > len(pool):
            raise InputError(f"{documents_file}: has only {len(pool)} films for the {split} split")
        corpus.documents.extend(pool[:wanted])
        corpus.questions[split] = [q for film in pool[:wanted] for q in placed[film]]
    return corpus


def _unguessable(asked: list[Asked]) -> dict[str | None, list[Asked]]:
    """By the id of their film."""
    pairs = {(normalise(question.answers[0]), question.document) for question in asked}
    films_with, by_film = Counter(answer for answer, _ in pairs), defaultdict(list)
    for question in asked:
        if films_with[normalise(question.answers[0])] < GUESSABLE_FROM_FILMS:
            by_film[question.document].append(question)
    return by_film


def _placed(article: Article, asked: list[Asked]) -> list[PlacedQuestion]:
    """Only the questions whose answer a sentence holds word for word."""
    finder, found = Finder([article]), []
    for question in asked:
        try:
            _, sentence = finder.find(replace(question, document=None))
        except Unplaced:
            continue
        found.append(PlacedQuestion(question.text, question.answers, sentence, article.title))
    return found
