"""No command writes to what it reads, or into a folder that is not its own."""

from importlib import import_module
from pathlib import Path

import pytest

from posbias.errors import InputError
from posbias.journal import Journal

KV = "--model tiny:llama:6 --task kv --items 3 --limit 1 --max-new-tokens 1"
TEACH = "where_is_answer train --model tiny:llama --documents d.txt --questions q.jsonl"
COMMANDS = {
    "probe": f"posbias probe {KV}",
    "dry run": f"posbias probe {KV} --dry-run",
    "search": f"lpes search {KV} --examples 1 --generations 0 --range 1,2",
    "distil": f"pos2distill train {KV}",
    "compare": f"position_bias compare {KV}",
    "teach": TEACH,
    "network": "emergence_theory train --steps 1",
}


@pytest.fixture
def run(command):
    def run(line):
        package, *arguments = line.split()
        module = "posbias.cli.main" if package == "posbias" else f"{package}.cli"
        return command(import_module(module).main, *arguments)

    return run


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write(name, text='{"question": "Who?", "answer": "a", "gold": "a"}'):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_folder_with_the_users_own_files_is_refused(run, name):
    write("D/report.html", "mine")
    before = contents()
    code, output = run(f"{COMMANDS[name]} --out D")
    assert (code, "holds other files, such as report.html" in output) == (1, True)
    assert contents() == before


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("D/answers.jsonl", f"{TEACH} --questions D/answers.jsonl --out D"),
        ("D/prompts.jsonl", "posbias probe --model m --data D/prompts.jsonl --dry-run --out D"),
        ("D/model/base/config.json", f"pos2distill train {KV} --model D/model/base --out D"),
        ("D/cure/model/config.json", f"position_bias compare {KV} --model D/cure/model --out D/"),
        ("D/scales.json", f"posbias probe {KV} --rope-scales link/scales.json --out D"),
        ("D/history.csv", f"lpes search {KV} --template D/../D/history.csv --out link"),
        ("D/prediction.csv", "emergence_theory predict --mask D/prediction.csv --out D"),
        ("D/p.jsonl", "where_is_answer paraphrase --model m --documents D/p.jsonl --out D/p.jsonl"),
    ],
)
def test_an_input_is_never_written_to(run, file, line):
    write(file)
    Path("link").symlink_to("D")
    before = contents()
    code, output = run(line)
    assert (code, "choose an --out that holds no input" in output) == (1, True), output
    assert contents() == before


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize(("first", "other"), [("probe", "search"), ("search", "dry run")])
def test_a_folder_stays_with_the_command_that_made_it(run, first, other, marked):
    write("D/job.log", "a log may lie there")
    assert run(f"{COMMANDS[first]} --out D")[0] == 0
    if not marked:  # as the first release left it
        Path("D/.command.json").unlink()
    before = contents()
    code, output = run(f"{COMMANDS[other]} --out D")
    assert (code, "holds the results of `" in output, contents()) == (1, True, before)
    assert run(f"{COMMANDS[first]} --out D")[0] == 0


def test_an_adapters_base_is_an_input_too(run):
    write("D/model/config.json", "{}")
    write("D/.command.json", '{"format": 1, "command": "pos2distill train"}')
    write("lora/adapter_config.json", '{"peft_type": "LORA", "base_model_name_or_path": "D/model"}')
    write("lora/adapter_model.safetensors", "")
    assert "holds no input" in run(f"{COMMANDS['distil']} --model lora --out D")[1]


def test_the_commands_without_a_folder_of_their_own_overwrite_nothing(run):
    write("D/prediction.csv", "mine")
    write("E/.command.json", '{"format": 1, "command": "position-bias compare"}')
    before = contents()
    assert "not written by this command" in run("emergence_theory predict --out D")[1]
    assert "holds the results of" in run("lpes reproduce --scale smoke --results E")[1]
    assert contents() == before


def test_a_journal_drops_only_its_own_torn_line(tmp_path):
    (path := tmp_path / "j.jsonl").write_text('{"question": "mine"}')
    with pytest.raises(InputError, match="line 1: damaged"):
        Journal(path)
    assert path.read_text() == '{"question": "mine"}'
    path.write_text('{"format": 1, "key": "a", "value": 1}\n{"format": 1, "ke')
    Journal(path).add("b", 2)
    assert [Journal(path).get(key) for key in "ab"] == [1, 2]
