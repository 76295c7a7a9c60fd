"""`posbias probe` against servers that reason, refuse or dawdle, on logs and at several lengths."""

import csv
import json
import re
from pathlib import Path
from random import Random

import pytest

import position_bias
from posbias.cli.main import main
from posbias.errors import InputError
from posbias.tasks.hidden_facts import FACTS, NAMES
from posbias.tasks.words import words
from position_bias.cli import main as compare

CITIES = [
    f"{a}{b}"
    for a in ("Al", "Bo", "Ca", "Du", "El")
    for b in ("ton", "by", "ford", "wick", "ham", "mouth")
]


def write_records(answer=None, log=False):
    """In a log, the retriever puts the gold second of three."""
    rows = []
    for n, city in enumerate(CITIES):
        gold, others = f"Place {n} is {answer or city}.", ["Rain fell.", "Snow fell."]
        row = {"question": f"What is place {n}?", "answer": answer or city}
        if log:
            row = {"user_input": row["question"], "reference": city}
            rows.append(row | {"retrieved_contexts": [others[0], gold, others[1]]})
        else:
            rows.append(row | {"gold": gold, "distractors": others})
    Path("q.jsonl").write_text("\n".join(map(json.dumps, rows)))


def gold_of(prompt):
    """Its position, and its answer."""
    place = re.search(r"What is place (\d+)", prompt)[1]
    found = re.search(rf"Document \[(\d+)\] Place {place} is (.*)\.", prompt)
    return int(found[1]), found[2]


def chat(content, ending="stop", **more):
    return 200, {"choices": [{"message": {"content": content, **more}, "finish_reason": ending}]}


@pytest.fixture
def probe(mock, command):
    """`reply` gets the gold's position, its answer and the request. Gives the conclusion."""
    write_records()

    def run(reply, *options):
        url, run.seen = mock(lambda _, body: reply(*gold_of(body["messages"][-1]["content"]), body))
        run.line = ["probe", "--model", "m", "--url", url, "--data", "q.jsonl", "--out", "out"]
        code, run.output = command(main, *run.line, *options)
        assert code == 0, run.output
        return re.search("Result: .*", run.output)[0]

    return run


def samples():
    return [json.loads(line) for line in Path("out/samples.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "form", ["<think>\nIs it Oslo?\n</think>\n\n{}", "The answer is:\n\n{}", "Oslo?\n</think>{}"]
)
def test_an_answer_after_reasoning_or_an_announcement_is_right_and_stored_whole(probe, form):
    assert "doubtful" not in probe(lambda _, answer, __: chat(form.format(answer)))
    for sample in samples():
        assert sample["response"] == form.format(sample["answers"][0])
        assert sample["guarded"] and sample["correct"] and sample["exact_match"]


def test_reasoning_is_kept_and_never_scored(probe):
    probe(lambda _, answer, __: chat("Oslo", reasoning_content=f"Maybe {answer}"))
    assert all(not s["guarded"] and s["reasoning"] == f"Maybe {s['answers'][0]}" for s in samples())
    result = probe(lambda _, answer, __: chat(f"<think>Oslo, {answer} or Rome", "length"))
    assert not any(s["correct"] or "ran_out_of_tokens" not in s["flags"] for s in samples())
    assert "doubtful: 100% of the responses ran out of tokens" in result


def test_a_model_that_reasons_gets_more_tokens_unless_they_were_given(probe, command):
    def thinker(_, answer, body):
        return chat(answer) if body["max_tokens"] > 1000 else chat("", "length")

    assert "doubtful" in probe(thinker, "--max-new-tokens", 100)
    assert command(main, *probe.line)[0] == 0
    assert all(sample["guarded"] for sample in samples())
    assert sum(body["max_tokens"] == 100 for _, body in probe.seen[90:]) < 30
    asked = len(probe.seen)
    assert (command(main, *probe.line)[0], len(probe.seen)) == (0, asked)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (chat(""), "are empty"),
        (chat(None, "content_filter"), "were refused or filtered"),
        ((400, {"error": {"code": "content_filter", "message": "No."}}), "were refused"),
    ],
)
def test_the_conclusion_names_replies_that_fail_at_some_positions(probe, failure, cause):
    result = probe(lambda position, answer, _: failure if position == 2 else chat(answer))
    assert f"doubtful: 100% of the responses at position 2 {cause}" in result
    assert [s["guarded"] for s in samples()] == [True, False, True] * 30


def test_doubts_are_raised_when_the_responses_earn_them_and_not_otherwise():
    random = Random(0)
    for _ in range(12):
        share = random.choice([0, 0, 0.3, 0.8])
        fail_at = random.randrange(3)

        def respond(prompts, share=share, fail_at=fail_at):
            for prompt in prompts:
                *pairs, key = re.findall(r'"(\w+)"(?:: "(\w+)")?', prompt)
                place = [k for k, _ in pairs].index(key[0])
                right = pairs[place][1] if random.random() < 0.7 else "none"
                yield "" if place == fail_at and random.random() < share else right

        conclusion = position_bias.probe(respond, items=3, limit=40).conclusion
        assert (f"at position {fail_at + 1} are empty" in conclusion) == bool(share)
        assert ("doubtful" in conclusion) == bool(share)


def test_the_conclusion_is_guarded_and_says_when_the_papers_metric_differs(probe):
    write_records("No")
    result = probe(lambda position, *_: chat("I do not know." if position == 2 else "No."))
    assert result.startswith("Result: favours the start and the end")
    assert "By the papers' substring metric, the result would be: undecided" in result


def test_a_system_prompt_and_extra_fields_reach_the_server_and_the_keys(probe, command):
    Path("system.txt").write_text("Be brief.\n")
    options = "--template-arg", "enable_thinking=False", "--request-field", "reasoning_effort=low"
    probe(lambda _, answer, __: chat(answer), "--system", "system.txt", *options)
    body = probe.seen[0][1]
    assert body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert (body["chat_template_kwargs"], body["reasoning_effort"]) == (
        {"enable_thinking": False},
        "low",
    )
    command(main, *probe.line, "--system", "Be kind. " * 60, *options)
    assert len(probe.seen) == 180
    assert "sytem.txt: No such file" in command(main, *probe.line, "--system", "sytem.txt")[1]


def test_a_system_prompt_reaches_a_local_model():
    def responses(**options):
        result = position_bias.probe(
            "tiny:llama", items=2, limit=1, chat=True, max_new_tokens=4, **options
        )
        return [(s["response"], s["prompt_tokens"]) for s in result.samples]

    for (plain, fewer), (other, more) in zip(responses(), responses(system="Hi"), strict=True):
        assert plain != other and more - fewer == len("[system] Hi\n")


def test_sentences_are_scored_by_f1_a_function_or_a_judge(probe, mock, command):
    write_records("the old mill by the river")
    probe(lambda position, *_: chat(["An old mill at a river", "A barn", "Mill"][position - 1]))

    def marks(*options):
        code, output = command(main, *probe.line, *options)
        assert code == 0 and len(probe.seen) == 90, output
        return [s["guarded"] for s in samples()][:3], output

    Path("mine.py").write_text(
        "def short(question, response, answers):\n  return len(response) < 5"
    )
    assert marks()[0] == [False] * 3
    assert marks("--scorer", "f1")[0] == [True, False, False]
    assert marks("--scorer", "mine.py:short")[0] == [False, False, True]

    def judge(_, body):
        answer = re.search("Answer to mark: (.*)", body["messages"][-1]["content"])[1]
        return chat("Perhaps" if "barn" in answer else "<think>No?</think> Yes.")

    url, seen = mock(judge)
    for _ in range(2):
        found, output = marks("--judge", "j", "--judge-url", url)
    assert (found, len(seen), seen[0][0]) == ([True, False, True], 90, None)
    assert "model-labelled, by j" in output and "at position 2 got no yes or no" in output


def test_a_log_is_also_asked_in_its_own_order(probe):
    write_records(log=True)
    probe(lambda position, answer, _: chat(answer if position == 3 else "Oslo"))
    said = "own order accuracy is 0.0, and with the gold at the best position, 3, it is 100.0."
    assert f"{said} The bias costs you 100.0 points" in probe.output
    probe(lambda position, answer, _: chat(answer if position == 2 else "Oslo"))
    assert "too few to tell what the bias costs: 0.0 points" in probe.output


def test_a_server_and_a_log_get_the_cures_that_need_only_text(mock, command):
    def reads_the_last(_, body):
        prompt = body["messages"][-1]["content"]
        position, answer = gold_of(prompt) if "] Place" in prompt else (0, "")
        return chat(answer if position == prompt.count("Document [") else "Oslo")

    passages = [[f"Place {n} is Town{n}.", "Rain fell.", "Snow fell."] for n in range(150)]
    log = [
        {"user_input": f"What is place {n}?", "reference": f"Town{n}", "retrieved_contexts": own}
        for n, own in enumerate(passages)
    ]
    Path("log.json").write_text(json.dumps(log))
    options = ["compare", "--url", mock(reads_the_last)[0], "--model", "m", "--data", "log.json"]
    code, output = command(compare, *options, "--out", "out", "--examples", 5)
    assert code == 0 and output.count("it needs the model's weights") == 2, output
    assert "Rerank could not be made: it needs its ranker" in output
    assert re.search(r"^Vote +\d", output, re.MULTILINE)
    assert "Top-k is recommended" in output and "Keep only the best 1 of the items" in output
    assert re.search(r"Prompts change by −\d+% in length", output) and "gold first for" in output
    assert position_bias.load_arranger("out/cure")("Why?", ["a", "b", "c"]) == ["a"]

    assert (
        command(compare, *options, "--out", "out", "--examples", 5, "--methods", "reorder")[0] == 0
    )
    assert position_bias.load_arranger("out/cure")("Why?", ["a", "b", "c"])[-1] == "a"
    code, output = command(compare, *options, "--out", "out", "--methods", "repeat-question")
    assert "keep what you have" in output and not Path("out/cure").exists()


def test_several_lengths_ask_the_same_questions_and_give_the_effective_one(probe):
    def reads_six(position, answer, _):
        return chat(answer if position <= 6 else "Oslo")

    assert "The effective length is 6 items" in probe(reads_six, "--items", "3,6,12")
    rows = list(csv.DictReader(Path("out/grid.csv").read_text().splitlines()))
    assert list(rows[0]) == ["length", "position", "n", "accuracy", "low", "high"]
    assert [r["accuracy"] for r in rows if r["length"] == "12"] == ["100", "100", "0", "0", "0"]
    assert {row["n"] for row in rows} == {"30"} and Path("out/6-items/summary.csv").exists()
    probe(reads_six, "--items", "3")
    assert Path("out/summary.csv").exists() and not Path("out/grid.csv").exists()


def test_lengths_in_tokens_are_filled_and_never_passed(command):
    options = "probe --model tiny:llama --task facts --limit 3 --positions 1 --dry-run --out out"
    assert command(main, *options.split(), "--tokens", "1k,8k")[0] == 0
    prompts = [json.loads(line) for line in Path("out/prompts.jsonl").read_text().splitlines()]
    for tokens, own in ((1024, prompts[:3]), (8192, prompts[3:])):
        assert 0.85 * tokens < max(prompt["prompt_tokens"] for prompt in own) + 100 <= tokens
    assert [p["answers"] for p in prompts[:3]] == [p["answers"] for p in prompts[3:]]


def test_a_hidden_fact_shares_no_content_word_with_its_question_and_hides_in_ones_text(tmp_path):
    for fact, question in FACTS.items():
        stems = [{word[:4] for word in words(text, False)} for text in (fact, question)]
        assert stems[0] & stems[1] <= {"in"}, fact
    (path := tmp_path / "mine.txt").write_text("Sales rose. Rosa left.\nCosts fell.")
    seen = []
    position_bias.probe(
        lambda p: seen.extend(p) or p, task="facts", haystack=path, items=9, limit=4
    )
    for prompt in seen:
        assert prompt.count("Sales rose.") + prompt.count("Costs fell.") == 5
        assert "Rosa left" not in prompt and sum(name in prompt for name in NAMES) == 4


def test_reasoning_that_the_servers_template_opened_gets_its_tokens(probe):
    def reply(position, answer, body):
        if position > 1 and body["max_tokens"] <= 100:
            return chat("It could be Oslo.\n\nNext", "length")
        return chat(f"It could be Oslo.\n\nNo.</think>{answer}")

    probe(reply)
    assert all(sample["guarded"] for sample in samples())


def test_a_model_that_only_rambles_costs_one_more_request(probe):
    probe(lambda _, answer, __: chat(f"{answer}\nAnd so on", "length"))
    assert all(sample["guarded"] for sample in samples()) and len(probe.seen) == 91


def test_refused_prompts_are_asked_again_and_the_servers_words_are_shown(probe, command):
    broken = [2]

    def reply(position, answer, _):
        return (422, "odd input") if position in broken else chat(answer)

    probe(reply)
    assert "odd input" in probe.output
    broken.clear()
    assert command(main, *probe.line)[0] == 0 and all(sample["guarded"] for sample in samples())


def test_enough_questions_can_show_that_the_bias_costs_nothing():
    log = [
        {"query": f"Who is {n}?", "reference": "Ann", "contexts": ["So.", "Ann."]}
        for n in range(99)
    ]
    assert "That shows no cost" in str(position_bias.probe(lambda p: ["Ann"] * len(p), data=log))


def test_a_served_model_may_have_the_name_of_the_output_folder(probe, command):
    probe(lambda _, answer, __: chat(answer), "--model", "out")
    assert command(main, *probe.line, "--model", "out")[0] == 0


def test_a_scorer_that_gives_nothing_is_named():
    with pytest.raises(InputError, match="the scorer gave None"):
        position_bias.probe(list, items=2, limit=1, scorer=lambda *_: None)


def test_lengths_in_tokens_take_late_positions_and_several_gold_passages():
    found = position_bias.probe(list, tokens=[1024, 2048], positions=[1, 50], limit=2)
    assert set(found.to_pandas("grid").position) == {1, 50} and "guessed" in found.conclusion
    others = [f"Rain fell on day {n}." for n in range(99)]
    row = {"question": "Who?", "answer": "Ann", "gold": ["Ann.", "So."], "distractors": others}
    assert position_bias.probe(list, data=[row], tokens=300).scores.items > 10
