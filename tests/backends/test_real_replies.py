"""Replies in the shapes that vLLM, SGLang, OpenRouter, OpenAI and Gemini give, from a mock."""

import re
import signal
import subprocess
import sys
import threading
from random import Random

import pytest

import position_bias
from posbias.errors import InputError
from posbias.models.decoding import Decoding
from posbias.models.http_backend import HttpBackend
from posbias.models.http_client import Server

WHOLE = 200, {"choices": [{"text": "yes", "finish_reason": "stop"}]}


def ending(reason, text="ye", **more):
    return 200, {"choices": [{"text": text, "finish_reason": reason, **more}]}


def gemini_quota(quota, delay):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": delay}]
    return 429, [{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": details}}]


def generate(url, prompts="p"):
    backend = HttpBackend(Server(url, concurrency=1), "m", chat=False)
    return backend.generate(prompts, Decoding(5))


def value_asked(body):
    key = re.search(r'Key: "(\w+)"', body["prompt"])[1]
    return re.search(rf'"{key}": "(\w+)"', body["prompt"])[1]


@pytest.mark.parametrize(
    "broken",
    [
        ending("abort"),
        ending("error", error={"code": 502, "message": "The provider hung up."}),
        ending("insufficient_system_resource"),
        ending(None, ""),
        ending("stop", error={"code": 502, "message": "The provider hung up."}),
        (200, {"choices": []}),
        (200, "<html>A gateway's page</html>"),
        (200, {"error": {"code": 502, "message": "The provider is down."}}),
        (200, {"error": {"code": 429, "message": "Slow down."}}),
        (200, {"error": "upstream"}),
        (524, "A proxy timed out."),
    ],
)
def test_only_a_known_good_finish_is_kept(mock, broken):
    url, seen = mock(lambda number, _: broken if number < 4 else WHOLE)
    assert [(done.text, done.refused) for done in generate(url)] == [("yes", False)]
    assert len(seen) == 4


@pytest.mark.parametrize("reason", ["stop", "STOP", "eos_token", "stop_sequence", "length", None])
def test_a_good_finish_is_asked_once(mock, reason):
    url, seen = mock(lambda *_: ending(reason))
    assert [(done.text, done.ran_out) for done in generate(url)] == [("ye", reason == "length")]
    assert len(seen) == 1


def test_a_perfect_model_stays_perfect_when_replies_are_aborted(mock):
    random = Random(0)

    def reply(_, body):
        return ending("abort", "") if random.random() < 0.3 else ending("stop", value_asked(body))

    result = position_bias.probe("m", url=mock(reply)[0], items=3, limit=20, concurrency=1)
    assert len(result.samples) == 60 and all(sample["guarded"] for sample in result.samples)


def test_a_prompt_that_is_never_finished_fails_after_the_others_and_a_broken_server_at_once(mock):
    url, _ = mock(lambda _, body: ending("abort") if body["prompt"] == "a" else WHOLE)
    done = []
    with pytest.raises(InputError, match=r"1 prompts got no whole reply.*'abort'"):
        done.extend(generate(url, "abc"))
    assert [each.index for each in done] == [1, 2]

    url, seen = mock(lambda *_: ending("abort"))
    with pytest.raises(InputError, match="ends with 'abort'"):
        list(generate(url, "abc"))
    assert len(seen) == 20


def relayed(raw):
    """OpenRouter's own message says nothing of the cause."""
    error = {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}
    return 400, {"error": error}


PASSING = [
    relayed("bad gateway"),
    (200, relayed("")[1]),
    (400, "The moderation service is temporarily down."),
    (400, "The request took too long."),
]
UNEXPLAINED = [
    (400, "Oops."),
    (422, ""),
    (200, {"id": "1", "usage": {"prompt_tokens": 3}}),
    (200, {"choices": None}),
    (200, {"choices": [], "prompt_filter_results": [{"content_filter_results": {}}]}),
    (200, {"choices": [{"index": 0}]}),
]


@pytest.mark.parametrize("failure", PASSING + UNEXPLAINED)
@pytest.mark.parametrize("length", [1, 7])
def test_a_rejection_that_passes_is_no_refusal_and_costs_no_field(mock, failure, length):
    url, seen = mock(lambda number, _: failure if 1 < number <= 1 + length else WHOLE)
    assert [done.text for done in generate(url, "abc")] == ["yes"] * 3
    assert all(body["repetition_penalty"] == 1 for _, body in seen)


def test_a_provider_that_fails_in_the_middle_fakes_no_curve(mock):
    random = Random(0)

    def reply(_, body):
        values = re.findall(r'": "(\w+)"', body["prompt"])
        fails = values[1] == value_asked(body) and random.random() < 0.5
        return relayed("") if fails else ending("stop", value_asked(body))

    result = position_bias.probe("m", url=mock(reply)[0], items=3, limit=20, concurrency=1)
    assert len(result.samples) == 60 and all(sample["guarded"] for sample in result.samples)


@pytest.mark.parametrize("failure", PASSING)
def test_a_failure_of_the_servers_own_is_never_scored(mock, failure):
    url, _ = mock(lambda _, body: failure if body["prompt"] == "b" else WHOLE)
    done = []
    with pytest.raises(InputError, match="1 prompts got no whole reply"):
        done.extend(generate(url, "abc"))
    assert [each.index for each in done] == [0, 2]


@pytest.mark.parametrize("failure", UNEXPLAINED)
def test_a_prompt_that_alone_never_gets_an_answer_is_refused(mock, failure):
    url, _ = mock(lambda _, body: failure if body["prompt"] == "b" else WHOLE)
    assert [done.refused for done in generate(url, "abc")] == [False, True, False]


@pytest.mark.parametrize(
    "blocked",
    [
        (200, {"promptFeedback": {"blockReason": "OTHER"}}),
        relayed("Input data may contain inappropriate content."),
    ],
)
def test_a_refusal_that_names_its_cause_is_asked_once(mock, blocked):
    url, seen = mock(lambda _, body: blocked if body["prompt"] == "a" else WHOLE)
    assert [done.refused for done in generate(url, "ab")] == [True, False] and len(seen) == 2


def test_fields_that_were_given_up_on_a_guess_are_noted(mock):
    vague = 400, {"error": {"message": "Bad request."}}
    url, _ = mock(lambda _, body: vague if "repeat_penalty" in body else WHOLE)
    assert "may penalise repeats" in str(position_bias.probe("m", url=url, limit=2))


def test_a_field_that_a_relays_provider_rejects_is_given_up(mock):
    unknown = relayed("Unknown field: repeat_penalty")
    url, seen = mock(lambda _, body: unknown if "repeat_penalty" in body else WHOLE)
    assert len(list(generate(url, "ab"))) == 2 and len(seen) == 3


@pytest.mark.parametrize(
    "busy",
    [
        (529, {"error": {"type": "overloaded_error"}}),
        (429, {"error": {"message": "Too many requests this minute."}}),
        (503, {"error": {"message": "Loading model"}}),
        (503, {"error": {"message": "Too many requests"}}),
        (498, {"error": {"message": "The tier has no capacity."}}),
    ],
)
def test_a_busy_server_is_waited_out_but_not_for_ever(mock, pauses, busy):
    url, _ = mock(lambda *_: busy if sum(pauses) < 300 else WHOLE)
    assert [done.text for done in generate(url)] == ["yes"]
    pauses.clear()
    with pytest.raises(InputError, match="no answer for 15 minutes"):
        list(generate(mock(lambda *_: busy)[0]))
    assert 900 < sum(pauses) < 1000


def test_a_quota_by_the_minute_may_hold_a_run_up_for_longer_than_that(mock, pauses):
    url, _ = mock(lambda number, _: (429, {}) if number % 7 else WHOLE)
    assert len(list(generate(url, "p" * 20))) == 20 and sum(pauses) == 20 * 63


def test_geminis_delay_is_followed(mock, pauses):
    quota = gemini_quota("GenerateRequestsPerMinutePerProjectPerModel", "37s")
    list(generate(mock(lambda number, _: quota if number == 1 else WHOLE)[0]))
    assert pauses == [37]


@pytest.mark.parametrize(
    "used_up",
    [
        gemini_quota("GenerateRequestsPerDayPerProjectPerModel", "37s"),
        (429, {"error": {"code": "insufficient_quota"}}),
        (429, {"error": {"message": "Rate limit exceeded: free-models-per-day"}}),
    ],
)
def test_a_quota_that_no_wait_restores_stops_at_once(mock, pauses, used_up):
    with pytest.raises(InputError, match="the quota is used up"):
        list(generate(mock(lambda *_: used_up)[0]))
    assert not pauses


def test_a_prompt_above_a_minutes_whole_quota_is_not_waited_for(mock, pauses):
    above = 429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 41000."
    url, seen = mock(lambda _, body: above if body["prompt"] == "a" else WHOLE)
    with pytest.raises(InputError, match="1 prompts do not fit"):
        list(generate(url, "ab"))
    assert len(seen) == 2 and not pauses


@pytest.mark.parametrize("reason", ["content_filter: PROHIBITED_CONTENT", "SAFETY", "RECITATION"])
def test_a_filter_that_leaves_no_message_is_one_refusal(mock, reason):
    blocked = 200, {"choices": [{"finish_reason": reason, "index": 0}]}
    url, seen = mock(lambda _, body: blocked if body["prompt"] == "a" else WHOLE)
    assert [done.refused for done in generate(url, "ab")] == [True, False] and len(seen) == 2


def test_an_error_for_the_output_limit_earns_the_budget_for_reasoning(mock):
    said = "Could not finish the message because max_tokens or model output limit was reached."

    def reply(_, body):
        if "max_tokens" in body:
            return 400, {"error": {"message": "Unsupported parameter: 'max_tokens'"}}
        is_hard = '{"' + re.search(r'Key: "(\w+)"', body["prompt"])[1] not in body["prompt"]
        if is_hard and body["max_completion_tokens"] < 1000:
            return 400, {"error": {"message": said}}
        return ending("stop", value_asked(body))

    result = position_bias.probe("m", url=mock(reply)[0], items=3, limit=4)
    assert all(sample["guarded"] for sample in result.samples)


def test_ctrl_c_ends_a_probe_whose_requests_hang(mock, tmp_path):
    asked, released = threading.Event(), threading.Event()
    url, _ = mock(lambda *_: asked.set() or (released.wait() and WHOLE))
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += "from posbias.cli.main import main; main()"
    options = ["probe", "--model", "m", "--url", url, "--task", "kv", "--timeout", "600"]
    with subprocess.Popen([sys.executable, "-c", script, *options, "--out", tmp_path]) as probe:
        try:
            assert asked.wait(120)
            probe.send_signal(signal.SIGINT)
            assert probe.wait(120) == 130  # while the server still holds every request
        finally:
            released.set()
            probe.kill()


def counted(body, text, model="m", characters_a_token=1.5):
    """A reply that names its model and counts its tokens."""
    usage = {"prompt_tokens": round(len(body["prompt"]) / characters_a_token)}
    status, reply = ending("stop", text)
    return status, reply | {"model": model, "usage": usage | {"completion_tokens": 3}}


def test_another_model_behind_the_same_name_is_asked_again(mock, tmp_path):
    served = ["good"]

    def reply(_, body):
        if not served:
            return 500, "down"
        return counted(body, value_asked(body) if served == ["good"] else "none", *served)

    url, seen = mock(reply)

    def probe(*model):
        served[:] = model
        seen.clear()
        result = position_bias.probe("m", url=url, items=3, limit=5, out=tmp_path / "out")
        return sum(sample["guarded"] for sample in result.samples), result.scores

    assert probe("good")[0] == 15
    assert probe("good")[0] == 15 and len(seen) == 2  # for the name, and the check on truncation
    right, scores = probe("bad")
    assert (right, scores.served_models) == (0, ["bad"])
    assert probe("good")[0] == 15 and len(seen) == 2
    right, scores = probe()
    assert right == 15 and "answers of an earlier run" in scores.notes[-1]


def test_a_model_that_changes_during_a_run_makes_the_score_doubtful(mock):
    url, _ = mock(lambda number, body: counted(body, value_asked(body), "ab"[number > 6]))
    result = position_bias.probe("m", url=url, items=3, limit=5, concurrency=1)
    assert "the replies name several models (a, b)" in result.conclusion


def test_the_scores_count_what_the_server_counted(mock):
    def reply(number, body):
        status, content = counted(body, value_asked(body))
        if number % 4 == 0:
            content["choices"][0]["finish_reason"] = "abort"
        return status, content

    url, seen = mock(reply)
    result = position_bias.probe("m", url=url, items=3, limit=5)
    lengths = [round(len(body["prompt"]) / 1.5) for _, body in seen]
    assert len(seen) > 15 and dict(result.scores.usage) == {
        "requests": len(seen),
        "prompt_tokens": sum(lengths),
        "completion_tokens": 3 * len(seen),
    }
    for sample in result.samples:
        assert sample["usage"]["prompt_tokens"] == round(sample["prompt_characters"] / 1.5)


@pytest.mark.parametrize("characters_a_token", [0.8, 6])
def test_lengths_in_tokens_follow_the_servers_count(mock, characters_a_token):
    url, _ = mock(lambda _, body: counted(body, "x", characters_a_token=characters_a_token))
    result = position_bias.probe("m", url=url, tokens=2048, limit=2)
    assert all(1900 < sample["usage"]["prompt_tokens"] <= 2040 for sample in result.samples)
    assert (
        "guessed" not in position_bias.probe("m", url=url, tokens=[512, 1024], limit=2).conclusion
    )


def test_a_comparison_also_follows_the_model_behind_the_name(mock, tmp_path):
    served = ["good"]
    url, _ = mock(lambda _, b: counted(b, value_asked(b) if served == ["good"] else "x", *served))

    def means():
        options = {"items": 3, "limit": 3, "examples": 2, "methods": ["reorder"]}
        result = position_bias.compare("m", url=url, out=tmp_path / "out", **options)
        return set(result.to_pandas("cures")["mean"])

    assert means() == {100}
    served[0] = "bad"
    assert means() == {0}
