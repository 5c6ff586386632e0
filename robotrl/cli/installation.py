"""The commands that say what is installed, and what is wrong."""

from typing import Annotated

from typer import Exit, Option

import robotrl
from robotrl.cli.arguments import AsJson
from robotrl.cli.output import BAD_INPUT, command


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version  # slow to import, and `--help` does not need it

        print(f"robotrl {version('robotrl')}")
        raise Exit


def program(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before any command."""


def doctor(
    ports: Annotated[
        list[str] | None, Option("--port", help="May be repeated. Default: every USB serial port.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the engines, extras and serial ports, and name each fix. Opens no port."""
    with command(as_json) as output:
        found = robotrl.doctor(*ports or ())
        lines = [f"robotrl {found['version']}, Python {found['python']}, {found['platform']}"]
        for check in found["checks"]:
            lines.append(f"{check['status']:9}{check['name']}: {check['detail']}")
            lines += [f"{'':11}{check['fix']}"] * bool(check["fix"])
        problems = [check["name"] for check in found["checks"] if check["status"] == "problem"]
        output.give(found, *lines, f"To fix: {', '.join(problems)}" if problems else "No problems found.")
    if not found["ok"]:
        raise Exit(BAD_INPUT)
