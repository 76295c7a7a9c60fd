"""The HTTP backend against a real `transformers serve`, and its failures against a mock."""

import json
import re
import sys
import threading
import time
from email.utils import formatdate
from pathlib import Path

import pytest

from posbias.cli.main import main
from posbias.errors import InputError
from posbias.models.decoding import Decoding, UntilAnswered
from posbias.models.http_backend import NO_PENALTY_FIELDS, HttpBackend
from posbias.models.http_client import ATTEMPTS, Server

KEY = "made-up-key-123"
GOOD = 200, {"choices": [{"text": "\n yes\nmore", "finish_reason": "length"}]}


def generate(url, prompts=("p",), **options):
    backend = HttpBackend(Server(url, **options), "m", chat=False)
    return list(backend.generate(prompts, Decoding(5, ("\n",))))


def responses(folder):
    lines = Path(folder, "samples.jsonl").read_text().splitlines()
    return [json.loads(line)["response"] for line in lines]


@pytest.mark.extra("vllm")  # which brings what `transformers serve` needs
def test_a_real_server_gives_the_local_answers(saved, serving, command):
    model = saved()
    url = serving(Path(sys.executable).with_name("transformers"), "serve", model, "--device", "cpu")
    probe = ["probe", "--model", model, "--task", "kv", "--items", "2", "--limit", "2"]
    for form in ("--chat", "--no-chat"):
        for out, more in (("local", []), ("served", ["--url", url, "--concurrency", "2"])):
            code, output = command(main, *probe, form, "--max-new-tokens", "4", "--out", out, *more)
            assert code == 0, output
        assert responses("served") == responses("local")
        assert len(set(responses("local"))) > 1


def test_passing_failures_are_tried_again(mock):
    url, seen = mock(lambda number, _: [(429, {}), (503, {}), GOOD][number - 1])
    (done,) = generate(url, key_variable="OPENAI_API_KEY")
    assert (done.text, done.ran_out, len(seen)) == ("\n yes\n", False, 3)
    assert seen[0][0] == f"Bearer {KEY}" and seen[0][1]["temperature"] == 0


@pytest.mark.parametrize(
    ("reply", "requests", "message"),
    [
        ((500, "broken"), ATTEMPTS, "status 500.*broken.*after 5 attempts"),
        ((401, f"bad key {KEY}"), 1, r"bad key \[key\].*set the key in \$OPENAI_API_KEY"),
        ((400, "too long"), 1, "1 prompts do not fit: status 400.*too long"),
        ((400, "no credit"), 20, "status 400.*no credit"),
        ((429, "", ("Retry-After", "7200")), 1, "a pause of 120 minutes"),
        ((307, ""), 1, "status 307"),
        ((200, {"choices": []}), 10, "holds no completion"),
        ((200, "<html>A gateway's page</html>"), 20, "not an OpenAI completion"),
        ((400, "Please pass a valid API key"), 1, r"set the key in \$OPENAI_API_KEY"),
    ],
)
def test_a_failure_is_named_after_a_bounded_number_of_requests(mock, reply, requests, message):
    url, seen = mock(lambda *_: reply)
    with pytest.raises(InputError, match=message):
        generate(url, key_variable="OPENAI_API_KEY")
    assert len(seen) == requests


def test_silence_ends_at_the_time_out(mock):
    url, _ = mock(lambda *_: time.sleep(1) or GOOD)
    with pytest.raises(InputError, match=r"no reply in 0.05 seconds, after 5 attempts"):
        generate(url, timeout=0.05)


def test_requests_overlap_up_to_the_limit(mock):
    meeting, under_way, most = threading.Barrier(3, timeout=20), [], []

    def reply(number, body):
        under_way.append(number)
        meeting.wait()
        most.append(len(under_way))
        meeting.wait()
        under_way.pop()
        return 200, {"choices": [{"text": body["prompt"], "finish_reason": "stop"}]}

    done = generate(mock(reply)[0], list("abcdef"), concurrency=3)
    assert {each.index: each.text for each in done} == dict(enumerate("abcdef"))
    assert max(most) == 3


def test_a_probe_resumes_after_the_server_fails_and_never_stores_the_key(mock, command):
    def reply(number, body):
        value = re.search(r'": "(\w+)"', body["prompt"])[1]
        found = {"choices": [{"text": f'{value}"', "finish_reason": "stop"}]}
        return (401, KEY) if number == 5 else (200, found)

    url, seen = mock(reply)
    probe = ["probe", "--model", "m", "--task", "kv", "--items", "2", "--limit", "4"]
    probe += ["--url", url, "--concurrency", "1", "--out", "out", "--api-key-env", "OPENAI_API_KEY"]
    code, output = command(main, *probe)
    assert (code, len(responses("out")), KEY in output) == (1, 4, False)
    assert (command(main, *probe)[0], len(seen)) == (0, 9)
    summary = Path("out/summary.csv").read_text()
    assert "1,4,100," in summary and "2,4,0," in summary
    assert not any(KEY in path.read_text() for path in Path("out").iterdir())

    Path("scales.json").write_text('{"scales": [1.5]}')
    code, output = command(main, *probe, "--rope-scales", "scales.json")
    assert code == 1 and "cannot be applied through a server" in output


@pytest.mark.parametrize("url", ["127.0.0.1:1", "http://me:secret@127.0.0.1:1/v1", "http://[/v1"])
def test_a_bad_address_is_refused_without_being_repeated(url):
    with pytest.raises(InputError) as refusal:
        Server(url)
    assert "secret" not in str(refusal.value)


def chat_reply(content="yes", ending="stop", tokens=None, **more):
    choice = {"message": {"content": content, **more}, "finish_reason": ending}
    return 200, {"choices": [choice], "usage": tokens and {"prompt_tokens": tokens}}


def chat(url, prompts=("p",), extra_fields=None, **options):
    server = Server(url, concurrency=1, extra_fields=extra_fields or {})
    backend = HttpBackend(server, "m", chat=True, **options)
    return list(backend.generate(prompts, UntilAnswered(5, ("\n",)))), backend.notes


def prompt_of(body):
    return body["messages"][-1]["content"]


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_followed(mock, pauses, form):
    header = "100.5" if form == "seconds" else formatdate(time.time() + 101, usegmt=True)
    generate(mock(lambda n, _: (429, {}, ("Retry-After", header)) if n == 1 else GOOD)[0])
    assert pauses == [100.5 if form == "seconds" else pytest.approx(100, abs=20)]


def test_fields_that_a_server_rejects_are_given_up_once_and_sampling_is_noted(mock):
    def reply(_, body):
        unknown = set(body) - {"model", "messages", "max_completion_tokens"}
        return (400, f"Unsupported parameter: '{min(unknown)}'") if unknown else chat_reply()

    url, seen = mock(reply)
    done, notes = chat(url, "abc")
    assert [each.text for each in done] == ["yes"] * 3 and "not greedy" in notes[0]
    assert len(seen) == 5 + 3 and seen[-1][1]["max_completion_tokens"] == 5


def test_a_checkpoints_penalty_is_switched_off_unless_the_server_is_strict(mock):
    url, seen = mock(lambda *_: chat_reply())
    assert chat(url)[1] == [] and seen[0][1]["repetition_penalty"] == 1
    url, seen = mock(lambda _, body: (400, "bad") if "repeat_penalty" in body else chat_reply())
    assert chat(url)[1] == [NO_PENALTY_FIELDS] and seen[-1][1]["temperature"] == 0


@pytest.mark.parametrize(
    "refusal",
    [
        (400, {"error": {"code": "content_filter"}}),
        (403, "We will not."),
        (400, "No, whatever your temperature"),
        chat_reply("half of a", "content_filter"),
        chat_reply(None, refusal="I cannot help with that."),
    ],
)
def test_a_refused_prompt_does_not_block_the_others(mock, refusal):
    url, seen = mock(lambda _, body: refusal if prompt_of(body) in "ac" else chat_reply())
    done, _ = chat(url, "abcd")
    assert [(each.text, each.refused) for each in done] == [("", True), ("yes", False)] * 2
    assert seen[-1][1]["temperature"] == 0


def test_a_prompt_that_is_too_long_is_an_error_after_the_others_are_answered(mock):
    too_long = 400, "'max_tokens' is too large: this model's maximum context length is 9"
    url, _ = mock(lambda _, body: too_long if body["prompt"] == "a" else GOOD)
    done, backend = [], HttpBackend(Server(url, concurrency=1), "m", chat=False)
    with pytest.raises(InputError, match="maximum context length"):
        done.extend(backend.generate("abc", Decoding(5)))
    assert [each.index for each in done] == [1, 2]


SERVERS = {
    "cuts to its limit": lambda words: min(words, 256),
    "cuts to half of it": lambda words: words if words <= 256 else 128,
}


@pytest.mark.parametrize("kind", SERVERS)
def test_a_server_that_truncates_is_refused_before_such_an_answer_is_given(mock, kind):
    url, seen = mock(lambda _, body: chat_reply(tokens=SERVERS[kind](len(prompt_of(body).split()))))
    assert len(chat(url, ["word " * 100] * 20 + ["word " * 250])[0]) == 21
    assert len(seen) == 21 + 2
    for prompts in (["word " * 257], ["word " * 250, "word " * 3000]):
        with pytest.raises(InputError, match="the server truncates prompts"):
            chat(url, prompts)


@pytest.mark.parametrize(
    ("reply", "text", "reasoning"),
    [
        (chat_reply("Rome\nor", reasoning_content="Hm\n"), "Rome\n", "Hm\n"),
        (chat_reply(None, "length", reasoning="Hm"), "", "Hm"),
        (chat_reply([{"thinking": [{"text": "Hm"}]}, {"text": "Rome"}]), "Rome", "Hm"),
        (chat_reply("Hm\n</think>\n\nRome\nor"), "Hm\n</think>\n\nRome\n", ""),
        (chat_reply("Rome \ud83d", reasoning="\udc00"), "Rome \ufffd", "\ufffd"),
    ],
)
def test_reasoning_is_kept_and_half_a_character_is_replaced(mock, reply, text, reasoning):
    (done,), _ = chat(mock(lambda *_: reply)[0])
    assert (done.text, done.reasoning, done.ran_out) == (text, reasoning, not text)


def test_a_system_prompt_template_arguments_and_extra_fields_reach_the_server(mock):
    url, seen = mock(lambda *_: chat_reply())
    extra = {"reasoning_effort": "low", "temperature": 0.5, "frequency_penalty": None}
    _, notes = chat(url, extra_fields=extra, system="Be brief.", template_arguments={"a": False})
    ((_, body),) = seen
    assert body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert (body["chat_template_kwargs"], body["reasoning_effort"]) == ({"a": False}, "low")
    assert "frequency_penalty" not in body and "not greedy" in notes[0]
    assert Server(url).identity == [url] != Server(url, extra_fields=extra).identity
