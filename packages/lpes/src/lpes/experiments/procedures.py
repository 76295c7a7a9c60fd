"""The kinds of run that only this paper has, with estimates of their tokens."""

from dataclasses import replace
from math import inf

from lpes.runs.settings import Analysis, Benchmark, Timing
from posbias.evaluation import costs
from posbias.evaluation.work import Work
from posbias.experiments.runs.sweeps import coin_flips, procedure

# By their names in the tables.
METHODS = {
    "base": "base",
    "PI": "pi",
    "Attention Buckets": "buckets",
    "Ms-PoE": "ms-poe",
    "MoICE": "moice",
    "LPES": "lpes",
}
UNIFORM = "uniform scale"  # our own control, and none of the paper's baselines
# Assumed items, their tokens, and those of a response.
SUITES = {"zeroscrolls": (50, 8000, 200), "leval": (200, 8000, 10), "general": (14_000, 500, 0)}


def _analysis_work(analysis: Analysis) -> Work:
    return replace(costs.answering(analysis.task, 5 * analysis.prompts), generated=0)


def _timing_work(timing: Timing) -> Work:
    """Nothing is batched."""
    passes = timing.prompts * (2 + sum(rival.cure.effort for rival in timing.rivals))
    return replace(costs.answering(timing.task, passes), generated=20 * passes * timing.new_tokens)


def _benchmark_work(benchmark: Benchmark) -> Work:
    items, prompt, response = (2, 500, 3) if benchmark.stand_in else SUITES[benchmark.suite]
    own_file = benchmark.suite != "general" and not benchmark.stand_in
    return Work(
        model=benchmark.model,
        revision=benchmark.revision,
        data_sets=(f"{benchmark.suite}-{benchmark.task}",) if own_file else (),
        read=items * min(prompt, benchmark.context or prompt),
        generated=items * response,
        longest=(benchmark.context or inf) if own_file else prompt,  # cut to the model's limit
    )


def _rehearse_benchmark(benchmark: Benchmark) -> dict[str, str]:
    return coin_flips(benchmark, ["correct"], benchmark.limit or SUITES[benchmark.suite][0])


def _rehearse_timing(timing: Timing) -> dict[str, list[float]]:
    return {name: [1.0] * timing.prompts for name in METHODS.values()}


_ANALYSES, _CHECK = "lpes.runs.analysing", "lpes.runs.checking:check_benchmark"
TIMING = procedure(
    "lpes.timing", f"{_ANALYSES}:time_answers", Timing, _timing_work, rehearsal=_rehearse_timing
)
SIMILARITY = procedure(
    "lpes.similarity", f"{_ANALYSES}:measure_similarity", Analysis, _analysis_work
)
ATTENTION = procedure("lpes.attention", f"{_ANALYSES}:measure_attention", Analysis, _analysis_work)
LONG_TASK = procedure(
    "lpes.long",
    "lpes.runs.long_tasks:answer",
    Benchmark,
    _benchmark_work,
    _CHECK,
    _rehearse_benchmark,
)
GENERAL = replace(LONG_TASK, name="lpes.general", function="lpes.runs.general:answer")
