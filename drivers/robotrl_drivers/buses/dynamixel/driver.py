"""Dynamixel X servos, by position or by PWM. Their watchdog stops a servo but leaves its torque on."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robotrl.errors import RobotFault
from robotrl.robot.backend import Caps
from robotrl.types import Array
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.chain.registers import TICK_RAD, gain_counts
from robotrl_drivers.buses.dynamixel.codec import ALERT
from robotrl_drivers.buses.dynamixel.registers import DYNAMIXEL, FULL_DUTY, MODES, RAD_S_PER_COUNT
from robotrl_drivers.guardian.gate import LEASE_S

_WATCHDOG_UNIT_S = 0.02
_EFFORT_WATCHDOG_S = 0.3
_IDLE_ERROR_TICKS = 0.1 / TICK_RAD


class DynamixelServos(Chain):
    FAMILY = DYNAMIXEL
    COMMANDS = tuple(MODES)
    FAULT_MASK, HARMLESS_RELEASE = ALERT, True

    def connect(self, period_s: float) -> tuple[float, float]:
        times = super().connect(period_s)
        # By position it outlasts the guardian's lease, so that it never trips unseen. Under effort commands the
        # motor would run on meanwhile, so it is the first to act.
        self._watchdog_s = (
            LEASE_S + 0.06 if self.model.command.sets_pose else max(_EFFORT_WATCHDOG_S, 2 * period_s)
        )
        kinds, self._rad_s = self.kinds, self.scale.direction * RAD_S_PER_COUNT
        self._load_per_count = self.scale.direction * [
            kind.amps_per_count / stall_a or 0.001 for kind, stall_a in zip(kinds, self._stall_a, strict=True)
        ]
        self._by_duty = [index for index, kind in enumerate(kinds) if kind.senses_supply]
        self._duty_per_nm = self.scale.direction * FULL_DUTY / self.model.figure("stall_torque_nm")
        return times

    def command(self, command: Array) -> None:
        if self.model.command.sets_pose:
            self.gate.send(self._goals("goal", self._goal_ticks(command)))
        else:
            # A tripped watchdog has stopped the motor, and the servo now ignores commands without a word.
            if (silent_s := self.clock.now() - self._fed_s) > self._watchdog_s:
                raise RobotFault(
                    f"watchdog: no command for {silent_s:.2f} s, so the servo stopped itself. Pause only between trials"
                )
            self._fed_s += silent_s
            duty = np.clip(np.rint(command * self._duty_per_nm), -self._most_duty, self._most_duty)
            self._pushing = duty != 0
            self.gate.send(self._goals("drive_cap", duty))

    def _switch_on(self, caps: Caps) -> None:
        self._marks = self._speed_counts(caps.speed_rad_s)
        self._most_duty = math.floor(caps.drive * FULL_DUTY)
        # A tripped watchdog makes the goals read-only until it is cleared.
        self._set("watchdog", 0)
        self._set("acceleration", 0)
        self._set("speed_cap", self._marks)
        if self.model.command.sets_pose:
            self._set("p_gain", [gain_counts(joint.servo, 16383) for joint in self.model.joints])
            for name in ("d_gain", "i_gain", "velocity_feedforward", "acceleration_feedforward"):
                self._set(name, 0)  # the model has none
            self._set("drive_cap", self._most_duty)
            self._hold()
        else:
            self._set("drive_cap", 0)
        self._set("watchdog", round(self._watchdog_s / _WATCHDOG_UNIT_S))
        self._set("torque", 1, energises=True)
        self._fed_s, self._pushing = self.clock.now(), np.zeros(len(self.ids), dtype=bool)

    def _fault_bits(self, index: int) -> int:
        return self.bus.faults(self.ids[index]) or 0

    def _decode(self, raw: Mapping[str, Any], out: Array) -> None:
        _, velocity, load, _, voltage, _ = out
        np.multiply(raw["velocity"], self._rad_s, out=velocity)
        np.multiply(raw["current"], self._load_per_count, out=load)
        if self._by_duty:
            # The supply's current goes as the square of the duty at a standstill, so a jam would read low.
            duty = raw["duty"] * self.scale.direction / FULL_DUTY
            load[self._by_duty] = self._load(duty, voltage, velocity)[self._by_duty] * self.armed

    def _watch_power(self, raw: Mapping[str, Any], heard: Any) -> None:
        super()._watch_power(raw, heard)
        if raw["duty"].all():
            return
        # The torque switch lies outside the block. It is read only for a servo that is idle and should not be.
        by_effort = self.model.command.sets_torque
        due = self._pushing if by_effort else abs(raw["goal"] - raw["position"]) > _IDLE_ERROR_TICKS
        idle = (raw["duty"] == 0) & due & heard
        for index in np.flatnonzero(idle)[:1].tolist():
            if not self._alarms[index] and self.bus.get(self.ids[index], "torque", attempts=1) == 0:
                raise self._limp(index)
            if by_effort and (self.bus.get(self.ids[index], "watchdog", attempts=1) or 0) < 0:
                raise RobotFault(
                    f"watchdog: {self._name(index)} heard nothing, and stopped itself. Check its cable"
                )
