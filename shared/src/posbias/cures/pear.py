"""PEAR (Tan et al., arXiv 2409.19745): lower the attention heads that suppress copying.

Heads are found and their factors trained on random tokens that are repeated once, so it needs no
data. The factors are folded into the output projections, and cost nothing when answering.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveFloat, PositiveInt

from posbias.console import progress
from posbias.cures.cure import Cure, Fitted
from posbias.errors import InputError
from posbias.evaluation import costs
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.files import digest
from posbias.journal import Journal
from posbias.models.interface import NOT_FINITE
from posbias.models.subject import Subject
from posbias.settings import Settings, validate
from posbias.tasks.task import Task

if TYPE_CHECKING:
    from torch import Generator, Tensor, nn
    from transformers import PreTrainedModel


Head = tuple[int, int]  # a layer, and a query head of it
# Does some work, unless its result for these inputs is stored.
Once = Callable[[object, Callable[[], list[float]]], list[float]]
ASSUMED_HEADS = 1024  # for the estimate of the cost, as in Llama-2 7B


class Factors(Settings):
    """What `fit` finds."""

    shape: tuple[PositiveInt, PositiveInt]  # the model's layers, and the heads of each
    heads: tuple[tuple[NonNegativeInt, NonNegativeInt, FiniteFloat], ...]  # layer, head, factor
    losses: tuple[float, ...] = ()


class PEAR(Cure):
    """The defaults are those of the authors' code."""

    needs = "model"
    complexity = 30

    heads: PositiveInt = 30
    # The inputs on which heads are scored: so many sequences, of so many tokens before the repeat.
    probes: tuple[tuple[PositiveInt, PositiveInt], ...] = Field(
        default=((20, 50), (40, 25), (80, 15), (100, 10)), min_length=1
    )
    steps: PositiveInt = 60
    batch_size: PositiveInt = 20
    tokens: PositiveInt = 50  # of a training sequence, before the repeat
    learning_rate: PositiveFloat = 0.005

    def check_model(self, subject: Subject) -> None:
        import torch
        from transformers import AutoModel

        with torch.device("meta"):
            output_projections(AutoModel.from_config(subject.config))

    def fit(self, subject: Subject, task: Task, folder: Path, seed: int) -> dict[str, Any]:
        import torch

        random = torch.Generator().manual_seed(seed)
        journal = Journal(folder / "steps.jsonl")
        context = [subject.answerer, [patch.identity for patch in subject.patches]]

        def once(inputs: object, work: Callable[[], list[float]]) -> list[float]:
            return journal.once(digest([context, inputs]), work)

        with subject.model() as model:
            scores = []
            for sequences, tokens in self.probes:
                ids = repeated_tokens(subject, sequences, tokens, random).to(model.device)
                scores.append(once(ids.tolist(), partial(head_scores, model, ids)))
            mean = torch.tensor(scores).mean(dim=0).view(subject.layers, -1)
            highest = mean.flatten().argsort(descending=True, stable=True)[: self.heads]
            heads = [divmod(index, mean.shape[1]) for index in highest.tolist()]

            draw = partial(repeated_tokens, subject, self.batch_size, self.tokens, random)
            batches = [draw().to(model.device) for _ in range(self.steps)]
            factors, losses = train_factors(model, heads, batches, self.learning_rate, once)
        found = [[*head, factor] for head, factor in zip(heads, factors, strict=True)]
        return {"shape": list(mean.shape), "heads": found, "losses": losses}

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        factors = validate(Factors, fitted.result, lambda keys: f"{fitted.folder}: PEAR's factors")
        layers = subject.layers
        heads = subject.config.get_text_config().num_attention_heads
        is_inside = all(layer < layers and head < heads for layer, head, _ in factors.heads)
        if factors.shape != (layers, heads) or not is_inside:
            raise InputError(f"{fitted.folder}: PEAR's factors are for a model of another shape")
        install = partial(folded, {(layer, head): factor for layer, head, factor in factors.heads})
        return subject.patched(install, ["pear", factors.heads], shares_prefixes=True)

    def fitting_task(self, sweep: Sweep) -> Sweep:
        return sweep.model_alone

    def work(self, sweep: Sweep) -> Work:
        # Scoring a head runs one token of each sequence through the model.
        read = sum(sequences * (2 * tokens + ASSUMED_HEADS) for sequences, tokens in self.probes)
        trained = self.steps * self.batch_size * 2 * self.tokens
        return costs.work_on(sweep, read=read, trained=trained)


def repeated_tokens(subject: Subject, sequences: int, tokens: int, random: "Generator") -> "Tensor":
    """[sequences, 2 · tokens]: random tokens and the same again, with no special ones."""
    import torch

    size = min(len(subject.tokenizer), subject.config.get_text_config().vocab_size)
    usual = torch.tensor(sorted(set(range(size)) - set(subject.tokenizer.all_special_ids)))
    return usual[torch.randint(len(usual), (sequences, tokens), generator=random)].repeat(1, 2)


def output_projections(model: "PreTrainedModel") -> list["nn.Linear"]:
    """Each layer's `o_proj`, whose input is the heads' outputs side by side."""
    from torch import nn

    from posbias.models.prefill import can_share_prefixes

    found = [
        module
        for name, module in model.get_decoder().named_modules()
        if name.endswith("self_attn.o_proj") and type(module) is nn.Linear
    ]
    config = model.config.get_text_config()
    if len(found) != config.num_hidden_layers or not can_share_prefixes(config):
        raise InputError(
            "PEAR needs attention alone, with an unquantised o_proj, in every layer, "
            f"and {config.model_type} has other layers"
        )
    return found


def head_scores(model: "PreTrainedModel", ids: "Tensor") -> list[float]:
    """Layer by layer: how much copying gains if a head's output is its mean over the batch.

    Every other head keeps its clean output. So nothing that the last token reads from earlier
    ones can change, and it is run again alone, with the clean outputs in place of attention.
    """
    import torch

    projections = output_projections(model)
    heads = model.config.get_text_config().num_attention_heads
    read = ids[:, :-1]
    following = ids[:, -1:]
    position = torch.full_like(following, read.shape[1] - 1)
    clean: dict[int, Tensor] = {}  # by layer: [sequences, 1, heads · head size]

    def note(layer: int, outputs: "Tensor") -> "Tensor":
        clean[layer] = outputs[:, -1:].clone()
        return outputs

    def measure(outputs: dict[int, "Tensor"]) -> float:
        with _changing_inputs(projections, lambda layer, _: outputs[layer]):
            logits = model(input_ids=read[:, -1:], position_ids=position, use_cache=False).logits
        logits = logits[:, 0].float()
        return (logits.gather(1, following)[:, 0] - logits.mean(dim=1)).mean().item()

    scores = torch.zeros(len(projections), heads)
    with torch.no_grad(), progress("heads", scores.numel()) as count:
        with _changing_inputs(projections, note):
            model.get_decoder()(input_ids=read, use_cache=False)
        unpatched = measure(clean)
        for layer, head in product(range(len(projections)), range(heads)):
            patched = clean[layer].clone()
            columns = _columns(projections[layer], head, heads)
            patched[..., columns] = patched[..., columns].mean(dim=0)
            scores[layer, head] = measure(clean | {layer: patched}) - unpatched
            count(1)
    if not scores.isfinite().all():
        raise InputError(NOT_FINITE)
    return scores.flatten().tolist()


def copying_loss(
    model: "PreTrainedModel", heads: list[Head], factors: "Tensor", ids: "Tensor"
) -> "Tensor":
    """The mean loss on the second half of `ids`, with each head's output times its factor."""
    import torch

    from posbias.models.prefill import check_finite

    config = model.config.get_text_config()
    table = torch.ones(config.num_hidden_layers, config.num_attention_heads)
    table = table.index_put(tuple(torch.tensor(heads).T), factors)
    changed = {layer for layer, _ in heads}  # so that no gradient is kept below the lowest

    def scaled(layer: int, outputs: "Tensor") -> "Tensor":
        if layer not in changed:
            return outputs
        by_head = outputs.unflatten(-1, (table.shape[1], -1))
        # In float32, since bfloat16 cannot tell a factor of 1.002 from 1.
        return (by_head * table[layer, :, None].to(outputs.device)).flatten(-2).to(outputs.dtype)

    half = ids.shape[1] // 2
    with _changing_inputs(output_projections(model), scaled):
        logits = model(input_ids=ids[:, :-1], logits_to_keep=half, use_cache=False).logits
    check_finite(logits)
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), ids[:, half:].flatten())


def train_factors(
    model: "PreTrainedModel",
    heads: list[Head],
    batches: list["Tensor"],
    learning_rate: float,
    once: Once,
) -> tuple[list[float], list[float]]:
    """The factors, and each step's loss. Resuming repeats the steps from their stored gradients."""
    import torch

    factors = torch.ones(len(heads), requires_grad=True)
    optimizer = torch.optim.AdamW([factors], lr=learning_rate)

    def loss_and_gradient(ids: "Tensor") -> list[float]:
        loss = copying_loss(model, heads, factors, ids)
        (gradient,) = torch.autograd.grad(loss, factors)
        return [loss.item(), *gradient.tolist()]

    losses = []
    with _frozen(model), progress("steps", len(batches)) as count:
        for ids in batches:
            inputs = [heads, factors.tolist(), ids.tolist()]
            loss, *gradient = once(inputs, partial(loss_and_gradient, ids))
            factors.grad = torch.tensor(gradient)
            optimizer.step()
            losses.append(round(loss, 4))
            count(1)
    return factors.tolist(), losses


def folded(factors: dict[Head, float], model: "PreTrainedModel") -> ExitStack:
    """Multiply each head's columns of `o_proj`. Leaving the result puts the old ones back."""
    projections = output_projections(model)
    heads = model.config.get_text_config().num_attention_heads
    undo = ExitStack()
    for (layer, head), factor in factors.items():
        weight = projections[layer].weight.detach()
        columns = weight[:, _columns(projections[layer], head, heads)]
        undo.callback(columns.copy_, columns.clone())
        columns.mul_(factor)
    return undo


def _columns(projection: "nn.Linear", head: int, heads: int) -> slice:
    size = projection.in_features // heads
    return slice(head * size, (head + 1) * size)


@contextmanager
def _changing_inputs(
    projections: list["nn.Linear"], change: Callable[[int, "Tensor"], "Tensor"]
) -> Iterator[None]:
    def hook(layer: int, _: "nn.Module", inputs: tuple["Tensor"]) -> "Tensor":
        return change(layer, inputs[0])

    with ExitStack() as hooks:
        for layer, projection in enumerate(projections):
            hooks.enter_context(projection.register_forward_pre_hook(partial(hook, layer)))
        yield


@contextmanager
def _frozen(model: "PreTrainedModel") -> Iterator[None]:
    """The model may be a caller's, who gets it back as it was."""
    with ExitStack() as undo:
        for weight in model.parameters():
            undo.callback(weight.requires_grad_, weight.requires_grad)
            weight.requires_grad_(False)
        yield
