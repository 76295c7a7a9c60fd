"""The kinds of run that only this paper has, and the names of its methods in the tables."""

from collections import Counter
from itertools import cycle, islice

from pydantic import PositiveInt

from pos2distill.r2.settings import Reasoning
from posbias.evaluation import costs
from posbias.evaluation.work import Work
from posbias.experiments.runs.sweeps import CuredSweep, coin_flips, procedure

PLAIN: dict[str, object] = {"align": False, "anchor": 0}
# How each changes R1.
TRAINED: dict[str, dict[str, object]] = {
    "SFT": {},
    "SeqKD": {"target": "response", **PLAIN},
    "KL": PLAIN,
    "KL+Align": {"anchor": 0},
    "Pos2Distill": {},
}
# Ours, and in none of the paper's tables.
FURTHER_TRAINED: dict[str, dict[str, object]] = {
    "KL, gold alone": {"teacher_reads": "gold", "teacher_position": 1, **PLAIN},
    "Anchored SFT": {},
}
ROPE = {"PI": "pi", "Ms-PoE": "ms-poe", "Attention Buckets": "buckets", "MoICE": "moice"}

# Assumed: of each 10 test questions, how many are of each kind.
KINDS = {
    "musique-dev": {"2-hop": 5, "3-hop": 3, "4-hop": 2},
    "2wiki-dev": {"2-hop": 8, "4-hop": 2},
    "hotpotqa-dev": {"bridge": 8, "comparison": 2},
}
PLACED_QUESTIONS = 375  # assumed. Only two-hop questions are placed, and MuSiQue has few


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


def _rehearse_reasoning(test: Reasoning) -> dict[str, object]:
    task = test.task
    questions = min(task.limit, PLACED_QUESTIONS) if task.placements else task.limit
    kinds = Counter(KINDS.get(task.data or "", {"2-hop": 1}))
    return {
        "correct": coin_flips(test, task.placement_names, questions),
        "groups": list(islice(cycle(kinds.elements()), questions)),
    }


def _rehearse_perplexity(analysis: Analysis) -> dict[str, object]:
    by_question = [[1.0] * costs.item_count(analysis.task)]
    return dict.fromkeys(("SFT label", "sink", "recent"), by_question)


_HOPS, _ANALYSES = "pos2distill.runs.reasoning", "pos2distill.runs.analysing"
REASON = procedure(
    "pos2distill.reasoning",
    f"{_HOPS}:answer",
    Reasoning,
    _reasoning_work,
    f"{_HOPS}:check_test",
    _rehearse_reasoning,
)
DIVERGENCE = procedure(
    "pos2distill.divergence",
    f"{_ANALYSES}:measure_divergence",
    Analysis,
    _analysis_work,
    rehearsal=lambda analysis: {"kl": [0.0] * costs.ANSWER},
)
ATTENTION = procedure(
    "pos2distill.attention", f"{_ANALYSES}:measure_attention", Analysis, _analysis_work
)
PERPLEXITY = procedure(
    "pos2distill.perplexity",
    f"{_ANALYSES}:measure_perplexity",
    Analysis,
    _perplexity_work,
    rehearsal=_rehearse_perplexity,
)
