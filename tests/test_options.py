"""The command line and Python build the same typed options."""

import pytest

import position_bias
from posbias.cli.probe import Probe
from posbias.errors import InputError
from position_bias.cli import main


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
