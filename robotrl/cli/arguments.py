"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Config = Annotated[str, Argument(metavar="CONFIG", help="A config file, or a name from `robotrl list`.")]
Run = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
RunOrNetwork = Annotated[Path, Argument(metavar="DIR", help="A run folder, or an ONNX policy's config.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on stdout.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a config key. May be repeated.")
]
Workers = Annotated[int, Option(help="Processes for simulated trials. The result does not depend on it.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run simulated trials on this Dask cluster.")
]
Engine = Annotated[str | None, Option(help="The physics engine: mujoco, pybullet or auto.")]
Port = Annotated[str, Option("--port", help="The robot's serial port, such as /dev/ttyUSB0.")]
MaybePort = Annotated[str | None, Option("--port", help="Run on the robot at this serial port.")]
Yes = Annotated[bool, Option("--yes", help="Move the robot without asking first.")]
Wiring = Annotated[
    Path | None,
    Option(
        "--config", help="With --port: take `hardware` and `limits` from this file, not from the run's own."
    ),
]


def overrides(settings: list[str] | None) -> dict[str, Any]:
    from robotrl.config.source import parse_setting

    return dict(map(parse_setting, settings or []))
