"""What every command shares: its two kinds of output, and its exit codes."""

import errno
import json
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import typer

from robotrl.errors import InputError, MeasurementFailed, RobotFault

if TYPE_CHECKING:
    from robotrl.cli.bar import Bar

BUG, BAD_INPUT, ROBOT_FAULT, INTERRUPTED = 1, 2, 3, 130


class Output:
    opened = False

    def __init__(self, as_json: bool) -> None:
        Output.opened = True
        self.as_json, self.given = as_json, False
        # Standard output is kept for the result. Whatever else prints there, even from C, goes to standard error.
        self._stdout = os.fdopen(os.dup(1), "w", errors="backslashreplace")
        os.dup2(2, 1)

    def progress(self) -> AbstractContextManager["Bar"]:
        from robotrl.cli.bar import progress_bar  # slow to import, and `--help` does not need it

        return progress_bar()

    def give(self, data: dict[str, Any], *lines: str) -> None:
        """`read` in the data names the config and the calibration, which the text then begins with."""
        self.given = True
        if data.get("read"):
            from robotrl.store.summary import describe_files  # slow to import, and `--help` does not need it

            lines = (describe_files(data["read"]), *lines)
        print(
            json.dumps(data, allow_nan=False) if self.as_json else "\n".join(lines),
            file=self._stdout,
            flush=True,
        )


@contextmanager
def command(as_json: bool) -> Iterator[Output]:
    output = Output(as_json)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield output
    except (InputError, RobotFault, MeasurementFailed, OSError, KeyboardInterrupt) as error:
        code, message = _explain(error)
        message = "\n".join([message, *getattr(error, "__notes__", [])])
        print(message, file=sys.stderr)
        if as_json and not output.given:
            output.give({"error": message, "exit": code})
        raise typer.Exit(code) from None
    except Exception as error:
        if as_json and not output.given:
            output.give({"error": "".join(traceback.format_exception_only(error)).strip(), "exit": BUG})
        raise


def _explain(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED, "Interrupted."
    if isinstance(error, RobotFault | MeasurementFailed):
        return ROBOT_FAULT, f"Robot fault: {error}"
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        return (
            BAD_INPUT,
            f"Error: {error}. {'Free some disk space' if full else 'Check the path and its permissions'}",
        )
    return BAD_INPUT, f"Error: {error}"
