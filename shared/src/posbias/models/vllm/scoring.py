"""Likelihoods from vLLM's prompt log-probabilities, and the proof that scales reach the model."""

from math import isfinite

from vllm import RequestOutput, SamplingParams

from posbias.errors import InputError
from posbias.models.interface import NOT_FINITE, Likelihood

TRIAL_TEXT = "One, two, three. The quick brown fox jumps over the lazy dog, and runs away. " * 2
# So far from any usable scale that every model's likelihoods move, even in 16 bits.
TRIAL_SCALE = 50.0

Request = tuple[dict[str, list[int]], SamplingParams]  # a prompt's token ids, and its decoding


def scoring_request(prompt: list[int], continuation: list[int]) -> Request:
    """Scoring starts at the prompt's last token, so all before it may come from the cache."""
    return {"prompt_token_ids": prompt + continuation}, SamplingParams(
        max_tokens=1,
        temperature=0,
        detokenize=False,
        prompt_logprobs=0,
        prompt_logprob_start=len(prompt) - 1,
        skip_reading_prefix_cache=False,
    )


def likelihood(output: RequestOutput, continuation: list[int]) -> Likelihood:
    rows = output.prompt_logprobs[len(output.prompt_token_ids) - len(continuation) :]
    found = [row[token] for row, token in zip(rows, continuation, strict=True)]
    if not all(isfinite(each.logprob) for each in found):
        raise InputError(NOT_FINITE)
    return Likelihood(sum(each.logprob for each in found), len(found))


def check_scales_work(plain: Likelihood, scaled: Likelihood, plain_again: Likelihood) -> None:
    """Of one text. The third shows how much the result moves by itself."""
    noise = abs(plain.log_probability - plain_again.log_probability)
    if not abs(plain.log_probability - scaled.log_probability) > 1e-3 + 10 * noise:
        raise InputError(
            "RoPE scales do not change this model's output under vLLM, which would give the "
            "base model's answers in their name; use transformers"
        )
