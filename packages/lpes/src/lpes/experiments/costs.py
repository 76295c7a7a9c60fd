"""The tokens of each kind of run, estimated from its settings."""

from dataclasses import replace

from lpes.runs.settings import Analysis, Benchmark, Scaled, Timing
from lpes.search.settings import Search
from posbias.experiments.work import Work
from posbias.probe import costs

SEARCH_CARDS = 4  # as in the paper
FAST_SHARE = 0.17  # of the faithful mode's questions, at most
# Assumed items, their tokens, and those of a response.
SUITES = {"zeroscrolls": (50, 8000, 200), "leval": (200, 8000, 10), "general": (14_000, 500, 0)}


def of_search(search: Search) -> Work:
    strategy = search.strategy
    if strategy.optimiser == "gradient":
        tokens = 3 * strategy.gradient_steps * costs.prompt_tokens(search.task)
        return costs.work_on(search.task, trained=tokens)
    new = strategy.generations * (strategy.mutants + strategy.crossovers)
    prompts = 3 * strategy.examples * (strategy.first_population + new)
    if strategy.mode == "fast":
        return replace(costs.answering(search.task, FAST_SHARE * prompts), generated=0)
    return replace(costs.answering(search.task, prompts), cards=SEARCH_CARDS)


def of_sweep(scaled: Scaled) -> Work:
    return costs.sweep_work(scaled.task)


def of_analysis(analysis: Analysis) -> Work:
    return replace(costs.answering(analysis.task, 5 * analysis.prompts), generated=0)


def of_timing(timing: Timing) -> Work:
    """Six methods, with nothing batched."""
    passes = timing.prompts * (3 + sum(costs.EFFORT.values()))
    read = passes * costs.prompt_tokens(timing.task)
    return costs.work_on(timing.task, read=read, generated=20 * passes * timing.new_tokens)


def of_benchmark(benchmark: Benchmark) -> Work:
    items, prompt, response = (2, 500, 3) if benchmark.stand_in else SUITES[benchmark.suite]
    own_file = benchmark.suite != "general" and not benchmark.stand_in
    return Work(
        model=benchmark.model,
        revision=benchmark.revision,
        data_sets=(f"{benchmark.suite}-{benchmark.task}",) * own_file,
        read=items * min(prompt, benchmark.context or prompt),
        generated=items * response,
    )
