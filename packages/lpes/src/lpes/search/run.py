"""One search, from its settings to its scales. Run it again to resume."""

import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from lpes.curves import RopeScales
from lpes.search.devices import open_scoring
from lpes.search.found import Found, Tried
from lpes.search.genetic import Space, evolve
from lpes.search.gradient import Step, descend
from lpes.search.race import FitnessCache, Race, Stages
from lpes.search.scorer import search_examples
from lpes.search.settings import Strategy
from posbias.console import progress
from posbias.experiments.runs.marking_key import marking_key
from posbias.files import digest
from posbias.journal import Journal
from posbias.models.subject import Subject
from posbias.tasks.task import Task

JOURNAL = "marks.jsonl"
UPWARD = (1.05, 1.1, 1.2, 1.35, 1.5, 2.0, 2.5)
DOWNWARD = (0.95, 0.9, 0.8, 0.65, 0.5)


class UsableRange(NamedTuple):
    low: float
    high: float
    best: float


def run_search(subject: Subject, task: Task, strategy: Strategy, folder: Path, seed: int) -> Found:
    examples = search_examples(subject, task, strategy, seed)
    journal = Journal(folder / JOURNAL)
    marked = chain.from_iterable(examples.trials)
    marking = marking_key(task.settings, marked) if strategy.mode == "faithful" else []
    context = digest([*subject.answerer, strategy.mode, examples.as_asked, *marking])
    layers = subject.layers

    stages = Stages.of(len(examples.trials), strategy.mode)
    genetic, offspring = strategy.optimiser == "genetic", strategy.mutants + strategy.crossovers
    most = stages.cost([strategy.first_population] + [offspring] * strategy.generations) * genetic
    most += 0 if strategy.span else (1 + len(UPWARD + DOWNWARD)) * stages.screening
    with (
        open_scoring(subject, examples, strategy.mode) as score,
        progress("questions scored", most) as count,
    ):
        cache = FitnessCache(score, journal, context, count)
        usable = find_range(cache, stages, strategy, layers)
        if genetic:
            return search_curves(cache, stages, strategy, layers, usable, seed)

    def remember(step: str, work: Callable[[], Step]) -> Step:
        return journal.once(digest([context, step]), work)

    span = usable.low, usable.high
    started = time.monotonic()
    encoder = subject.encoder(chat=examples.chat)
    with subject.model() as model:
        rope_scales, losses = descend(
            model, encoder, examples, strategy, span, usable.best, remember
        )
    return Found(
        scales=rope_scales,
        span=span,
        examples=len(examples.trials),
        device_seconds=round(cache.seconds + time.monotonic() - started, 1),
        losses=losses,
    )


def find_range(cache: FitnessCache, stages: Stages, strategy: Strategy, layers: int) -> UsableRange:
    def uniform_fitness(rope_scale: float) -> float:
        plain = strategy.plain_layers
        rope_scales = (1.0,) * plain + (rope_scale,) * (layers - plain)
        return cache.means([rope_scales], range(stages.screening))[rope_scales]

    span = strategy.span
    usable = UsableRange(*span, sum(span) / 2) if span else usable_range(uniform_fitness)
    return usable._replace(best=min(max(strategy.start or usable.best, usable.low), usable.high))


def usable_range(fitness: Callable[[float], float]) -> UsableRange:
    """How far a model's layers can be scaled at all.

    The paper's 1.0 to 2.5 wrecks small models, and some gain from scales below 1. So one scale for
    all layers is moved up, and then down, until the model keeps less than half of its fitness.
    The first scale that fails is still inside, since a few layers bear more than all do.
    """
    tried = {1.0: fitness(1.0)}
    for ladder in (UPWARD, DOWNWARD):
        for rope_scale in ladder:
            tried[rope_scale] = fitness(rope_scale)
            if tried[rope_scale] < tried[1.0] / 2:
                break
    return UsableRange(min(tried), max(tried), max(tried, key=tried.__getitem__))


def search_curves(
    cache: FitnessCache,
    stages: Stages,
    strategy: Strategy,
    layers: int,
    usable: UsableRange,
    seed: int,
) -> Found:
    space = Space(
        first_layer=strategy.plain_layers,
        last_layer=layers - 1,
        points=strategy.points or layers - strategy.plain_layers,
        curve=strategy.curve if strategy.points else "linear",
        low=usable.low,
        high=usable.high,
    )
    race = Race(cache, stages, plain=(1.0,) * layers)
    candidates = evolve(space, strategy, usable.best, race.standings, seed)
    podium = race.podium()
    found_in, best_points = candidates[podium[0]]

    def is_curved(rope_scales: RopeScales) -> bool:
        return len(set(rope_scales[strategy.plain_layers :])) > 1

    others = sorted(candidates, key=lambda rope_scales: -(race.fitness(rope_scales) or 0))
    return Found(
        scales=podium[0],
        span=(usable.low, usable.high),
        examples=stages.final,
        device_seconds=round(cache.seconds, 1),
        points=list(best_points),
        generation=found_in,
        best_curved=next(filter(is_curved, [*podium, *others]), None),
        tried=[
            Tried(
                generation=generation,
                points=list(points),
                questions=len(cache.marks[rope_scales]),
                fitness=race.fitness(rope_scales),
            )
            for rope_scales, (generation, points) in candidates.items()
        ],
    )
