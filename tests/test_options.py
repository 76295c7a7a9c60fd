"""The command line and Python build the same typed options."""

import json
from pathlib import Path

import pytest

import position_bias
from lpes.search.settings import Strategy
from posbias.cli.probe import Probe
from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.store import RunStore
from position_bias.cli import main
from position_bias.methods import Config, declare


@pytest.fixture
def probed(monkeypatch):
    """The options of each probe, which is then given up."""
    seen = []

    def note(self, options, handed=None):
        seen.append(options)
        raise InputError("noted")

    monkeypatch.setattr(Probe, "__init__", note)
    return seen


def test_the_command_line_and_python_build_equal_options(command, probed):
    line = "probe --model m --out o --data q.csv --tokens 2k,4k --positions 1,3 --limit 7"
    line += " --column question=Query --template-arg think=false --template-arg name=Bo"
    command(main, *line.split())
    with pytest.raises(InputError, match="noted"):
        position_bias.probe(
            "m",
            out="o",
            data="q.csv",
            tokens=[2048, 4096],
            positions=range(1, 4, 2),
            limit=7,
            column={"question": "Query"},
            template_arg={"think": False, "name": "Bo"},
        )
    from_the_line, from_python = probed
    assert from_the_line == from_python and from_python.tokens == (2048, 4096)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"concurrency": 5000}, "concurrency must be at most 1024"),
        ({"items": [4, 1]}, "items.1: Input should be greater than or equal to 2"),
        ({"positions": "first"}, "--positions takes whole numbers"),
        ({"backend": "vlm"}, "backend: Input should be 'transformers' or 'vllm'"),
    ],
)
def test_python_gets_the_command_lines_checks(probed, options, message):
    with pytest.raises(InputError, match=message):
        position_bias.probe("m", **options)


@pytest.mark.parametrize(
    "name", ["probe", "compare", "lpes search", "lpes reproduce", "where-is-answer train"]
)
def test_a_second_value_for_an_option_is_refused(command, name):
    code, output = command(main, *name.split(), "--model", "a", "--model=b")
    assert code == 2 and "--model takes one value, and was given 2 times" in output, output


COMPARE = "compare --model tiny:llama:6 --task kv --items 3 --limit 1 --max-new-tokens 1 --out out"


def cures_of_the_runs():
    records = (json.loads(path.read_text()) for path in Path().rglob("record.json"))
    return [cure for record in records for cure in record["settings"].get("cures", ())]


def test_compare_runs_a_cure_with_its_option(command):
    code, output = command(main, *COMPARE.split(), "--methods", "top-k", "--option", "Top-K.keep=2")
    assert code == 0, output
    assert {cure["options"]["keep"] for cure in cures_of_the_runs()} == {2}
    assert [r.result["k"] for r in RunStore(Path("out")).records() if "k" in r.result] == [2]


def test_an_inner_option_reaches_every_chain_and_changes_nothing_else():
    config = Config(
        task=Sweep(model="tiny:llama"),
        methods=("lpes", "sft+lpes"),
        strategy=Strategy(generations=1),
        options={"lpes.strategy.points": 3, "sft.teaching.recipe.warm-up": 0.5},
    )
    methods = declare(config)
    sft, lpes = (treatment.cure for treatment in methods["sft+lpes"].cures)
    assert lpes == methods["lpes"].cures[0].cure
    assert lpes.strategy == Strategy(generations=1, points=3)
    assert sft.teaching.recipe == config.teaching.recipe.changed(warm_up=0.5)


@pytest.mark.parametrize(
    ("methods", "option", "message"),
    [
        ("top-k", "top-k.exampels=2", "did you mean 'examples'"),
        ("top-k", "topk.examples=2", "did you mean 'top-k'"),
        ("lpes", "lpes.strategy.pionts=3", "did you mean 'points'"),
        ("top-k", "top-k.examples=few", "top-k: examples: Input should be a valid integer"),
        ("pi", "scale=2", "takes CURE.OPTION=VALUE"),
        ("top-k+reorder", "top-k.examples=2", "two cures of top-k+reorder"),
    ],
)
def test_a_wrong_option_of_a_cure_is_named_before_any_work(command, methods, option, message):
    code, output = command(main, *COMPARE.split(), "--methods", methods, "--option", option)
    assert (code, message in output, Path("out").exists()) == (1, True, False), output


def test_reproduce_gives_a_users_cure_its_option_in_a_table_of_its_own(command):
    Path("own.py").write_text(
        "from posbias.api import Cure\n"
        "class Own(Cure):\n"
        "    size: int = 1\n"
        "    def apply(self, subject, fitted): return subject\n"
    )
    Path("own.yaml").write_text(
        "description: Small.\n"
        "position_bias: {task: {model: 'tiny:llama', items: 2, limit: 1}, methods: []}\n"
    )
    line = "reproduce cures --scale own.yaml --methods own.py:Own --option own.py:Own.size=4"
    code, output = command(main, *line.split())
    assert code == 0 and "own-Own.size-4-Own" in output, output
    assert {cure["options"]["size"] for cure in cures_of_the_runs()} == {4}
