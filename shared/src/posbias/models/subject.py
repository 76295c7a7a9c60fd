"""Who answers: weights, a server or a function, and the cures that are already on it.

A server or a function needs no torch, so the methods for weights import what they use.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from posbias.errors import InputError
from posbias.models.answering import Answer, answer_in_batches, chained
from posbias.models.decoding import Decoding
from posbias.models.encoding import PromptEncoder
from posbias.models.function_backend import FunctionBackend, Respond
from posbias.models.http_backend import HttpBackend
from posbias.models.http_client import Server
from posbias.models.identity import TINY, is_adapter, model_fingerprint
from posbias.models.interface import Backend, Completion, Source, SubjectSettings
from posbias.models.metering import count_on_meter
from posbias.models.patches import Install, PromptText, install_reading_alone
from posbias.tasks.prompts import Prompt

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

    from posbias.models.transformers_backend import TransformersBackend

Rewrite = Callable[[Prompt], Prompt]
Complete = Callable[[Iterable[str], Decoding], Iterator[Completion]]  # as `Backend.generate`
# Puts a backend's model under one scale a layer, for the length of a `with` block.
Rescale = Callable[[Sequence[float]], AbstractContextManager[object]]


class Patch(NamedTuple):
    install: Install
    identity: object  # plain values, for the keys of stored answers
    rope_scales: tuple[float, ...] | None = None  # one a layer, if that is all there is to it


@dataclass(frozen=True)
class Subject:
    """It holds no weights, unless they came loaded. Every change gives a new subject."""

    source: Source
    backend: str | Server | Respond = "transformers"  # or "vllm", wherever that can serve
    devices: str = "auto"  # one, or several with commas for work that can be spread
    nodes: int = 1
    batch_size: int = 64
    loaded: "tuple[PreTrainedModel, PreTrainedTokenizerBase] | None" = None  # a caller's
    cache_bytes: float = 0  # of its longest prompt, if known; the model may then need more GPUs

    patches: tuple[Patch, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()
    answer: Answer | None = None  # gets the prompts after `rewrites`. None: one call for each
    reported: Mapping[str, object] = field(default_factory=dict)  # stored beside its scores

    def rewritten(self, rewrite: Rewrite) -> Self:
        """It reads every prompt as `rewrite` changes it."""
        if self.answer:  # cures act in their order, so this one changes each of the calls
            return self.answering(lambda prompts, generate: generate(list(map(rewrite, prompts))))
        return replace(self, rewrites=(*self.rewrites, rewrite))

    def answering(self, answer: Answer) -> Self:
        """`answer(prompts, generate)` gives its responses, and may call `generate` many times."""
        return replace(self, answer=chained(self.answer, answer) if self.answer else answer)

    def patched(
        self, install: Install, identity: object = "patched", *, shares_prefixes: bool = False
    ) -> Self:
        """Its model answers under `install`, and reads each prompt whole and alone.

        `shares_prefixes` is faster, and right only if the patch can take padded batches, and
        inputs that begin in the midst of a prompt.
        """
        self.require("model")
        if not shares_prefixes:
            install = partial(install_reading_alone, install)
        return replace(self, patches=(*self.patches, Patch(install, identity)))

    def scaled(self, scales: Sequence[float], identity: object = None) -> Self:
        """In each layer, RoPE takes position p for p / that layer's scale."""
        import torch

        from posbias.rope.patch import check_patchable, patch_rope

        self.require("rope")
        check_patchable(self.config, torch.tensor(scales))
        patch = Patch(partial(patch_rope, scales=scales), identity or list(scales), tuple(scales))
        return replace(self, patches=(*self.patches, patch))

    def with_weights(self, folder: Path) -> Self:
        """Another model answers, from a Hugging Face folder."""
        source = self.source.changed(model=str(folder), revision=None)
        return replace(self, source=source, loaded=None)

    def require(self, need: str) -> None:
        """Raise `InputError` unless it offers "text", its "model", or a model with "rope"."""
        if need != "text" and not self.has_weights:
            raise InputError("it needs the model's weights, which a server or a function hides")
        if need == "rope":
            from posbias.rope.families import check_family

            check_family(self.config)

    @cached_property
    def settings(self) -> SubjectSettings:
        return SubjectSettings.part_of(self.source)

    @property
    def has_weights(self) -> bool:
        return isinstance(self.backend, str)

    @property
    def device(self) -> "torch.device":
        from posbias.models.loading import choose_device

        return choose_device(self.devices.partition(",")[0].strip())

    @cached_property
    def config(self) -> "PreTrainedConfig":
        from posbias.models.loading import load_config

        return self.loaded[0].config if self.loaded else load_config(*self._name)

    @cached_property
    def tokenizer(self) -> "PreTrainedTokenizerBase":
        from posbias.models.loading import load_tokenizer

        return self.loaded[1] if self.loaded else load_tokenizer(*self._name)

    @property
    def layers(self) -> int:
        return self.config.get_text_config().num_hidden_layers

    @property
    def backend_name(self) -> str:
        """What will answer, with the reason if that is not what was wanted."""
        if not isinstance(self.backend, str):
            return "http" if isinstance(self.backend, Server) else "a function"
        if self.backend == "vllm" and (self.loaded or self.source.model.startswith(TINY)):
            return "transformers, since vLLM loads only folders and models of the Hub"
        if self.backend == "vllm" and is_adapter(self.source.model):
            return "transformers, since the model is an adapter"
        only_scales = len(self.patches) <= 1 and all(patch.rope_scales for patch in self.patches)
        if self.backend == "vllm" and not only_scales:
            return "transformers, since vLLM can apply only a scale for each layer"
        return self.backend

    @property
    def answerer(self) -> list[object]:
        """Names the weights or the server, for the keys of stored answers."""
        named: list[object] = [self.source.model]
        if isinstance(self.backend, Server):
            named += self.backend.identity
        elif self.has_weights and not self.loaded:  # the others' answers are not kept
            named = [model_fingerprint(*self._name), self.source.dtype]
            if self.backend_name == "vllm":  # its rounding differs
                named.append("vllm")
        if any(self._wording.values()):
            named.append(self._wording)
        return named

    def encoder(self, *, chat: bool) -> PromptEncoder:
        return PromptEncoder.for_model(self.tokenizer, self.config, chat=chat, **self._wording)

    def backend_on(
        self, model: "PreTrainedModel", *, chat: bool, **options: Any
    ) -> "TransformersBackend":
        """For a caller that needs the loaded model too."""
        from posbias.models.transformers_backend import TransformersBackend

        options = {"batch_size": self.batch_size, **self._wording, **options}
        return TransformersBackend(model, self.tokenizer, chat=chat, **options)

    def rewrite(self, prompt: Prompt) -> Prompt:
        return reduce(lambda changed, rewrite: rewrite(changed), self.rewrites, prompt)

    def respond(
        self, prompts: Iterable[Prompt], complete: Complete, decoding: Decoding
    ) -> Iterator[Completion]:
        """To prompts that `rewrite` has changed. `complete` is an open backend's `generate`."""

        def call(prompts: Iterable[Prompt], decoding: Decoding) -> Iterator[Completion]:
            texts = (PromptText.of(prompt) if self.patches else prompt.text for prompt in prompts)
            return complete(texts, decoding)

        if self.answer:
            return answer_in_batches(self.answer, prompts, call, decoding, self.batch_size)
        return call(prompts, decoding)

    @contextmanager
    def model(self) -> Iterator["PreTrainedModel"]:
        """The transformers model, under its patches."""
        from posbias.models.cpu import computing_on
        from posbias.models.loading import load_model

        self.require("model")
        with ExitStack() as stack:
            if self.loaded:
                model = self.loaded[0]
                stack.callback(model.train, model.training)
            else:
                model = load_model(*self._name, self.device, self.source.dtype, self.cache_bytes)
            stack.enter_context(computing_on(model.device))
            for patch in self.patches:
                stack.enter_context(patch.install(model))
            yield model.eval()

    @contextmanager
    def open(self, *, chat: bool) -> Iterator[Backend]:
        """The backend takes finished prompts, so `rewrite` and `respond` are left to the caller."""
        if isinstance(self.backend, Server):
            backend = HttpBackend(self.backend, self.source.model, chat=chat, **self._wording)
            try:
                yield backend
            finally:
                count_on_meter(backend.take_usage())
        elif callable(self.backend):
            yield FunctionBackend(self.backend, self.batch_size)
        elif self.backend_name == "vllm":
            with self._vllm(chat=chat, scaled=bool(self.patches)) as engine:
                for patch in self.patches:
                    engine.set_scales(patch.rope_scales)
                yield engine
        else:
            with self.model() as model:
                yield self.backend_on(model, chat=chat)

    @contextmanager
    def open_on_demand(self, *, chat: bool) -> Iterator[Callable[[], Backend]]:
        """As `open`, but nothing is loaded until the function is called."""
        with ExitStack() as stack:
            backend = cache(lambda: stack.enter_context(self.open(chat=chat)))
            stack.callback(backend.cache_clear)
            yield backend

    @contextmanager
    def open_rescalable(self, *, chat: bool) -> Iterator[tuple[Backend, Rescale]]:
        """For a search, whose scales change while the model stays loaded."""
        from posbias.rope.patch import patch_rope

        if self.backend_name == "vllm":
            with self._vllm(chat=chat, scaled=True) as engine:
                yield engine, lambda scales: nullcontext(engine.set_scales(scales))
        else:
            with self.model() as model:
                yield self.backend_on(model, chat=chat), lambda s: patch_rope(model, scales=s)

    @property
    def _name(self) -> tuple[str, str | None]:
        return self.source.model, self.source.revision

    @property
    def _wording(self) -> dict[str, Any]:
        arguments = self.settings.template_arguments
        return {
            "system": self.settings.system,
            "template_arguments": {name: json.loads(value) for name, value in arguments},
        }

    def _vllm(self, *, chat: bool, scaled: bool) -> Any:
        from posbias.models.vllm.options import require_vllm

        require_vllm()
        if self.device.index:
            raise InputError("vLLM takes the visible GPUs; choose them with CUDA_VISIBLE_DEVICES")
        from posbias.models.vllm.backend import open_vllm

        return open_vllm(self.source, self.encoder(chat=chat), scaled=scaled)
