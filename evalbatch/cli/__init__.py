"""Arguments in, a job's result printed, exit code out."""

import gc
import logging
import os
import signal
import sys

from evalbatch.cli import authoring, judge, reading, rows, scoring
from evalbatch.cli.app import app, note, print_json
from evalbatch.errors import EvalbatchError, InputError, SuiteError, UnfinishedError, first_line, without_passwords
from evalbatch.runner.processes import tune_this_process

__all__ = ["app", "authoring", "judge", "main", "reading", "rows", "scoring", "start"]

_KINDS = {SuiteError: "suite", InputError: "input", UnfinishedError: "unfinished"}


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"Warning: {_masked(record.getMessage())}" if record.levelno > logging.INFO else record.getMessage())


def start() -> None:
    """The program's entry."""
    tune_this_process()
    # As on Ctrl-C, so that the commands that `generate` started are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    finally:
        gc.freeze()  # Python would search every object for garbage on its way out: 7%.


def main() -> None:
    logger = logging.getLogger("evalbatch")
    logger.handlers, logger.propagate = [_Notes()], False
    logger.setLevel(logging.INFO)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="evalbatch")
    except SystemExit as stop:
        if stop.code == 130:
            _report("Interrupted. What is done is kept, and the same command resumes it.", "unfinished", prefix="")
        elif stop.code == 2 and (complaint := getattr(stop.__context__, "format_message", None)):
            _print_as_json(complaint(), "call")  # Typer has said it on stderr
        # When a reader such as `head` leaves early, Typer and Rich exit with 1, the code of a failed gate.
        elif not isinstance(stop.__context__, BrokenPipeError):
            raise
    except EvalbatchError as error:
        kind = next((name for kind, name in _KINDS.items() if isinstance(error, kind)), "call")
        _report(_masked(str(error)), kind)
    except OSError as error:
        _report(f"{error.strerror}: {error.filename}" if error.filename else str(error), "system")
    except BaseException as error:  # an engine's panic is not an `Exception`
        # Exit code 1 would tell a nightly job that a gate failed.
        if os.environ.get("EVALBATCH_DEBUG"):
            raise
        cause = f"{type(error).__name__}: {first_line(error)}"
        _report(f"evalbatch itself failed ({cause}). Set EVALBATCH_DEBUG=1 for a traceback to report.", "bug")
    sys.exit(2)


def _report(cause: str, kind: str, prefix: str = "Error: ") -> None:
    note(prefix + cause)
    _print_as_json(cause, kind)


def _masked(message: str) -> str:
    """It may name ids and values, and a job's log is read by many."""
    from evalbatch.text.masking import Masker

    return Masker().name(without_passwords(message))


def _print_as_json(cause: str, kind: str) -> None:
    """A program that asked for JSON gets the cause where it expects the result."""
    if "--json" in sys.argv:
        print_json({"error": without_passwords(cause), "kind": kind})
