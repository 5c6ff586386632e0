"""Which of a robot's servos are on which port and bus, and what those wires allow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from robotrl.errors import InputError, suggest
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.sections import HardwareSection, PortSection
from robotrl.robot.spec import RobotModel
from robotrl_drivers.buses.base import BUSY_SHARE, Pace, Servos
from robotrl_drivers.buses.board import Board
from robotrl_drivers.buses.registry import BUSES, find_bus

RATES_HZ = range(500, 4, -1)


@dataclass(frozen=True)
class Line:
    """One port's part of a robot."""

    driver: type[Servos]
    baud: int
    model: RobotModel  # with only its own joints
    joints: list[int]  # their places in the whole robot
    ids: list[int]
    port: str | None  # None for the one that `--port` names


class Wiring:
    def __init__(self, settings: HardwareSection, model: RobotModel) -> None:
        """The IDs are not checked yet, so that simulation can plan for a robot whose IDs are still to come."""
        if any(map(model.slides, model.names)):
            raise InputError(f"{model.name} is for simulation only; on a port, try `pendulum`", "robot.model")
        if not all(joint.servo.bus for joint in model.joints):
            raise InputError(
                f"a real robot needs each servo named ({', '.join(CATALOGUE)}), or given by its listing",
                "robot.servo",
            )
        self._settings, self._model, self.lines = settings, model, list[Line]()
        places = dict.fromkeys(model.names, 0)
        for number, port in enumerate(settings.ports, 1):
            key = f"hardware.ports.{number - 1}.joints"
            for pattern in port.joints:
                if not (
                    names := [name for name in model.names if pattern == name or fnmatchcase(name, pattern)]
                ):
                    raise InputError(f"{pattern} matches no joint; {suggest(pattern, model.names)}", key)
                if twice := [name for name in names if places[name] not in (0, number)]:
                    raise InputError(f"{twice[0]} is on an earlier port already", key)
                places |= dict.fromkeys(names, number)
        if all(places.values()):
            raise InputError("this leaves no joint for --port; list only the further ports", "hardware.ports")
        for number, section in enumerate([None, *settings.ports]):
            joints = [index for index, name in enumerate(model.names) if places[name] == number]
            self.lines.append(
                self._line(joints, section, f"hardware.ports.{number - 1}" if section else "hardware")
            )
        self.share = BUSY_SHARE / len(self.lines)  # the ports are served one after another
        usual = {name: id for line in self.lines for name, id in zip(line.model.names, line.ids, strict=True)}
        self.ids = {name: usual[name] for name in model.names}

    def checked(self) -> "Wiring":
        given, model = self._settings.ids, self._model
        for name in given:
            if name not in model.names:
                raise InputError(f"no such joint; {suggest(name, model.names)}", f"hardware.ids.{name}")
        if given and (missing := [name for name in model.names if name not in given]):
            raise InputError(f"add an ID for {', '.join(missing)}", "hardware.ids")
        for line in self.lines:
            if model.command not in line.driver.COMMANDS:
                raise InputError("only Dynamixel X servos can be driven by effort; name one", "robot.servo")
            for name, id in zip(line.model.names, line.ids, strict=True):
                key = f"hardware.ids.{name}"
                if (first := line.model.names[line.ids.index(id)]) != name:
                    raise InputError(f"{first} has ID {id} too; give each joint its own", key)
                if id not in (ids := line.driver.IDS):
                    span = (
                        f"from {ids[0]} to {ids[-1]}" if isinstance(ids, range) else ", ".join(map(str, ids))
                    )
                    raise InputError(
                        f"this bus has IDs {span}; with no `ids`, each joint gets its usual one", key
                    )
        return self

    def pace(self, hertz: float) -> Pace | None:
        """The worst of the ports'. None if one cannot hold this rate."""
        paces = [line.driver.pace(line.ids, line.baud, 1 / hertz, self.share) for line in self.lines]
        if None in paces:
            return None
        lags, turns, speeds = zip(*filter(None, paces), strict=True)
        return Pace(max(lags), max(turns), min(speeds))

    def top_hz(self, at_most: float = math.inf) -> int | None:
        return next((hertz for hertz in RATES_HZ if hertz <= at_most and self.pace(hertz)), None)

    @property
    def measured(self) -> set[str]:
        """The joint channels that every servo gives."""
        return set.intersection(*(set(line.driver.CHANNELS) for line in self.lines))

    def _line(self, joints: Sequence[int], port: PortSection | None, key: str) -> Line:
        settings, own = (
            self._settings,
            replace(self._model, joints=tuple(self._model.joints[n] for n in joints)),
        )
        if not own.bus:
            on = {j.servo.bus: f"{j.name} ({j.servo.name}) is on {j.servo.bus}" for j in reversed(own.joints)}
            raise InputError(
                f"one port carries one bus, but {' and '.join(sorted(on.values()))}. Add one under hardware.ports",
                "robot.servos",
            )
        name, hobby = (port or settings).bus, own.joints[0].servo.hobby
        driver = find_bus(name, f"{key}.bus") if name else BUSES["bridge" if hobby else own.bus].driver
        if not (issubclass(driver, Board) if hobby else own.bus == driver.NAME):
            raise InputError(f"{own.joints[0].servo.name} servos cannot be on {name}", f"{key}.bus")
        usual = driver.usual_ids(own, sum(len(line.joints) for line in self.lines))
        ids = [settings.ids.get(joint, id) for joint, id in zip(own.names, usual, strict=True)]
        baud = driver.baud((port and port.baud) or settings.baud)
        return Line(driver, baud, own, list(joints), ids, port.port if port else None)
