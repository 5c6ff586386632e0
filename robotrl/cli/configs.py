"""The commands that list, write and check configs."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import robotrl
from robotrl.cli.arguments import AsJson, Config, Settings, overrides
from robotrl.cli.output import command

_MOST_LISTED = 60


def list_names(as_json: AsJson = False) -> None:
    """Show the shipped configs, searchers, policies, tasks and servos."""
    with command(as_json) as output:
        names = robotrl.catalogue()
        lines = [
            f"{kind + ':':11}{', '.join(names[kind])}"
            for kind in ("configs", "searchers", "policies", "tasks", "sensors")
        ]
        lines.append("servos:")
        for name, servo in names["servo_figures"].items():
            lines.append(
                f"  {name:13}{servo['stall_torque_nm']:.2f} N·m and {servo['free_speed_rad_s']:.1f} rad/s at "
                f"{servo['nominal_v']:g} V ({servo['basis']['stall_torque_nm']}); "
                f"rotor and friction {servo['basis']['armature_kg_m2']}"
            )
        output.give(names, *lines, f"To flash the Arduino bridge: {names['flash']}")


def init(
    name: Annotated[str, Argument(metavar="NAME", help="The shipped config to start from.")],
    file: Annotated[Path, Argument(metavar="FILE", help="The config file to write.")],
    urdf: Annotated[
        Path | None, Option(help="Your own robot, as URDF or xacro, in place of the shipped one.")
    ] = None,
    mjcf: Annotated[Path | None, Option(help="Likewise, as MJCF.")] = None,
    servo: Annotated[
        str | None, Option(help="A servo's name, or its listing: '20 kg·cm, 0.16 s/60°, 6.8 V'.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a commented config to edit."""
    with command(as_json) as output:
        done = robotrl.init(
            name, file, urdf=urdf, mjcf=mjcf, servo=overrides([f"servo={servo or ''}"])["servo"]
        )
        step = (
            f"Before training, set {done['todo']}"
            if done["todo"]
            else f"Next: robotrl train {shlex.quote(str(file))}"
        )
        output.give(done, f"Wrote {file}", *(f"- {note}" for note in done["notes"]), step)


def check(
    config: Config,
    hardware: Annotated[
        bool, Option("--hardware", help="Check it for the real robot, opening no port.")
    ] = False,
    show: Annotated[
        bool, Option("--show", help="Draw the robot with its forward arrow, legs, feet and centre of mass.")
    ] = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Validate a config and audit its robot. Moves nothing."""
    with command(as_json) as output:
        audit = robotrl.check(config, overrides(settings), hardware=hardware, show=show)
        robot, resolved = audit["robot"], audit["config"]
        limits = [
            f"  {key}: {value:.4g}" for key, value in resolved["limits"].items() if isinstance(value, float)
        ]
        output.give(
            audit,
            f"{robot['name']}: {robot['mass_kg']:.4g} kg, {len(audit['joints'])} servos"
            if robot
            else "No robot",
            *(f"- {note}" for note in audit["notes"]),
            *(["Limits", *limits] if robot else []),
            f"{len(audit['parameters'])} parameters of {resolved['policy']['name']}",
            *(
                f"  {p['name']}: {p['start']:.4g} ({p['low']:.4g} to {p['high']:.4g})"
                for p in audit["parameters"][:_MOST_LISTED]
            ),
            *([f"Drew it in {audit['picture']}"] if show else []),
            f"{config} is ready for {resolved['search']['trials']} trials of {resolved['search']['method']}.",
        )
