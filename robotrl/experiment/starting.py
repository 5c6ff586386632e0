"""What a new config can name, and a shipped one written out for editing."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from robotrl.config.source import Source, shipped_configs
from robotrl.config.template import assumptions, flow, hardware_section, with_robot
from robotrl.config.yaml_text import parse_yaml
from robotrl.errors import InputError, suggest
from robotrl.experiment.base import Experiment
from robotrl.experiment.preparation import prepare, with_a_robot
from robotrl.experiment.registry import POLICIES, SEARCHERS, SENSORS, TASKS
from robotrl.files import write_whole
from robotrl.robot.catalogue import CATALOGUE
from robotrl.types import Json
from robotrl_drivers.buses.bridge.firmware import flash_command
from robotrl_sim.importers.placeholders import FigureUnknown


def known_names() -> Json:
    return {
        "configs": list(shipped_configs()),
        "searchers": list(SEARCHERS),
        "policies": list(POLICIES),
        "tasks": list(TASKS),
        "sensors": list(SENSORS),
        "servos": list(CATALOGUE),
        "flash": flash_command(),
        "servo_figures": {name: asdict(servo) for name, servo in CATALOGUE.items()},
    }


def draw_robot(experiment: Experiment, name: str) -> str:
    from robotrl.reporting.standing import standing_picture  # Matplotlib is slow to import

    picture = Path(f"{name}.standing.png")
    write_whole(picture, standing_picture(with_a_robot(experiment).model))
    return str(picture)


def write_config(name: str, file: Path, urdf: str | Path | None, mjcf: str | Path | None, servo: Any) -> Json:
    if urdf and mjcf:
        raise InputError("give either --urdf or --mjcf, not both")
    key, robot = ("mjcf", mjcf) if mjcf else ("urdf", urdf)
    shipped = shipped_configs()
    if name not in shipped:
        raise InputError(f"{name} is not a shipped config; {suggest(name, shipped)}")
    if file.exists():
        raise InputError(f"{file} already exists and is never overwritten; choose another name")
    folder = file.resolve().parent
    text = with_robot(
        shipped[name].read_text("utf-8"), key, _portable(Path(robot), folder) if robot else None, servo
    )
    # Demonstrations and skills are checked where they lie, and copied only if all is well.
    copies = {
        path: file.with_name(file.stem + "".join(path.suffixes))
        for path in shipped[name].parent.iterdir()
        if f": {path.name}" in text
    }
    for copy in filter(Path.exists, copies.values()):
        raise InputError(f"{copy} already exists and is never overwritten; choose another name")
    try:
        source = Source(name, parse_yaml(text, name)[0], shipped[name])
        experiment, todo = prepare(source, {f"robot.{key}": Path(robot).resolve()} if robot else None), None
    except FigureUnknown as error:
        experiment, todo = None, str(error).removeprefix(f"{name}: ")
    notes, model = (list(experiment.notes), experiment.spec.model) if experiment else ([], None)
    for path, copy in copies.items():
        text = text.replace(f": {path.name}", f": {flow(copy.name)}")
    if model is None or robot or any(joint.servo.bus for joint in model.joints):
        text += hardware_section(model, file)
    folder.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as new:
        new.write(text + (assumptions(notes) if robot and notes else ""))
    for path, copy in copies.items():
        copy.write_bytes(path.read_bytes())
    return {"file": str(file), "notes": notes, "todo": todo}


def _portable(robot: Path, folder: Path) -> str:
    """Relative if the two files would be moved together, else absolute."""
    robot = robot.resolve()
    relative = os.path.relpath(robot, folder)
    return str(robot) if relative.startswith("../..") else relative
