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

    recipe: Recipe | None = None  # if a model is trained and stored
    cards: int = 1  # that it can keep busy without ZeRO
    jax_flop: float = 0  # of a JAX training, which has no tokens
