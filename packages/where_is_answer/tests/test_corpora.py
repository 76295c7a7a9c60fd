"""Generated people, the readers, and finding the sentence that answers a question."""

import gzip
import json
import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from posbias.errors import InputError
from where_is_answer.data.corpus import Article, PlacedQuestion
from where_is_answer.data.generators import People, generate, languages
from where_is_answer.data.placing import place
from where_is_answer.data.published import read_published
from where_is_answer.data.readers import Asked, read_asked, read_documents

MILL = Article("Old Mill", ("Dr. Roe built it in 1887.", "It grinds rye.", "It shut in 1950."))
PIER = Article("Long Pier", ("It opened in 1950.", "Its length is 3.5 km."))


def write_lines(path, *rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(("about", "facts"), [("languages", 5), ("languages", 20), ("codes", 10)])
def test_each_answer_is_in_its_own_sentence_and_only_the_first_names_the_person(about, facts):
    people = People(facts_about=about, facts=facts, train=20, val=5, test=7)
    corpus = generate(people)
    by_name = {document.title: document for document in corpus.documents}
    assert len(by_name) == 32
    asked_about = {}
    for split, questions in corpus.questions.items():
        assert len(questions) == facts * getattr(people, split)
        for question in questions:
            name = re.fullmatch("What is (.*)'s .*", question.text)[1]
            assert asked_about.setdefault(name, split) == split
            sentences, ending = by_name[name].sentences, f" is {question.answers[0]}."
            assert [n for n, s in enumerate(sentences) if s.endswith(ending)] == [question.sentence]
            assert [name in s for s in sentences] == [True] + [False] * (facts - 1)
    assert corpus == generate(people) != generate(people.changed(seed=1))
    assert len(set(languages())) == 363


def test_a_no_is_false_and_a_yes_is_true():
    corpus = generate(People(train=0, val=0, test=30, asked_as="yes-no"))
    text = {document.title: " ".join(document.sentences) for document in corpus.documents}
    for question in corpus.questions["test"]:
        name, fact, value = re.fullmatch(r"Is (.*)'s (.*) (\S+)\?", question.text).groups()
        assert (f"{fact} is {value}." in text[name]) == (question.answers == ("Yes",))
    assert Counter(q.answers[0] for q in corpus.questions["test"]) == {"Yes": 150, "No": 150}


@given(st.integers(1, 8), st.integers(1, 10))
def test_a_swap_moves_two_sentences_and_undoes_itself(length, k):
    document = Article("t", tuple(map(str, range(length))))
    swapped = document.swapped(k)
    assert swapped.sentences[min(k, length) - 1] == "0"
    assert sum(a != b for a, b in zip(swapped.sentences, document.sentences, strict=True)) <= 2
    assert swapped.swapped(k) == document


@pytest.mark.parametrize("documents", ["film_all", "film_doc_all"])
def test_wiki2023_is_read_under_both_of_its_names(tmp_path, documents):
    folder = tmp_path / "wiki2023_plus"
    write_lines(folder / f"{documents}.jsonl", {"title": "A", "genre": "g", "text": ["B. C.", "D"]})
    for split, answer in (("train", "x"), ("val", ["y"]), ("test", 1999)):
        row = {"question": "Q?", "answer": answer, "index": 1}
        write_lines(folder / f"film_qa_{split}.jsonl", row)
    corpus = read_published("wiki2023", tmp_path)
    assert corpus.documents == [Article("A", ("B. C.", "D"))]
    assert [q for own in corpus.questions.values() for q in own] == [
        PlacedQuestion("Q?", (answer,), 1) for answer in ("x", "y", "1999")
    ]


def test_only_wiki2023s_test_file_needs_an_index(tmp_path):
    folder, row = tmp_path / "wiki2023_plus", {"question": "Q?", "answer": "x"}
    write_lines(folder / "film_all.jsonl", {"title": "A", "text": ["B."]})
    for split in ("train", "val", "test"):
        write_lines(folder / f"film_qa_{split}.jsonl", row)
    with pytest.raises(InputError, match=r"film_qa_test.*'index' is missing"):
        read_published("wiki2023", tmp_path)
    write_lines(folder / "film_qa_test.jsonl", row | {"index": 0})
    assert len(read_published("wiki2023", tmp_path).questions["train"]) == 1


def test_synthlangs_test_files_give_the_sentence(tmp_path):
    stem = tmp_path / "synthetic_language" / "synth_language5"
    write_lines(Path(f"{stem}.jsonl"), {"name": "A", "data_list": ["B.", "C."]})
    for name in ("train_qa", "val_qa", *(f"test_qa_{n}" for n in range(5))):
        write_lines(Path(f"{stem}_{name}.jsonl"), {"question": name, "answer": "x"})
    corpus = read_published("synthlang", tmp_path)
    assert corpus.documents == [Article("A", ("B.", "C."))]
    assert [(q.text[-1], q.sentence) for q in corpus.questions["test"]] == [
        (str(n), n) for n in range(5)
    ]


@pytest.mark.parametrize(
    ("name", "form", "encoding"),
    [
        ("d.md", "# {0.title}\n\n{1}\n", "utf-8-sig"),
        ("d.txt", "{0.title}\r\n{1}\r\n\r\n", "utf-8"),
        ("d.txt.gz", "{0.title}\n{1}\n\n\n", "utf-8"),
        ("d.csv", "{0.title};{1}\n", "utf-8-sig"),
    ],
)
def test_documents_read_the_same_in_every_form(tmp_path, name, form, encoding):
    text = "".join(form.format(d, " ".join(d.sentences)) for d in (MILL, PIER))
    content = (" Title ;TEXT\n" * name.endswith("csv") + text).encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert read_documents(tmp_path / name) == [MILL, PIER]


def test_wrapped_lines_are_one_document_and_whole_lines_are_several(tmp_path):
    (path := tmp_path / "d.txt").write_text("The mill was built\nin 1887. It grinds\nrye.")
    assert read_documents(path) == [Article("", ("The mill was built in 1887.", "It grinds rye."))]
    path.write_text("One. Two.\nThree.\n")
    assert [document.sentences for document in read_documents(path)] == [
        ("One.", "Two."),
        ("Three.",),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"answer": "a"}, "question"),
        ({"question": "q", "answer": "a", "index": -1}, "number from 0"),
        ({"question": "q", "answer": "a", "split": "tset"}, "did you mean 'test'"),
    ],
)
def test_a_bad_question_is_named_by_its_line(tmp_path, row, message):
    path = write_lines(tmp_path / "q.jsonl", {"question": "q", "answer": "a"}, row)
    with pytest.raises(InputError, match=f"q.jsonl.*2.*{message}"):
        read_asked(path)


@pytest.mark.parametrize(
    ("text", "answer", "index", "title", "found"),
    [
        ("Who built the old mill?", "dr roe", None, None, 0),
        ("When did the old mill shut?", "1950", None, None, 2),
        ("When did the long pier open?", "1950", None, None, 0),
        ("How long?", "3.5 km", None, "long pier", 1),
        ("What does the old mill grind?", "grain", 1, None, 1),
        ("When was the old mill built?", "88", None, None, "no sentence holds its answer"),
        ("What?", "rye", None, "New Mill", "no document has its title"),
        ("What?", "oats", 3, "Old Mill", "its index is past the end of its document"),
    ],
)
def test_a_question_is_placed_or_counted(text, answer, index, title, found):
    corpus, unplaced, _ = place([MILL, PIER], [Asked("", text, (answer,), index, title, None)], 1.0)
    sentences = [question.sentence for question in corpus.questions["test"]]
    assert sentences + [reason for _, reason in unplaced] == [found]


def test_placing_recovers_generated_positions_and_keeps_a_documents_questions_together():
    corpus = generate(People(train=0, val=0, test=40))
    asked = [Asked("", q.text, q.answers, None, None, None) for q in corpus.questions["test"]]
    placed = place(corpus.documents, asked, 0.25).corpus.questions
    assert {*placed["train"], *placed["test"]} == set(corpus.questions["test"])
    train, test = ({q.text.partition("'")[0] for q in placed[s]} for s in ("train", "test"))
    assert (len(train), len(test), train & test) == (30, 10, set())


def documents_of(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return [(document.title, *document.sentences) for document in read_documents(tmp_path / name)]


MARKDOWN = """---
title: Places
# a comment
---
# Old *Mill*

It [grinds](http://example.org) **rye**.

## History
- built in 1887
- shut in 1950

```sh
# not a title
```

Long Pier
=========
<!-- a note -->

| Length | Opened |
|---|---|
| 3.5 km | `1950` |
"""


@pytest.mark.parametrize("name", ["d.md", "d.MARKDOWN", "d.txt"])
def test_markdown_is_read_by_its_structure(tmp_path, name):
    assert documents_of(tmp_path, name, MARKDOWN) == [
        ("Old Mill", "It grinds rye.", "History: built in 1887", "shut in 1950", "# not a title"),
        ("Long Pier", "Length, Opened", "3.5 km, 1950"),
    ]


def test_a_lone_top_heading_and_front_matter_give_their_titles(tmp_path):
    found = documents_of(tmp_path, "d.md", "# Town\nOld.\n## Mill\nOne.\n## Pier\nTwo.")
    assert found == [("Town", "Old."), ("Town: Mill", "One."), ("Town: Pier", "Two.")]
    asked = [Asked("", "How many?", ("two",), None, "pier", None)]
    assert not place(read_documents(tmp_path / "d.md"), asked, 1).unplaced
    found = documents_of(tmp_path, "d.md", '---\ntitle: "Mill"\n---\nOne.\n\nTwo.')
    assert found == [("Mill", "One.", "Two.")]


@pytest.mark.parametrize("lacking", [{0}, {1}, {2}, {0, 1, 2}])
def test_one_document_a_line_may_lack_a_full_stop(tmp_path, lacking):
    lines = [f"Mill {n} is old" + "." * (n not in lacking) for n in range(3)]
    assert documents_of(tmp_path, "d.txt", "\n".join(lines)) == [("", line) for line in lines]


def test_chinese_questions_are_placed(tmp_path):
    (path := tmp_path / "d.txt").write_text(
        "长城很长。长城建于秦朝。\n故宫建于明朝。故宫在北京。\n"
    )
    pairs = [
        ("长城建于哪个朝代？", "秦朝"),
        ("故宫建于哪个朝代？", "明朝"),
        ("故宫在哪里？", "北京"),
    ]
    asked = [Asked("", text, (answer,), None, None, None) for text, answer in pairs]
    placed = place(read_documents(path), asked, 1)
    assert [question.sentence for question in placed.corpus.questions["test"]] == [1, 0, 1]


@pytest.mark.parametrize(
    ("index", "note"),
    [
        (lambda row, sentence: sentence, ""),
        (lambda row, sentence: sentence + 1, "counts from 1"),
        (lambda row, sentence: row, "may be a row number"),
        (lambda row, sentence: row + 1, "may be a row number"),
        (lambda row, sentence: sentence if row else 3, "1 questions were moved"),
    ],
)
def test_an_index_is_checked_against_where_the_answer_stands(index, note):
    corpus = generate(People(train=0, val=0, test=6))
    asked = [
        Asked("", q.text, q.answers, index(row, q.sentence), None, None)
        for row, q in enumerate(corpus.questions["test"])
    ]
    placed = place(corpus.documents, asked, 1)
    assert placed.corpus.questions["test"] == corpus.questions["test"]
    assert len(placed.notes) == bool(note) and note in "".join(placed.notes)


def test_repeats_count_once_and_what_training_and_test_share_is_refused_or_counted():
    def asked(line, text, answer, split):
        return Asked(f"line {line}", text, (answer,), None, None, split)

    built = asked(1, "Who built the mill?", "Roe", "train")
    tests = [asked(2, "When was the mill built?", "1887", "test")] * 30
    tests += [asked(3, "What does the mill grind?", "rye", "test")]
    placed = place([MILL, PIER], [built, *tests], 0.5)
    assert len(placed.corpus.questions["test"]) == 2
    assert [reason for _, reason in placed.unplaced] == ["it repeats an earlier question"] * 29
    assert placed.notes == [
        "2 test questions share their document with a training question, and 1 also the sentence."
    ]
    with pytest.raises(InputError, match=r"line 4: .* both test and train \(line 1\)"):
        place([MILL], [built, asked(4, "who built  the mill", "Roe", "test")], 0.5)
