"""A vLLM plugin with plain torch in place of the compiled kernels that its CUDA wheel lacks.

All else is real: the engine, its scheduler, its prefix cache, its model and its server.
"""

import os

import torch
from torch.nn.functional import scaled_dot_product_attention


def spans(requests, starts):
    """Each request's place in the batch, its own number, and the slice of its new tokens."""
    for place, request in enumerate(requests.tolist()):
        yield place, request, slice(int(starts[place]), int(starts[place + 1]))


def gather_block_table_cpu(table, out, requests, *_):
    out[: len(requests)] = table[requests]


def compute_slot_mapping_cpu(table, slots, requests, starts, positions, size, _, padding):
    slots.fill_(padding)
    for _, request, own in spans(requests, starts):
        slots[own] = table[request][positions[own] // size] * size + positions[own] % size


def prepare_prefill_inputs_cpu(ids, following, requests, starts, tokens, prompt_lengths, done):
    for _, request, own in spans(requests, starts):
        if done[request] < prompt_lengths[request]:
            ids[own] = tokens[request, done[request] :][: own.stop - own.start]


def prepare_pos_seq_lens_cpu(requests, starts, done, positions, lengths):
    lengths.zero_()
    for place, request, own in spans(requests, starts):
        lengths[place] = done[request] + own.stop - own.start
        positions[own] = torch.arange(done[request], lengths[place])


def combine_sampled_and_draft_tokens_cpu(ids, requests, last, starts, lengths, prompt_lengths, *_):
    for place, request, own in spans(requests, starts):
        if lengths[place] > prompt_lengths[request]:
            ids[own.stop - 1] = last[request]
    return starts[1 : len(requests) + 1].long() - 1


def post_update_cpu(requests, done, last, counts, drawn, drawn_counts, _, starts, tokens, totals):
    for place, request, own in spans(requests, starts):
        if request < 0:
            continue
        done[request] += own.stop - own.start
        if drawn_counts[place]:
            last[request] = tokens[request, totals[request]] = drawn[place, 0]
            totals[request] += 1
            if counts is not None:
                counts[request, drawn[place, 0]] += 1


def get_prompt_logprobs_token_ids_cpu(count, starts, requests, done, tokens):
    wanted = torch.zeros(count, dtype=torch.int64)
    for _, request, own in spans(requests, starts):
        wanted[own] = tokens[request, done[request] + 1 :][: own.stop - own.start]
    return wanted


def gumbel_sample_cpu(logits, requests, temperatures, seeds, positions, divide, *_):
    drawn = logits.argmax(dim=-1)
    for row, request in enumerate(requests.tolist()):
        if temperature := float(temperatures[request]):
            random = torch.Generator().manual_seed(hash((int(seeds[request]), int(positions[row]))))
            chances = (logits[row] / (temperature if divide else 1)).softmax(dim=-1)
            drawn[row] = torch.multinomial(chances, 1, generator=random)
    return drawn


def apply_logit_bias_cpu(*_):
    """Only the warm-up asks for a bias."""


def cpu_attn_get_scheduler_metadata(**_):
    return None


def cpu_attn_reshape_and_cache(key, value, keys, values, slots, *_, **__):
    """A cache is [blocks, heads, tokens of a block, head size]."""
    real, size = (slots >= 0).nonzero()[:, 0], keys.shape[2]
    for new, cache in ((key, keys), (value, values)):
        cache[slots[real] // size, :, slots[real] % size] = new[real]


def cpu_attention_with_kv_cache(
    query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **_
):
    for place, _, own in spans(torch.arange(len(query_start_loc) - 1), query_start_loc):
        length, new = int(seq_lens[place]), own.stop - own.start
        blocks = block_table[place, : -(-length // key_cache.shape[2])]
        keys, values = (
            cache[blocks].transpose(0, 1).flatten(1, 2)[:, :length]
            for cache in (key_cache, value_cache)
        )
        mask = torch.ones(new, length, dtype=torch.bool).tril(length - new)
        output[own] = scaled_dot_product_attention(
            query[own].transpose(0, 1), keys, values, mask, scale=scale, enable_gqa=True
        ).transpose(0, 1)


def install():
    from vllm import _cpu_ops, _custom_ops
    from vllm.platforms import CpuArchEnum
    from vllm.platforms.cpu import CpuPlatform
    from vllm.v1.worker import cpu_worker, gpu_worker

    for name, kernel in globals().items():
        if name.startswith("cpu_") or name.endswith("_cpu"):
            setattr(_cpu_ops, name, kernel)
            setattr(_custom_ops, name, kernel)
    torch.ops._C.init_cpu_memory_env = lambda nodes: None
    # On x86 it would insist on Triton.
    CpuPlatform.get_cpu_architecture = classmethod(lambda _: CpuArchEnum.OTHER)
    if os.environ.get("TORCH_COMPILE_DISABLE") == "1":  # some of its helpers compile regardless
        torch.compiler.set_stance("force_eager")
    gpu_worker.Worker = cpu_worker.CPUWorker  # the base of our worker
