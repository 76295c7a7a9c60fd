"""What a release offers to programs, as plain values. The release and today's code run this."""

import inspect
import json
from pkgutil import resolve_name
from typing import Literal, get_args, get_origin

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from typer.main import get_command

SCRIPTS = {
    "posbias": "posbias.cli.main",
    "emergence-theory": "emergence_theory.cli",
    "lpes": "lpes.cli",
    "pos2distill": "pos2distill.cli",
    "position-bias": "position_bias.cli",
    "where-is-answer": "where_is_answer.cli",
}
# Those that the docs name.
CALLABLES = {
    "posbias.rope.patch": "patch_rope",
    "lpes": "apply",
    "position_bias": "load",
    "where_is_answer.collator": "DenoisingCollator",
    "emergence_theory.masks": "make_mask center_nodes",
    "emergence_theory.theory.rollout": "rollout predict",
}
IDS = torch.arange(2, 40)[None]


def commands():
    """By command and option: all that a script which calls it may rely on."""
    found = {}
    for script, module in SCRIPTS.items():
        for name, command in get_command(resolve_name(f"{module}:app")).commands.items():
            if command.hidden:
                continue
            options = found[f"{script} {name}"] = {}
            arguments = [p for p in command.params if p.param_type_name == "argument"]
            for p in command.params:
                kind = p.type_descriptor.annotation
                flags = [f"argument {arguments.index(p) + 1}"] if p in arguments else p.opts
                for flag in (*flags, *p.secondary_opts):
                    options[flag] = {
                        "default": p.default,
                        "required": p.required,
                        "repeats": p.multiple,
                        "is_flag": getattr(p, "is_flag", False),
                        "choices": [c for c in get_args(kind) if get_origin(kind) is Literal],
                    }
    return json.loads(json.dumps(found, default=str))


def signatures():
    """By callable: each parameter's name, if it may be positional, and if it is needed."""
    return {
        f"{module}:{name}": [
            [p.name, p.kind != p.KEYWORD_ONLY, p.default is p.empty]
            for p in inspect.signature(resolve_name(f"{module}:{name}")).parameters.values()
        ]
        for module, names in CALLABLES.items()
        for name in names.split()
    }


def logits(model):
    with torch.no_grad():
        return model(IDS.to(model.device)).logits[0, -1, :12].tolist()


def function_results():
    """The documented functions, called as the docs call them, in the folder of `make.py`."""
    import lpes
    from emergence_theory.masks import center_nodes, make_mask
    from emergence_theory.theory.rollout import predict, rollout
    from posbias.rope.patch import patch_rope
    from where_is_answer.collator import DenoisingCollator

    model, found = AutoModelForCausalLM.from_pretrained("base"), {}
    for name, options in {
        "layers": {"scales": [1.0, 1.5, 0.8, 2.0, 1.0, 1.2]},
        "heads": {"scales": [[1.0, 2.0]] * 6},
        "base": {"base": 500.0},
    }.items():
        with patch_rope(model, **options):
            found[f"patch_rope, {name}"] = logits(model)
    for file in ("search/scales.json", "own-scales.json"):
        patch = lpes.apply(model, file)
        found[f"apply, {file}"] = logits(model)
        patch.remove()
    found["removed"] = logits(model)

    tokenizer = AutoTokenizer.from_pretrained("base")
    samples = [tokenizer("One is here. Two is there. Three is gone."), tokenizer("Short.")]
    torch.manual_seed(0)
    for name, batch in DenoisingCollator(tokenizer, noise=0.2, shuffle=True)(samples).items():
        found[f"collator, {name}"] = batch

    for name in ("full", "causal", "window:3", "prefix:2"):
        found[f"make_mask, {name}"] = mask = make_mask(name, 5)
        found[f"center_nodes, {name}"] = center_nodes(mask)
    found["rollout"] = rollout([mask / mask.sum(axis=1, keepdims=True)] * 3, residual=0.5)
    for encoding in ("none", "decay", "rope", "sinusoidal"):
        found[f"predict, {encoding}"] = predict(mask, depth=3, encoding=encoding)
    return {name: np.asarray(value, float).ravel().tolist() for name, value in found.items()}
