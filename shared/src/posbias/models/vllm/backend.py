"""Generation and scoring on an engine in this process's charge."""

import gc
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from math import isfinite
from typing import TypeVar

from vllm import LLM, CompletionOutput, RequestOutput, SamplingParams

from posbias.errors import InputError
from posbias.models.decoding import Decoding, Sampled
from posbias.models.encoding import PromptEncoder
from posbias.models.interface import NOT_FINITE, Completion, Likelihood, Source
from posbias.models.loading import free_gpus, load_config
from posbias.models.vllm.options import engine_options
from posbias.models.vllm.scoring import (
    TRIAL_SCALE,
    TRIAL_TEXT,
    Request,
    check_scales_work,
    likelihood,
    scoring_request,
)

PROMPTS_A_CALL = 512  # enough to fill the GPUs, and the most that a kill can lose

T = TypeVar("T")


class VllmBackend:
    """A `Backend`. If it was opened as `scaled`, `set_scales` may be called between calls."""

    def __init__(self, llm: LLM, encoder: PromptEncoder) -> None:
        self._llm = llm
        self._encoder = encoder
        self.notes: list[str] = []

    def set_scales(self, scales: Sequence[float]) -> None:
        self._llm.collective_rpc("set_rope_scales", args=([float(s) for s in scales],))
        if not self._llm.reset_prefix_cache():  # its keys were turned by the old scales
            raise RuntimeError("vLLM's prefix cache is still in use, and cannot be reset")

    def generate(self, prompts: Iterable[str], decoding: Decoding) -> Iterator[Completion]:
        encoded = (self._encoder.encode(prompt, decoding.max_new_tokens) for prompt in prompts)
        for part in _parts(enumerate(encoded)):
            requests = [({"prompt_token_ids": ids}, _sampling(decoding, ids)) for _, ids in part]
            for (index, _), output in zip(part, self._run(requests), strict=True):
                yield self._completion(index, output.outputs[0], decoding)

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
        for part in _parts(self._encoder.encode_pair(*pair) for pair in pairs):
            outputs = self._run([scoring_request(*pair) for pair in part])
            yield from map(likelihood, outputs, (continuation for _, continuation in part))

    def _run(self, requests: list[Request]) -> list[RequestOutput]:
        prompts, parameters = map(list, zip(*requests, strict=True))
        return self._llm.generate(prompts, parameters, use_tqdm=False)

    def _completion(self, index: int, output: CompletionOutput, decoding: Decoding) -> Completion:
        """vLLM would also stop at a newline before any text, so the response is cut here."""
        if not isfinite(output.cumulative_logprob):
            raise InputError(NOT_FINITE)
        ids = tuple(output.token_ids)
        ended = output.finish_reason == "stop"
        spoken = ids[:-1] if ended else ids

        def text(length: int) -> str:
            return self._encoder.decode(spoken[:length], decoding)

        if decoding.is_finished(text(len(spoken))):
            length = bisect_left(
                range(len(spoken)), True, key=lambda n: decoding.is_finished(text(n))
            )
            return Completion(index, text(length), False, ids[:length])
        return Completion(index, text(len(spoken)), not ended, ids)


@contextmanager
def open_vllm(source: Source, encoder: PromptEncoder, *, scaled: bool) -> Iterator[VllmBackend]:
    free_gpus()
    try:
        llm = LLM(**engine_options(source, scaled=scaled))
    except (RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{source.model}: vLLM did not start; its log is above. {cause}") from None
    try:
        # Past its own limit, vLLM would cut a response short without a word.
        fits = llm.model_config.max_model_len
        backend = VllmBackend(llm, replace(encoder, limit=min(fits, encoder.limit or fits)))
        if scaled:
            layers = load_config(source.model, source.revision).num_hidden_layers
            trials: list[Likelihood] = []
            for scale in (1.0, TRIAL_SCALE, 1.0):
                backend.set_scales([scale] * layers)
                trials += backend.score([("Count:", TRIAL_TEXT)])
            check_scales_work(*trials)
        yield backend
    finally:
        llm.llm_engine.engine_core.shutdown()  # frees the GPUs for the next model
        gc.collect()


def _sampling(decoding: Decoding, prompt: list[int]) -> SamplingParams:
    options: dict[str, float] = {"temperature": 0}
    if isinstance(decoding, Sampled):
        names = "temperature", "top_k", "top_p", "repetition_penalty"
        options = {name: getattr(decoding, name) for name in names}
        options["seed"] = decoding.seed_for(prompt)
    return SamplingParams(
        max_tokens=decoding.max_new_tokens, detokenize=False, logprobs=0, **options
    )


def _parts(items: Iterator[T]) -> Iterator[list[T]]:
    while part := list(islice(items, PROMPTS_A_CALL)):
        yield part
