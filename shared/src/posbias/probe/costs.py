"""The tokens of a sweep, estimated without its tokenizer or its data."""

from dataclasses import replace
from typing import Any

from posbias.data.question_file import DEFAULT_PASSAGES
from posbias.data.sources import data_sets
from posbias.experiments.work import Work
from posbias.probe.settings import DEFAULT_PAIRS, Sweep

# Assumed tokens. A tokenizer that splits digits takes about one for each character of a key.
ITEM = {"short": 13, "uuid": 72, "passage": 150}
TOKENS_A_WORD = 1.5
INSTRUCTION = 40
ANSWER = 30
CONVERSATION = 400
# Passes of the plain model that a method amounts to.
EFFORT = {"buckets": 7, "moice": 3, "ms-poe": 1.5}


def named_data(task: Any) -> tuple[str, ...]:
    routers = getattr(task, "routers", None)
    return tuple(filter(None, (*data_sets(task).values(), routers and routers.conversations)))


def work_on(task: Any, **tokens: Any) -> Work:
    return Work(model=task.model, revision=task.revision, data_sets=named_data(task), **tokens)


def item_count(sweep: Sweep) -> int:
    return sweep.items or (DEFAULT_PASSAGES if sweep.data else DEFAULT_PAIRS)


def prompt_tokens(sweep: Sweep) -> int:
    kind = "uuid" if (sweep.data or "").startswith("kv-") else "passage"
    item = ITEM[kind if sweep.data else sweep.kv_form]
    if sweep.data and sweep.passage_words:
        item = min(item, round(TOKENS_A_WORD * sweep.passage_words))
    return INSTRUCTION + item_count(sweep) * item


def answering(sweep: Sweep, prompts: float) -> Work:
    short = not sweep.data and sweep.kv_form == "short"
    answer = min(sweep.max_new_tokens or ANSWER, 5 if short else ANSWER)
    prompts *= EFFORT.get(sweep.method or "", 1)
    return work_on(sweep, read=prompts * prompt_tokens(sweep), generated=prompts * answer)


def sweep_work(sweep: Sweep) -> Work:
    positions = len(sweep.positions) if sweep.positions else min(5, item_count(sweep))
    return answering(sweep, sweep.limit * positions)


def routers_work(sweep: Sweep) -> Work:
    if sweep.routers is None:
        return Work()
    recipe = sweep.routers.recipe
    each = CONVERSATION if sweep.routers.conversations else prompt_tokens(sweep)
    tokens = recipe.total_steps(1) * recipe.batch_size * each * EFFORT["moice"]
    return replace(work_on(sweep), trained=tokens)
