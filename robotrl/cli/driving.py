"""The command that drives a robot."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import robotrl
from robotrl.cli.arguments import AsJson, Engine, MaybePort, RunOrNetwork, Settings, Wiring, Yes, overrides
from robotrl.cli.output import Output, command
from robotrl.errors import InputError

if TYPE_CHECKING:
    from robotrl.api.driving import DriveOptions
    from robotrl.teleop.recorder import Driven


def drive(
    folder: RunOrNetwork,
    commands: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Follow this script: time_s,vx_m_s,vy_m_s,yaw_rad_s.")
    ] = None,
    host: Annotated[
        str | None, Option(help="Open the page to a phone: this computer's address, or 0.0.0.0 for any.")
    ] = None,
    http_port: Annotated[int, Option(help="The page's port. Default: any that is free.")] = 0,
    engine: Engine = None,
    seed: Annotated[int, Option(help="The same seed gives the same simulated robot and noise.")] = 0,
    port: MaybePort = None,
    yes: Yes = False,
    config: Wiring = None,
    trim: Annotated[
        float | None, Option(metavar="RAD_PER_M", help="With no IMU: steer so much to the left. It is kept.")
    ] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Drive a run's gait from a page with a joystick, or from a script."""
    with command(as_json) as output:
        options: DriveOptions = {
            "engine": engine,
            "overrides": overrides(settings),
            "seed": seed,
            "port": port,
            "yes": yes,
            "config": config,
            "trim": trim,
        }
        if commands and (host or http_port):
            raise InputError("a script serves no page; leave out --commands, or --host and --http-port")
        if commands:
            _give(output, robotrl.drive_script(folder, commands, **options))
            return
        driven = robotrl.drive_page(
            folder,
            host=host or "127.0.0.1",
            http_port=http_port,
            announce=lambda served: _announce(output, served, bool(host)),
            **options,
        )
        if not as_json:  # its one object gave the link
            _give(output, driven)


def _announce(output: Output, served: dict[str, Any], for_a_phone: bool) -> None:
    import segno

    code = io.StringIO()
    segno.make_qr(served["url"], error="l").terminal(code, compact=True)
    output.give(
        served,
        *[code.getvalue()] * for_a_phone,
        f"Drive at {served['url']}",
        *(f"      or {url}" for url in served["urls"][1:]),
        "Anyone who has the link can drive." if for_a_phone else "For a phone, add --host 0.0.0.0.",
        "Ctrl-C sits the robot down, and ends the drive.",
    )


def _give(output: Output, driven: "Driven") -> None:
    data = {name: value for name, value in vars(driven).items() if name != "read" or value}
    data |= {"recording": str(driven.recording), "report": str(driven.report)}
    figures = [
        f"{driven.ending} after {driven.seconds:.1f} s",
        *[f"{driven.distance_m} m"] * (driven.distance_m is not None),
    ]
    if ratio := driven.current_ratio:
        figures.append(f"at {ratio:.2f} of the continuous current{' (an estimate)' * driven.estimated}")
    output.give(
        data | {"events": [event.model_dump() for event in driven.events]},
        ", ".join(figures) + f": {driven.detail}" * bool(driven.detail),
        f"Report: {driven.report}",
    )
