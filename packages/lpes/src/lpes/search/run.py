"""One search, from its settings to its scales. Run it again to resume."""

import time
from collections.abc import Callable
from pathlib import Path

from lpes.curves import RopeScales
from lpes.search.devices import open_scoring
from lpes.search.examples import search_examples
from lpes.search.fitness_cache import FitnessCache
from lpes.search.found import Found, Tried
from lpes.search.genetic import evolve
from lpes.search.gradient import Step, descend
from lpes.search.race import Race, Stages
from lpes.search.settings import Strategy
from lpes.search.space import Space
from lpes.search.usable_range import DOWNWARD, UPWARD, UsableRange, usable_range
from posbias.console import progress
from posbias.files import digest
from posbias.journal import Journal
from posbias.models.subject import Subject
from posbias.tasks.task import Task

JOURNAL = "marks.jsonl"


def run_search(subject: Subject, task: Task, strategy: Strategy, folder: Path, seed: int) -> Found:
    examples = search_examples(subject, task, strategy, seed)
    journal = Journal(folder / JOURNAL)
    context = digest([*subject.answerer, strategy.mode, examples.as_asked])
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
        scales, losses = descend(model, encoder, examples, strategy, span, usable.best, remember)
    return Found(
        scales=scales,
        span=span,
        examples=len(examples.trials),
        device_seconds=round(cache.seconds + time.monotonic() - started, 1),
        losses=losses,
    )


def find_range(cache: FitnessCache, stages: Stages, strategy: Strategy, layers: int) -> UsableRange:
    def uniform_fitness(scale: float) -> float:
        scales = (1.0,) * strategy.plain_layers + (scale,) * (layers - strategy.plain_layers)
        return cache.means([scales], range(stages.screening))[scales]

    span = strategy.span
    usable = UsableRange(*span, sum(span) / 2) if span else usable_range(uniform_fitness)
    return usable._replace(best=min(max(strategy.start or usable.best, usable.low), usable.high))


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
    candidates = {c.scales: c for c in evolve(space, strategy, usable.best, race.standings, seed)}
    podium = race.podium()

    def is_curved(scales: RopeScales) -> bool:
        return len(set(scales[strategy.plain_layers :])) > 1

    others = sorted(candidates, key=lambda scales: -(race.fitness(scales) or 0))
    return Found(
        scales=podium[0],
        span=(usable.low, usable.high),
        examples=stages.final,
        device_seconds=round(cache.seconds, 1),
        points=list(candidates[podium[0]].points),
        generation=candidates[podium[0]].generation,
        best_curved=next(filter(is_curved, [*podium, *others]), None),
        tried=[
            Tried(
                generation=candidate.generation,
                points=list(candidate.points),
                questions=len(cache.marks[scales]),
                fitness=race.fitness(scales),
            )
            for scales, candidate in candidates.items()
        ],
    )
