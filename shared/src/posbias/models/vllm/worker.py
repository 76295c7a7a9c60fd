"""The vLLM worker whose model takes a RoPE scale per layer."""

from functools import partial
from typing import Any

import torch
from torch import nn
from vllm.v1.worker.gpu_worker import Worker

from posbias.rope.layers import RotatedLayer, rotated_layers


class ScaledWorker(Worker):
    """vLLM compiles the model and captures CUDA graphs after `load_model`.

    So the hooks go in here, and the scales lie in a buffer that is only ever changed in place.
    """

    def load_model(self, **options: object) -> None:
        super().load_model(**options)
        decoder = self._decoder()
        ones = torch.ones(len(decoder.layers), dtype=torch.float32, device=self.device)
        decoder.register_buffer("rope_scales", ones, persistent=False)
        for layer in rotated_layers(decoder):
            hook = partial(_swap_tables, decoder, layer)
            layer.module.register_forward_pre_hook(hook, with_kwargs=True)

    @torch.inference_mode()
    def set_rope_scales(self, scales: list[float]) -> None:
        """Called by name, through `collective_rpc`. The prefix cache must be reset after it."""
        self._decoder().rope_scales.copy_(torch.tensor(scales, dtype=torch.float32))

    def _decoder(self) -> Any:
        return self.get_model().model.get_decoder()


def _swap_tables(
    decoder: Any,
    layer: RotatedLayer,
    _: nn.Module,
    args: tuple[object, ...],
    inputs: dict[str, Any],
) -> tuple[tuple[object, ...], dict[str, object]]:
    positions = inputs["position_ids"].float() / decoder.rope_scales[layer.scaled_as]
    tables = layer.tables(inputs["position_embeddings"][0], positions)
    return args, {**inputs, "position_embeddings": tables}
