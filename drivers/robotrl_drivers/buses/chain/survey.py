"""Find out what is on a bus, and whether it is what the config describes. Nothing here writes to a servo."""

import statistics
from dataclasses import dataclass

from robotrl.errors import InputError
from robotrl.robot.command import Command
from robotrl.robot.servo import Servo
from robotrl.robot.spec import RobotModel
from robotrl_drivers.buses.base import PATIENCE_S
from robotrl_drivers.buses.chain.bus import Bus
from robotrl_drivers.buses.chain.registers import Family, Model
from robotrl_drivers.buses.framing import BROADCAST, PING
from robotrl_drivers.calibration import Scale

MAX_ID = 252
_PING_SLOT_S = 0.003  # Dynamixels answer a broadcast in the order of their IDs; the SDK allows this for each
_TURNAROUND_S = 0.0008


@dataclass(frozen=True)
class Found:
    family: Family
    id: int
    values: dict[str, int]
    stranger: str | None = (
        None  # the family that it really belongs to, if another; `values` then mean nothing
    )

    @property
    def kind(self) -> Model | None:
        return None if self.stranger else self.family.models.get(self.values["model"])

    @property
    def model(self) -> str:
        return f"a {self.stranger} servo" if self.stranger else self.family.model_name(self.values["model"])

    @property
    def baud(self) -> int | None:
        return next(
            (rate for rate, code in self.family.bauds.items() if code == self.values.get("baud")), None
        )

    @property
    def position_range(self) -> tuple[int, int]:
        # Limits of 0 and 0 mean none.
        assert self.kind
        return self.values["min_position"], min(self.values["max_position"] or self.kind.top, self.kind.top)

    @property
    def frame(self) -> dict[str, int]:
        return {name: self.values[name] for name in self.family.frame}

    def unset(self, servo: Servo, command: Command) -> dict[str, int]:
        """The stored settings that are unsafe or unlike the model's, with the values that `setup` gives them."""
        wanted = self.family.settings(self.values, servo, command)
        return {name: value for name, value in wanted.items() if self.values[name] != value}


def inspect(bus: Bus, id: int) -> Found | None:
    family = bus.family
    values = dict(family.constants)
    for start, size in family.spans:
        if (data := bus.read(id, start, size)) is None:
            return None
        values |= {
            name: register.unpack(data, start)
            for name, register in family.registers.items()
            if start <= register.address <= start + size - register.size
        }
        if start == 0 and (own := bus.codec.family(id, data)) not in (None, family.name):
            return Found(family, id, {}, own)
        if values["model"] not in family.models:
            break  # its memory is laid out in some other way
    return Found(family, id, {"faults": bus.errors[id] & sum(family.faults)} | values)


def roll_call(bus: Bus, last: int = MAX_ID) -> list[int]:
    """The IDs, up to `last`, that answer at the link's present baud rate."""
    if bus.family.answers_broadcast_ping:
        bus.send(bus.codec.encode(BROADCAST, PING))
        return sorted(bus.gather(3, bus.clock.now() + last * _PING_SLOT_S + PATIENCE_S))
    # Each request gets only its time on the wire. A slow adapter's replies are picked up as they come.
    received, (address, size) = b"", bus.codec.PROBE
    for id in range(last + 1):
        frame = bus.codec.read(id, address, size)
        bus.link.write(frame)
        slot_s = bus.wire_s(len(frame) + size + bus.codec.REPLY_OVERHEAD) + _TURNAROUND_S
        end_s = bus.clock.now() + slot_s + PATIENCE_S * (id == last)
        while bus.clock.now() < end_s:
            received += bus.link.read(end_s)
    packets, _, junk = bus.codec.split(received, size)
    bus.junk += junk
    return sorted({packet.id for packet in packets if len(packet.params) == size})


def is_shared(bus: Bus, id: int) -> bool:
    """Whether two servos have this ID. Both are heard in turn, or their replies garble each other."""
    address = bus.family["position"].address
    size = bus.codec.span(address, 8)
    frame = bus.codec.read(id, address, size)
    for _ in range(3):
        junk, doubled = bus.junk, bus.doubled[id]
        heard = bus.ask(frame, size)
        if not (bus.doubled[id] > doubled or (not heard and bus.junk > junk)):
            return False
    return True


def shared_ids(bus: Bus, ids: list[int]) -> list[int]:
    """Those that are shared. One group read clears most IDs at once."""
    if not bus.family.has_sync_read:
        return [id for id in ids if is_shared(bus, id)]
    address, size = bus.family.blocks[0]
    frame, before = bus.codec.sync_read(bytes(ids), address, size), bus.doubled.copy()
    heard = bus.ask(frame, size, count=len(ids) + 1)
    return [id for id in ids if (id not in heard or bus.doubled[id] > before[id]) and is_shared(bus, id)]


def read_time(bus: Bus, ids: list[int]) -> tuple[float, float]:
    """How long one request and its replies take, and how much of that is time on the wire, in s."""
    (address, size), times = bus.family.blocks[0], []
    if bus.family.has_sync_read:
        frame = bus.codec.sync_read(bytes(ids), address, size)
    else:
        frame, ids = bus.codec.read(ids[-1], address, size), ids[-1:]
    for _ in range(7):
        began_s = bus.clock.now()
        if ids[-1] in bus.ask(frame, size, ids[-1], len(ids)):
            times.append(bus.clock.now() - began_s)
    on_wire_s = bus.wire_s(len(frame) + len(ids) * (size + bus.codec.REPLY_OVERHEAD))
    return max(statistics.median_low(times or [PATIENCE_S]), on_wire_s), on_wire_s


def require_servos(bus: Bus, model: RobotModel, ids: list[int]) -> list[Found]:
    """Each joint's servo, if it is there once, of the right model and set up."""
    for id in shared_ids(bus, ids):
        raise InputError(f"two servos answer as ID {id}. Give each its own with `robotrl setup`")
    found = [inspect(bus, id) for id in ids]
    servos = [servo for servo in found if servo]
    if not servos:
        raise InputError(
            f"no {bus.family.name} servo answers on {bus.link.name} at {bus.link.baud} baud. Is their power on? "
            "`robotrl scan` tries every baud rate and protocol, and `robotrl setup` sets the baud rate"
        )
    named = [f"{name} (ID {id})" for name, id in zip(model.names, ids, strict=True)]
    if missing := [name for name, servo in zip(named, found, strict=True) if not servo]:
        raise InputError(
            f"no answer from {', '.join(missing)}. Check the cables; `robotrl scan` shows which IDs are there"
        )
    for name, joint, servo in zip(named, model.joints, servos, strict=True):
        if servo.model != joint.servo.reported_name:
            raise InputError(
                f"{name} is the wrong model: {servo.model}, not {joint.servo.name}. Change the servo, or this",
                "robot.servo",
            )
        if unset := servo.unset(joint.servo, model.command):
            settings = ", ".join(unset).replace("_", " ")
            raise InputError(
                f"{name} has the wrong {settings} stored. Run `robotrl setup CONFIG --port PORT` "
                "with every servo connected; a calibration stays valid"
            )
    return servos


def require_calibrated(servos: list[Found], model: RobotModel, scale: Scale) -> None:
    for name, servo, joint in zip(model.names, servos, scale.joints, strict=True):
        low, high = servo.position_range
        if joint.settings and joint.settings != servo.frame:
            problem = f"its stored offset or direction is {servo.frame}, and was {joint.settings}"
        elif joint.range_rad and not all(low - 1 <= joint.count(end) <= high + 1 for end in joint.range_rad):
            problem = (
                f"its range leaves the servo's {low} to {high} ticks, so it would swing the long way round"
            )
        else:
            continue
        raise InputError(
            f"{name} (ID {servo.id}) no longer fits its calibration: {problem}. Run `robotrl calibrate`",
            "hardware.calibration",
        )
