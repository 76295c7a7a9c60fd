"""Which servers get $OPENAI_API_KEY. No request leaves this machine."""

import json
from functools import partial
from pathlib import Path

import httpx2
import pytest

import position_bias
from posbias.errors import InputError
from posbias.models.decoding import Decoding
from posbias.models.http_backend import HttpBackend
from posbias.models.http_client import Server
from position_bias.cli import main

KEY = "made-up-key-123"
REPLY = {"choices": [{"text": "yes", "finish_reason": "stop"}]}
LISTS = ("--task", "kv", "--items", "2", "--limit", "2")
COMMANDS = {
    "probe": ("probe", *LISTS),
    "compare": ("compare", *LISTS, "--methods", "repeat-question"),
    "paraphrase": ("where-is-answer", "paraphrase", "--documents", "documents.jsonl"),
}


@pytest.fixture
def header_sent(monkeypatch):
    """Ask an address through a transport that opens no socket, and give its Authorization."""
    headers = []

    def answer(request):
        headers.append(request.headers.get("Authorization"))
        return httpx2.Response(200, json=REPLY)

    offline = partial(httpx2.Client, transport=httpx2.MockTransport(answer), trust_env=False)
    monkeypatch.setattr(httpx2, "Client", offline)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OTHER_KEY", "other")

    def ask(url, **options):
        list(HttpBackend(Server(url, **options), "m", chat=False).generate(["p"], Decoding(1)))
        return headers.pop()

    return ask


@pytest.mark.parametrize(
    "url",
    ["https://api.openai.com/v1", "https://API.OpenAI.com:443/v1/", "https://eu.api.openai.com/v1"],
)
def test_openai_gets_its_key_unless_another_is_named(header_sent, url):
    assert header_sent(url) == f"Bearer {KEY}"
    assert header_sent(url, key_variable="OTHER_KEY") == "Bearer other"


@pytest.mark.parametrize(
    "url",
    [
        "http://api.openai.com/v1",
        "https://api.openai.com:8443/v1",
        "https://api.openai.com.example/v1",
        "https://gateway.example/api.openai.com/v1",
        "http://127.0.0.1:8000/v1",
    ],
)
def test_any_other_address_gets_it_only_by_name(header_sent, url):
    assert header_sent(url) is None
    assert header_sent(url, key_variable="OPENAI_API_KEY") == f"Bearer {KEY}"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_sends_no_key_and_says_what_to_pass(mock, command, name):
    url, seen = mock(lambda *_: (401, "who are you?"))
    Path("documents.jsonl").write_text(json.dumps({"title": "Ada", "text": "Ada wrote notes."}))
    line = [*COMMANDS[name], "--model", "m", "--url", url, "--concurrency", "1", "--out", "out"]

    code, output = command(main, *line)
    assert code == 1 and "pass --api-key-env NAME" in output
    assert {header for header, _ in seen} == {None}

    code, output = command(main, *line, "--api-key-env", "OPENAI_API_KEY")
    assert code == 1 and "set the key in $OPENAI_API_KEY" in output
    assert seen[-1][0] == f"Bearer {KEY}"


@pytest.mark.parametrize("call", [position_bias.probe, position_bias.compare])
def test_python_sends_no_key_and_says_what_to_pass(mock, call):
    url, seen = mock(lambda *_: (401, "who are you?"))
    options = {"url": url, "items": 2, "limit": 2, "concurrency": 1}
    with pytest.raises(InputError, match="api_key_env="):
        call("m", **options)
    assert {header for header, _ in seen} == {None}
    with pytest.raises(InputError, match="status 401"):
        call("m", api_key_env="OPENAI_API_KEY", **options)
    assert seen[-1][0] == f"Bearer {KEY}"


def test_a_key_in_place_of_its_variable_is_refused_without_being_repeated():
    with pytest.raises(InputError, match="the name of a variable") as refusal:
        Server("http://127.0.0.1:8000/v1", key_variable=KEY)
    assert KEY not in str(refusal.value)
