"""Things that go wrong with real robots, done to a virtual one.

A fault is written NAME[:ID][=VALUE][@SECONDS]. An ID is a joint's number, from 1, and picks its port too.
SECONDS counts the time for which torque has been on.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robotrl.errors import InputError, suggest
from robotrl_drivers.buses.bridge.codec import Power
from robotrl_drivers.buses.bridge.virtual import VirtualBridge
from robotrl_drivers.buses.chain.registers import OVERLOADED
from robotrl_drivers.buses.chain.virtual import VirtualChain, VirtualServo
from robotrl_drivers.buses.feetech.registers import OVERCURRENT
from robotrl_drivers.buses.feetech.virtual import VirtualFeetech
from robotrl_drivers.buses.maestro.virtual import FACTORY_US, VirtualMaestro
from robotrl_drivers.virtual.robot import Limb, VirtualRobot

_FORM = re.compile(r"([a-z][a-z\d-]*)(?::(\d{1,3}))?(?:=([-+]?[\d.]+(?:e-?\d+)?))?(?:@([\d.]+))?")


@dataclass(frozen=True)
class _Hit:
    """One fault, on one robot. With no ID it falls on every servo, or on the first where it can have only one."""

    robot: VirtualRobot
    id: int | None
    value: float

    @property
    def joints(self) -> list[int]:
        return list(range(len(self.robot.model.joints))) if self.id is None else [self.id - 1]

    @property
    def limb(self) -> Limb:
        return next(limb for limb in self.robot.limbs if not self.id or self.id - 1 in limb.line.joints)

    @property
    def places(self) -> list[int]:
        """Of the joints, on their port."""
        return [place for place, joint in enumerate(self.limb.line.joints) if joint in self.joints]

    @property
    def chain(self) -> VirtualChain:
        assert isinstance(self.limb.device, VirtualChain)
        return self.limb.device

    @property
    def servos(self) -> list[VirtualServo]:
        return [self.chain.servos[place] for place in self.places]

    @property
    def late_id(self) -> int:
        """A board answers as 1."""
        return self.servos[0].id if isinstance(self.limb.device, VirtualChain) else 1

    def seam(self) -> None:
        servo, joint = self.servos[0], self.limb.line.model.joints[self.places[0]]
        servo.zero = self.value - servo.direction * sum(joint.range_rad or (0, 0)) / 2 / servo.kind.tick_rad

    def renew(self, **values: int) -> None:
        for servo in self.servos:
            servo.renew()
            servo.store(**values)
            servo.boot(-math.inf)

    def factory(self) -> None:
        first = self.servos[0]
        self.renew(id=1, baud=first.FAMILY.bauds[first.FACTORY_BAUD], return_delay=250)

    def baud(self) -> None:
        for servo in self.servos:
            servo.store(baud=servo.FAMILY.bauds[int(self.value)])

    def plug(self, plugged: Callable[[bool], bool | None]) -> None:
        for place, servo in enumerate(self.chain.servos):
            if (state := plugged(place in self.places)) is not None:
                servo.plugged = state

    def brown_out(self) -> None:
        (line, device, wire), now_s = self.limb, self.robot.now_s
        id = line.ids[self.places[0]] if self.id else None
        if said := device.brown_out(now_s, id, None if math.isnan(self.value) else self.value):
            wire.answer(said, line.baud, now_s)

    def lose(self) -> None:
        assert isinstance(self.limb.device, VirtualBridge)
        self.limb.device.lose(int(self.value))

    def hand(self) -> None:
        pose = self.robot.sense()["position"].copy()
        pose[self.joints] = math.radians(self.value)
        self.robot.put_back(pose)

    def jam(self) -> None:
        for joint in self.joints:
            self.robot.plant.jam(joint, bool(self.value))

    def each(self, rate: float) -> np.ndarray:
        return rate * np.isin(np.arange(len(self.robot.model.joints)), self.joints)

    def wild(self, name: str) -> None:
        self.chain.wild[self.places[0], name] = self.value


@dataclass(frozen=True)
class Fault:
    apply: Callable[[_Hit], object]
    default: float = 0.0
    span: tuple[float, float] = (0.0, math.inf)
    device: type | None = None  # the only device or servo that it can happen to


def _set(part: str, name: str, until: bool = False) -> Callable[[_Hit], None]:
    def apply(hit: _Hit) -> None:
        setattr(
            getattr(hit.limb if part == "wire" else hit.robot, part),
            name,
            hit.value + hit.robot.now_s * until,
        )

    return apply


def _bus(apply: Callable[[_Hit], object], default: float = 0.0, most: float = math.inf) -> Fault:
    return Fault(apply, default, (0.0, most), VirtualChain)


# docs/virtual-robot.md says what each does.
_FAULTS = {
    "loss": Fault(_set("wire", "loss"), 0.02, (0, 1)),
    "corrupt": Fault(_set("wire", "corruption"), 0.02, (0, 1)),
    "late": Fault(lambda h: h.limb.wire.late.update({h.late_id: h.value}), 0.02),
    "echo": Fault(_set("wire", "echo"), 1),
    "latency": Fault(_set("wire", "latency_s"), 0.016),
    "unplug": Fault(_set("wire", "unplugged_until_s", until=True), math.inf),
    "brownout": Fault(_Hit.brown_out, math.nan),
    "supply": Fault(lambda h: h.robot.plant.supply(h.value), 4.5, (0.1, 25)),
    "jam": Fault(_Hit.jam, 1),
    "heat": Fault(lambda h: h.robot.plant.heat(h.each(h.value)), 32, (0, 200)),
    "warming": Fault(lambda h: setattr(h.robot, "warming_c_s", h.each(h.value / 60)), 1.5),
    "hand": Fault(_Hit.hand, 0, (-360, 360)),
    "fall": Fault(lambda h: h.robot.put_back(roll_rad=math.pi)),
    "flip": Fault(_set("board", "flipped_until_s", until=True), 0.015),
    "dropout": Fault(_set("board", "blind_until_s", until=True), 0.1),
    "camera": Fault(_set("camera", "silent_until_s", until=True), math.inf),
    "noise": Fault(_set("board", "noise"), 0.05, (0, 0.3)),
    "view": Fault(_set("board", "view_m"), 0.5),
    "button": Fault(lambda h: setattr(h.limb.device, "power", Power.BUTTON), device=VirtualBridge),
    "i2c": Fault(_Hit.lose, 0, (0, 2), VirtualBridge),
    "narrow": Fault(lambda h: setattr(h.limb.device, "limits_us", FACTORY_US), device=VirtualMaestro),
    "seam": _bus(_Hit.seam, 0, 4095),
    "factory": _bus(_Hit.factory),
    "factory-settings": _bus(_Hit.renew),
    "lerobot": Fault(lambda h: h.renew(p_gain=16, acceleration_limit=254), device=VirtualFeetech),
    "baud": _bus(_Hit.baud, 57_600),
    "duplicate": _bus(lambda h: h.servos[-1].store(id=int(h.value)), 1, 252),
    "model": _bus(lambda h: h.servos[0].store(model=int(h.value)), 1190, 65535),
    "silent": _bus(lambda h: h.plug(lambda on: not h.value if on else None), 1),
    "only": _bus(lambda h: h.plug(lambda on: on)),
    "overload": _bus(lambda h: h.servos[0].trip(OVERLOADED)),
    "overcurrent": Fault(lambda h: h.servos[0].trip(OVERCURRENT), device=VirtualFeetech),
    "short": Fault(lambda h: setattr(h.servos[0], "leak_a", h.value), 3, (0, 20), device=VirtualFeetech),
    "wild-temperature": _bus(lambda h: h.wild("temperature"), 150, 255),
    "wild-voltage": _bus(lambda h: h.wild("voltage"), 9.2, 25),
}


def inject(robot: VirtualRobot, text: str) -> None:
    """Apply a fault now, or when its time comes."""
    try:
        name, id, value, at = _FORM.fullmatch(text.strip()).groups()  # type: ignore[union-attr]
        at_s, number = float(at or 0), None if value is None else float(value)
    except (AttributeError, ValueError):
        raise InputError(f"fault {text!r}: write NAME[:ID][=VALUE][@SECONDS], such as jam:3@5") from None
    if name not in _FAULTS:
        raise InputError(f"fault {name} is unknown; {suggest(name, _FAULTS)}")
    fault, count = _FAULTS[name], len(robot.model.joints)
    if id and not 1 <= int(id) <= count:
        raise InputError(f"fault {text}: the IDs are 1 to {count}")
    hit = _Hit(robot, int(id) if id else None, fault.default if number is None else number)
    line, device, _ = hit.limb
    fits = not fault.device or any(
        isinstance(part, fault.device) for part in (device, *getattr(device, "servos", ()))
    )
    if not fits or name in device.SPARED:
        raise InputError(
            f"fault {name} cannot happen to {line.model.joints[0].servo.name} servos on {line.driver.NAME}"
        )
    if number is not None and not fault.span[0] <= number <= fault.span[1]:
        raise InputError(f"fault {text}: the value must be from {fault.span[0]:g} to {fault.span[1]:g}")
    if name == "baud" and hit.value not in hit.servos[0].FAMILY.bauds:
        raise InputError(f"fault {text}: these servos have no such baud rate")

    if at_s > robot.powered_s:
        robot.scheduled.append((at_s, lambda: fault.apply(hit)))
        robot.scheduled.sort(key=lambda entry: entry[0])
    else:
        fault.apply(hit)
        robot.refresh()
