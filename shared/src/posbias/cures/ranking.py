"""Which items of a prompt are the most promising, told from its text alone."""

from posbias.evaluation.sweep import Trials
from posbias.models.subject import Subject
from posbias.tasks.prompts import Prompt
from posbias.tasks.task import Task

# In a fit's result: whether its prompts came in a retriever's order. If they did not, the cure was
# measured with BM25, and it keeps to that wherever it is loaded.
TRUSTS_ORDER = "trusts_order"


def longest_prompt(subject: Subject, task: Task, seed: int) -> Prompt:
    """Of the search split, before any cure. A log's records may differ in length."""
    prompts = (trial.parts for trial in Trials(task, seed, "search", subject))
    if not task.has_relative_positions:
        return next(prompts)
    return max(prompts, key=lambda prompt: len(prompt.items))


def ranked(prompt: Prompt, trusts_order: bool = True) -> list[int]:
    """The items' indices, the best first: in any retriever's order, or else by BM25."""
    if (trusts_order and prompt.is_ranked) or not prompt.items:
        return list(range(len(prompt.items)))
    from posbias.tasks.bm25 import BM25

    index = BM25([f"{item.title} {item.text}" for item in prompt.items])
    return [number for number, _ in index.ranking(prompt.question)]
