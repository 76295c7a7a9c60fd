"""Files as people have them give the clean file's questions, or a message."""

import csv
import gzip
import io
import json
import re
import tracemalloc
from collections import Counter, deque

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from posbias import text_files
from posbias.errors import InputError
from posbias.experiments.tables.reference import read_reference
from posbias.experiments.tables.scales import load_scale
from posbias.models.scales_file import read_scales
from posbias.tasks.questions import Document
from posbias.tasks.reading.rows import read_rows
from posbias.tasks.reading.schemas import read_questions

ANSWERS = ["007", "1999", "NA", "None", "1.50", "Zoë’s €", "[1]", "=1+1"]
RECORDS = [
    {
        "question": f"Q{n}; or, what?",
        "answer": a,
        "gold": f'It is "{a}".\nSo.',
        "distractors": ["x"],
    }
    for n, a in enumerate(ANSWERS)
]


def table(records=RECORDS, header=None, spell=json.dumps, **dialect):
    text = io.StringIO()
    rows = ([v if isinstance(v, str) else spell(v) for v in r.values()] for r in records)
    csv.writer(text, **dialect).writerows([header or list(records[0]), *rows])
    return text.getvalue()


def as_parquet(records):
    parquet.write_table(pyarrow.Table.from_pylist(records), content := io.BytesIO())
    return content.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(name, content, **columns):
        path = tmp_path_factory.mktemp("files") / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_questions(path, tuple(columns.items()), Counter()))

    return read


FORMS = {
    "q.csv": table(),
    "q.tsv": table(delimiter="\t"),
    "semicolons.csv": table(delimiter=";"),
    "title.csv": "Question\r\nExported on 1 May, by me\r\n\r\n" + table(),
    "excel.csv": "sep=;\r\n" + table(delimiter=";") + ";;;\r\n\r\n",
    "names.csv": table(header=[" Question", "ANSWER ", "Gold", " Distractors "]),
    "pandas.csv": table([{"": str(n)} | r for n, r in enumerate(RECORDS)], spell=repr),
    "joined.csv": table(RECORDS[:3]) + table(RECORDS[3:]),
    "no-suffix": table(),
    "q.json": json.dumps(RECORDS, indent=1, ensure_ascii=False),
    "q.jsonl": "\r\n\r\n".join(json.dumps(r, ensure_ascii=False) for r in RECORDS),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_as_the_clean_file(read, name):
    clean = read("clean.jsonl", "\n".join(map(json.dumps, RECORDS)))
    assert [question.answers for question in clean] == [(answer,) for answer in ANSWERS]
    for encoding in ("utf-8", "utf-8-sig"):
        assert read(name, FORMS[name].encode(encoding)) == clean
        assert read(f"{name}.gz", gzip.compress(FORMS[name].encode(encoding))) == clean


def test_parquet_reads_the_same(read):
    content = as_parquet(RECORDS)
    assert read("q.parquet", content) == read("q", table())
    with pytest.raises(InputError, match="gzipped Parquet file; unpack it"):
        read("q.parquet.gz", gzip.compress(content))
    with pytest.raises(InputError, match="cut short"):
        read("q.parquet", content[:-20])


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1), st.sampled_from(",;\t"))
def test_any_question_survives_a_spreadsheet(read, text, delimiter):
    records = [RECORDS[0] | {"question": f"<{text}>"}]
    assert read("q.csv", table(records, delimiter=delimiter))[0].text == f"<{text}>"


@pytest.mark.parametrize("cell", ['["007", "it\'s"]', "['007', \"it's\"]", "['007' \"it's\"]"])
def test_a_cell_may_hold_a_list(read, cell):
    assert read("q.csv", table([RECORDS[0] | {"answer": cell}]))[0].answers == ("007", "it's")


def test_numbered_and_dotted_columns_are_gathered(read):
    header = "question,answer,Answer 2,gold.title,gold,distractor_1,distractor_2,distractor_3\n"
    [question] = read("q.csv", header + "q,a,b,T,g,one,,three\n")
    assert (question.answers, question.gold) == (("a", "b"), [0])
    assert question.passages == [Document("g", "T"), Document("one"), Document("three")]


@pytest.mark.parametrize(
    "name",
    ["distractor_1_text", "distractors.0.text", "distractors[0].text", "Distractor title 2"],
)
def test_a_column_with_a_part_of_a_passage_is_refused(read, name):
    row = {"question": "q", "answer": "a", "answer_start": "5", "gold": "g", name: "x"}
    with pytest.raises(InputError, match=r"line 2: .* is a part of 'distractors'"):
        read("q.csv", table([row]))


def test_a_column_that_is_not_understood_is_named(read, capsys):
    row = {"question": "q", "answer": "a|b", "gold": "g", "distractor_far": "x"}
    assert read("q.csv", table([row]))[0].answers == ("a|b",)
    warnings = capsys.readouterr().err
    assert "'distractor_far' is not read" in warnings and "read as one answer" in warnings


@pytest.mark.parametrize(
    "answers",
    [
        {"text": ["a", "b", "a"], "answer_start": [0, 1, 2]},
        [{"text": "a", "answer_start": 0}, {"text": "b"}],
        ["a", float("nan"), "b"],
        "('a', 'b')",
        "a | b",
        "[np.str_('a'), np.str_('b')]",
        "{'text': array(['a', 'b'], dtype=object), 'answer_start': array([0, 1], dtype=int32)}",
    ],
)
def test_other_spellings_of_several_answers(read, answers):
    row = {"question": "q", "answers": answers, "gold": "('Heroes') is a song (1977)"}
    for name, content in [("q.csv", table([row], spell=repr)), ("q.json", json.dumps(row))]:
        [question] = read(name, content)
        assert (question.answers, question.passages) == (("a", "b"), [Document(row["gold"])])


@pytest.mark.parametrize("field", ["answer", "gold"])
def test_nan_is_a_missing_value(read, field):
    row = RECORDS[0] | {field: float("nan")}
    for name, content in [("q", json.dumps(row)), ("q", as_parquet([row])), ("q", table([row]))]:
        with pytest.raises(InputError, match=f"'{field}s?' is missing"):
            read(name, content)


def test_whole_numbers_in_a_column_of_floats_are_whole(read):
    rows = [RECORDS[0] | {"answer": 1999.0}, RECORDS[1] | {"answer": 2.5}]
    assert [question.answers for question in read("q", as_parquet(rows))] == [("1999",), ("2.5",)]


@given(
    st.lists(st.sampled_from(['"Heroes" is a song', '"open', '12"', "plain"]), min_size=3),
    st.data(),
)
def test_no_row_of_a_tsv_file_without_quoting_vanishes_in_silence(read, cells, data):
    rows = [[f"q{n}", data.draw(st.sampled_from(cells)), cell] for n, cell in enumerate(cells)]
    lines = ["question\tanswer\tgold", *map("\t".join, rows)]
    try:
        found = read("q.tsv", "\n".join(lines))
    except InputError as error:
        assert re.search(r"line \d+: (a quote|a stray quote|has \d+ fields)", str(error))
        assert any(cell.startswith('"') for row in rows for cell in row)
    else:
        assert [[q.text, *q.answers, q.passages[0].text] for q in found] == rows


@pytest.mark.parametrize(
    ("encoding", "line"), [("utf-16", 1), ("utf-16-le", 1), ("utf-32", 1), ("cp1252", 600_001)]
)
def test_another_encoding_is_refused_with_its_line(tmp_path, encoding, line):
    (path := tmp_path / "t.txt").write_bytes(("a\n" * 600_000 + "€").encode(encoding))
    with pytest.raises(InputError, match=f"t.txt, line {line}: .*not UTF-8 text; save it as UTF-8"):
        text_files.read_text(path)


def test_files_that_were_joined_may_each_have_a_byte_order_mark(read):
    parts = [table(records).encode("utf-8-sig") for records in (RECORDS[:3], RECORDS[3:])]
    assert read("q.csv", b"".join(parts)) == read("q.csv", table())


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_list_is_streamed_across_blocks(tmp_path, monkeypatch, indent):
    records = [{"n": str(n), "é": [True, None, "x" * (n % 50) + "\n"]} for n in range(5000)]
    (path := tmp_path / "q.json").write_text(json.dumps(records, indent=indent))
    monkeypatch.setattr(text_files, "MB", 37)
    assert [row for _, row in read_rows(path)] == records
    tracemalloc.start()
    deque(read_rows(path), 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    path.write_text(text := json.dumps(records[:99], indent=indent).replace('"98"', "98x"))
    line = text[: text.index("98x")].count("\n") + 1
    with pytest.raises(InputError, match=f"not valid JSON: .* of line {line}$"):
        list(read_rows(path))
    path.write_text(json.dumps(records[:99], indent=indent)[:-1])
    with pytest.raises(InputError, match="the list is cut short"):
        list(read_rows(path))


def test_a_scales_file_may_spell_its_version_as_a_float(tmp_path):
    (path := tmp_path / "s.json").write_text('{"format": 1.0, "scales": [1]}')
    assert read_scales(path).scales == (1,)


def test_columns_can_be_mapped_in_any_format(read):
    renamed = [{"The Query": r["question"], **r, "question": "decoy"} for r in RECORDS]
    for name, content in [("q.csv", table(renamed)), ("q.json", json.dumps(renamed))]:
        assert read(name, content, question="the query") == read("q.csv", table())
    with pytest.raises(InputError, match="line 1: no column is named 'query'"):
        read("q.csv", table(renamed), question="Query")
    with pytest.raises(InputError, match="unknown field 'qestion'; did you mean 'question'"):
        read("q.csv", table(renamed), qestion="The Query")


HEADER = b"question,answer,gold\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + b"q,a,g\nq,a,g, and more\n", "line 3: has 4 fields, and the header 3"),
        (HEADER + b'q,a,"two\nlines"\nq,a\n', "line 4: has 2 fields"),
        (HEADER + b'q,a,"open\nq,a,g\n', "line 2: a quote is never closed"),
        (HEADER + b"q,,g\n", "line 2: 'answers' is missing"),
        (HEADER + b"q,['a' b'],g\n", "line 2: 'answer' looks like a list"),
        (HEADER + b"q,a,g\n\n\n\x81,a,g\n", "line 5: not UTF-8 text"),
        (b"question,answer,Answer\n", "line 1: two columns are named 'answer'"),
        (b"q,a,g\n", "line 1: no header"),
        (b'{"question": "a", "question": "b"}', "line 1: the key 'question' is given twice"),
        (b'{"question": "a", "Question": "b"}', "line 1: two fields are named 'question'"),
        (b'{"a": ' + b"[" * 100_000, "line 1: nested too deeply"),
        (b"PK\x03\x04...", "a zip file or a workbook"),
        (HEADER + b"q,\x00,g", "line 2: holds a zero byte"),
    ],
    ids=range(13),
)
def test_what_is_broken_or_ambiguous_is_named(read, content, message):
    with pytest.raises(InputError, match=rf"q\.csv(, |: ){message}"):
        read("q.csv", content)


def test_sizes_past_the_limits_are_refused_without_being_read(read, tmp_path, monkeypatch):
    with (sparse := tmp_path / "huge.jsonl").open("wb") as file:
        file.truncate(text_files.LARGEST_FILE + 1)
    with pytest.raises(InputError, match="larger than the limit of 16,384 MB"):
        next(read_questions(sparse, (), Counter()))
    with pytest.raises(InputError, match="larger than the limit of 16 MB"):
        read_scales(sparse)
    monkeypatch.setattr(text_files, "LONGEST_LINE", text_files.MB)
    with pytest.raises(InputError, match="line 2: larger than the limit of 1 MB"):
        read("q.csv.gz", gzip.compress(HEADER + b"a" * 2 * text_files.MB))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_configs_scales_and_reference_values_get_the_same_care(tmp_path, encoding):
    def saved(name, text):
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
        return tmp_path / name

    assert load_scale(str(saved("own.yaml", "description: Bézier\n"))).description == "Bézier"
    assert read_scales(saved("s.json", '{"scales": [1, 1.5],\n"by": "é"}')).scales == (1, 1.5)
    values = "table,row,column,metric,value,origin\n\nt,Bézier,1,m,1.50,plot\n,,,,,\n"
    [(address, found)] = read_reference(saved("reference.csv", values)).items()
    assert (address, str(found.value)) == (("t", "Bézier", "1", "m"), "1.50")


def test_a_config_with_endless_aliases_or_nesting_ends_in_a_message(tmp_path):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    for text in ("\n".join(["a0: &a0 [x]", *levels]), "a: &a [*a]", "a: " + "[" * 5000):
        (tmp_path / "own.yaml").write_text(text)
        with pytest.raises(InputError, match=r"own\.yaml.*: (unknown key|not valid YAML)"):
            load_scale(str(tmp_path / "own.yaml"))
