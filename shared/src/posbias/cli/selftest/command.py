"""`posbias selftest`"""

from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from posbias.cli import options
from posbias.errors import InputError
from posbias.output_folder import check_results

WORDS = {True: "ok", False: "FAILED", None: "skipped"}


def selftest(
    device: options.DeviceOption = "auto",
    backend: options.BackendOption = "transformers",
    results: options.ResultsFolder = options.RESULTS,
) -> None:
    """Run each kind of job on random weights, compare it with the CPU, and measure the speed.

    It downloads nothing. `plan` then uses the speed, which is that of --backend.
    """
    from transformers import logging

    from posbias.cli.selftest.jobs import check_jobs, kinds_of_job
    from posbias.cli.selftest.paths import check_paths
    from posbias.experiments.runs.costs import speed_line, write_speed
    from posbias.experiments.runs.speed_trial import measure_speed, size_for
    from posbias.models.loading import choose_device, choose_dtype, device_name

    check_results(results)
    chosen = choose_device(device)
    states: dict[str, bool | None] = {}
    logging.disable_progress_bar()
    print(f"Testing on {device_name(chosen)}. This takes a few minutes.", flush=True)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def measure() -> tuple[bool, str]:
            speed = measure_speed(chosen, choose_dtype("auto", chosen), backend, size_for(chosen))
            return True, f"{speed_line(speed)} Saved in {write_speed(results, speed)}."

        jobs = check_jobs(kinds_of_job(), str(chosen), folder)
        for name, check in chain([("speed", measure)], check_paths(chosen, folder), jobs):
            try:
                states[name], detail = check()
            except Exception as error:  # a driver or a kernel may raise anything
                states[name] = False
                detail = f"{type(error).__name__}: {error}"
            print(f"{WORDS[states[name]]:8}{name}: {detail}", flush=True)
    if failed := [name for name, state in states.items() if state is False]:
        raise InputError(f"{len(failed)} of {len(states)} checks failed: {'; '.join(failed)}")
    passed = sum(map(bool, states.values()))
    print(f"{passed} checks passed, and {len(states) - passed} were skipped.")
