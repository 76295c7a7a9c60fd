"""Cures and tasks of one's own, from the command line and from Python, and what keys depend on."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import torch
from nbclient import NotebookClient

import position_bias
from lpes.cli import main as lpes
from pos2distill.cli import main as pos2distill
from posbias.api import Cure, Document, Prompt, ScalesCure
from posbias.cli.main import main as posbias
from posbias.cures.registry import CURES
from posbias.errors import InputError
from posbias.models.tiny import tiny_model, tiny_tokenizer
from position_bias.cli import main as position_bias_main

ROOT = Path(__file__).parents[1]
CURE, TASK = f"{ROOT}/examples/my_cure.py:BestEndFirst", f"{ROOT}/examples/my_task.py:Bookings"
SCALE = """description: Small.
lpes:
  kv: {Llama: {model: "tiny:llama:6", items: 3, limit: 2, max_new_tokens: 2}}
  studied: {task: kv, model: Llama}
pos2distill:
  scope: small
  models: {Llama: {model: "tiny:llama"}}
  tables:
    table1: {models: [Llama], retrieval: {lists: {items: 3, limit: 2}}, methods: [base]}
"""


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def reads_the_last(prompts):
    """Knows the value of the last pair, and no other."""
    return [re.findall(r'"(\w+)"}', prompt)[0] for prompt in prompts]


class GoldLast(Cure):
    def apply(self, subject, fitted):
        def rewrite(prompt):
            items = sorted(prompt.items, key=lambda item: item.title == prompt.question)
            return Prompt(prompt.question, tuple(items), prompt.kind, prompt.template)

        return subject.rewritten(rewrite)


def test_the_example_task_and_cure_work_in_the_commands(command):
    asking = ["--model", "tiny:llama:1", "--task", TASK, "--items", 2, "--limit", 2]
    asking += ["--max-new-tokens", 1]
    assert command(posbias, "probe", *asking, "--dry-run", "--out", "probe")[0] == 0
    first = json.loads(Path("probe/prompts.jsonl").read_text().splitlines()[0])
    assert re.search(rf"\[1\] Meeting \d+ is in the {first['answers'][0]} room", first["prompt"])

    code, output = command(position_bias_main, "compare", *asking, "--methods", CURE, "--out", "o")
    assert code == 0, output
    assert [row["method"] for row in rows("o/cures.csv")] == ["base", "Best end first"]


def test_the_example_cure_turns_the_list_for_a_model_that_reads_the_end():
    found = position_bias.compare(reads_the_last, items=3, limit=4, methods=CURE).to_pandas()
    assert list(found["accuracy"]) == [0, 0, 100, 100, 0, 0]


@pytest.mark.parametrize(
    ("main", "table", "row"),
    [(lpes, "kv", "tiny:qwen2:6, Best end first"), (pos2distill, "table1", "+Best end first")],
)
def test_a_papers_table_takes_another_model_and_a_row_of_ones_own(command, main, table, row):
    Path("own.yaml").write_text(SCALE)
    options = "--scale", "own.yaml", "--model", "tiny:qwen2:6", "--methods", CURE
    code, output = command(main, "reproduce", table, *options, "--row", "Best end")
    assert code == 0, output
    (written,) = Path("results").glob(f"own-tiny-qwen2-6-BestEndFirst/*/{table}.csv")
    measured = [cell for cell in rows(written) if cell["value"]]
    assert measured and all(cell["row"].endswith(row) for cell in measured)
    assert {cell["verdict"] for cell in measured} == {"no paper value"}
    models = {json.loads(p.read_text())["inputs"]["model"] for p in Path().rglob("record.json")}
    assert models == {"tiny:qwen2:6"}


def test_a_checkpoint_that_no_table_uses_is_an_error(command):
    Path("own.yaml").write_text(SCALE + '  checkpoints: {Mine: {model: "tiny:qwen2"}}\n')
    code, output = command(pos2distill, "reproduce", "--scale", "own.yaml")
    assert (code, "no table has a row for 'Mine'" in output) == (1, True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import os\nx = (", "mine.py, line 2: cannot be imported: SyntaxError"),
        ("\nimport nothing_such", "mine.py, line 2: cannot be imported: ModuleNotFoundError"),
        ("class Mine: pass", "mine.py: has no subclass of Cure named Mine"),
    ],
)
def test_a_broken_cure_file_gets_one_line(command, source, message):
    Path("mine.py").write_text(source)
    options = ["--model", "tiny:llama", "--task", "kv", "--methods", "mine.py:Mine", "--out", "out"]
    code, output = command(position_bias_main, "compare", *options)
    assert (code, message in output, "\n" in output) == (1, True, False), output


def test_probe_takes_a_function_and_needs_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = position_bias.probe(reads_the_last, task="kv", items=12, limit=16)
    frame = result.to_pandas()
    assert list(frame.columns) == ["position", "n", "accuracy", "low", "high"]
    assert list(frame["accuracy"]) == [0, 0, 0, 0, 100]
    assert result.conclusion.startswith("favours the end") and len(result.samples) == 80
    assert "<img" in result._repr_html_() and "<style" not in result._repr_html_()
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="must return a list of as many strings"):
        position_bias.probe(lambda prompts: "one answer", limit=1)
    with pytest.raises(InputError, match="did you mean 'limit'"):
        position_bias.probe(reads_the_last, limt=1)


def test_a_loaded_model_a_name_a_path_and_records_all_give_one_result(tmp_path):
    records = [{"question": "Who?", "answer": "x", "gold": "It is x.", "distractors": ["No."]}]
    (path := tmp_path / "q.json").write_text(json.dumps(records))
    model = tiny_model("llama").train()
    loaded = position_bias.probe(model, tiny_tokenizer(), data=records, max_new_tokens=4)
    named = position_bias.probe("tiny:llama", data=path, max_new_tokens=4, out=tmp_path / "out")
    assert [s["response"] for s in loaded.samples] == [s["response"] for s in named.samples]
    assert model.training and len(rows(tmp_path / "out/summary.csv")) == 2


def test_compare_leaves_a_loaded_model_alone_and_takes_a_cure_with_options():
    class Stretch(ScalesCure):
        scale: float = 1.0

        def scales(self, subject, fitted):
            return [self.scale] * subject.layers

    model, ids = tiny_model("llama"), torch.arange(2, 30)[None]
    before = model(ids).logits
    options = {"items": 2, "limit": 2, "max_new_tokens": 2, "methods": [Stretch(scale=3)]}
    result = position_bias.compare(model, tiny_tokenizer(), **options)
    assert list(result.to_pandas("cures")["method"]) == ["base", "Stretch"]
    assert list(result.details["result.json"]["settings"]["cures"].values()) == [{"scale": 3}]
    assert torch.equal(model(ids).logits, before)


def test_a_saved_cure_of_ones_own_loads_only_with_its_class(tmp_path):
    result = position_bias.compare(reads_the_last, items=4, limit=40, methods=[GoldLast, "pi"])
    assert result.recommended == CURES.name_of(GoldLast)
    assert "PI could not be made: it needs the model's weights" in result.text
    result.save(tmp_path)
    with pytest.raises(InputError, match="is not empty"):
        result.save(tmp_path)
    with pytest.raises(InputError, match=r"pass cures=\[GoldLast\]"):
        position_bias.load_rewrite(tmp_path / "cure")
    rewrite = position_bias.load_rewrite(tmp_path / "cure", cures=[GoldLast])
    items = Document("1", "a"), Document("2", "b")
    assert rewrite(Prompt("a", items)).items == items[::-1]


def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples/first_look.ipynb", as_version=4)
    notebook.cells[1].source += '\nMODEL, QUESTIONS = "tiny:llama:1", 2'
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        out.data["text/html"]
        for c in notebook.cells
        for out in c.get("outputs", ())
        if "data" in out
    ]
    assert len(shown) == 4 and "KeyFirst" in shown[2] and "<img" in shown[0]


KEYS = """
import json
from posbias.experiments.runs import run as runs
from posbias.experiments.tables.scales import load_scale
runs.Run.inputs = {}  # the models cannot be reached, and do not change here
found = [run for plan in load_scale("paper").plans.values() for run in plan.runs]
names = lambda run: [cure.name for cure in getattr(run.settings, "cures", ())]
print(json.dumps([[run.key, run.procedure.name, names(run)] for run in found]))
"""


def paper_keys(folder, change=lambda source: None):
    shutil.copytree(ROOT / "config", folder / "config")
    source = folder / "shared/src"
    shutil.copytree(ROOT / "shared/src/posbias", source / "posbias")
    shutil.copytree(ROOT / "packages/lpes/src/lpes", source / "lpes")
    change(source)
    path = os.pathsep.join([str(source), *sys.path])
    output = subprocess.check_output(
        [sys.executable, "-c", KEYS], env=os.environ | {"PYTHONPATH": path}
    )
    return json.loads(output)


def edit(source, name):
    assert (source / name).is_file()
    with (source / name).open("a") as file:
        file.write("\nEDITED = True\n")


def test_a_key_follows_its_methods_code_but_neither_the_core_nor_a_files_place(tmp_path):
    before = paper_keys(tmp_path / "plain")

    def changed(change):
        after = paper_keys(tmp_path / change.__name__, change)
        pairs = zip(before, after, strict=True)
        return [(kind, cures) for (old, kind, cures), (new, *_) in pairs if old != new]

    def edit_the_core_and_move_a_file(source):
        for name in ("models/http_client.py", "cures/registry.py", "tasks/key_values.py"):
            edit(source / "posbias", name)
        (source / "lpes/curves.py").rename(source / "lpes/search/bezier.py")
        for file in (source / "lpes").rglob("*.py"):
            file.write_text(file.read_text().replace("lpes.curves ", "lpes.search.bezier "))

    def edit_two_methods(source):
        edit(source, "posbias/cures/buckets.py")
        edit(source, "lpes/search/genetic.py")

    assert changed(edit_the_core_and_move_a_file) == []
    assert changed(edit_two_methods) == [
        (kind, cures)
        for _, kind, cures in before
        if {"buckets", "lpes"} & set(cures) or kind == "lpes.timing"
    ]
