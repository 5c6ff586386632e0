"""Write a shipped config out for editing, with its comments."""

import re
from pathlib import Path
from typing import Any

import yaml

from robotrl.errors import InputError
from robotrl.robot.spec import RobotModel

_WALK_SENSORS = """\
    - name: tape  # you type the distance after each trial
    # - imu  # an MPU-6050 on the bridge, or a Petoi BiBoard's own
    # - {name: lines, port: /dev/ttyACM0, fields: [roll_deg, pitch_deg]}
    # A drivable gait also wants the IMU's gyro_x_deg_s, gyro_y_deg_s and gyro_z_deg_s among the fields.
    # - {name: markers, floor_m: [1.5, 0.8]}
"""
_BALL_SENSORS = """\
    - name: miss  # you type how near the ball came
    # - {name: colour, colour: orange, marker_at_m: [-0.3, 0.0]}
"""


def flow(value: Any) -> str:
    """A value as one line of YAML, quoted so that any text stays text."""
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    return yaml.safe_dump(
        [value], default_style=style, default_flow_style=True, allow_unicode=True, width=10**6
    ).strip()[1:-1]


def with_robot(text: str, key: str, file: str | None, servo: Any) -> str:
    """Replace the robot's `model` by a file under `key`, and its `servo` by the user's."""
    if (file or servo) and "\n  servo:" not in text:
        raise InputError(f"this config has no servos; leave out --{key} and --servo")

    def swap(key: str, line: str) -> str:
        return re.sub(rf"^  {key}:.*$", lambda _: f"  {line}", text, count=1, flags=re.MULTILINE)

    if file:
        text = swap("model", f"{key}: {flow(file)}  # relative to this file")
    if servo:
        return swap("servo", f"servo: {flow(servo)}")
    hint = "servo:  # empty: as in the file. Or a name, or {stall_torque_nm: 17, free_speed_rad_s: 40}"
    return swap("servo", hint) if file else text


def assumptions(notes: list[str]) -> str:
    lines = (" ".join("".join(c if c.isprintable() else " " for c in note).split()) for note in notes)
    return "\n# Found and assumed (`robotrl check` lists these afresh):\n" + "".join(
        f"# - {x}\n" for x in lines
    )


def hardware_section(model: RobotModel | None, file: Path) -> str:
    names = model.names if model else []
    ids = "".join(f"    {flow(name)}: {number}\n" for number, name in enumerate(names, 1))
    hobby = model is not None and all(joint.servo.hobby for joint in model.joints)
    bolted = model is not None and model.mount_m is not None
    blind = ["position, speed, load, stall, temperature, voltage"] * hobby + ["tilt, travel"] * (not bolted)
    return (
        "\n# The real robot. Simulation trains for this bus's rate and these sensors.\n"
        "hardware:\n"
        + "  # bus: pca9685  # or, with no `ids`: maestro, opencat, opencat-nyboard. Set it before training\n"
        * hobby
        + f"  ids:  # each joint's {'channel on the bridge' if hobby else 'servo ID'}\n{ids}"
        + "  baud: 1000000\n" * (not hobby)
        + f"  calibration: {flow(f'{file.stem}.calibration.json')}  # one file for each physical robot\n"
        f"  sensors:\n{_BALL_SENSORS if model and model.toy else _WALK_SENSORS * (not bolted)}"
        "  reset: operator  # or auto, to go on between trials without waiting for Enter\n"
        "  # A limit that no sensor can enforce must be waived by name. With only your own eyes:\n"
        f"  # waive: [{', '.join(blind)}]\n"
        + "  # With no IMU, waive tilt before training: a drivable gait otherwise learns to rely on one.\n"
        * (not bolted)
    )
