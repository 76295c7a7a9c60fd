"""What a server refused, or never answered, neither outlasts its mending nor passes a gate."""

import re

import pytest

import position_bias
from posbias.errors import InputError

FILTERED = 400, {"error": {"code": "content_filter"}}


def answered(body):
    key = re.search(r'Key: "(\w+)"', body["prompt"])[1]
    value = re.search(rf'"{key}": "(\w+)"', body["prompt"])[1]
    return 200, {"choices": [{"text": value, "finish_reason": "stop"}], "model": "m"}


def test_a_votes_refused_calls_are_asked_again_and_their_note_goes(mock, tmp_path):
    def reply(number, body):
        if not is_mended and number % 4 == 0:
            return FILTERED
        prompts.add(body["prompt"])
        return answered(body)

    def compare():
        options = {"items": 4, "limit": 6, "methods": ["vote"], "concurrency": 1}
        return position_bias.compare("m", url=url, out=tmp_path / "out", **options)

    is_mended = False
    prompts = set()
    url, seen = mock(reply)
    assert "refused" in compare().text
    refusals = len(seen) // 4
    is_mended = True
    report = compare()
    assert prompts == {body["prompt"] for _, body in seen}
    assert "refused" not in report.text
    assert report.usage.requests == len(seen) - refusals


def test_a_gate_fails_if_the_server_is_down_or_refuses_many_prompts(mock, tmp_path):
    def probe(reply, **options):
        replies[:] = [reply]
        return position_bias.probe("m", url=url, items=3, limit=20, **options)

    replies = []
    url, _ = mock(lambda number, body: replies[0](number, body))
    stored = {"out": tmp_path / "out", "min_accuracy": 90}
    assert probe(lambda _, body: answered(body), **stored).passed
    with pytest.raises(InputError, match="status 503"):
        probe(lambda *_: (503, ""), **stored)
    (stored["out"] / "report.html").unlink()  # as after a kill, with every answer stored
    assert not probe(lambda *_: (503, ""), **stored).passed
    assert not probe(lambda n, body: FILTERED if n % 2 else answered(body), max_gap=100).passed
