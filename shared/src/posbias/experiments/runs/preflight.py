"""All that would make a scale's runs fail, found before any weights are loaded."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

from posbias.console import progress, say
from posbias.errors import InputError
from posbias.experiments.runs.placement import jax_has_cuda
from posbias.experiments.runs.run import Run
from posbias.models.identity import TINY, base_of, check_weights, weights_commit
from posbias.tasks.sources import locate


def find_problems(runs: Sequence[Run], backend: str, download: bool = False) -> dict[str, int]:
    """Each cause, and how many runs it blocks. Data sets are fetched; weights only on request."""
    check_model = _download if download else check_weights

    @cache
    def cause(check: Callable[..., object], *arguments: object) -> str | None:
        return _cause(partial(check, *arguments))

    def of_run(run: Run) -> Iterator[str | None]:
        work = run.work
        lacking = [cause(check_model, work.model, work.revision)] if work.model else []
        lacking += [cause(locate, name, run.data) for name in work.data_sets]
        yield from lacking
        if run.procedure.check and not any(lacking):
            yield _cause(partial(resolve_name(run.procedure.check), run.settings, run.data))
        if work.recipe and work.recipe.zero and not find_spec("deepspeed"):
            yield "ZeRO needs DeepSpeed; install the extra `deepspeed`"
        if backend == "vllm" and work.generated and not find_spec("vllm"):
            yield "vLLM is not installed; install the extra `vllm`"

    by_setup = defaultdict(list)
    for run in runs:
        by_setup[run.setup].append(run)
    blocked: dict[str, int] = defaultdict(int)
    with progress("runs checked", len(runs)) as count:
        for seeds in by_setup.values():
            for found in dict.fromkeys(filter(None, of_run(seeds[0]))):
                blocked[found] += len(seeds)
            count(len(seeds))
    return blocked


def advice(runs: Sequence[Run]) -> Iterator[str]:
    """On extras that only save time."""
    if any(run.work.jax_flop for run in runs) and not jax_has_cuda():
        yield "Without the extra `jax-cuda`, JAX runs on CPUs."
    if any(run.work.generated for run in runs) and not find_spec("vllm"):
        yield "Without the extra `vllm`, GPUs generate with transformers, which is slower."
    if any(run.work.recipe for run in runs) and not find_spec("flash_attn"):
        yield "Without the extra `flash-attn`, GPUs train with SDPA."


def _download(model: str, revision: str | None) -> None:
    """All that loading reads, into the Hugging Face cache."""
    from posbias.models.stored import companion_files, weight_files

    check_weights(model, revision)
    model, revision = base_of(model, revision)
    if not (model.startswith(TINY) or Path(model).is_dir()):
        say(f"Downloading {model}")
        companion_files(model, revision)
        companion_files(model, weights_commit(model, revision))  # the Hub's conversion, if any
        if not weight_files(model, revision):
            raise InputError(f"{model}: its weights cannot be downloaded; check the network")


def _cause(check: Callable[[], object]) -> str | None:
    try:
        check()
    except (InputError, OSError) as error:
        return str(error)
    return None
