"""What a run will do, told from its settings alone. Resources and the cost plan come from this."""

from dataclasses import dataclass

from posbias.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Work:
    model: str | None = None  # None: one that is made on the spot
    revision: str | None = None
    data_sets: tuple[str, ...] = ()

    # Estimated tokens.
    read: float = 0
    generated: float = 0
    trained: float = 0
    longest: float = 0  # of one prompt and its response, whose cache must fit
    cache_copies: int = 1  # that its cure keeps

    recipe: Recipe | None = None  # if a model is trained and stored
    steps: int = 0  # of that training
    read_by_teacher: float = 0  # the part of `read` that comes before the training
    gpus: int = 1  # that it can keep busy without ZeRO
    jax_flop: float = 0  # of a JAX training, which has no tokens
