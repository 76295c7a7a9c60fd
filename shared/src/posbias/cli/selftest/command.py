"""`posbias selftest`"""

from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from posbias.cli import options
from posbias.errors import InputError
from posbias.output_folder import check_results


def selftest(
    device: options.DeviceOption = "auto",
    backend: options.BackendOption = "transformers",
    results: options.ResultsFolder = options.RESULTS,
) -> None:
    """Run each kind of job on random weights, compare it with the CPU, and measure the speed.

    It downloads nothing. `plan` then uses the speed, which is that of --backend.
    """
    from transformers import logging

    from posbias.cli.selftest.check import attempted
    from posbias.cli.selftest.jobs import check_jobs, kinds_of_job
    from posbias.cli.selftest.paths import check_paths
    from posbias.experiments.runs.costs import speed_line, write_speed
    from posbias.experiments.runs.speed_trial import measure_speed, size_for
    from posbias.models.loading import choose_device, choose_dtype, device_name

    check_results(results)
    chosen = choose_device(device)
    checks = []
    logging.disable_progress_bar()
    print(f"Testing on {device_name(chosen)}. This takes a few minutes.", flush=True)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def measure() -> tuple[bool, str]:
            speed = measure_speed(chosen, choose_dtype("auto", chosen), backend, size_for(chosen))
            return True, f"{speed_line(speed)} Saved in {write_speed(results, speed)}."

        jobs = check_jobs(kinds_of_job(), str(chosen), folder)
        for check in chain([attempted("speed", measure)], check_paths(chosen, folder), jobs):
            print(check, flush=True)
            checks.append(check)
    if failed := [check.name for check in checks if check.passed is False]:
        raise InputError(f"{len(failed)} of {len(checks)} checks failed: {'; '.join(failed)}")
    passed = sum(bool(check.passed) for check in checks)
    print(f"{passed} checks passed, and {len(checks) - passed} were skipped.")
