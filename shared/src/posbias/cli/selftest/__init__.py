"""Every kind of job on random weights, compared with the CPU."""

from collections.abc import Callable

CheckResult = tuple[bool | None, str]  # passed, failed or None for skipped; and the details
Check = tuple[str, Callable[[], CheckResult]]  # with its name
