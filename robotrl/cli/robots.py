"""The commands that find, set up, calibrate, stop and emulate a robot."""

import math
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import robotrl
from robotrl.cli.arguments import AsJson, Config, Port, Settings, Yes, overrides
from robotrl.cli.output import command

Joints = Annotated[list[str] | None, Option("--joint", help="Only this joint. May be repeated.")]
Bus = Annotated[
    str | None, Option(help="What is on the port, such as maestro or opencat. Default: find out.")
]
_READINGS = {"voltage_v": "V", "temperature_c": "°C", "position_ticks": "ticks"}
_LINK = ("port", "protocol", "baud", "cycle_s", "max_hz")


def _listed(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{key} {each}" for key, each in value.items()]
    return ", ".join(value) or "none" if isinstance(value, list) else str(value)


def scan(
    port: Annotated[str | None, Option(help="Default: every USB serial port.")] = None,
    bus: Bus = None,
    as_json: AsJson = False,
) -> None:
    """Find servos and boards, and say what is wrong. It sends no move."""
    with command(as_json) as output:
        found = robotrl.scan(port, bus=bus)
        links = [
            f"{link['port']}: {link['protocol']} at {link['baud']} baud, up to {link['max_hz']} Hz"
            + "".join(f"\n  {key}: {_listed(value)}" for key, value in link.items() if key not in _LINK)
            for link in found["links"]
        ]
        servos = [
            f"  ID {s['id']:<4}{s['model']:<9} "
            + "  ".join(
                [f"{s[key]} {unit}" for key, unit in _READINGS.items() if s[key] is not None] + s["faults"]
            )
            for s in found["servos"]
        ]
        output.give(found, *links, *servos, *found["diagnoses"])


def setup(
    config: Config, port: Port, joints: Joints = None, settings: Settings = None, as_json: AsJson = False
) -> None:
    """Give servos their ID, baud rate, gains and protections; new ones one at a time."""
    from robotrl.config.source import Source  # slow to import, and `--help` does not need it

    with command(as_json) as output:
        done = robotrl.setup(config, port, joints=joints or (), overrides=overrides(settings))
        step = shlex.join(["robotrl", "calibrate", config, "--port", port])
        output.give(
            {"servos": done, "read": {"config": str(Source.open(config).file), "calibration": None}},
            f"{len(done)} servos set up. Connect them all. " * bool(done)
            + f"Next, unless the robot is calibrated: {step}",
        )


def calibrate(
    config: Config,
    port: Annotated[str | None, Option(help="The robot's serial port, such as /dev/ttyUSB0.")] = None,
    lerobot: Annotated[
        Path | None, Option(metavar="FILE", help="Import LeRobot's calibration instead.")
    ] = None,
    joints: Joints = None,
    yes: Yes = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Find each joint's zero, direction and range, step by step."""
    with command(as_json) as output:
        done = robotrl.calibrate(
            config, port, lerobot=lerobot, joints=joints or (), yes=yes, overrides=overrides(settings)
        )
        lines = [
            f"  {name}: " + " to ".join(f"{math.degrees(end):.0f}°" for end in joint["range_rad"] or ())
            for name, joint in done["joints"].items()
        ]
        output.give(done, f"Wrote {done['file']}", *lines)


def teach(
    config: Config,
    port: Port,
    out: Annotated[Path, Option(help="The new CSV file.")] = Path("demonstration.csv"),
    seconds: Annotated[float, Option(help="How long to record. Stillness at both ends is cut.")] = 8.0,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Record the limp robot being moved by hand, as a demonstration."""
    with command(as_json) as output:
        done = robotrl.teach(config, port, out, seconds=seconds, overrides=overrides(settings))
        output.give(
            done,
            f"Wrote {done['duration_s']:.1f} s to {out}. It is for policy.demonstration, or `robotrl skills`.",
        )


def markers(
    file: Annotated[Path, Argument(metavar="FILE", help="The PDF to write.")],
    side_m: Annotated[float, Option(help="The side of each black square, in m.")] = 0.1,
    as_json: AsJson = False,
) -> None:
    """Write the markers that a webcam tracks the robot by, to print."""
    with command(as_json) as output:
        output.give({"file": str(robotrl.markers(file, side_m))}, f"Wrote {file}. Print it at 100 %.")


def stop(port: Port, bus: Bus = None, as_json: AsJson = False) -> None:
    """Release every servo now, even during a run."""
    with command(as_json) as output:
        done = robotrl.stop(port, bus=bus)
        unread = "The run that has the port sent the release. If a servo still holds, switch its power off."
        output.give(done, "Released, and read back." if done["released"] else unread)


def emulate(
    config: Config,
    faults: Annotated[
        list[str] | None,
        Option(
            "--fault", metavar="NAME[:ID][=VALUE][@SECONDS]", help="Such as jam:3@5. More can be typed later."
        ),
    ] = None,
    quirks: Annotated[
        list[str] | None, Option("--quirk", help="Reverse a behaviour that the servo's manual leaves open.")
    ] = None,
    out: Annotated[Path | None, Option(help="The folder for its config and calibration.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Serve a virtual robot on a pseudo-terminal, until interrupted."""
    with (
        command(as_json) as output,
        robotrl.emulate(
            config, faults=faults or (), quirks=quirks or (), overrides=overrides(settings), folder=out
        ) as robot,
    ):
        port, file = str(robot.port), str(robot.config)
        step = ["drive", "RUN", "--config", file] if robot.is_driven else ["train", file]
        output.give(
            {"port": port, "config": file},
            f"port {port}, config {file}",
            f"In another terminal: {shlex.join(['robotrl', *step, '--port', port])}",
            "Type a fault here to inject it. Ctrl-C ends the virtual robot.",
        )
        # As a background job, reading the terminal would otherwise suspend the robot.
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        robot.serve(sys.stdin.fileno() if sys.stdin else None, robotrl.Operator().say)
