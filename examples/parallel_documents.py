"""A cure: parallel context windows (Ratner et al., arXiv 2212.10947).

Each document sees only the instruction and itself, and all start at one position. The question
follows the longest, and sees all. So the answer cannot depend on the documents' order, as long as
the prompt fits into any sliding window that the model has.

position-bias compare --model M --task kv --out out/parallel \\
    --methods examples/parallel_documents.py:ParallelDocuments
"""

from dataclasses import replace

import torch
from transformers import PreTrainedModel

from posbias.api import Cure, Fitted, Prompt, Subject, item_spans

SHARED, BETWEEN = -1, -2  # for a token that is in no document: all see it, or none does


class ParallelDocuments(Cure):
    label = "Parallel documents"
    needs = "model"

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        return subject.rewritten(laid_out_alike).patched(install)


def laid_out_alike(prompt: Prompt) -> Prompt:
    """Without numbers, and each between two spaces, so that its tokens do not tell its place."""
    template = prompt.template.replace("{text}", " {text} ")
    for numbered in ("{search_results}", "{formatted_kv_records}"):
        template = template.replace(numbered, " {text} ")
    items = tuple(replace(d, title=d.title.strip(), text=d.text.strip()) for d in prompt.items)
    return replace(prompt, items=items, template=template)


def install(model: PreTrainedModel) -> torch.utils.hooks.RemovableHandle:
    def set_mask_and_positions(_: torch.nn.Module, args: tuple, inputs: dict) -> tuple[tuple, dict]:
        if not (spans := item_spans(model)):
            return args, inputs
        # One prompt is read at a time, so its tokens are numbered from 0: [new tokens].
        new = inputs["position_ids"][0]
        every = torch.arange(int(new[-1]) + 1, device=new.device)
        start, end = spans[0].start, spans[-1].stop

        document = torch.full_like(every, SHARED)
        document[start:end] = BETWEEN
        positions = every.clone()
        positions[end:] -= end - start - max(map(len, spans))
        for number, span in enumerate(spans):
            document[span.start : span.stop] = number
            positions[span.start : span.stop] -= span.start - start

        reader, read = document[new, None], document[None]
        sees = (read == SHARED) | (read == reader) | ((reader == SHARED) & (read != BETWEEN))
        sees &= every[None] <= new[:, None]
        mask = torch.where(sees, 0, -torch.inf).to(model.dtype)
        own = {"attention_mask": mask[None, None], "position_ids": positions[new][None]}
        return args, inputs | own

    return model.register_forward_pre_hook(set_mask_and_positions, with_kwargs=True)
