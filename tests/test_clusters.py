"""What jobs ask of GPUs and of Slurm, and `posbias plan`."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from posbias.cli.main import main
from posbias.evaluation.work import Work
from posbias.experiments.runs.costs import Hardware, gpu_hours
from posbias.experiments.runs.gpus import visible_gpus
from posbias.experiments.runs.launching import torchrun
from posbias.experiments.runs.placement import Placement
from posbias.experiments.runs.shapes import cache_shape, weights_of
from posbias.experiments.runs.sweeps import FIT
from posbias.experiments.tables.scales import load_scale
from posbias.reports.cost_plan import SLURM_JOBS
from posbias.training.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAPER = load_scale("paper")
HOLD_CARDS = """
import os, sys
from posbias.experiments.runs.gpus import own_gpus
with own_gpus(int(sys.argv[1])):
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    input()
"""
BROKEN = """description: Several faults at once.
posbias:
  sweeps:
    fine: {model: "tiny:llama", items: 4, limit: 2}
    unknown: {model: nobody/nothing}
    long: {model: "tiny:llama", items: 900, limit: 1}
    no file: {model: "tiny:llama", data: missing.jsonl}
    no rope: {model: "tiny:gpt2", method: pi}
"""
TRAINING = """description: One training and its exam.
where_is_answer:
  scope: tiny
  tables:
    table1:
      recipes: [AR]
      subjects:
        tiny:
          start: {model: "tiny:llama:1"}
          data: {people: {train: 2, val: 0, test: 2, facts: 2}}
          recipe: {steps: 1, batch_size: 2, learning_rate: 1.0e-3}
          max_new_tokens: 2
          seeds: [0]
"""


def kind(run):
    return run.settings.cures[-1].name if run.procedure is FIT else run.procedure.name


def job(procedure, model):
    return next(
        runs
        for runs in PAPER.runs_by_job.values()
        if kind(runs[0]) == procedure and model in (runs[0].work.model or "")
    )


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("Qwen/Qwen2.5-14B-Instruct", 14e9),
        ("lmsys/vicuna-13b-v1.5-16k", 13e9),
        ("meta-llama/Llama-3.1-8B-Instruct", 8e9),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 135e6),
        ("mistralai/Mixtral-8x7B-v0.1", 56e9),
    ],
)
def test_a_name_gives_its_size(name, weights):
    assert weights_of(name) == weights


@pytest.mark.parametrize("config", ["{", "[]", '{"num_attention_heads": 0, "hidden_size": 8}'])
def test_a_damaged_config_stops_no_plan(tmp_path, config):
    (folder := tmp_path / "model-7B").mkdir()
    (folder / "config.json").write_text(config)
    assert cache_shape(str(folder)) == cache_shape("someone/model-7B")


def test_hours_follow_the_stated_assumptions():
    work = Work(model="a/b-10B", read=1e9, generated=1e7, trained=1e8)
    seconds = 1e10 * (2 * 1e9 + 40 * 1e7 + 6 * 1e8) / 100e12 + 60
    assert gpu_hours(work, Hardware()) == pytest.approx(seconds / 3600)


def test_a_training_pays_for_checkpoints_the_teacher_and_offloading():
    recipe = Recipe(steps=60, batch_size=32, learning_rate=1e-5, zero=3, steps_per_checkpoint=30)
    tokens = {"read": 3e6, "read_by_teacher": 1e6, "generated": 1e4, "trained": 1.6e6}
    work = Work(model="a/b-7B", recipe=recipe, steps=60, **tokens)
    computing = 7e9 * (2 * 3e6 + 40 * 1e4 + 6 * 1.6e6) / 100e12
    teacher = 7e9 * (2 * 1e6 + 40 * 1e4) / 100e12
    start_and_checkpoints = 60 + 2 * 98
    on_eight = computing + 7 * teacher + 8 * start_and_checkpoints
    assert gpu_hours(work, Hardware()) == pytest.approx(on_eight / 3600)

    adam, copying = 60 * 10, 100 * 42 / 12  # 100 passes, each of which moves 42 GB
    on_one = computing + start_and_checkpoints + adam + copying
    assert gpu_hours(work, Hardware(gpus_per_node=1, nodes=1)) == pytest.approx(on_one / 3600)


def test_the_disk_counts_trainings_that_run_side_by_side(command):
    def disk(*options):
        table = "where_is_answer", "table1", "--scale", "paper", "--no-check"
        return command(main, "plan", *table, *options)[1].partition("While they train")[2]

    # Two checkpoints of 98 GB and a model of 14, for each of 12 trainings.
    assert "210 GB on one node, and 2,520 GB if Slurm runs 64 jobs" in disk()
    assert "420 GB on one node.\n" in disk("--gpus-per-node", 16, "--nodes", 1)
    assert f"jobs: {SLURM_JOBS}\n" in (ROOT / "profiles/slurm/config.yaml").read_text()


@pytest.mark.extra("slurm")
@pytest.mark.parametrize(
    ("procedure", "model", "flags"),
    [
        ("posbias.sweep", "7b", "--nodes=1 --cpus-per-task=4 --gpus=1"),
        ("lpes", "7b", "--nodes=1 --cpus-per-task=16 --gpus=4"),
        ("pos2distill", "7B", "--nodes=1 --cpus-per-task=32 --gpus=8"),
        ("where_is_answer.train", "70b", "--nodes=4 --ntasks=4 --cpus-per-task=32 --gres=gpu:8"),
        ("where_is_answer.exam", "70b", "--nodes=1 --cpus-per-task=16 --gpus=4"),
    ],
)
def test_the_executor_turns_our_resources_into_the_papers_hardware(procedure, model, flags):
    from snakemake.iocontainers import ResourceList
    from snakemake_executor_plugin_slurm.submit_string import get_submit_command
    from snakemake_executor_plugin_slurm.utils import set_gres_string

    asked = Placement(where="slurm").resources(job(procedure, model), attempt=1)
    submitted = SimpleNamespace(resources=ResourceList(fromdict=asked), threads=1)
    names = "run_uuid", "slurm_logfile", "comment_str", "account", "partition", "workdir"
    call = get_submit_command(submitted, dict.fromkeys(names, "")) + set_gres_string(submitted)
    words = shlex.split(call)
    assert words[words.index("--mem") + 2 :] == flags.split()
    assert int(words[words.index("-t") + 1]) > 20


def test_a_batch_divides_over_the_ranks_of_every_training_of_the_paper_scale():
    placement = Placement(where="slurm")
    trainings = [runs for runs in PAPER.runs_by_job.values() if runs[0].work.recipe]
    assert len(trainings) > 100
    for runs in trainings:
        asked, recipe = placement.resources(runs, 1), runs[0].work.recipe
        ranks = asked["nodes"] * (asked.get("gpu") or 8)
        assert recipe.batch_size % (ranks * (recipe.micro_batch or 1)) == 0


def test_several_nodes_meet_at_the_first():
    command = " ".join(torchrun(nodes=4))
    assert command.startswith("srun --nodes=4 --ntasks=4 --cpus-per-task=")
    assert "--nnodes=4" in command


def test_one_machine_lends_what_it_has(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,5,6,7,-1,3")
    assert visible_gpus() == list("012567")
    asked = Placement(where="gpu").resources(job("where_is_answer.train", "70b"), 1)
    assert asked["gpu"] == 4 and "--nodes=1 --gpus=4" in asked["job_options"]


def test_the_profile_gpu_needs_a_gpu_only_to_start_jobs(tmp_path):
    def snakemake(*options):
        command = [sys.executable, "-m", "snakemake", "results/all", "-s", ROOT / "Snakefile"]
        command += ["--profile", ROOT / "gpu", *options, "--config", "scale=headline"]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    code, output = snakemake("--dry-run")
    assert code == 0 and "--gpus=8" in output and "--gpus=4" in output, output
    code, output = snakemake()
    assert code == 1 and "none is visible" in output and "Traceback" not in output, output
    assert not (tmp_path / "results" / "runs").exists()


def test_jobs_get_distinct_cards_and_a_killed_one_frees_its_own(tmp_path):
    def start(count):
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "4,5,6", "TMPDIR": str(tmp_path)}
        command, pipe = [sys.executable, "-c", HOLD_CARDS, str(count)], subprocess.PIPE
        return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)

    with start(2) as first, start(1) as second:
        held = [set(job.stdout.readline().strip().split(",")) for job in (first, second)]
        assert held[0] ^ held[1] == set("456")
        with start(2) as third:
            first.kill()
            assert set(third.communicate("\n")[0].strip().split(",")) == held[0]
        second.kill()


def test_jax_leaves_a_shared_card_free():
    script = "import os, emergence_theory; print(os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env={}) == "false\n"


def test_a_model_goes_once_it_is_tested_and_comes_back_for_a_new_test(command, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))

    def work(text):
        Path("own.yaml").write_text(text)
        for package, name in load_scale("own.yaml").runs_by_job:
            options = "keys", "--scale", "own.yaml", "--remove-models"
            code, output = command(main, "graph-job", package, name, *options)
            assert code == 0, output
            yield len(list(Path().glob("results/runs/*/model"))), "to run" in output

    assert list(work(TRAINING)) == [(1, True), (0, True)]
    assert list(work(TRAINING)) == [(0, False), (0, False)]
    assert "0 of 2 runs are left" in command(main, "plan", "--scale", "own.yaml")[1]
    assert list(work(TRAINING.replace("tokens: 2", "tokens: 3"))) == [(1, True), (0, True)]


def test_plan_reports_all_problems_at_once(command):
    Path("own.yaml").write_text(BROKEN)
    code, output = command(main, "plan", "--scale", "own.yaml")
    problems = output.partition("must be mended first:")[2].strip().splitlines()
    causes = ["nobody/nothing", "the model's limit is 8192", "missing.jsonl", "gpt2"]
    assert code == 1 and len(problems) == len(causes), output
    assert all(cause in line for cause, line in zip(causes, problems, strict=True))


def test_plan_passes_smoke_and_narrows_to_one_table(command):
    code, output = command(main, "plan", "--scale", "smoke")
    assert code == 0 and "are in order" in output, output
    options = "--scale", "paper", "--no-check", "--each-job"
    _, output = command(main, "plan", "where-is-answer", "tableC", *options)
    assert "18 of 18 runs" in output and output.count("where_is_answer train-") == 9
    assert "wiki2023-test" in output and "Llama" not in output
