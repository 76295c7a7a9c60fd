"""Rotating each head in its own way, which the one table that attention takes cannot express.

Hooks rotate the outputs of the projections, and the module's own rotation is made to do nothing.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from posbias.rope.angles import rotate, table_maker

Arguments = tuple[object, ...]  # a module's positional ones, which hooks hand on
Inputs = dict[str, Any]  # an attention module's keyword arguments
# Plain queries and keys, each [batch, tokens, heads, head size] → both rotated.
Turn = Callable[[Tensor, Tensor, Inputs], tuple[Tensor, Tensor]]


def turn_heads(
    attention: Any,
    turn: Turn,
    spread_values: Callable[[Tensor], Tensor],
    undo: ExitStack,
    query_copies: int = 1,
) -> None:
    """`turn` may give more heads than it gets. `spread_values` then makes as many of the values."""
    now: dict[str, Any] = {}

    def split(projected: Tensor) -> Tensor:
        return projected.unflatten(-1, (-1, attention.head_dim))

    def prepare(_: nn.Module, args: Arguments, inputs: Inputs) -> tuple[Arguments, Inputs]:
        now["inputs"] = inputs
        one = inputs["position_embeddings"][0].new_ones(1, 1, 1)
        return args, {**inputs, "position_embeddings": (one, torch.zeros_like(one))}

    # `turn` needs the keys, which are projected second. So the module gets an empty tensor for
    # its queries, and that is filled before it is first read.
    def hold_queries(_: nn.Module, args: Arguments, queries: Tensor) -> Tensor:
        now["queries"] = split(queries)
        now["slot"] = queries.new_empty(*queries.shape[:2], query_copies * queries.shape[2])
        return now["slot"]

    def turn_both(_: nn.Module, args: Arguments, keys: Tensor) -> Tensor:
        queries, keys = turn(now.pop("queries"), split(keys), now.pop("inputs"))
        now.pop("slot").copy_(queries.flatten(2))
        return keys.flatten(2)

    for hook in (
        attention.register_forward_pre_hook(prepare, with_kwargs=True),
        attention.q_proj.register_forward_hook(hold_queries),
        attention.k_proj.register_forward_hook(turn_both),
        attention.v_proj.register_forward_hook(lambda *c: spread_values(split(c[2])).flatten(2)),
    ):
        undo.enter_context(hook)


def scale_heads(
    attention: Any, rotary: Any, choose: Callable[[Tensor, Tensor, Inputs], Tensor], undo: ExitStack
) -> None:
    """`choose` sees the plain queries and keys, and gives scales [batch or 1, query heads].

    Query heads that share a key head turn it by different angles, so each gets its own copy,
    and the cache grows to that of a model without grouped queries.
    """
    groups = attention.num_key_value_groups
    make_tables = table_maker(rotary)

    def spread(heads: Tensor) -> Tensor:
        return heads.repeat_interleave(groups, dim=2) if groups > 1 else heads

    def turn(queries: Tensor, keys: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        scales = choose(queries, keys, inputs).to(queries.device)
        positions = inputs["position_ids"][..., None].float() / scales[:, None]
        tables = make_tables(queries, positions)
        return rotate(queries, *tables), rotate(spread(keys), *tables)

    turn_heads(attention, turn, spread, undo)
    attention.num_key_value_groups = 1
    undo.callback(setattr, attention, "num_key_value_groups", groups)
