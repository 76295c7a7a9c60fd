"""What the workers are asked. Reading this imports no torch."""

from typing import Literal

from pydantic import PositiveInt

from lpes.search.settings import Search
from posbias.backends.interface import Source
from posbias.probe.settings import Sweep
from posbias.settings import Settings


class Scaled(Settings):
    """A model and a task, under the scales of a search, which may be another model's."""

    task: Sweep
    search: Search


class Analysis(Scaled):
    prompts: PositiveInt


class Timing(Analysis):
    """`task` says how MoICE's routers are trained."""

    new_tokens: PositiveInt


class Benchmark(Source):
    search: Search | None  # None: no scales

    suite: Literal["zeroscrolls", "leval", "general"]
    task: str
    stand_in: bool = False  # generated data in the task's format
    limit: PositiveInt | None = None  # items; for `general`, of each subject
    context: PositiveInt | None = None  # None: the model's limit
    new_tokens: PositiveInt | None = None  # None: the task's own
