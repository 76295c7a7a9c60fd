"""What retrieval tools and public sets write reads with no option, however it was saved."""

import json

import pandas as pd
import pytest

from posbias.errors import InputError
from posbias.tasks.questions import Document
from posbias.tasks.reading.question_file import QuestionFile


def case(n):
    """A question, its answer, and four passages, of which the third holds the answer."""
    texts = [f'Mill {n}, part {k}: "closed", it\'s said.' for k in "wxyz"]
    texts[2] = f"Mill {n} was built by Zoë{n}."
    return f"Who built mill {n}?", f"Zoë{n}", texts


def contexts(texts, **more):
    return [
        {"title": "T", "text": t} | {k: n == v for k, v in more.items()}
        for n, t in enumerate(texts)
    ]


def pages(texts):
    return [{"page_content": text, "metadata": {"title": "T", "score": 0.5}} for text in texts]


LOGS = {
    "ragas": lambda q, a, t: {
        "user_input": q,
        "retrieved_contexts": t,
        "reference_contexts": [t[2]],
        "response": "wrong",
        "reference": a,
    },
    "ragas 0.1": lambda q, a, t: {
        "question": q,
        "contexts": t,
        "answer": "wrong",
        "ground_truth": a,
        "context_precision": 0.5,
    },
    "deepeval": lambda q, a, t: {
        "input": q,
        "actual_output": "wrong",
        "expected_output": a,
        "retrieval_context": t,
        "context": None,
    },
    "deepeval joined": lambda q, a, t: {
        "input": q,
        "expected_output": a,
        "retrieval_context": "|".join(t),
        "context": t[2],
    },
    "langchain": lambda q, a, t: {"input": q, "context": pages(t), "answer": a},
    "langchain serialised": lambda q, a, t: {
        "query": q,
        "result": "wrong",
        "source_documents": [{"lc": 1, "kwargs": page} for page in pages(t)],
        "reference": a,
    },
    "llamaindex": lambda q, a, t: {
        "query": q,
        "reference_answer": a,
        "source_nodes": [{"node": {"text": x, "metadata": {"title": "T"}}, "score": 1} for x in t],
    },
    "flashrag": lambda q, a, t: {
        "question": q,
        "golden_answers": [a],
        "output": {"retrieval_result": [{"id": "1", "contents": f'"T"\n{x}'} for x in t]},
    },
    "dpr": lambda q, a, t: {"question": q, "answers": [a], "ctxs": contexts(t, has_answer=2)},
}
SETS = {
    "helmet": lambda q, a, t: {
        "question": q,
        "answers": [a],
        "positive_ctxs": contexts(t[2:3]),
        "ctxs": contexts(t),
    },
    "musique": lambda q, a, t: {
        "question": q,
        "answer": a,
        "answer_aliases": [],
        "answerable": True,
        "paragraphs": [
            {"idx": n, "title": "T", "paragraph_text": x, "is_supporting": n == 2}
            for n, x in enumerate(t)
        ],
    },
    "hotpotqa": lambda q, a, t: {
        "question": q,
        "answer": a,
        "context": {"title": list("WXTZ"), "sentences": [[x] for x in t]},
        "supporting_facts": {"title": ["T"], "sent_id": [0]},
    },
}


def after_parquet(frame, path):
    frame.to_parquet(path)
    return pd.read_parquet(path)  # which holds NumPy's arrays in place of lists


SAVERS = [
    lambda frame, path: frame.to_json(path, orient="records", lines=True),
    *(
        lambda frame, path, orient=orient: frame.to_json(path, orient=orient)
        for orient in ("records", "columns", "index", "table")
    ),
    lambda frame, path: path.write_text(json.dumps(frame.to_dict("list"), indent=1)),
    lambda frame, path: path.write_text(json.dumps({"data": frame.to_dict("records")})),
    lambda frame, path: frame.to_csv(path),
    lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    lambda frame, path: frame.to_parquet(path),
    lambda frame, path: after_parquet(frame, path).to_csv(path),
    lambda frame, path: pd.json_normalize(frame.to_dict("records")).to_csv(path),
    lambda frame, path: pd.json_normalize(frame.to_dict("records")).to_parquet(path),
]


@pytest.mark.parametrize("tool", LOGS | SETS)
def test_every_tool_reads_alike_however_pandas_saves_it(tmp_path, tool):
    records = [(LOGS | SETS)[tool](*case(n)) for n in range(3)]
    questions = list(QuestionFile(records))
    assert len(questions) == 3
    for n, question in enumerate(questions):
        text, answer, texts = case(n)
        assert (question.text, question.answers) == (text, (answer,))
        assert [d.text for d in question.documents(3)] == texts
        assert question.gold.title == ("" if tool.startswith(("ragas", "deepeval")) else "T")
        assert question.as_retrieved() == (question.documents(3) if tool in LOGS else None)
    for number, save in enumerate(SAVERS):
        save(pd.DataFrame(records), path := tmp_path / str(number))
        assert list(QuestionFile(path)) == questions, number


def test_langchains_documents_as_python_prints_them(tmp_path):
    text, answer, texts = case(0)
    printed = ", ".join(f"Document(metadata={{'page': 3}}, page_content={t!r})" for t in texts)
    for context in (f"[{printed}]", [f"page_content='{t}' metadata={{}}" for t in texts]):
        frame = pd.DataFrame([{"input": text, "context": context, "answer": answer}])
        frame.to_csv(path := tmp_path / "log.csv")
        [question] = QuestionFile(path)
        assert question.as_retrieved() == list(map(Document, texts))


def test_squad_reads_as_its_own_file_and_as_on_the_hub(tmp_path):
    cases = [(q, a, texts[2]) for q, a, texts in map(case, range(3))]
    hub = [
        {"title": "T", "context": c, "question": q, "answers": {"text": [a]}} for q, a, c in cases
    ]
    hub.append(hub[0] | {"question": "Why?", "answers": {"text": []}})
    paragraphs = [
        {"context": c, "qas": [{"question": q, "answers": [{"text": a, "answer_start": 0}] * 2}]}
        for q, a, c in cases
    ]
    paragraphs[2]["qas"].append({"question": "Why?", "answers": [], "is_impossible": True})
    whole = {"version": "v2.0", "data": [{"title": "T", "paragraphs": paragraphs}]}
    (path := tmp_path / "dev.json").write_text(json.dumps(whole))
    questions = list(file := QuestionFile(path, 3))
    assert questions == list(QuestionFile(hub, 3))
    assert [(q.text, *q.answers, q.gold.text) for q in questions] == cases
    assert "1 of the records read were marked as unanswerable and were skipped." in file.notes()


def test_references_alone_are_gold_passages_and_no_log(tmp_path):
    examples = [
        {"query": q, "reference_answer": a, "reference_contexts": t[2:3]}
        for q, a, t in map(case, range(2))
    ]
    (path := tmp_path / "rag_dataset.json").write_text(json.dumps({"examples": examples}))
    first, second = QuestionFile(path, 2)
    assert (first.documents(1), first.as_retrieved()) == ([first.gold, second.gold], None)


def log(*texts, answer="Ann", **more):
    return {"user_input": " ".join(texts), "retrieved_contexts": texts, "reference": answer} | more


def shown(documents):
    return "|".join(document.text for document in documents)


def test_records_where_no_passage_or_several_hold_the_answer_are_counted():
    rows = [log("b", "Ann 1", "c", "Ann 2"), log("b", "Anna", "c", "d"), log("b", "c", "d", "Ann")]
    rows += [log("Ann 1", "Ann 2", "Ann 3", "Ann 4"), log("b", "no", "c", "d", answer="No")]
    several, one = file = QuestionFile(rows)
    assert shown(several.as_retrieved()) == "b|Ann 1|c|Ann 2"
    assert shown(several.documents(4)) == "b|c|Ann 1|Ann 2"
    assert shown(several.documents(1, apart=True)) == "Ann 1|b|Ann 2|c"
    assert shown(one.documents(1)) == "Ann|b|c|d"
    assert [note.replace(" of the records read had", "") for note in file.notes()] == [
        "2 several passages that hold the answer; all count as gold.",
        "2 no passage that is marked as gold or holds the answer, and were skipped.",
        "1 no gold marked, and one passage that holds the answer.",
        "1 gold in every place and were skipped.",
    ]


@pytest.mark.parametrize(
    ("items", "expected"), [(2, "b|Ann 1"), (4, "b|c|Ann 1|d"), (6, "b|c|Ann 1|d|Ann 2|e")]
)
def test_the_retrievers_order_survives_cutting_and_filling(items, expected):
    rows = [log("b", "c", "Ann 1", "d", "Ann 2"), log("Ann", "e")]
    question = next(iter(QuestionFile(rows, items)))
    assert shown(question.as_retrieved()) == expected


def test_a_reference_passage_is_found_in_other_chunks_and_outranks_the_answer():
    row = log("Ann is here.", "First. She built it. Last.", reference_contexts=["She built it."])
    [question] = QuestionFile([row])
    assert (question.golds, question.ranks) == ((Document("First. She built it. Last."),), (2,))


def test_hops_keep_the_order_of_the_reasoning():
    context = [[title, [f"On {title}."]] for title in "wxyz"]
    row = {"question": "q", "answer": "a", "context": context}
    [question] = QuestionFile([row | {"supporting_facts": [["z", 0], ["x", 0]]}])
    assert [d.title for d in question.documents(1)] == list("zxwy")


@pytest.mark.parametrize(
    "row",
    [
        {"user_input": "q", "retrieved_contexts": ["x", "y"], "response": "x"},
        {"question": "q", "contexts": ["x", "y"], "answer": "x", "ground_truth": None},
        {"input": "q", "retrieval_context": ["x", "y"], "actual_output": "x"},
    ],
)
def test_a_systems_own_reply_is_no_reference(row):
    with pytest.raises(InputError, match=r"had no reference answer.*--column answers="):
        QuestionFile([row])


def test_the_report_warns_where_the_answer_may_be_the_systems_reply():
    rows = [LOGS["langchain"](*case(0)) | {"label": "built"}]
    for columns, warned in [((), True), ((("answers", "label"),), False)]:
        assert len(list(file := QuestionFile(rows, columns=columns))) == 1
        assert any("your system's own reply" in note for note in file.notes()) == warned


def test_a_gold_field_may_stand_beside_a_list_or_other_fields():
    row = {"question": "q", "answer": "a", "gold": "g", "answerable": "yes"}
    [apart] = QuestionFile([row | {"passages": ["x", "y"]}])
    assert (shown(apart.documents(1)), apart.as_retrieved()) == ("g|x|y", None)
    [among] = QuestionFile([row | {"passages": ["x", "g"]}, row | {"gold": "h", "passages": ["x"]}])
    assert shown(among.as_retrieved()) == "x|g"
    rows = [row | {"gold": gold, "documents": 3, "reference": "a book"} for gold in "gh"]
    assert [(q.answers, shown(q.documents(1))) for q in QuestionFile(rows, 2)] == [
        (("a",), "g|h"),
        (("a",), "h|g"),
    ]


def test_a_log_with_no_usable_record_says_why():
    with pytest.raises(InputError, match=r"holds no question.* 1 of .* no passage that is marked"):
        QuestionFile([log("b", "c")])


@pytest.mark.parametrize("passages", ["trace.hits.doc.body", "trace.hits[].doc.body"])
def test_columns_reach_nested_fields(tmp_path, passages):
    text, answer, texts = case(0)
    hits = [{"doc": {"body": t}} for t in texts]
    row = {"Request": {"User Query": text}, "labels": [answer, "b"], "trace": {"hits": hits}}
    row |= {"input": "decoy", "reference": "decoy"}
    columns = (("question", "request.user query"), ("answer", "labels[0]"), ("contexts", passages))
    for number, save in enumerate(SAVERS[:2] + SAVERS[6:]):
        save(pd.DataFrame([row]), path := tmp_path / str(number))
        [question] = QuestionFile(path, columns=columns)
        assert (question.text, question.answers) == (text, (answer,))
        assert question.as_retrieved() == list(map(Document, texts))


def test_a_reference_outranks_the_systems_reply_beside_a_joined_context():
    row = {"input": "Who?", "context": "Ann did.", "answer": "No idea.", "reference": "Ann"}
    other = {"input": "Why?", "context": "It rained.", "answer": "Rain"}
    assert [q.answers for q in QuestionFile([row, other], 2)] == [("Ann",), ("Rain",)]


def test_a_short_first_record_does_not_cut_the_rest_of_a_log():
    rows = [LOGS["ragas"](*case(n)) for n in range(4)]
    rows[0]["retrieved_contexts"] = rows[0]["retrieved_contexts"][1:3]
    assert [q.ranks for q in QuestionFile(rows)] == [(2,), (3,), (3,), (3,)]
    list(cut := QuestionFile(rows, 2))
    assert "3 of the records read had gold below rank 2" in " ".join(cut.notes())


def test_a_list_of_references_reads_alike_from_a_table(tmp_path):
    row = {"question": "Who?", "contexts": ["Ann did.", "Rain."], "ground_truth": ["Ann", "A. B."]}
    pd.DataFrame([row]).to_csv(tmp_path / "log.csv", index=False)
    assert [q.answers for q in QuestionFile(tmp_path / "log.csv")] == [("Ann", "A. B.")]


@pytest.mark.parametrize("tool", ["langchain", "langchain serialised", "llamaindex", "dpr"])
def test_a_passage_without_text_is_left_out_and_counted(tool):
    question, answer, texts = case(0)
    file = QuestionFile([LOGS[tool](question, answer, [*texts, " "])])
    assert [d.text for d in next(iter(file)).documents(3)] == texts
    assert "had a passage with no text" in " ".join(file.notes())


def test_a_log_whose_passages_have_an_unknown_name_says_how_to_name_them():
    question, answer, texts = case(0)
    log = [{"query": question, "reference": answer, "hits": texts}]
    with pytest.raises(InputError, match=r"list of retrieved passages; .* --column contexts=NAME"):
        list(QuestionFile(log))
    (read,) = QuestionFile(log, columns=(("contexts", "hits"),))
    assert read.gold.text == texts[2]


@pytest.mark.parametrize("gold", ["reference_contexts", "gold"])
def test_a_log_stays_one_if_its_first_record_missed_the_gold(gold):
    cases = map(case, range(6))
    rows = [{"query": q, "reference": a, "contexts": t, gold: [t[2]]} for q, a, t in cases]
    rows[0]["contexts"] = rows[0]["contexts"][:2] if gold == "gold" else None
    assert [question.ranks for question in QuestionFile(rows)] == [(3,)] * 5


def test_a_heading_of_the_reference_context_is_no_gold():
    rows = [LOGS["ragas"](*case(n)) for n in range(2)]
    for row in rows:
        row["reference_contexts"] = [f"Old mills. {row['retrieved_contexts'][2]} It is for sale."]
        row["retrieved_contexts"][:2] = ["Old mills", "Old mills are listed."]
    del rows[1]["retrieved_contexts"][2]
    (question,) = QuestionFile(rows)
    assert (question.golds, len(question.distractors)) == ((Document(case(0)[2][2]),), 3)


@pytest.mark.parametrize(("field", "notes"), [("answers", 0), ("reference", 1), ("answer", 2)])
def test_joined_passages_do_not_pass_for_squad_in_silence(field, notes):
    cases = map(case, range(3))
    file = QuestionFile(
        [{"question": q, field: a, "context": "\n\n".join(t)} for q, a, t in cases], 2
    )
    assert len(list(file)) == 3
    assert sum("'context'" in note or "own reply" in note for note in file.notes()) == notes
