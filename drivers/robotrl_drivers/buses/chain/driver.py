"""What bus servos share: one group write a cycle, and then one group read, or single reads in turn.

- Replies carry no number. So after a miss the next request asks for a block of another size, and a reply
  that comes late is known by its size and dropped.
- Each block holds the speed cap, which a reboot clears. That is how a brown-out is seen.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from robotrl.errors import RobotFault
from robotrl.robot.backend import Caps
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.robot.servo import Servo
from robotrl.robot.spec import RobotModel
from robotrl.robot.state import JOINT_CHANNELS
from robotrl.types import Array
from robotrl_drivers.buses.base import ATTEMPTS, PATIENCE_S, USB_S, Counts, Pace, Servos, wire_s
from robotrl_drivers.buses.chain.bus import Bus
from robotrl_drivers.buses.chain.registers import OVERLOADED, Family
from robotrl_drivers.buses.chain.survey import MAX_ID, read_time, require_calibrated, require_servos
from robotrl_drivers.buses.framing import Reply

_FIELDS = ("speed_cap", "goal", "duty", "current", "velocity", "position", "voltage", "temperature")
_FAULT_READINGS = 3  # a fault bit may come and go with one wild sample
_LATE_S = 1.0
_HOLD_RAD = 0.019
_STRAY_RAD = 0.46
_HOLD_READINGS = 30
_ROUND_S = 0.12  # in which every servo is planned to have its turn: under half the time to go stale
_LONGEST_ROUND_S = 0.18  # so that a run that was trained for that still goes on a slower adapter
_TURNAROUND_S = 0.00005  # of a servo with no return delay


class Chain(Servos):
    CHANNELS, IDS, UNIT = JOINT_CHANNELS, range(MAX_ID + 1), "ticks"
    FAMILY: ClassVar[Family]
    FIELDS: ClassVar[tuple[str, ...]] = _FIELDS  # the registers that each cycle reads
    FAULT_MASK: ClassVar[int]  # the bits of a reply's error byte that report a fault of the servo

    def __init_subclass__(cls) -> None:
        if family := vars(cls).get("FAMILY"):
            cls.NAME, cls.BAUDS, cls.FRAME = family.name, tuple(family.bauds), family.frame

    @classmethod
    def usual_ids(cls, model: RobotModel, taken: int) -> list[int]:
        return [taken + id for id in super().usual_ids(model, taken)]

    @classmethod
    def counts(cls, servo: Servo) -> Counts:
        kind = cls.FAMILY.model_of(servo)
        return Counts(1 / kind.tick_rad, 0, kind.top)

    @classmethod
    def release(cls, ids: Sequence[int]) -> bytes:
        return cls.FAMILY.release_all

    @classmethod
    def unreleased(cls, link: SerialLink, clock: Clock, ids: Sequence[int]) -> list[int]:
        return Bus(link, cls.FAMILY, clock).release(list(ids))

    @classmethod
    def pace(cls, ids: Sequence[int], baud: int, period_s: float, share: float) -> Pace | None:
        family, count = cls.FAMILY, len(ids)
        (address, _), size = family.blocks[0], family.blocks[:2][-1][1]
        if family.has_sync_read:
            asked = len(family.codec.sync_read(bytes(count), address, size))
        else:
            asked, count = len(family.codec.read(0, address, size)), 1
        replied = count * (size + family.codec.REPLY_OVERHEAD)
        read_s = USB_S + count * _TURNAROUND_S + wire_s(asked + replied, baud)
        write_s = cls.write_s(len(ids), baud)
        reads = (share * period_s - write_s) // read_s
        if reads < cls.least_reads(len(ids), period_s):
            return None
        return Pace(write_s, 1 if family.has_sync_read else math.ceil(cls.round_reads(len(ids)) / reads))

    @classmethod
    def write_s(cls, count: int, baud: int) -> float:
        goal = cls.FAMILY["goal"]
        return wire_s(
            len(cls.FAMILY.codec.sync_write(goal.address, goal.size, bytes(count * (1 + goal.size)))), baud
        )

    @classmethod
    def round_reads(cls, count: int) -> int:
        """How many requests it takes to read every servo."""
        return 1 if cls.FAMILY.has_sync_read else count

    @classmethod
    def least_reads(cls, count: int, period_s: float, round_s: float = _ROUND_S) -> int:
        """How many of them each cycle must hold."""
        return math.ceil(cls.round_reads(count) / max(int(round_s / period_s + 1e-6), 1))

    @abstractmethod
    def _switch_on(self, caps: Caps) -> None:
        """Set the caps, then the goal, then torque. Leaves the speed caps, as written, in `_marks`."""

    def connect(self, period_s: float) -> tuple[float, float]:
        family, model, scale, count = self.FAMILY, self.model, self.scale, len(self.ids)
        self.bus = Bus(self.link, family, self.clock)
        self.found = require_servos(self.bus, model, self.ids)
        require_calibrated(self.found, model, scale)
        self.kinds = [family.model_of(joint.servo) for joint in model.joints]
        self._tick_rad, self._turn = np.array([(kind.tick_rad, kind.turn) for kind in self.kinds]).T
        self._rad_s = scale.direction * [kind.speed_rad_s for kind in self.kinds]  # for a count of speed
        self._counts = np.array([servo.position_range for servo in self.found], dtype=float).T
        self._endless = np.isinf(scale.ranges[0])
        self._near = np.array([sum(j.range_rad) / 2 if j.range_rad else 0.0 for j in scale.joints])
        self._requests = [
            family.codec.sync_read(bytes(self.ids), *block) for block in family.blocks * family.has_sync_read
        ]
        self._types = [self._block_type(*block) for block in family.blocks]
        self._missed_s = [-math.inf] * len(family.blocks)
        self._block, self._queue = 0, list(range(count))
        self.silent = np.zeros(count, dtype=int)  # requests running that each servo has not answered
        self._alarms = [0] * count
        self._errors = [0] * count  # the newest error byte of each
        self._marks = np.zeros(count)
        self._stall_a, self._nominal_v = model.figure("stall_current_a"), model.figure("nominal_v")
        self._load_per_speed = model.figure("back_emf_nm_s") / (
            model.figure("stall_torque_nm") + model.figure("coulomb_nm")
        )
        self._read_s, on_wire_s = read_time(self.bus, self.ids)
        self._write_s = self.write_s(count, self.link.baud)
        reads = self.least_reads(count, period_s, _LONGEST_ROUND_S)
        cycle_s, on_wire_s = (self._write_s + reads * each_s for each_s in (self._read_s, on_wire_s))
        # A longer block that missed its own deadline would only lose more readings. Two are always needed.
        replies = count if family.has_sync_read else reads
        extras = [self.bus.wire_s(replies * (size - family.blocks[0][1])) for _, size in family.blocks]
        del self._missed_s[max(sum(cycle_s + extra <= self.share * period_s for extra in extras), 2) :]
        return cycle_s + extras[:2][-1], on_wire_s + extras[:2][-1]

    def arm(self, caps: Caps) -> None:
        for index, id in enumerate(self.ids):
            if (bits := self.bus.faults(id)) is None:
                raise self._mute(index)
            # The release that followed `connect` may have cleared an overload.
            earlier = self.found[index].values["faults"] & OVERLOADED
            if earlier or (bits and self.bus.faults(id)):
                raise self._faulted(index, bits | earlier)
        self.silent[:] = 0
        self._near[self._endless] = 0.0
        self._switch_on(caps)
        if self.model.command.sets_pose:
            strayed = abs(np.subtract(self._get("goal"), self._get("position"))) * self._tick_rad > _STRAY_RAD
            if strayed.any():
                raise RobotFault(
                    f"position: {self._name(int(strayed.argmax()))} is far from its goal with torque on"
                )
        self.armed = True

    def command(self, command: Array) -> None:
        # A servo that has fallen silent may be rebooting, and a goal would arm it again with no caps.
        self.gate.send(self._goals("goal", self._goal_ticks(command), self.silent < 2))

    def read(self, deadline_s: float) -> Array:
        block, ids = self._block, self.ids
        address, size = self.FAMILY.blocks[block]
        if self._requests:
            self.bus.send(self._requests[block])
            replies = self.bus.gather(size, deadline_s, ids[-1])
            asked: Sequence[int] = range(len(ids))
        else:
            replies, asked = self._in_turn(address, size, deadline_s)
        rows = [replies.get(id) for id in ids]
        blank = bytes(size)
        raw = np.frombuffer(b"".join([row.data if row else blank for row in rows]), self._types[block])
        out = np.empty((len(self.CHANNELS), len(ids)))
        fields = {name: raw[name] for name in self.FIELDS}
        position, _, load, current, voltage, temperature = out
        position[:], temperature[:] = self._angles(self._ticks(raw["position"])), raw["temperature"]
        np.multiply(raw["voltage"], self.FAMILY.volts_per_count, out=voltage)
        self._decode(fields, out)
        np.multiply(load, self._stall_a, out=current)
        heard, missed = np.ones(len(ids), dtype=bool), []
        if None in rows:
            heard, missed = np.array([row is not None for row in rows]), [n for n in asked if not rows[n]]
            out[:, ~heard] = math.nan
        if missed:
            self.silent[missed] += 1
            self.lost.update(self.model.names[index] for index in missed)
            self._missed_s[block] = self.clock.now()
        self.silent[heard] = 0
        if block or missed:
            # The shortest block of which no reply is overdue, or else the one that has waited longest.
            waited = [max(missed_s, self.clock.now() - _LATE_S) for missed_s in self._missed_s]
            self._block = min(range(len(waited)), key=lambda index: round(waited[index], 3))
        if self.model.command.sets_torque:
            self._near = np.where(self._endless & np.isfinite(out[0]), out[0], self._near)
        if self.armed:
            self._watch_faults([row.error if row else None for row in rows])
            self._watch_power(fields, heard)
        return out

    def _in_turn(self, address: int, size: int, deadline_s: float) -> tuple[dict[int, Reply], list[int]]:
        """The replies, and the joints that were asked. One that did not answer is the first in the next cycle."""
        replies, asked = {}, list[int]()
        for index in self._queue:
            if not self._has_time(deadline_s, len(asked)):
                break
            asked.append(index)
            if reply := self._ask(
                self.ids[index], address, size, self._spare_s(deadline_s, len(self.ids) - len(asked))
            ):
                replies[self.ids[index]] = reply
        again = [index for index in asked if self.ids[index] not in replies and self.silent[index] < 2]
        # In one step, so that an interrupt loses no joint.
        self._queue = again + self._queue[len(asked) :] + [index for index in asked if index not in again]
        return replies, asked

    def _has_time(self, deadline_s: float, done: int) -> bool:
        """For one more request. With torque off there is no hurry, so all are read."""
        return not self.armed or not done or self.clock.now() + self._read_s <= deadline_s - self._write_s

    def _spare_s(self, deadline_s: float, later: int) -> float:
        """A request's share of the time that is left, with so many still to follow it."""
        return (deadline_s - self._write_s - self.clock.now()) / (later + 1)

    def _ask(self, id: int, address: int, size: int, spare_s: float) -> Reply | None:
        self.bus.send(self.FAMILY.codec.read(id, address, size))
        patience_s = 2 * USB_S if self.armed else PATIENCE_S / 4
        return self.bus.gather(size, self.clock.now() + max(2 * self._read_s + patience_s, spare_s), id).get(
            id
        )

    def _decode(self, raw: Mapping[str, Any], out: Array) -> None:
        """Fill the velocity and load in `out`, which has the position and voltage. By default, from the duty."""
        position, velocity, load, _, voltage, _ = out
        np.multiply(self._signed(raw["velocity"], "velocity"), self._rad_s, out=velocity)
        # Sources disagree on the duty's sign, so it is not used: duty pushes toward the goal.
        ahead = (raw["goal"] - self.scale.zero) / self.scale.per_rad - position
        ahead -= math.tau * np.rint(ahead / math.tau)
        duty = np.copysign((raw["duty"] & 0x3FF) * self.FAMILY.duty_per_count, ahead)
        np.multiply(self._load(duty, voltage, velocity), raw["torque"] == 1, out=load)

    def _signed(self, words: Any, name: str) -> Any:
        sign = 1 << (self.FAMILY[name].sign_bit or 0)
        return np.where(words & sign, -1.0, 1.0) * (words & sign - 1)

    def _ticks(self, positions: Any) -> Any:
        return positions

    def _angles(self, ticks: Any) -> Array:
        # With torque off some servos count whole turns too. The joint is in the turn nearest its range.
        turned = (ticks - self.scale.zero) / self.scale.per_rad - self._near
        return np.asarray((turned + math.pi) % math.tau - math.pi + self._near)

    def _load(self, duty: Array, volts: Array, speed_rad_s: Array) -> Array:
        """The winding's share of its stall current: the drive, less the back EMF. It needs no current reading."""
        return np.asarray(duty * volts / self._nominal_v - self._load_per_speed * speed_rad_s)

    def _watch_faults(self, errors: list[int | None]) -> None:
        if not any(errors) and not any(self._alarms):
            return
        for index, error in enumerate(errors):
            if error is not None:
                self._errors[index] = error
                self._alarms[index] = self._alarms[index] + 1 if error & self.FAULT_MASK else 0
                if self._alarms[index] >= _FAULT_READINGS:
                    raise self._tripped(index)

    def _fault_bits(self, index: int) -> int:
        """Of a servo that has just been released, which clears some. So they are taken from its last reply."""
        return self._errors[index] & self.FAULT_MASK

    def _tripped(self, index: int) -> RobotFault:
        self.link.write(self.FAMILY.release_all)
        return self._faulted(index, self._fault_bits(index))

    def _watch_power(self, raw: Mapping[str, Any], heard: Any) -> None:
        rebooted = (raw["speed_cap"] != self._marks) & heard
        if rebooted.any():
            raise self._rebooted(int(rebooted.argmax()))
        if "torque" in raw and (limp := (raw["torque"] != 1) & heard).any():
            raise self._limp(int(limp.argmax()))

    def _rebooted(self, index: int) -> RobotFault:
        return RobotFault(
            f"brown-out: {self._name(index)} rebooted in mid-trial. "
            "The supply dipped: check its rating, its wires and the battery"
        )

    def _limp(self, index: int) -> RobotFault:
        if self._alarms[index]:
            return self._tripped(index)  # its own protection
        self.gate.check()
        return RobotFault(f"torque: {self._name(index)} was switched off by something other than this run")

    def _faulted(self, index: int, bits: int) -> RobotFault:
        names = ", ".join(self.FAMILY.fault_names(bits)) or "a fault"
        return RobotFault(
            f"servo: {self._name(index)} reports {names}. Find the cause, then switch its power off and on"
        )

    def _name(self, index: int) -> str:
        return f"{self.model.names[index]} (ID {self.ids[index]})"

    def _mute(self, index: int) -> RobotFault:
        return RobotFault(f"stale: {self._name(index)} does not answer. Check its cable and power")

    def _get(self, name: str) -> list[int]:
        values = self.bus.get_all(self.ids, name)
        for index, id in enumerate(self.ids):
            if id not in values:
                raise self._mute(index)
        return [values[id] for id in self.ids]

    def _set(
        self, name: str, values: Any, energises: bool = False, slack: Array | int = 0, **following: Any
    ) -> None:
        """Write a register of every servo, and read it back, since a refused group write leaves no sign.

        The registers that directly follow it may go in the same frame. They are not read back.
        """
        columns = [np.broadcast_to(each, len(self.ids)).astype(int) for each in (values, *following.values())]
        wanted, rows = columns[0], np.transpose(columns).tolist()
        frame = self.bus.block_write([name, *following], dict(zip(self.ids, rows, strict=True)))
        for _ in range(ATTEMPTS):
            (self.gate.send if energises else self.bus.send)(frame)
            wrong = abs(np.subtract(self._get(name), wanted)) > slack
            if not wrong.any():
                return
        raise RobotFault(
            f"servo: {self._name(int(wrong.argmax()))} refuses its {name.replace('_', ' ')}. "
            "Switch its power off and on, and run `robotrl setup`"
            + ". A bus watchdog needs firmware 38 or later"
            * (name == "watchdog")
        )

    def _hold(self, **following: Any) -> None:
        """Make each goal the present position, so that torque moves nothing."""
        ticks, slack = np.array(self._get("position")) % self._turn, _HOLD_RAD / self._tick_rad
        # Two readings must agree, so that neither a stray reply nor a joint in motion makes a wrong goal.
        for _ in range(_HOLD_READINGS):
            before, ticks = ticks, np.array(self._get("position")) % self._turn
            if (abs(ticks - before) <= slack).all():
                break
        else:
            raise RobotFault(
                f"position: {self._name(int(abs(ticks - before).argmax()))} is moving. Let go of it"
            )
        outside = (ticks < self._counts[0]) | (ticks > self._counts[1])
        # Just past the seam it would be driven back the long way round.
        outside |= abs(self.scale.counts(self._angles(ticks)) - ticks) > self._turn / 2
        if outside.any():
            raise RobotFault(
                f"position: {self._name(int(outside.argmax()))} is outside the servo's own limits. "
                "Move it into range by hand"
            )
        self._set("goal", ticks, energises=True, slack=slack, **following)
        self._held = ticks

    def _goals(self, name: str, values: Array, chosen: Any = slice(None)) -> bytes:
        register = self.FAMILY[name]
        rows = np.empty(len(self.ids), [("id", "u1"), ("value", register.dtype)])
        rows["id"], rows["value"] = self.ids, values
        return self.FAMILY.codec.sync_write(register.address, register.size, rows[chosen].tobytes())

    def _goal_ticks(self, angles: Array) -> Array:
        # A servo may clamp a goal beyond its own limits, or ignore it.
        return np.asarray(np.minimum(np.maximum(self.scale.counts(angles), self._counts[0]), self._counts[1]))

    def _speed_counts(self, speed_rad_s: Array) -> Array:
        # Zero would mean no cap at all.
        return np.asarray(np.maximum(np.floor(speed_rad_s / abs(self._rad_s)), 1))

    def _block_type(self, address: int, size: int) -> np.dtype[Any]:
        names = list(self.FIELDS)
        registers = [self.FAMILY[name] for name in names]
        offsets = [register.address - address for register in registers]
        formats = [register.dtype for register in registers]
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
