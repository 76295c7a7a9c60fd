"""Use a release as its users do, and keep what it stores: python tests/released/make.py ARCHIVE

Put the release's source folders on PYTHONPATH. An archive is never made again, so this script
fits only the last release, 68cc251. An earlier form of it made 0.1.0.tar.xz with 81ecb7f.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path
from pkgutil import resolve_name

import surface
from posbias.backends.tiny import tiny_model, tiny_tokenizer
from posbias.experiments.scales import SCALES, load_scale
from posbias.experiments.store import RunStore

import position_bias
from posbias.experiments.runs import Run
from position_bias.cure_folder import write_cure
from position_bias.methods import Config, declare
from where_is_answer.data.generators import People, generate

HERE = "/released"  # stands for the folder that the archive is unpacked into
ASK = "--model base --device cpu --max-new-tokens 4"
TEACH = "--questions 2 --learning-rate 1e-2 --batch-size 2"
COMPARE = f"position-bias compare {ASK} --data questions.jsonl --limit 2 {TEACH} --epochs 3"
COMPARE += " --examples 1 --generations 0 --teacher-position 1"
DOCUMENTS = f"{ASK} --documents documents.md"
REPRODUCE = "--scale own.yaml --results results"

# By the folder that each writes: the command, and the file at whose first bytes a twin is stopped.
COMMANDS = {
    "probe": (
        f"posbias probe {ASK} --task kv --items 4 --limit 3 --rope-scales own-scales.json",
        "samples.jsonl",
    ),
    "probe-file": (f"posbias probe {ASK} --data questions.jsonl --limit 3", None),
    "prompts": (f"posbias probe {ASK} --data questions.jsonl --limit 3 --dry-run", None),
    "search": (
        f"lpes search {ASK} --task kv --items 3 --examples 3 --limit 2 --generations 1",
        "marks.jsonl",
    ),
    "distilled": (
        f"pos2distill train {ASK} --data questions.jsonl --limit 2 {TEACH} --force --epochs 6",
        "work/**/whole",
    ),
    "paraphrases": (f"where-is-answer paraphrase {DOCUMENTS} --count 2", "*.responses"),
    "taught": (
        f"where-is-answer train {DOCUMENTS} --questions asked.csv --recipe d-ar+shuffle --steps 27"
        " --paraphrases paraphrases/more.jsonl --batch-size 2",
        "work/**/whole",
    ),
    "compared": (COMPARE, "runs/*/work/**/whole"),
    "prediction": ("emergence-theory predict --mask window:3 --encoding rope --length 8", None),
}
FOR_TWINS = {"compared": "--methods pi,sft"}
REPRODUCING = [
    f"emergence-theory reproduce figure10 {REPRODUCE}",
    f"lpes reproduce kv {REPRODUCE}",
    f"pos2distill reproduce table1 {REPRODUCE} --row Pos2Distill",
    f"where-is-answer reproduce table1 {REPRODUCE}",
    f"position-bias reproduce {REPRODUCE}",
]
OWN_SCALE = """description: One table of each paper.
emergence_theory: {steps: 2, test_sequences: 50, seeds: [0], only: [figure10]}
lpes:
  kv: {base: &task {model: base, items: 3, limit: 2, max_new_tokens: 3}}
  baselines_on: []
  strategy: {examples: 2, first_population: 3, kept: 2, mutants: 1, crossovers: 1, generations: 0}
  studied: {task: kv, model: base}
  only: [kv]
pos2distill:
  scope: tiny
  models: {base: {model: base}}
  r1:
    {questions: 2, k: 2, keep_wrong: true, recipe: {epochs: 1, batch_size: 3, learning_rate: 0.01}}
  tables:
    table1: {models: [base], retrieval: {lists: {items: 3, limit: 2, max_new_tokens: 3}}}
where_is_answer:
  scope: tiny
  tables:
    table1:
      recipes: [D-AR]
      subjects:
        base:
          start: {model: base}
          data: {people: {train: 2, val: 0, test: 2, facts: 2}}
          recipe: {steps: 3, batch_size: 2, learning_rate: 0.01, steps_per_checkpoint: 2}
          max_new_tokens: 2
          seeds: [0]
position_bias: {task: *task, methods: [pi]}
"""


def write_inputs():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "head_dim": 4, "initializer_range": 0.5}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    tiny_model("llama:6", **sizes, **heads).save_pretrained("base")
    tiny_tokenizer().save_pretrained("base")
    # Any letter or digit is a right answer, so that even a random model can be a teacher.
    common = {"answers": list("bcdefghijklmnopqrstuvwxyz0123456789"), "distractors": ["x"]}
    rows = ({"question": f"Who is {n}?", "gold": f"{n} a b c d e f g"} | common for n in range(24))
    Path("questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    corpus = generate(People(train=0, val=0, test=4, facts=2))
    parts = (f"# {d.title}\n{' '.join(d.sentences)}\n" for d in corpus.documents)
    Path("documents.md").write_text("".join(parts))
    asked = [f"{q.text};{q.answers[0]}" for q in corpus.questions["test"]]
    Path("asked.csv").write_text("\n".join(["question;answer", *asked]))
    Path("own-scales.json").write_text('{"scales": [1, 1, 1.5, 1.5, 2, 2]}')
    Path("own.yaml").write_text(OWN_SCALE)


awaited = []


def press_control_c(event, _):
    """Just before a file is opened, once the awaited one has content."""
    if event == "open" and awaited:
        found = Path().glob(awaited[0])
        if any(path.name == "whole" or path.stat().st_size for path in found):
            awaited.clear()
            raise KeyboardInterrupt


def call(command, stop_at=None):
    script, *arguments = command.split()
    awaited[:] = [stop_at] if stop_at else []
    try:
        resolve_name(f"{surface.SCRIPTS[script]}:app")(arguments)
    except SystemExit as stop:
        assert (stop.code or 0) == (130 if stop_at else 0), command
    return command


def use_every_command():
    """Gives the command that goes on with each folder."""
    called = {}
    for folder, (command, stop_at) in COMMANDS.items():
        file = "/more.jsonl" * (folder == "paraphrases")
        called[folder] = call(f"{command} --out {folder}{file}")
        if stop_at:
            twin, more = f"{folder}-stopped", FOR_TWINS.get(folder, "")
            called[twin] = call(f"{command} {more} --out {twin}{file}", f"{twin}/{stop_at}")
    for command in REPRODUCING:
        call(command)
    call(f"posbias diff {REPRODUCE}")
    call(f"posbias publish {REPRODUCE}")
    for checkpoint in Path("results/runs").glob("*/checkpoint.npz"):
        checkpoint.unlink()  # large, and network/ has one
    command = REPRODUCING[3].replace("--results results", "--results results-stopped")
    called["results-stopped"] = call(command, "results-stopped/runs/*/**/whole")
    return called


def keep_every_cure():
    """As `compare` writes the one that it recommends. Gives each one's logits."""
    config = Config(**json.loads(Path("compared/result.json").read_text())["settings"])
    Path("cures").mkdir()
    found = {}
    for method, cure in list(declare(config).items())[1:]:
        write_cure(Path("cures", method), method, cure, config.task, RunStore(Path("compared")))
        found[method] = surface.logits(position_bias.load(f"cures/{method}", "cpu")[0])
    return found


def keep_scales():
    shutil.copytree(SCALES, "scales")
    return {
        path.name: {
            package: {
                "rows": {name: list(output.rows) for name, output in plan.outputs.items()},
                "runs": [
                    [run.procedure.name, run.settings.model_dump(mode="json"), run.seed]
                    for run in plan.runs
                ],
            }
            for package, plan in load_scale(str(path)).plans.items()
        }
        for path in sorted(Path("scales").iterdir())
    }


def keep_keys():
    """Of every run of every scale, as if it had no inputs."""
    Run.inputs = {}
    plans = (
        plan for path in Path("scales").iterdir() for plan in load_scale(str(path)).plans.values()
    )
    return sorted({run.key for plan in plans for run in plan.runs})


def pack(folder, archive):
    # Files of one name side by side compress far better.
    files = sorted((p for p in folder.rglob("*") if p.is_file()), key=lambda p: (p.name, p))
    with tarfile.open(archive, "w:xz", preset=9) as packed:
        for path in files:
            if path.suffix == ".json":
                path.write_text(path.read_text().replace(str(folder), HERE))
            assert str(folder).encode() not in path.read_bytes(), path
            entry = tarfile.TarInfo(path.relative_to(folder).as_posix())
            entry.size = path.stat().st_size
            with path.open("rb") as content:
                packed.addfile(entry, content)


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    sys.addaudithook(press_control_c)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs()
        facts = {
            "called": use_every_command(),
            "reproducing": REPRODUCING,
            "cures": keep_every_cure(),
            "scales": keep_scales(),
            "commands": surface.commands(),
            "signatures": surface.signatures(),
            "function_results": surface.function_results(),
            "keys": keep_keys(),
        }
        Path("release.json").write_text(json.dumps(facts))
        pack(Path(folder).resolve(), archive)
