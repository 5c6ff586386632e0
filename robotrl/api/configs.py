"""List, write and check configs. Nothing here moves a robot."""

from pathlib import Path
from typing import Any

from robotrl.config.source import Source
from robotrl.experiment.preparation import Overrides, prepare
from robotrl.experiment.starting import draw_robot, known_names, write_config
from robotrl.types import Json


def catalogue() -> Json:
    """The names that a config can use, each servo's figures with their basis, and how to flash the bridge."""
    return known_names()


def check(
    config: str | Path, overrides: Overrides = None, *, hardware: bool = False, show: bool = False
) -> Json:
    """Validate and audit a config, for simulation or for its `hardware`. No port is opened.

    Returns it resolved, with the joints, parameters and assumptions. With `show`, it also draws the robot, in the
    current folder; `picture` is that file.
    """
    experiment = prepare(Source.open(config), overrides, hardware, paced=True)
    return experiment.audit() | ({"picture": draw_robot(experiment, Path(config).stem)} if show else {})


def init(
    name: str,
    file: str | Path,
    *,
    urdf: str | Path | None = None,
    mjcf: str | Path | None = None,
    servo: Any = None,
) -> Json:
    """Write a shipped config to a new file for editing. `todo` says what it still needs, if anything."""
    return write_config(name, Path(file), urdf, mjcf, servo)
