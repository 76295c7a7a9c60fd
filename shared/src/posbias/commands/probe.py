"""`posbias probe`"""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from posbias.commands.options import OutFolder, whole_numbers
from posbias.errors import InputError

if TYPE_CHECKING:
    from posbias.probe.settings import Sweep


def probe(
    model: Annotated[str, Option(help="A Hugging Face model's name, or its folder.")],
    out: OutFolder,
    task: Annotated[Literal["kv"] | None, Option(help="Generated key-value lists.")] = None,
    data: Annotated[Path | None, Option(help="Your questions: JSONL or JSON, or .gz.")] = None,
    items: Annotated[
        int | None,
        Option(min=2, help="Pairs or passages a prompt. Default: 12 pairs; a file's own, or 10."),
    ] = None,
    positions: Annotated[
        str | None, Option(help="From 1, as in 1,5,10. Default: five, evenly spread.")
    ] = None,
    limit: Annotated[int, Option(min=1, help="The most questions to ask.")] = 100,
    rope_scales: Annotated[Path | None, Option(help="JSON with one scale a layer.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only write prompts.jsonl; load no weights.")
    ] = False,
    kv_form: Annotated[
        Literal["short", "uuid"], Option(help="Four hex digits, or UUIDs for large models.")
    ] = "short",
    template: Annotated[Path | None, Option(help="Your own prompt template.")] = None,
    chat: Annotated[
        bool | None, Option(help="Use the chat template. Default: for passages only.")
    ] = None,
    max_new_tokens: Annotated[
        int | None, Option(min=1, help="Default: 8 for short values, else 100.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Of the generated lists.")] = 0,
    revision: Annotated[str | None, Option(help="A hub model's branch, tag or commit.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    dtype: Annotated[
        Literal["auto", "float32", "bfloat16", "float16"],
        Option(help="auto is bfloat16 on CUDA, else float32."),
    ] = "auto",
    batch_size: Annotated[int, Option(min=1, help="The most prompts decoded together.")] = 64,
) -> None:
    """Measure a model's accuracy by the position of the answer. Run it again to resume."""
    from posbias.probe.settings import Sweep
    from posbias.rope.scales_file import read_scales
    from posbias.settings import validate

    if (task is None) == (data is None):
        raise InputError("give either --task kv or --data FILE")
    given = {
        "model": model,
        "revision": revision,
        "rope_scales": rope_scales and read_scales(rope_scales),
        "data": data and str(data),
        "kv_form": kv_form,
        "items": items,
        "positions": whole_numbers("--positions", positions),
        "limit": limit,
        "template": template and str(template),
        "chat": chat,
        "max_new_tokens": max_new_tokens,
    }
    sweep = validate(Sweep, given)
    if dry_run:
        _write_prompts(sweep, seed, out)
    else:
        _measure(sweep, seed, out, device, dtype, batch_size)


def _write_prompts(sweep: "Sweep", seed: int, out: Path) -> None:
    from posbias.files import atomic
    from posbias.probe.trials import Trials

    trials, lengths = Trials(sweep, seed), []
    with atomic(out / "prompts.jsonl") as file:
        for trial in trials:
            lengths.append(trials.prompt_tokens(trial))
            prompt = trials.encoder.render(trial.prompt)
            row = {**vars(trial), "prompt": prompt, "prompt_tokens": lengths[-1]}
            file.write(json.dumps(row).encode() + b"\n")
    counts = f"{len(lengths)} prompts of {sum(lengths)} tokens; the longest has {max(lengths)}."
    print(counts, *trials.notes(), f"Prompts: {out / 'prompts.jsonl'}", sep="\n")


def _measure(
    sweep: "Sweep", seed: int, out: Path, device: str, dtype: str, batch_size: int
) -> None:
    from posbias.backends.loading import choose_device, choose_dtype, device_name
    from posbias.experiments.provenance import provenance
    from posbias.files import exclusive
    from posbias.probe.sweep import run_sweep
    from posbias.reports.probe_report import FILES, write_probe_report

    def drop_old_report() -> None:  # an interrupted run must not leave another run's summary
        for name in FILES:
            (out / name).unlink(missing_ok=True)

    started, chosen = time.monotonic(), choose_device(device)
    sweep = sweep.model_copy(update={"dtype": choose_dtype(dtype, chosen)})
    with exclusive(out):
        scores = run_sweep(
            sweep,
            out,
            seed=seed,
            device=chosen,
            batch_size=batch_size,
            before_writing=drop_old_report,
        )
        origin = provenance(device_name(chosen), time.monotonic() - started)
        print(write_probe_report(out, sweep, seed, scores, origin))
    print(f"Report: {out / 'report.html'}")
