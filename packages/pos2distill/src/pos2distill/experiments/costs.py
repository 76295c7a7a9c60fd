"""The tokens of each kind of run, estimated from its settings."""

from pos2distill.lessons import R1, R2
from pos2distill.r2.settings import HopSweep
from pos2distill.runs.settings import Analysis, Reasoning, Retrieval
from posbias.experiments.work import Work
from posbias.probe import costs
from posbias.probe.settings import Sweep

FACT = 10  # assumed tokens of a generated fact
CHAIN = 150  # and of a chain of thought
ASKED = 1.5  # questions, for each that the teacher gets right


def _tokens(task: Sweep | HopSweep) -> tuple[int, int]:
    """Of one prompt, and of its response."""
    if isinstance(task, Sweep):
        return costs.prompt_tokens(task), int(costs.answering(task, 1).generated)
    item = costs.ITEM["passage"] if task.data else FACT
    return costs.INSTRUCTION + (task.items or 10) * item, CHAIN if task.data else 2 * FACT


def of_lesson(lesson: R1 | R2) -> Work:
    teaching, (prompt, response) = lesson.teaching, _tokens(lesson.task)
    recipe, asked = teaching.recipe, ASKED * teaching.questions
    anchored = isinstance(lesson, R1) and lesson.teaching.anchor > 0
    seen = recipe.total_steps(teaching.questions * (teaching.k + anchored)) * recipe.batch_size
    weighed_first = isinstance(lesson, R1) and lesson.teaching.align
    return costs.work_on(
        lesson.task,
        read=(asked + seen * weighed_first) * prompt,
        generated=asked * response,
        trained=seen * (prompt + response),
        recipe=recipe,
    )


def of_test(test: Retrieval | Reasoning) -> Work:
    if isinstance(test, Retrieval):
        return costs.sweep_work(test.task)
    prompts = test.task.limit * max(1, len(test.task.placements))
    prompt, response = _tokens(test.task)
    return costs.work_on(test.task, read=prompts * prompt, generated=prompts * response)


def of_analysis(analysis: Analysis) -> Work:
    return costs.sweep_work(analysis.task.changed(limit=analysis.questions))


def of_perplexity(analysis: Analysis) -> Work:
    return costs.answering(analysis.task, 3 * analysis.questions * costs.item_count(analysis.task))
