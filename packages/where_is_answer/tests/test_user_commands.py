"""`where-is-answer train` and `paraphrase`."""

import csv
import json
from math import log
from pathlib import Path

import pytest

from posbias.training.fine_tuning import training_notes
from where_is_answer.cli import main
from where_is_answer.data.generators import People, generate

FILES = ["--model", "tiny:llama", "--documents", "documents.md"]


@pytest.fixture
def train(command):
    corpus = generate(People(train=0, val=0, test=4, facts=2))
    parts = (f"# {d.title}\n{' '.join(d.sentences)}\n" for d in corpus.documents)
    Path("documents.md").write_text("".join(parts))
    rows = [f"{q.text};{q.answers[0]}" for q in corpus.questions["test"]]
    Path("questions.csv").write_text("\n".join(["Query;Answer", *rows, "=1+1;<script>"]))
    options = ["--questions", "questions.csv", "--column", "question=Query", "--out", "out"]
    options += ["--steps", "2", "--max-new-tokens", "3"]
    return lambda *more: command(main, "train", *FILES, *options, *more)


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_it_reports_by_sentence_trains_once_and_keeps_the_model_of_other_settings(train):
    code, output = train()
    assert code == 0, output
    assert "4 questions to train on, and 4 to test. Not placed: 1" in output
    summary = [(row["model"], row["position"], row["n"]) for row in rows_of("out/summary.csv")]
    assert summary[3:] == [("trained", "1", "2"), ("trained", "2", "2"), ("trained", "Avg", "4")]
    assert [row["question"] for row in rows_of("out/unplaced.csv")] == ["'=1+1"]
    perplexity = json.loads(Path("out/result.json").read_text())["perplexity"]
    assert perplexity["trained"] < perplexity["base"]

    asked, average = rows_of("out/responses.csv"), rows_of("out/summary.csv")[-1]
    binding = [float(row["trained_binding"]) for row in asked]
    assert float(average["binding"]) == pytest.approx(sum(binding) / 4)
    assert (average["documents"], average["binding_low"]) == ("2", "")
    assert "On 4 questions about 2 documents" in output and "among 2 titles gets 50%" in output

    first = training_notes(Path("out/model"))
    assert "Training for" in output and "Training for" not in train()[1]
    assert train("--recipe", "ar+attn-drop", "--sampled")[0] == 0
    assert training_notes(Path("out/earlier/1/model")) == first != training_notes(Path("out/model"))


@pytest.mark.parametrize(
    ("top", "heading", "words"),
    [
        ("# Staff\n", "## {}\n", "On 3 questions about 3 documents"),
        ("", "\n", "about two documents with titles"),
        ("", "# On {} and more\n", "that name their document's title"),
    ],
)
def test_binding_takes_the_titles_that_there_are_or_says_why_not(train, top, heading, words):
    pets = {"Ann": "bees", "Bob": "goats", "Cy": "hens"}
    parts = (f"{heading.format(name)}{name} keeps {pet}.\n" for name, pet in pets.items())
    Path("documents.md").write_text(top + "".join(parts))
    rows = [f"What does {name} keep?;{pet}" for name, pet in pets.items()]
    Path("questions.csv").write_text("\n".join(["Query;Answer", *rows]))
    code, output = train("--test-share", "1", "--no-rehearse", "--steps", "1")
    assert code == 0 and words in output, output
    assert bool(rows_of("out/summary.csv")[-1]["binding"]) == words.startswith("On 3")


def test_paraphrases_are_recorded_as_model_written(train, command):
    options = ["--out", "more.jsonl", "--count", "2", "--max-new-tokens", "12"]
    code, output = command(main, "paraphrase", *FILES, *options)
    assert code == 0 and "8 model-written paraphrases" in output
    assert train("--paraphrases", "more.jsonl")[0] == 0
    notes = training_notes(Path("out/model"))
    assert notes["paraphrases"] == {"count": 8, "model_written": True, "by": ["tiny:llama"]}
    assert notes["documents"] == 12
    assert command(main, "paraphrase", *FILES, "--out", "questions.csv")[0] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--recipe", "dar"], "did you mean 'd-ar'"),
        (["--recipe", "ar", "--noise", "0.1"], "--noise plays no part"),
        (["--noise", "1.5"], "noise"),
        (["--epochs", "1"], "either --steps or --epochs"),
        (["--documents", "none.txt"], "none.txt"),
        (["--max-new-tokens", "9000"], "the model's limit is 8192"),
    ],
)
def test_it_says_what_is_wrong_before_it_trains(train, options, message):
    code, output = train(*options)
    assert (code, message in output) == (1, True), output
    assert not Path("out").exists()


def test_by_default_it_rehearses_and_so_drifts_less_on_other_text(train):
    def drift(*options):
        code, output = train("--steps", "16", "--learning-rate", "3e-3", *options)
        assert code == 0 and "perplexity on other text went from" in output, output
        assert "other abilities" in Path("out/report.html").read_text()
        assert rows_of("out/abilities.csv")[0]["answer"] == "Paris"
        found = json.loads(Path("out/result.json").read_text())["other_abilities"]["perplexity"]
        return abs(log(found["trained"] / found["base"])), training_notes(Path("out/model"))

    plain, plain_notes = drift("--no-rehearse", "--steps", "8")  # which sees as many documents
    rehearsed, notes = drift()
    assert rehearsed < 0.8 * plain
    assert "rehearsals" not in plain_notes and notes["rehearsals"] == 64
