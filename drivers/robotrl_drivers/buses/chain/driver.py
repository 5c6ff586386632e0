"""What Dynamixel and Feetech servos share: one group write and one group read a cycle.

- Replies carry no number. So after a miss the next request asks for a block of another size, and a reply
  that comes late is known by its size and dropped.
- Each block holds the speed cap, which a reboot clears. That is how a brown-out is seen.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from robotrl.errors import RobotFault
from robotrl.robot.backend import Caps
from robotrl.robot.state import JOINT_CHANNELS
from robotrl.types import Array
from robotrl_drivers.buses.base import BUSY_SHARE, Servos
from robotrl_drivers.buses.chain.bus import ATTEMPTS, Bus
from robotrl_drivers.buses.chain.registers import OVERLOADED, TICK_RAD, TURN, Family
from robotrl_drivers.buses.chain.survey import MAX_ID, cycle_time, require_calibrated, require_servos

_FIELDS = ("speed_cap", "goal", "duty", "current", "velocity", "position", "voltage", "temperature")
_FAULT_READINGS = 3  # a fault bit may come and go with one wild sample
_LATE_S = 1.0
_HOLD_TICKS = 12
_STRAY_TICKS = 300
_HOLD_READINGS = 30


class Chain(Servos):
    CHANNELS = JOINT_CHANNELS
    IDS, UNIT, COUNTS, COUNTS_PER_RAD = range(MAX_ID + 1), "ticks", (0, TURN - 1), 1 / TICK_RAD
    FAMILY: ClassVar[Family]
    FIELDS: ClassVar[tuple[str, ...]] = _FIELDS  # the registers that each cycle reads
    FAULT_MASK: ClassVar[int]  # the bits of a reply's error byte that report a fault of the servo

    def __init_subclass__(cls) -> None:
        cls.RELEASE, cls.BAUDS, cls.FRAME = cls.FAMILY.release_all, tuple(cls.FAMILY.bauds), cls.FAMILY.frame

    @abstractmethod
    def _decode(self, raw: Mapping[str, Any], out: Array) -> None:
        """Fill the velocity and load in `out`, which has the position and voltage."""

    @abstractmethod
    def _switch_on(self, caps: Caps) -> None:
        """Set the caps, then the goal, then torque. Leaves the speed caps, as written, in `_marks`."""

    def connect(self, period_s: float) -> tuple[float, float]:
        family, model, scale = self.FAMILY, self.model, self.scale
        self.bus = Bus(self.link, family, self.clock)
        self.ids = scale.ids
        self.found = require_servos(self.bus, model, self.ids)
        require_calibrated(self.found, model, scale)
        self._counts = np.array([servo.position_range for servo in self.found], dtype=float).T
        self._endless = np.isinf(scale.ranges[0])
        self._near = np.array([sum(j.range_rad) / 2 if j.range_rad else 0.0 for j in scale.joints])
        self._requests = [family.codec.sync_read(bytes(self.ids), *block) for block in family.blocks]
        self._types = [self._block_type(*block) for block in family.blocks]
        self._missed_s = [-math.inf] * len(family.blocks)
        self._block = 0
        self.silent = np.zeros(len(self.ids), dtype=int)  # cycles running, for each servo
        self._alarms = [0] * len(self.ids)
        self._errors = [0] * len(self.ids)  # the newest error byte of each
        self._marks = np.zeros(len(self.ids))
        self._stall_a, self._nominal_v = model.figure("stall_current_a"), model.figure("nominal_v")
        self._load_per_speed = model.figure("back_emf_nm_s") / (
            model.figure("stall_torque_nm") + model.figure("coulomb_nm")
        )
        cycle_s, wire_s = cycle_time(self.bus, self.ids)
        # A longer block that missed its own deadline would only lose more readings. Two are always needed.
        extras = [self.bus.wire_s(len(self.ids) * (size - family.blocks[0][1])) for _, size in family.blocks]
        del self._missed_s[max(sum(cycle_s + extra <= BUSY_SHARE * period_s for extra in extras), 2) :]
        return cycle_s + extras[1], wire_s + extras[1]

    def arm(self, caps: Caps) -> None:
        for index, bits in enumerate(self._get("faults")):
            # The release that followed `connect` may have cleared an overload.
            earlier = self.found[index].values["faults"] & OVERLOADED
            if earlier or (bits and self._get("faults")[index]):
                raise self._faulted(index, bits | earlier)
        self.silent[:] = 0
        self._near[self._endless] = 0.0
        self._switch_on(caps)
        if self.model.command.sets_pose:
            strayed = abs(np.subtract(self._get("goal"), self._get("position"))) > _STRAY_TICKS
            if strayed.any():
                raise RobotFault(
                    f"position: {self._name(int(strayed.argmax()))} is far from its goal with torque on"
                )
        self.armed = True

    def read(self, deadline_s: float) -> Array:
        block, ids = self._block, self.ids
        size = self.FAMILY.blocks[block][1]
        self.bus.send(self._requests[block])
        replies = self.bus.gather(size, deadline_s, ids[-1])
        rows = [replies.get(id) for id in ids]
        blank = bytes(size)
        raw = np.frombuffer(b"".join([row.data if row else blank for row in rows]), self._types[block])
        out = np.empty((len(self.CHANNELS), len(ids)))
        fields = {name: raw[name] for name in self.FIELDS}
        position, _, load, current, voltage, temperature = out
        position[:], temperature[:] = self._angles(self._ticks(raw["position"])), raw["temperature"]
        np.multiply(raw["voltage"], 0.1, out=voltage)
        self._decode(fields, out)
        np.multiply(load, self._stall_a, out=current)
        heard: Any = slice(None)
        if None in rows:
            heard = np.array([row is not None for row in rows])
            out[:, ~heard] = math.nan
            self.silent[~heard] += 1
            self.lost.update(name for name, row in zip(self.model.names, rows, strict=True) if not row)
            self._missed_s[block] = self.clock.now()
        self.silent[heard] = 0
        if block or None in rows:
            # The shortest block of which no reply is overdue, or else the one that has waited longest.
            waited = [max(missed_s, self.clock.now() - _LATE_S) for missed_s in self._missed_s]
            self._block = min(range(len(waited)), key=lambda index: round(waited[index], 3))
        if self.model.command.sets_torque:
            self._near = np.where(self._endless & np.isfinite(out[0]), out[0], self._near)
        if self.armed:
            self._watch_faults([row.error if row else None for row in rows])
            self._watch_power(fields, self.silent == 0)
        return out

    def confirm_release(self) -> list[str]:
        waiting = list(self.ids)
        for _ in self.insist():
            if not (waiting := self.bus.release(waiting)):
                break
        return [name for name, id in zip(self.model.names, self.ids, strict=True) if id in waiting]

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
        """Of a servo that has just been released. A driver whose servos forget them by then overrides this."""
        return self.bus.get(self.ids[index], "faults") or 0

    def _tripped(self, index: int) -> RobotFault:
        self.link.write(self.RELEASE)
        return self._faulted(index, self._fault_bits(index))

    def _watch_power(self, raw: Mapping[str, Any], heard: Any) -> None:
        rebooted = (raw["speed_cap"] != self._marks) & heard
        if rebooted.any():
            raise RobotFault(
                f"brown-out: {self._name(int(rebooted.argmax()))} rebooted in mid-trial. "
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

    def _get(self, name: str) -> list[int]:
        values = self.bus.get_all(self.ids, name)
        for index, id in enumerate(self.ids):
            if id not in values:
                raise RobotFault(f"stale: {self._name(index)} does not answer. Check its cable and power")
        return [values[id] for id in self.ids]

    def _set(self, name: str, values: Any, energises: bool = False, slack: int = 0) -> None:
        """Write a register of every servo, and read it back, since a refused group write leaves no sign."""
        wanted = [int(value) for value in np.broadcast_to(values, len(self.ids))]
        frame = self.bus.group_write(name, dict(zip(self.ids, wanted, strict=True)))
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

    def _hold(self) -> None:
        """Make each goal the present position, so that torque moves nothing."""
        ticks = np.array(self._get("position")) % TURN
        # Two readings must agree, so that neither a stray reply nor a joint in motion makes a wrong goal.
        for _ in range(_HOLD_READINGS):
            before, ticks = ticks, np.array(self._get("position")) % TURN
            if abs(ticks - before).max() <= _HOLD_TICKS:
                break
        else:
            raise RobotFault(
                f"position: {self._name(int(abs(ticks - before).argmax()))} is moving. Let go of it"
            )
        outside = (ticks < self._counts[0]) | (ticks > self._counts[1])
        # Just past the seam it would be driven back the long way round.
        outside |= abs(self.scale.counts(self._angles(ticks)) - ticks) > TURN / 2
        if outside.any():
            raise RobotFault(
                f"position: {self._name(int(outside.argmax()))} is outside the servo's own limits. "
                "Move it into range by hand"
            )
        self._set("goal", ticks, energises=True, slack=_HOLD_TICKS)

    def _goals(self, name: str, values: Array, chosen: Any = slice(None)) -> bytes:
        register = self.FAMILY[name]
        rows = np.empty(len(self.ids), [("id", "u1"), ("value", register.dtype)])
        rows["id"], rows["value"] = self.ids, values
        return self.FAMILY.codec.sync_write(register.address, register.size, rows[chosen].tobytes())

    def _goal_ticks(self, angles: Array) -> Array:
        # A servo may clamp a goal beyond its own limits, or ignore it.
        return np.asarray(np.minimum(np.maximum(self.scale.counts(angles), self._counts[0]), self._counts[1]))

    def _speed_counts(self, speed_rad_s: Array, ticks_per_s: Any) -> Array:
        # Zero would mean no cap at all.
        return np.asarray(np.maximum(np.floor(speed_rad_s / TICK_RAD / ticks_per_s), 1))

    def _block_type(self, address: int, size: int) -> np.dtype[Any]:
        names = list(self.FIELDS)
        registers = [self.FAMILY[name] for name in names]
        offsets = [register.address - address for register in registers]
        formats = [register.dtype for register in registers]
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
