"""`compare` on a retriever's log, against a model that reads only the last passages."""

import errno
import json
import os
import re
from pathlib import Path

import position_bias
from posbias.journal import Journal
from position_bias.cli import main

PASSAGES, READ = 10, 3


def log(seed):
    """The gold is first, where the model misses it. It knows 60 of the 100 answers by heart."""
    for number in range(100):
        fillers = [f"Filler {n} of box {number} says nothing." for n in range(1, PASSAGES)]
        yield {
            "question": f"What is in box {number} of shelf {seed}?",
            "answer": f"token{number}x",
            "contexts": [f"Box {number} holds token{number}x.", *fillers],
        }


def reads_the_end(prompt):
    box = int(re.search(r"What is in box (\d+)", prompt)[1])
    passages = re.findall(r"Filler \d+|token\d+x", prompt)
    return f"token{box}x" if box < 60 or f"token{box}x" in passages[-READ:] else "Unknown"


def reply(body):
    message = {"content": reads_the_end(body["messages"][-1]["content"])}
    return 200, {"choices": [{"message": message, "finish_reason": "stop"}]}


def compare(command, url, methods):
    Path("log.jsonl").write_text("\n".join(map(json.dumps, log(0))))
    line = f"compare --url {url} --model m --data log.jsonl --methods {methods} --out out"
    code, output = command(main, *line.split())
    return code, output, json.loads(Path("out/result.json").read_text())


def test_a_server_that_stops_serving_leaves_the_comparison_incomplete(mock, command):
    def until_a_cure_is_reported(_, body):
        is_down = not mended and Path("out/result.json").exists()
        return (402, {"error": {"message": "No credit."}}) if is_down else reply(body)

    mended = False
    url, _ = mock(until_a_cure_is_reported)
    code, output, result = compare(command, url, "repeat-question,reorder")
    assert (code, result["unfinished"]) == (1, ["reorder"]), output
    assert "Incomplete: " in Path("out/report.html").read_text()
    assert "keep what you have" not in output
    mended = True
    code, output, result = compare(command, url, "repeat-question,reorder")
    assert (code, result["unfinished"]) == (0, []), output


def test_a_full_disk_leaves_the_comparison_incomplete(mock, command, monkeypatch):
    def append(journal, entry):
        if Path("out/result.json").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        original(journal, entry)

    url, _ = mock(lambda _, body: reply(body))
    original = Journal.append
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", append)
        code, output, result = compare(command, url, "repeat-question,top-k")
    assert (code, result["unfinished"]) == (1, ["top-k"]), output
    assert "No space left" in output and "Traceback" not in output
    code, output, result = compare(command, url, "repeat-question,top-k")
    assert (code, result["recommended"]) == (0, "top-k"), output


def test_a_better_model_that_takes_over_midway_is_no_gain_of_a_cure(mock, command):
    def upgraded_after_the_base(_, body):
        status, content = reply(body)
        if len(list(Path("out/runs").glob("*/record.json"))) < 2 and not is_rerun:
            return status, content | {"model": "old"}
        gold = re.search(r"token\d+x", body["messages"][-1]["content"])[0]
        content["choices"][0]["message"]["content"] = gold
        return status, content | {"model": "new"}

    is_rerun = False
    url, _ = mock(upgraded_after_the_base)
    Path("log.jsonl").write_text("\n".join(map(json.dumps, log(0))))
    line = f"compare --url {url} --model m --data log.jsonl --methods repeat-question --out out"
    code, output = command(main, *line.split())
    assert code == 1 and "with 'new', and the base model's prompts with 'old'" in output
    is_rerun = True
    code, output, result = compare(command, url, "repeat-question")
    assert (code, [row["mean"] for row in result["cures"]]) == (0, [100, 100]), output


def test_a_mended_server_gives_what_a_sound_one_does(mock, command):
    def refusing(number, body):
        is_refused = not mended and number % 2
        filtered = {"choices": [{"message": {"content": ""}, "finish_reason": "content_filter"}]}
        return (200, filtered) if is_refused else reply(body)

    def means():
        return [row["mean"] for row in compare(command, url, "top-k")[2]["cures"]]

    mended = False
    url, seen = mock(refusing)
    refused = means()
    mended = True
    again = means()
    asked = len(seen)
    assert means() == again and len(seen) == asked
    Path("out").rename("earlier")
    assert means() == again != refused


def test_a_planted_gain_of_40_points_is_found():
    def model(prompts):
        return list(map(reads_the_end, prompts))

    methods = ["repeat-question", "top-k", "reorder"]
    found = position_bias.compare(model, data=list(log(1)), methods=methods)
    assert found.recommended == "top-k", found.text
