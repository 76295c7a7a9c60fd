"""Generation and scoring on a loaded transformers model."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from posbias.models.cpu import computing_on
from posbias.models.decoding import Decoding, Sampled
from posbias.models.encoding import PromptEncoder
from posbias.models.interface import Completion, Likelihood
from posbias.models.patches import FindSpans, PromptText, reads_alone
from posbias.models.prefill import (
    LIKE_LLAMA,
    Batch,
    SharedPrefill,
    can_share_prefixes,
    padded,
    plain_prefill,
)
from posbias.models.sampling import Sampler
from posbias.rope.patch import demands_of

HOST_CACHE_BYTES = 2 << 30


class _Request(NamedTuple):
    text: str
    prompt: list[int]
    following: list[int]  # a continuation, or a place holder for each token that may be generated

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.following)


class TransformersBackend:
    """A `Backend`. Patch the model's RoPE between calls, not during one.

    A batch has at most `batch_size` prompts, and fewer if their cache would not fit.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        *,
        chat: bool = False,
        batch_size: int = 64,
        share_prefixes: bool = True,
        system: str | None = None,
        template_arguments: Mapping[str, object] | None = None,
    ) -> None:
        self.notes: list[str] = []
        self._model = model
        self._encoder = PromptEncoder.for_model(
            tokenizer, model.config, chat=chat, system=system, template_arguments=template_arguments
        )
        config = model.config.get_text_config()
        # These pick their frequencies by the longest row, which must not be another prompt.
        rope = getattr(config, "rope_parameters", None) or {}
        self._dynamic = rope.get("rope_type") == "dynamic"
        alone = self._dynamic or rope.get("rope_type") == "longrope"
        # Llama 4 scales its queries by their column, which padding would shift.
        alone = alone or bool(getattr(config, "attn_temperature_tuning", False))
        self._batch_size = 1 if alone else batch_size
        self._has_state = not can_share_prefixes(model.config)
        self._shares = share_prefixes and not alone and not self._has_state
        ends = model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    @torch.inference_mode()
    def generate(self, prompts: Iterable[str], decoding: Decoding) -> Iterator[Completion]:
        room = decoding.max_new_tokens
        requests = (_Request(p, self._encoder.encode(p, room), [0] * room) for p in prompts)
        shared = SharedPrefill()
        first = 0
        with computing_on(self._model.device):
            for group in self._groups(requests):
                yield from self._decode(group, shared, decoding, first)
                first += len(group)

    @torch.inference_mode()
    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
        requests = (_Request(p, *self._encoder.encode_pair(p, rest)) for p, rest in pairs)
        shared = SharedPrefill()
        with computing_on(self._model.device):
            for group in self._groups(requests):
                yield from self._likelihoods(group, shared)

    def _likelihoods(self, group: list[_Request], shared: SharedPrefill) -> list[Likelihood]:
        batch, first_logits = self._prefill(group, shared)
        continuations = [group[number].following for number in batch.prompts]
        targets, mask = padded(continuations, "right", self._model.device)
        logits = first_logits[:, None]  # [rows, tokens, vocabulary]
        if targets.shape[1] > 1:
            # Some recurrent layers start from their state only for a single token.
            step = 1 if self._has_state else targets.shape[1]
            parts = (tensor[:, :-1].split(step, dim=1) for tensor in (targets, mask))
            logits = torch.cat([logits, *map(batch.extend, *parts)], dim=1)
        found = {}
        for row, number in enumerate(batch.prompts):
            tokens = len(continuations[row])
            scores, wanted = logits[row, :tokens], targets[row, :tokens]
            total = scores.log_softmax(dim=-1).gather(1, wanted[:, None]).sum()
            found[number] = Likelihood(total.item(), tokens)
        return [found[number] for number in range(len(group))]

    def _decode(
        self, group: list[_Request], shared: SharedPrefill, decoding: Decoding, first: int
    ) -> Iterator[Completion]:
        """`first` is the index of the group's first prompt."""
        batch, logits = self._prefill(group, shared)
        responses: list[list[int]] = [[] for _ in group]
        samplers = []
        if isinstance(decoding, Sampled):
            samplers = [Sampler(decoding, request.prompt) for request in group]
        while True:
            if samplers:
                rows = zip(batch.prompts, logits, strict=True)
                tokens = [samplers[number].draw(row, responses[number]) for number, row in rows]
            else:
                tokens = logits.argmax(dim=-1).tolist()
            going = []
            for row, (number, token) in enumerate(zip(batch.prompts, tokens, strict=True)):
                response = responses[number]
                response.append(token)
                ended = token in self._ends
                text = self._encoder.decode(response[:-1] if ended else response, decoding)
                ended = ended or decoding.is_finished(text)
                if ended or len(response) >= decoding.max_new_tokens:
                    yield Completion(first + number, text, not ended, tuple(response))
                else:
                    going.append(row)
            if not going:
                return
            if len(going) < len(tokens):
                batch.keep(going)
            newest = [responses[number][-1:] for number in batch.prompts]
            logits = batch.extend(torch.tensor(newest, device=self._model.device))[:, -1]

    def _prefill(self, group: list[_Request], shared: SharedPrefill) -> tuple[Batch, Tensor]:
        model = self._model
        prompts = [request.prompt for request in group]
        # Sharing keeps a copy of the last prompt, for which a very long one leaves no room.
        if self._is_sharing and group[-1].length <= self._cache_tokens():
            return shared(model, prompts, room=max(len(request.following) for request in group))
        find_spans = self._span_finder(group[0].text) if reads_alone(model) else None
        # Dynamic RoPE keeps the frequencies of its longest input until it reads a short one.
        if self._dynamic:
            plain_prefill(model, [prompts[0][:1]], find_spans)
        return plain_prefill(model, prompts, find_spans)

    def _span_finder(self, text: str) -> FindSpans:
        """They are found only if a patch asks."""
        if isinstance(text, PromptText):
            return cache(partial(self._encoder.item_spans, text.prompt))
        return list

    @property
    def _is_sharing(self) -> bool:
        whole_prompts = reads_alone(self._model) or demands_of(self._model).whole_prompts
        return self._shares and not whole_prompts

    def _groups(self, requests: Iterable[_Request]) -> Iterator[list[_Request]]:
        most_requests = 1 if reads_alone(self._model) else self._batch_size
        most_tokens = self._cache_tokens()
        group: list[_Request] = []
        for request in requests:
            longest = max(other.length for other in (*group, request))
            if group and (len(group) + 1) * longest > most_tokens:
                yield group
                group = []
            group.append(request)
            if len(group) == most_requests:
                yield group
                group = []
        if group:
            yield group

    def _cache_tokens(self) -> int:
        """How many tokens' keys and values fit."""
        model = self._model
        config = model.config.get_text_config()
        budget = HOST_CACHE_BYTES
        if (device := model.device).type == "cuda":  # what torch keeps for reuse is free too
            kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            budget = (torch.cuda.mem_get_info(device)[0] + kept) // 2
        demands = demands_of(model)
        width = config.hidden_size
        # Without sharing a batch is read in one pass, whose activations need the difference.
        if self._is_sharing and config.model_type in LIKE_LLAMA and not demands.keys_for_each_head:
            width = config.num_key_value_heads * model.get_decoder().layers[0].self_attn.head_dim
        token_bytes = 2 * config.num_hidden_layers * width * model.dtype.itemsize
        return budget // (demands.cache_copies * token_bytes)
