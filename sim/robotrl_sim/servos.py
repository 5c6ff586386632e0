"""The state of a batch of robots' servos: their firmware's goals, their supply and their heat."""

import numpy as np

from robotrl.robot.servo import ROOM_C
from robotrl.types import Array, Rows, clip
from robotrl_sim import actuator
from robotrl_sim.actuator import Actuators, MotorDrive
from robotrl_sim.engines.base import Joints

TICK_S = 0.02  # the longest time for which an engine is given one MotorDrive
_JAM_NM = 1e4


class Servos:
    def __init__(
        self, joints: Joints, figures: Actuators, by_position: bool, sag: float, most_delay_s: float
    ) -> None:
        """They begin released. `sag` is the share of the voltage that is lost with every servo stalled."""
        self._joints, self.figures, self._by_position, self._sag = joints, figures, by_position, sag
        robots, count = shape = figures.nominal_v.shape
        self.gain, self.cap, self.speed_rad_s, self.duty, self.load = np.zeros((5, *shape))
        self.acceleration_rad_s2: Array | None = None
        self.supply_v, self.volts = np.zeros((2, robots, 1))
        self.delay_s = np.zeros(robots)
        self.temperature_c = np.full(shape, ROOM_C)
        self.jammed = np.zeros(shape)
        self._rate = np.zeros(shape)
        self._past = np.zeros((robots, int(most_delay_s / joints.dt) + 3, count))

    def hold(self, which: Rows | np.ndarray, goals: Array) -> None:
        """These servos have had this goal all along. `which` indexes (robots, joints)."""
        self._past.swapaxes(1, 2)[which] = goals[..., None]
        self._rate[which] = 0.0

    def settle(self, rows: Rows, steps: int) -> None:
        """Hold the goals, in one call of the engine and with no heat."""
        goals = np.repeat(self._past[:, -1:], steps, axis=1)
        loads, duties = self._driven(rows, goals)
        self.load[rows], self.duty[rows] = loads[rows, -1], duties[rows, -1]

    def advance(self, rows: Rows, target: Array, steps: int) -> None:
        """One tick. The target is (robots, 1 or steps, joints). Other robots' figures become meaningless."""
        figures, dt, past = self.figures, self._joints.dt, self._past
        if self._by_position:
            goals, self._rate = actuator.profile(
                past[:, -1], self._rate, target, self.speed_rad_s, self.acceleration_rad_s2, dt, steps
            )
        else:
            goals = np.broadcast_to(target, (len(past), steps, past.shape[2]))
        timeline = np.concatenate([past, goals], axis=1)
        self._past = timeline[:, steps:]
        # A step is driven by the angle at its start, so it must see the goal as it was then.
        lag = self.delay_s / dt + self._by_position
        loads, duties = self._driven(rows, actuator.delayed(timeline, lag, steps))
        self.load, self.duty = loads.sum(axis=1) / steps, duties[:, -1]
        square, drawn = (loads * loads).sum(axis=1) / steps, (loads * duties).sum(axis=1) / steps
        self.temperature_c = actuator.warmed(figures, self.temperature_c, square, steps * dt)
        self.volts = actuator.sagged(figures, self.supply_v, self._sag, drawn)

    def rest(self, rows: Rows, duration_s: float) -> None:
        """Let the released servos cool."""
        self.load[rows] = self.duty[rows] = 0.0
        self.volts[rows] = self.supply_v[rows]
        self.temperature_c[rows] = actuator.warmed(self.figures, self.temperature_c, 0.0, duration_s)[rows]

    def _driven(self, rows: Rows, goals: Array) -> tuple[Array, Array]:
        """Each step's motor torque, as a share of stall torque, and its duty."""
        figures, joints = self.figures, self._joints
        full = figures.full_drive_nm / figures.nominal_v * np.maximum(self.volts, 1e-9)
        # A released servo's winding is open, so its motor does not brake.
        braking, friction = figures.back_emf * (self.cap > 0), figures.coulomb_nm
        if not figures.plain:
            # These are held for the tick, so they are taken at its middle.
            speed, steps = joints.rotor_speeds, goals.shape[1]
            angle = joints.angles + speed * (joints.dt * (steps - 1) / 2) if self._by_position else 0.0
            duty = clip(self.gain * (goals.sum(axis=1) / steps - angle), -self.cap, self.cap)
            left = actuator.droop(figures, duty)
            full, braking = left * full, left * braking
            friction = actuator.friction_nm(figures, full * duty - braking * speed, joints.gear_nm, speed)
        slope = full * self.gain
        drive = MotorDrive(
            slope[:, None] * goals,
            slope * self._by_position,
            full * self.cap,
            braking + figures.viscous,
            friction + _JAM_NM * self.jammed,
        )
        pushes, speeds = joints.advance(rows, drive)
        return (pushes - braking[:, None] * speeds) / figures.full_drive_nm[:, None], pushes / full[:, None]
