"""All that would make runs fail, found without their weights or the tokens of every prompt."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from heapq import nlargest
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

from posbias.console import progress, say
from posbias.cures.registry import Treatment
from posbias.errors import InputError, raise_together
from posbias.evaluation.sweep import Sweep, Trials
from posbias.experiments.runs.placement import jax_has_cuda
from posbias.experiments.runs.run import Compute, Run
from posbias.experiments.runs.sweeps import CuredSweep
from posbias.experiments.runs.workers import plain_subject
from posbias.models.identity import TINY, base_of, check_weights, weights_commit
from posbias.settings import Settings
from posbias.tasks.questions import Split
from posbias.tasks.sources import locate, with_files
from posbias.tasks.task import choose_positions

LONGEST = 20  # prompts, by their characters


def find_problems(runs: Sequence[Run], backend: str, download: bool = False) -> dict[str, int]:
    """Each cause, and how many runs it blocks. Data sets are fetched; weights only on request."""
    check_model = _download if download else check_weights

    cause = cache(_cause)

    def of_run(run: Run) -> Iterator[str | None]:
        work = run.work
        lacking = [cause(check_model, work.model, work.revision)] if work.model else []
        lacking += [cause(locate, name, run.data) for name in work.data_sets]
        yield from lacking
        if run.procedure.check and not any(lacking):
            yield _cause(resolve_name(run.procedure.check), run.settings, run.data)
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


def _cause(check: Callable[..., object], *arguments: object) -> str | None:
    try:
        check(*arguments)
    except (InputError, OSError) as error:
        return str(error)
    return None


def check_test(settings: Settings, data: Path | None) -> None:
    sweep = settings if isinstance(settings, Sweep) else dict(settings)["task"]
    _check_cures(sweep, getattr(settings, "cures", ()))
    check_sweep(sweep, data)


def check_fit(settings: CuredSweep, data: Path | None) -> None:
    _check_cures(settings.task, settings.cures)
    settings.cures[-1].cure.check(settings.task, data)


def check_sweep(sweep: Sweep, data: Path | None, split: Split = "test") -> None:
    plain = sweep.changed(rope_scales=None, positions=(1,))
    choose_positions(sweep.positions, _items_that_fit(plain, data, split))


def _check_cures(sweep: Sweep, cures: Sequence[Treatment]) -> None:
    subject = plain_subject(sweep, Compute())
    raise_together(filter(None, (treatment.cure.obstacle(subject) for treatment in cures)))


@cache
def _items_that_fit(sweep: Sweep, data: Path | None, split: Split) -> int:
    trials = Trials(with_files(sweep, data), 0, split)
    for trial in nlargest(LONGEST, trials, key=lambda trial: len(trial.prompt)):
        trials.prompt_tokens(trial)
    return trials.items
