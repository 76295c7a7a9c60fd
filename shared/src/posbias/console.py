"""What commands show on a terminal: messages, progress and short errors."""

import atexit
import gc
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from io import TextIOWrapper

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from posbias.errors import InputError

SECONDS_BETWEEN_LOG_LINES = 15
FELL_SHORT = 3  # a gate's exit; 1 is an error, and 2 a wrong command line
INTERRUPTED = 130  # Typer's exit after Ctrl-C


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(what: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished units: a bar on a terminal, lines in a log."""
    if sys.stderr.isatty():
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task(what, total=total, completed=done)
            yield lambda count: bar.advance(task, count)
        return

    started = last_line = time.monotonic()
    done_before = done

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LOG_LINES and done_before < done < total:
            left = (now - started) / (done - done_before) * (total - done)
            # The first unit may have waited for a whole batch, so it says little of the pace.
            pace = f", about {timedelta(seconds=round(left))} left" if last_line > started else ""
            say(f"{what}: {done}/{total}{pace}")
            last_line = now

    yield advance


def _skip_collection_at_exit() -> None:
    # Without that collection, triton 3.9 prints a page of its "leaked" objects below the result.
    if "triton" not in sys.modules:
        gc.freeze()


def _skip_idle_collections() -> None:
    """Make full garbage collections rarer while torch is imported, and leave out the one at exit.

    Each walks all the libraries' objects and frees next to none. Code that must be rid of a
    model calls `gc.collect` itself.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 100)
    atexit.register(_skip_collection_at_exit)


def run_command(command: Callable[[], object]) -> None:
    """Run a command line; what the user can mend becomes one line and a non-zero exit."""
    if isinstance(sys.stdout, TextIOWrapper):  # a pipe on Windows may have no room for "−"
        sys.stdout.reconfigure(errors="replace")
    _skip_idle_collections()
    try:
        command()
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"error: {cause}")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            say("Stopped. The same command goes on from here.")
        raise
