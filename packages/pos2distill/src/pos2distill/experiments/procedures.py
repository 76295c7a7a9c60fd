"""The kinds of run that only this paper has, and the names of its methods in the tables."""

from typing import Any

from pydantic import PositiveInt

from pos2distill.r2.settings import HopSweep
from posbias.experiments.work import Work
from posbias.pipeline.runs import CuredSweep, UnderCures, procedure
from posbias.tasks import costs

PLAIN = {"align": False, "anchor": 0}
# How each changes R1.
TRAINED: dict[str, dict[str, Any]] = {
    "SFT": {},
    "SeqKD": {"target": "response", **PLAIN},
    "KL": PLAIN,
    "KL+Align": {"anchor": 0},
    "Pos2Distill": {},
}
ROPE = {"PI": "pi", "Ms-PoE": "ms-poe", "Attention Buckets": "buckets", "MoICE": "moice"}


class Reasoning(UnderCures):
    task: HopSweep


class Analysis(CuredSweep):
    questions: PositiveInt


def _reasoning_work(test: Reasoning) -> Work:
    prompts = test.task.limit * max(1, len(test.task.placements))
    prompt, response = test.task.assumed_tokens
    return costs.work_on(
        test.task, read=prompts * prompt, generated=prompts * response, longest=prompt + response
    )


def _analysis_work(analysis: Analysis) -> Work:
    return costs.sweep_work(analysis.task.changed(limit=analysis.questions))


def _perplexity_work(analysis: Analysis) -> Work:
    return costs.answering(analysis.task, 3 * analysis.questions * costs.item_count(analysis.task))


_HOPS, _ANALYSES = "pos2distill.runs.reasoning", "pos2distill.runs.analysing"
REASON = procedure(
    "pos2distill.reasoning", f"{_HOPS}:answer", Reasoning, _reasoning_work, f"{_HOPS}:check_test"
)
DIVERGENCE = procedure(
    "pos2distill.divergence", f"{_ANALYSES}:measure_divergence", Analysis, _analysis_work
)
ATTENTION = procedure(
    "pos2distill.attention", f"{_ANALYSES}:measure_attention", Analysis, _analysis_work
)
PERPLEXITY = procedure(
    "pos2distill.perplexity", f"{_ANALYSES}:measure_perplexity", Analysis, _perplexity_work
)
