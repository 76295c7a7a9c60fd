"""What all RoPE methods have in common: one at a time on a model, and they come off again."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from torch import nn
from transformers import PreTrainedModel

from posbias.errors import InputError
from posbias.rope.families import check_family


class Demands(NamedTuple):
    """What a backend must know about the method on its model."""

    whole_prompts: bool = False  # early tokens depend on later ones, so no prefix can be shared
    cache_copies: int = 1
    keys_for_each_head: bool = False  # query heads that would share a key head do not


_patched: WeakKeyDictionary[nn.Module, Demands] = WeakKeyDictionary()


class RopePatch(ExitStack):
    """Hooks on a model. `remove` them, or use the patch in a `with` statement."""

    def remove(self) -> None:
        self.close()


def is_patched(model: PreTrainedModel) -> bool:
    return model.get_decoder() in _patched


@contextmanager
def patching(model: PreTrainedModel, demands: Demands) -> Iterator[RopePatch]:
    """Collects hooks, and removes them on leaving unless `pop_all` has handed them on."""
    check_family(model.config)
    decoder = model.get_decoder()
    if is_patched(model):
        raise InputError("the model already has a RoPE patch; remove that one first")
    with RopePatch() as undo:
        _patched[decoder] = demands
        undo.callback(_patched.pop, decoder)
        yield undo


def replace_tables(decoder: Any, tables: Callable[..., Any], undo: ExitStack) -> None:
    """`tables(states, position_ids)` takes the place of the model's cos and sin."""
    undo.enter_context(
        decoder.rotary_emb.register_forward_hook(
            lambda _, args, kwargs, stock: tables(*args, **kwargs), with_kwargs=True
        )
    )


def demands_of(model: PreTrainedModel) -> Demands:
    return _patched.get(model.get_decoder(), Demands())
