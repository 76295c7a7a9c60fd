"""The film articles as a corpus, on invented files of their form."""

import csv
import json
from pathlib import Path

import pytest

from posbias.errors import InputError
from where_is_answer.cli import main
from where_is_answer.data.films import Films, read_films

FACTS = ("director", "star", "writer", "composer", "editor")
USABLE = 10


@pytest.fixture
def data(tmp_path):
    documents, questions = [], []
    for film, length in enumerate([5] * USABLE + [3, 9]):
        facts = [(FACTS[n % 5], f"Ann{film}x{n}") for n in range(length)]
        text = "It is a drama, and " + " ".join(f"Its {job} is {name}." for job, name in facts)
        documents.append({"wiki_id": 700 + film, "title": f"Film {film}", "text": text})
        for about, answer in [*facts, ("genre", "Drama"), ("plot", f"Unsaid{film}")]:
            asked = f"Who is the {about} of Film {film}?"
            questions.append({"wiki_id": 700 + film, "question": asked, "answer": answer})
    (tmp_path / "films").mkdir()
    for name, rows in (("doc", documents), ("qa", questions[::-1])):
        lines = (json.dumps(row) + "\n" for row in rows)
        (tmp_path / f"films/{name}.jsonl").write_text("".join(lines))
    return tmp_path


def test_only_questions_that_one_sentence_answers_and_no_guess_does_are_kept(data):
    corpus = read_films(Films(train=4, val=2, test=4), data)
    by_title = {document.title: document for document in corpus.documents}
    assert set(by_title) == {f"Film {n}" for n in range(USABLE)}
    assert [len(questions) for questions in corpus.questions.values()] == [20, 10, 20]
    for question in (q for split in corpus.questions.values() for q in split):
        film = by_title[question.text.partition(" of ")[2][:-1]]
        assert question.answers[0] in film.sentences[question.sentence]


def test_a_film_keeps_its_split_at_any_size(data):
    whole = read_films(Films(train=4, val=2, test=4), data).questions
    for sizes in (Films(train=1, val=2), Films(train=3, test=1)):
        corpus = read_films(sizes, data)
        assert len(corpus.documents) == sizes.count
        for split, questions in corpus.questions.items():
            assert questions == whole[split][: 5 * getattr(sizes, split)]
    with pytest.raises(InputError, match=r"doc\.jsonl: has only 2 films for the val split"):
        read_films(Films(train=1, val=3), data)


def test_a_longer_article_can_be_cut_and_loses_its_later_questions(data):
    (data / "films").rename(data / "films_train")
    films = Films(train=4, val=2, test=5, film_set="films_train", first_sentences=4)
    corpus = read_films(films, data)
    assert [len(document.sentences) for document in corpus.documents] == [4] * (USABLE + 1)
    assert sorted(question.sentence for question in corpus.questions["val"]) == [
        0,
        0,
        1,
        1,
        2,
        2,
        3,
        3,
    ]
    assert all(question.title in question.text for question in corpus.questions["test"])


def test_binding_reaches_the_table_of_a_swap(data, command):
    Path("own.yaml").write_text(
        "description: Films.\n"
        "where_is_answer:\n"
        "  scope: four films\n"
        "  tables:\n"
        "    swap_films:\n"
        "      recipes: [AR]\n"
        "      subjects:\n"
        "        tiny:\n"
        "          start: {model: 'tiny:llama'}\n"
        "          data: {films: {train: 1, test: 3, first_sentences: 4}}\n"
        "          recipe: {steps: 1, batch_size: 2, learning_rate: 1.0e-3}\n"
        "          binding: true\n"
        "          max_new_tokens: 1\n"
        "          seeds: [0]\n"
    )
    code, output = command(main, "reproduce", "--scale", "own.yaml", "--data", str(data))
    assert code == 0, output
    with Path("results/own/where_is_answer/swap_films.csv").open() as file:
        cells = [cell for cell in csv.DictReader(file) if cell["metric"] == "binding"]
    assert [int(cell["n"]) for cell in cells] == [3] * 9
    assert "our measures" in Path("results/own/where_is_answer/swap_films.md").read_text()


def test_a_table_on_films_pools_the_later_sentences(data, command):
    Path("own.yaml").write_text(
        "description: Films.\n"
        "where_is_answer:\n"
        "  scope: three films\n"
        "  tables:\n"
        "    table1:\n"
        "      recipes: [AR]\n"
        "      subjects:\n"
        "        tiny:\n"
        "          start: {model: 'tiny:llama'}\n"
        "          data: {films: {train: 1, test: 2}}\n"
        "          recipe: {steps: 1, batch_size: 2, learning_rate: 1.0e-3}\n"
        "          max_new_tokens: 1\n"
        "          seeds: [0]\n"
    )
    code, output = command(main, "reproduce", "--scale", "own.yaml", "--data", str(data))
    assert code == 0, output
    with Path("results/own/where_is_answer/table1.csv").open() as file:
        cells = [cell for cell in csv.DictReader(file) if cell["metric"] == "log_likelihood"]
    counts = {cell["column"]: int(cell["n"]) for cell in cells}
    assert counts == {"pos 1": 2, "pos 2": 2, "pos 3": 2, "pos 4+": 4, "Avg": 10}
