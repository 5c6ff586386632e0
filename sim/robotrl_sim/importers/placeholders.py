"""Figures that an exporter or a tutorial wrote, and nobody measured."""

from collections.abc import Iterable, Mapping

from robotrl.errors import InputError
from robotrl.robot.body import Body
from robotrl.robot.servo import Servo

# Effort and velocity as onshape-to-robot (old and new), fusion2urdf and their like write them.
_DEFAULTS = {(1, 20), (1, 1), (10, 10), (100, 100), (1000, 1000)}
_STRONGEST_NM_KG = 100.0  # the best geared servos give about 65 N·m for each kg of their own
_SLOWEST_WALKER_RAD_S, _FASTEST_RAD_S = 1.0, 100.0
_LEAST_TRUNK_SHARE = 0.01
_LIGHTEST_SERVO_KG = 0.001


class FigureUnknown(InputError):
    """Neither the file nor the config gives a figure that can be believed."""


def doubts(ratings: Mapping[str, tuple[float, float]], mass_kg: float, walks: bool) -> dict[str, str]:
    """Why each doubtful servo's torque and speed are not believed."""
    found, total_nm = {}, sum(torque for torque, _ in ratings.values())
    for name, (torque, speed) in ratings.items():
        if (torque, speed) in _DEFAULTS:
            found[name] = "an exporter writes them by default"
        elif torque >= 1000 or (walks and total_nm > _STRONGEST_NM_KG * mass_kg):
            found[name] = f"servos so strong would outweigh this robot of {mass_kg:.3g} kg"
        elif speed >= _FASTEST_RAD_S or (walks and 0 < speed < _SLOWEST_WALKER_RAD_S):
            found[name] = f"no servo{' of a walking robot' * walks} has such a speed"
    return found


def lightest_kg(servos: Iterable[Servo]) -> float:
    """The least that they can weigh together."""
    return sum(servo.stall_torque_nm for servo in servos) / _STRONGEST_NM_KG


def refuse_weightless(body: Body, name: str, servos: int) -> None:
    """`name` is the trunk's."""
    if body.mass_kg < _LIGHTEST_SERVO_KG * servos:
        raise FigureUnknown(
            f"the robot weighs {body.mass_kg:.2g} kg, less than any {servos} servos, so its masses are placeholders. "
            f"Weigh its parts, and give them by name or pattern, as {{'*': KG, {name}: KG}}",
            "robot.masses_kg",
        )
    if (trunk_kg := body.links[0].mass_kg) < _LEAST_TRUNK_SHARE * body.mass_kg:
        weighs = "nothing" if trunk_kg < 2e-6 * body.mass_kg else f"only {trunk_kg:.2g} kg"
        raise FigureUnknown(
            f"the trunk, {name}, weighs {weighs} of the robot's {body.mass_kg:.3g} kg, which is a placeholder. "
            f"Weigh it with its battery and servos, and give {{{name}: KG}}; "
            "or, if it is bolted down, set robot.base: fixed",
            "robot.masses_kg",
        )
