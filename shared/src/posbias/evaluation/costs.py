"""The tokens of a sweep, estimated without its tokenizer or its data."""

from typing import Any

from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.tasks.sources import data_sets
from posbias.tasks.task import DEFAULT_PAIRS, DEFAULT_PASSAGES, TaskSettings

# Assumed tokens. A tokenizer that splits digits takes about one for each character of a key.
ITEM = {"short": 13, "uuid": 72, "passage": 150}
TOKENS_A_WORD = 1.5
INSTRUCTION = 40
ANSWER = 30
FEW_QUESTIONS = {"dpr-webq-dev": 280}  # assumed, of data sets that have fewer than are asked for
CACHE_COPIES = {"buckets": 7, "moice": 7}  # these cures keep a cache for each of their RoPE bases


def work_on(task: Any, **tokens: Any) -> Work:
    return Work(model=task.model, revision=task.revision, data_sets=data_sets(task), **tokens)


def item_count(sweep: TaskSettings) -> int:
    return sweep.items or (DEFAULT_PAIRS if sweep.task_name == "kv" else DEFAULT_PASSAGES)


def question_count(sweep: TaskSettings) -> int:
    return min(sweep.limit, FEW_QUESTIONS.get(sweep.data or "", sweep.limit))


def prompt_tokens(sweep: TaskSettings) -> int:
    kind = "uuid" if (sweep.data or "").startswith("kv-") else "passage"
    item = ITEM[sweep.kv_form if sweep.task_name == "kv" else kind]
    if sweep.data and (words := sweep.passage_window or sweep.passage_words):
        item = min(item, round(TOKENS_A_WORD * words))
    return INSTRUCTION + item_count(sweep) * item


def answering(sweep: Sweep, prompts: float) -> Work:
    short = sweep.task_name == "kv" and sweep.kv_form == "short"
    answer = min(sweep.max_new_tokens or ANSWER, 5 if short else ANSWER)
    prompt = prompt_tokens(sweep)
    return work_on(
        sweep, read=prompts * prompt, generated=prompts * answer, longest=prompt + answer
    )


def sweep_work(sweep: Sweep, effort: float = 1) -> Work:
    usual = 1 if sweep.as_retrieved else min(5, item_count(sweep))
    positions = len(sweep.positions) if sweep.positions else usual
    return answering(sweep, effort * question_count(sweep) * positions)
