"""Downloads, against a server of the test's own on loopback."""

import gzip
import hashlib
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from posbias.errors import InputError
from posbias.tasks.reading.question_file import QuestionFile
from posbias.tasks.sources import SOURCES, DataSet, fingerprint, locate

CONTENT = b"some records\n" * 100
SUM = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(404 if self.path == "/gone" else 200)
        if self.path == "/dropped":
            self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(CONTENT if self.path == "/whole" else CONTENT[:100])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def offer(monkeypatch, tmp_path):
    monkeypatch.setenv("POSBIAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = 0
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def offer(route, sha256=SUM):
            url = f"http://127.0.0.1:{server.server_port}/{route}"
            monkeypatch.setitem(SOURCES, "set", DataSet("folder/set.jsonl", url, sha256))
            return server

        yield offer
        server.shutdown()


def test_a_download_happens_once_and_a_damaged_copy_is_replaced(offer):
    server = offer("whole")
    assert locate("set", None).read_bytes() == locate("set", None).read_bytes() == CONTENT
    assert server.requests == 1
    locate("set", None).write_bytes(b"damaged")
    assert locate("set", None).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("route", "sha256", "cause"),
    [("short", SUM, "checksum"), ("gone", SUM, "cannot download"), ("dropped", None, "cannot")],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(
    offer, tmp_path, route, sha256, cause
):
    offer(route, sha256)
    with pytest.raises(InputError, match=f"{cause}.*put it at folder/set.jsonl"):
        locate("set", None)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_users_copy_comes_first_and_is_fingerprinted_by_content(offer, tmp_path):
    server = offer("whole")
    (own := tmp_path / "folder" / "set.jsonl").parent.mkdir()
    own.write_bytes(CONTENT)
    assert locate("set", tmp_path) == own
    assert fingerprint("set", tmp_path) == fingerprint("set", None)
    own.write_bytes(b"edited")
    assert fingerprint("set", tmp_path) != fingerprint("set", None)
    assert server.requests == 0


@pytest.mark.parametrize(("name", "upstream"), [("tqa", "trivia"), ("webq", "webquestions")])
def test_dprs_own_development_files_are_found_and_read_under_either_name(tmp_path, name, upstream):
    file = f"biencoder-{upstream}-dev.json.gz"
    url = f"https://dl.fbaipublicfiles.com/dpr/data/retriever/{file}"
    assert fingerprint(f"dpr-{name}-dev", None) == url

    def row(positives):
        negatives = [{"title": "Other", "text": f"Passage {n}.", "score": 1} for n in range(30)]
        contexts = {"positive_ctxs": positives, "hard_negative_ctxs": negatives}
        return {"question": "Who wrote it?", "answers": ["Ada"], "negative_ctxs": [], **contexts}

    # One indented array, in which some questions have no positive passage.
    rows = [row([]), row([{"title": "Notes", "text": "Ada wrote it.", "score": 9}])]
    (folder := tmp_path / "dpr" / name).mkdir(parents=True)
    for saved_as in (file, "dev.jsonl.gz"):
        (folder / saved_as).write_bytes(gzip.compress(json.dumps(rows, indent=4).encode()))
        assert locate(f"dpr-{name}-dev", tmp_path) == folder / saved_as
        (question,) = QuestionFile(folder / saved_as, items=20)
        assert question.gold.title == "Notes" and len(question.distractors) == 19
