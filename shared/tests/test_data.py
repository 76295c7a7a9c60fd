import gzip
import json
import math
import re
from collections import Counter
from itertools import islice, pairwise
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from posbias.errors import InputError
from posbias.tasks.bm25 import BM25
from posbias.tasks.key_values import key_value_lists
from posbias.tasks.prompts import BUILT_IN, Prompt, read_template
from posbias.tasks.questions import Document, Question, split_of
from posbias.tasks.reading.question_file import QuestionFile
from posbias.tasks.reading.record_file import RecordFile

RECORD = {"question": "Who?", "answers": ["Zoë"], "gold": "Zoë did.", "distractors": ["No."]}


@pytest.fixture
def read(tmp_path):
    def read(content, items=None, **options):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = tmp_path / "questions.jsonl"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        file = QuestionFile(path, items, **options)
        return list(file), file.notes()

    return read


def lists(count, **options):
    options = {"pairs": 12, "form": "short", "split": "test", "seed": 0} | options
    return list(islice(key_value_lists(**options), count))


@given(st.integers(2, 300), st.integers(0, 10**6), st.data())
def test_every_position_sees_the_same_distinct_pairs(pairs, seed, data):
    [question] = lists(1, pairs=pairs, seed=seed)
    position = data.draw(st.integers(1, pairs))
    prompt = Prompt(question.text, question.documents(position), question.kind, BUILT_IN["kv"]).text
    shown = list(json.loads(prompt[prompt.index("{") : prompt.index("}") + 1]).items())
    assert len({word for pair in shown for word in pair}) == 2 * pairs
    assert shown.pop(position - 1) == (question.text, question.answers[0])
    assert shown == [(d.title, d.text) for d in question.distractors]


def test_the_two_forms_of_key():
    assert re.fullmatch("[0-9a-f]{4}", lists(1)[0].text)
    assert UUID(lists(1, form="uuid")[0].text).version == 4


def test_splits_share_no_question_even_across_seeds():
    splits = ("train", "search", "test")
    keys = [{q.text for q in lists(1500, pairs=2, split=s, seed=n)} for n, s in enumerate(splits)]
    assert len(set.union(*keys)) == sum(map(len, keys))
    assert all(split_of(f"who won in {n}") == split_of(f" Who  won in {n}?") for n in range(50))
    shares = Counter(split_of(str(n)) for n in range(5000))
    assert [shares[s] / 5000 for s in splits] == pytest.approx([0.5, 0.2, 0.3], abs=0.03)


def test_braces_and_percent_signs_stay_text():
    text = r"{question} {search_results} {name} %s \1"
    question = Question("1", "qa", text, ("a",), Document(text, "T"), (Document("other"),))
    prompt = Prompt(
        question.text, question.documents(2), question.kind, "{search_results}|{question}|{unknown}"
    ).text
    assert prompt == f"Document [1] other\nDocument [2](Title: T) {text}|{text}|{{unknown}}"


def test_a_template_needs_its_placeholders(tmp_path):
    (path := tmp_path / "own.prompt").write_text("{search_results}\n")
    with pytest.raises(InputError, match=r"own.prompt: the template has no \{question\}"):
        read_template(path, "qa")


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(json.dumps(RECORD).encode(), mtime=0),
        ("\r\n" + json.dumps(RECORD, ensure_ascii=False) + "\r\n\r\n").encode("utf-8-sig"),
        json.dumps([RECORD], indent=2),
        json.dumps(RECORD, indent=2),
        [
            {
                " Question": "Who?",
                "ANSWER": "Zoë",
                "gold": {"text": "Zoë did."},
                "distractors": ["No."],
            }
        ],
    ],
)
def test_other_spellings_of_a_file_read_the_same(read, content):
    assert read(content) == read([RECORD])


def test_a_list_of_records_reads_as_their_file(read):
    given = RECORD | {"answers": np.array([1999, 7]), "distractors": ("No.",)}
    assert list(QuestionFile([given])) == read([RECORD | {"answers": [1999, 7]}])[0]
    with pytest.raises(InputError, match="record 2: 'question' is missing"):
        list(QuestionFile([RECORD, {}]))


@given(st.integers(1, 4), st.integers(0, 12), st.booleans())
def test_several_gold_documents_move_together_or_apart(golds, others, apart):
    gold = [Document(f"gold {n}") for n in range(golds)]
    distractors = tuple(Document(str(n)) for n in range(others))
    question = Question("1", "qa", "q", ("a",), gold[0], distractors, tuple(gold[1:]))
    items = golds + others
    for position in range(1, items + 1):
        shown = question.documents(position, apart)
        assert [d for d in shown if d not in gold] == list(distractors)
        places = [shown.index(d) + 1 for d in gold]
        steps = [(b - a) % items for a, b in pairwise(places)]
        if apart:
            assert places[0] == position
            assert all(abs(step - items / golds) < 1 for step in steps)
        else:
            assert position in places
            assert places == list(range(places[0], places[0] + golds))
    assert question.as_retrieved() is None


def test_numbers_stay_as_typed(read):
    [question], _ = read(json.dumps(RECORD).replace('"Zo\\u00eb"]', '1.50, 1999, "007"]'))
    assert question.answers == ("1.50", "1999", "007")


def test_the_benchmarks_passage_file_keeps_its_order(read):
    contexts = [{"title": f"T{n}", "text": f"p{n}", "isgold": n == 1} for n in range(4)]
    [question], notes = read([{"question": "q", "answers": ["p1"], "ctxs": contexts}])
    assert [d.text for d in question.documents(4)] == ["p0", "p2", "p3", "p1"]
    assert not notes


def test_the_benchmarks_key_value_file_can_be_cut_and_says_so(read):
    row = {"ordered_kv_records": [["a", "1"], ["b", "2"], ["c", "3"]], "key": "c", "value": "3"}
    [question], notes = read([row], items=2)
    assert (question.kind, question.documents(1)) == (
        "kv",
        [Document("3", "c"), Document("1", "a")],
    )
    assert "the first were used" in notes[0]


def test_dpr_rows_drop_negatives_with_the_answer_and_count_those_without_gold(read):
    row = {
        "question": "q",
        "answer": "Paris",
        "positive_ctxs": [{"text": "In Paris."}],
        "hard_negative_ctxs": [
            {"title": "Paris", "text": "A city."},
            {"title": None, "text": "hard"},
        ],
        "negative_ctxs": [{"text": "hard"}, {"text": "easy"}],
    }
    [question], notes = read([row | {"positive_ctxs": []}, row], items=3)
    assert (question.id, [d.text for d in question.distractors]) == ("2", ["hard", "easy"])
    assert notes == ["1 of the records read had no gold passage and were skipped."]


def test_bm25_distractors_are_near_but_never_hold_an_answer_or_repeat(read):
    passages = ["Ann built the red bridge", "Cats sleep", "the red bridge fell", "Ann likes red"]
    passages += ["the red bridge fell", "a bridge", "Ann built the red bridge"]
    rows = [
        {"question": "who built the red bridge", "answers": ["Ann", "*"], "gold": p}
        for p in passages
    ]
    questions, notes = read(rows, items=3)
    assert [d.text for d in questions[0].distractors] == ["the red bridge fell", "a bridge"]
    assert "BM25" in notes[0]
    with pytest.raises(InputError, match=r"record 1: 5 items need 4 distractors.*offers 3"):
        read(rows, items=5)


def test_long_passages_are_left_out_as_gold_and_as_distractors(read):
    long = "the red bridge that was built"
    rows = [{"question": "red bridge", "answer": "z", "gold": g} for g in ("x y", long, "a b c")]
    rows[0]["distractors"] = [long + " too"]
    questions, notes = read(rows, items=2, passage_words=3)
    assert [(q.gold.text, q.distractors[0].text) for q in questions[:1]] == [("x y", "a b c")]
    assert [question.id for question in questions] == ["1", "3"]
    assert "1 of the records read had over 3 words of gold and were skipped." in notes


@given(st.integers(4, 12), st.integers(0, 40), st.integers(0, 40))
def test_a_window_has_its_full_width_and_keeps_the_answer(width, before, after):
    gold = " ".join([*(f"b{n}" for n in range(before)), "Ada Byron", *["a"] * after])
    other = " ".join(f"d{n}" for n in range(30))
    row = {"question": "Who?", "answer": "Ada Byron", "gold": gold, "distractors": [other]}
    (question,) = QuestionFile(RecordFile([row], window=width))
    assert "Ada Byron" in question.gold.text
    assert question.gold.text in gold
    assert len(question.gold.text.split()) == min(width, before + 2 + after)
    assert question.distractors[0].text.split() == other.split()[:width]


def test_a_question_whose_answer_no_window_holds_is_skipped_and_counted():
    rows = [
        RECORD | {"question": "Who else?", "gold": "It was done by her, and by nobody else."},
        RECORD,
    ]
    file = QuestionFile(RecordFile(rows, window=4))
    assert [question.gold.text for question in file] == ["Zoë did."]
    assert file.notes() == [
        "1 of the records read had no answer within 4 words of a gold passage and were skipped."
    ]


@given(st.lists(st.lists(st.sampled_from("abcde"), min_size=1), min_size=1, max_size=8))
def test_bm25_equals_its_formula(texts):
    average = sum(map(len, texts)) / len(texts)

    def score(words, term):
        holders, count = sum(term in text for text in texts), words.count(term)
        rarity = math.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
        return rarity * count * 2.5 / (count + 1.5 * (0.25 + 0.75 * len(words) / average))

    expected = [sum(score(words, term) for term in "abz") for words in texts]
    index = BM25([" ".join(t) for t in texts])
    assert index.scores("A, b z?", range(len(texts))) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_bm25s_ranking_is_that_of_scoring_every_text(seed):
    random = np.random.default_rng(seed)
    texts = [" ".join(map(str, random.zipf(1.5, random.integers(1, 6)))) for _ in range(2100)]
    index = BM25(texts)
    for query in (*texts[:10], "1 2 1", "absent"):
        scores = index.scores(query, range(2100))
        assert list(index.ranking(query)) == sorted(enumerate(scores), key=lambda pair: -pair[1])


def test_an_answer_that_is_inside_every_passage_still_gets_distractors(read):
    golds = ["S is sulfur", "Cats sleep", "Stars shine", "S comes last", "Owls"]
    rows = [{"question": f"q{n}", "answer": "S", "gold": gold} for n, gold in enumerate(golds)]
    questions, _ = read(rows, items=3)
    assert [d.text for d in questions[0].distractors] == ["Cats sleep", "Stars shine"]


def test_chinese_gets_near_distractors_that_hold_no_answer(read):
    golds = ["中国的首都是北京。", "猫喜欢睡觉。", "北京是首都，人口很多。", "法国的首都是巴黎。"]
    rows = [{"question": "中国的首都是哪里？", "answer": "北京", "gold": gold} for gold in golds]
    questions, _ = read(rows, items=2)
    assert questions[0].distractors == (Document("法国的首都是巴黎。"),)


@pytest.mark.parametrize("copy", ["Zoë did.", " zoe\u0308  DID", "So. Zoë did. It was late."])
def test_a_gold_passage_among_the_distractors_appears_once(read, copy):
    others = [{"title": "Other", "text": copy}, "Zoë left.", "No."]
    [question], notes = read([RECORD | {"distractors": others}])
    assert [d.text for d in question.documents(1)] == ["Zoë did.", "Zoë left.", "No."]
    assert notes == [
        "1 of the records read had the gold passage among the distractors too; it appears once.",
        "1 of the records read had distractors that hold the answer, which were kept.",
    ]
    second = {"question": "Why?", "answer": "rain", "gold": "Rain.", "distractors": list("bcd")}
    questions, _ = read([RECORD | {"distractors": others}, second])
    assert [d.text for d in questions[0].distractors] == ["Zoë left.", "No.", "Rain."]


def test_a_repeated_question_counts_once(read):
    rows = [RECORD | {"question": "WHO" + " " * n, "distractors": [f"{n}"]} for n in range(30)]
    questions, notes = read([*rows, RECORD | {"gold": "Zoë came."}, RECORD | {"question": "Who+"}])
    assert [question.id for question in questions] == ["1", "31", "32"]
    assert notes[0].startswith("29 of the records read repeated an earlier question")


def test_test_questions_that_share_their_gold_with_another_split_are_counted():
    asked = {split: [] for split in ("train", "search", "test")}
    for text in map("Who is {}?".format, range(40)):
        asked[split_of(text)].append(RECORD | {"question": text})
    own = asked["test"][2] | {"gold": "Zoë came."}
    file = QuestionFile([*asked["test"][:2], own, asked["train"][0]])
    assert [question.id for question in file.of_split("test")] == ["1", "2", "3"]
    assert file.notes()[0].startswith("2 of the records read are test questions that share a gold")
    assert (len(list(file.of_split("train"))), file.notes()) == (1, [])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"question": "q", ', "line 2: not valid JSON"),
        ("3", "line 2: expected an object"),
        ('{"qestion": "q"}', "line 2: 'question' is missing; is it 'qestion'"),
        (json.dumps(RECORD | {"answers": []}), "line 2: the list of answers is empty"),
        (json.dumps(RECORD | {"gold": " "}), "line 2: the passage in 'gold' must be text"),
        (json.dumps(RECORD | {"gold": "\ud800"}), "line 2: .* surrogate"),
        (json.dumps(RECORD | {"distractors": "x"}), "line 2: 'distractors' must be a list"),
        (json.dumps(RECORD).replace("distractors", "distracters"), "line 2: unknown field"),
        (json.dumps(RECORD | {"ctxs": [{"id": "t"}]}), "line 2: the 'text' in 'ctxs' is missing"),
        ('{"ordered_kv_records": [["a", "1"]], "key": "b", "value": "1"}', "line 2: the key 'b'"),
        ('{"a": ' + "[" * 100_000, "line 2: nested too deeply"),
    ],
    ids=range(11),
)
def test_a_bad_row_is_named_by_file_line_and_cause(read, second, message):
    with pytest.raises(InputError, match=f"questions.jsonl, {message}"):
        read(json.dumps(RECORD) + "\n" + second + "\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no question"),
        (gzip.compress(json.dumps(RECORD).encode(), mtime=0)[:-9], "cut short"),
        (b'{"question": "\x81"}', "not UTF-8"),
    ],
)
def test_a_bad_file_is_named(read, content, message):
    with pytest.raises(InputError, match=f"questions.jsonl.*{message}"):
        read(content)
