"""SafeRobot: the only way to move a robot, simulated or real.

Torque is on only inside `with robot.powered():`, and every way out of that block stops the robot.

- It *parks* (moves slowly to the rest pose, then releases) at the end, at a trial's limit, on a first
  Ctrl-C or SIGTERM, and on any error in the caller's code.
- It *releases* at once on a robot fault, a fall or a second Ctrl-C, and when parking meets resistance.

A SafetyStop is latched until the block ends. A RobotFault is latched for good.
"""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from robotrl.errors import MeasurementFailed, OutOfSight, RobotFault, SafetyStop
from robotrl.operator import NobodyThere, Operator
from robotrl.robot.backend import Backend, Caps
from robotrl.robot.hand import Hand
from robotrl.robot.state import State, States
from robotrl.safety import monitor
from robotrl.safety.gauges import Gauges
from robotrl.safety.interrupts import Interrupts
from robotrl.safety.limiter import Bounds, in_range, limited
from robotrl.safety.limits import Limits
from robotrl.safety.readiness import (
    heat_channel,
    misplacement,
    refuse_unless_sound,
    steady_reading,
    wait_until_cool,
)
from robotrl.types import Array, Rng

_SLOW_RAD_S = 1.5
_MAX_PARK_S = 2.5
_SETTLE_S = 0.3
_PARKING_LOAD = 0.85  # of the limit
_STEER_S = 0.1  # a stiffer loop would ring on a delayed link
_IGNORED_WHILE_PARKING = ("position", "speed", "travel", "estimated_heat")  # parking is their cure


class SafeRobot:
    def __init__(
        self,
        backend: Backend,
        limits: Limits,
        operator: Operator | None = None,
        attended: bool = False,
        asks_after_fall: bool = False,
    ) -> None:
        """An `attended` robot stays as one trial left it until the next, and the operator can put it right."""
        self.spec = backend.spec
        self.limits = limits
        self._backend = backend
        self._bounds, self._gauges = Bounds.of(self.spec, limits), Gauges(self.spec, limits)
        self._operator, self._asks_after_fall = operator or Operator(), asks_after_fall
        self.attended = attended
        self.catches_signals = True
        self._rest = self.spec.model.rest
        self._last = self._rest[None]  # the last command; servos that report nothing are where it left them
        self._via: Array | None = None
        self._fell = False
        self._interrupts = Interrupts()
        self._fault: RobotFault | None = None
        self._stop: SafetyStop | OutOfSight | None = None
        self._armed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close()
        if kind is None:
            self.raise_if_interrupted()

    @property
    def state(self) -> State:
        """The newest value of every reading, for policies, which must not see a gap."""
        return State(self.reading.time_s, self._watch.held[0], self.spec.layout, self.reading.image)

    def as_batch(self) -> tuple[States, States, Array]:
        """The reading, the state and the applied command, each as a batch of one."""
        readings = self._readings
        held = States(readings.times_s, self._watch.held, readings.layout, readings.images)
        return readings, held, self._last

    @property
    def applied(self) -> Array:
        """The last command that reached the backend."""
        return self._last.flatten()

    def inspect(self) -> State:
        """Read the released robot, and check its supply and sensors."""
        self._refuse_unless_idle()
        with self._latching():
            steady = steady_reading(self._backend, self.limits)
            refuse_unless_sound(steady, self.limits, self.spec.model.names)
        return steady

    def idle(self) -> State:
        """Let one period pass with the servos released, and report."""
        self._refuse_unless_idle()
        with self._latching():
            return self._backend.idle(self.spec.period_s)

    def reset(self, rng: Rng) -> None:
        """Have the released robot put at its starting place."""
        self._refuse_unless_idle()
        with self._latching():
            # Cooling comes first, so that the robot moves right after the operator says that it may.
            if self.attended and heat_channel(self.limits):
                wait_until_cool(self._backend, self.limits, self._operator.say)
            self._backend.reset(rng)

    @contextmanager
    def powered(self, park_at: Array | None = None) -> Iterator[None]:
        """Cool down if need be, check the robot, and hold torque on for the block. It parks at its rest pose."""
        self._refuse_unless_idle()
        with self._latching():
            steady = self._await_fitness()
        with self._interrupts.caught() if self.catches_signals else nullcontext(), self._latching():
            try:
                self._arm(steady)
                self._rest, self._via = self.spec.model.rest if park_at is None else park_at, None
                try:
                    yield
                except RobotFault:
                    raise
                except BaseException:
                    self._park()
                    raise
                if mishap := self._park():
                    raise mishap
            finally:
                self._interrupts.releasing = True
                self._armed = False
                self._backend.release()

    def home(self, pose: ArrayLike) -> State:
        """Move slowly to a pose, let the robot settle, and start the trial's clock there."""
        self._refuse_unless_moving()
        state = self.state
        if self.spec.model.command.sets_pose:
            for command in self._path(pose, math.inf, _SETTLE_S):
                self._steps = 0
                state = self.step(command)
        self._steps, self._began_s = 0, state.time_s
        return state

    def park_by_way_of(self, pose: Array) -> None:
        """This time, park through a pose that is clear of what the robot works on."""
        self._via = pose

    def hold(self) -> State:
        """Keep the last command for one more period, and start the trial's clock after it."""
        self._steps = 0
        state = self.step(self._last[0])
        self._steps, self._began_s = 0, state.time_s
        return state

    def step(self, requested: ArrayLike) -> State:
        """Limit the command, hold it for one period, and check what comes back."""
        self._refuse_unless_moving()
        try:
            max_s = self.limits.settings.max_trial_s
            # The clock catches a loop that runs late; it gets slack for ordinary jitter.
            late = self._steps > 0 and self.reading.time_s - self._began_s > 1.1 * max_s
            if late or (self._steps + 0.5) * self.spec.period_s > max_s:
                raise SafetyStop("duration", f"the trial ran for more than {max_s:g} s")
            self._steps += 1
            return self._send(requested)
        except (SafetyStop, OutOfSight) as stop:
            self._stop = stop
            raise

    def measure(self) -> dict[str, float]:
        """The figures that are taken once, after parking."""
        with self._latching():
            return self._backend.measure()

    def raise_if_interrupted(self) -> None:
        """A signal that came during parking waits for this call, so that the trial can be saved first."""
        if self._interrupts.count:
            raise KeyboardInterrupt

    def raise_if_faulted(self) -> None:
        if self._fault:
            raise self._fault

    def close(self) -> None:
        self._armed = False
        self._backend.close()

    def _await_fitness(self) -> State:
        names = self.spec.model.names
        while True:
            steady = wait_until_cool(self._backend, self.limits, self._operator.say)
            refuse_unless_sound(steady, self.limits, names)
            fallen = "tilt: the robot fell. Set it upright" if self._fell and self._asks_after_fall else None
            self._fell = False
            if not (problem := misplacement(steady, self.limits, names) or fallen):
                return steady
            if not self.attended:
                raise RobotFault(problem)
            try:
                self._operator.ask(f"{problem}, stand clear, and press Enter.")
            except NobodyThere:
                raise RobotFault(problem) from None

    def _arm(self, steady: State) -> None:
        armed = self._backend.arm(Caps(self.limits.speed_rad_s, self.limits.settings.max_drive))
        first = replace(armed, values=np.where(np.isfinite(armed.values), armed.values, steady.values))
        # Travel is measured from here, and the supply sets the load of a stall, so no one sample gives either.
        for channel in first.layout.sizes.keys() & {"location", "voltage"}:
            first[channel][:] = steady[channel]
        position = first["position"][None] if "position" in first.layout else self._last
        self._last = self.spec.model.command.neutral(np.clip(position, self._bounds.low, self._bounds.high))
        self._readings = States.of(first)
        self._watch = monitor.begun(self._gauges, self._readings)
        self.reading = first  # the newest State as it came, gaps and all
        self._steps, self._began_s = 0, first.time_s
        self._stop, self._armed = None, True

    def _send(self, requested: ArrayLike, ignore: Collection[str] = ()) -> State:
        command, stops = limited(self._bounds, self._last, np.asarray(requested, dtype=float)[None])
        if stops:
            raise stops[0]
        self._last = command
        try:
            self.reading = self._backend.step(command[0].copy())
            self._readings = States.of(self.reading)
            self._watch, trips = monitor.checked(self._gauges, self._watch, self._readings, (0,), ignore)
            if trips:
                raise trips[0]
        except RobotFault as fault:
            self._fault, self._armed = fault, False
            self._backend.release()
            raise
        return self.reading

    def _park(self) -> SafetyStop | None:
        """Bring the robot to rest, if that is safe. Returns the limit that cut parking short, if one did."""
        cause = self._stop if isinstance(self._stop, SafetyStop) else SafetyStop("", "")
        self._fell = cause.limit == "tilt"
        if not self._armed or self._fell or self._interrupts.count > 1:
            return None
        try:
            for command in self._parking(cause.joints if cause.limit in ("stall", "load") else []):
                with suppress(MeasurementFailed):  # the backend tells of it again at its next use
                    self._send(command, _IGNORED_WHILE_PARKING)
        except SafetyStop as stop:
            self._fell = stop.limit == "tilt"
            return stop
        return None

    def _parking(self, jammed: list[int]) -> Iterator[Array]:
        if self.spec.model.command.sets_torque:
            yield from self._steered_to_rest(jammed)
            return
        if way := self._way_out():
            # A joint that pushed on the work stops pushing, and backs away with the rest. Held, it would wedge them.
            if jammed:
                yield self.state["position"]
            for pose in way:
                yield from self._path(pose, _MAX_PARK_S, 0.1 * (pose is way[-1]))
            jammed = []
        for command in self._path(self._rest, _MAX_PARK_S, 0.1):
            if jammed:
                command[jammed] = self.state["position"][jammed]
            yield command

    def _way_out(self) -> list[Array]:
        """An arm's hand may be in a handle or a socket."""
        model, via = self.spec.model, [] if self._via is None else [self._via]
        if model.objects and model.mount_m is not None and (via or model.object_channels):
            return [*Hand(model).way_up(self._last[0]), *(via or [model.home])]
        return via

    def _steered_to_rest(self, jammed: list[int]) -> Iterator[Array]:
        """Efforts that brake each joint to a slow pace toward its rest pose, so that nothing is dropped."""
        model, period_s = self.spec.model, self.spec.period_s
        if not {"position", "velocity"} <= self.spec.sensors:
            return
        gain, endless = model.inertia / max(2 * period_s, _STEER_S), np.isinf(model.ranges[0])
        gain[jammed] = 0.0
        easy = _PARKING_LOAD * self.limits.settings.max_load * model.figure("stall_torque_nm")
        slow = np.minimum(_SLOW_RAD_S, self.limits.speed_rad_s)
        for _ in range(int(_MAX_PARK_S / period_s)):
            away, speed = self.state["position"] - self._rest, self.state["velocity"]
            away = np.where(endless, (away + math.pi) % math.tau - math.pi, away)
            if max(abs(away).max(), abs(speed).max()) < 0.1:
                return
            # Braking must not trip the load limit, which would drop the joint after all.
            unloaded = model.figure("back_emf_nm_s") * speed
            yield np.clip(gain * (np.clip(-2 * away, -slow, slow) - speed), unloaded - easy, unloaded + easy)

    def _path(self, pose: ArrayLike, within_s: float, hold_s: float) -> Array:
        """Commands along a straight line in joint space, then holding its end."""
        (goal,), stops = in_range(self._bounds, self._last, np.asarray(pose, dtype=float)[None])
        if stops:
            raise stops[0]
        start, period_s = self._last[0], self.spec.period_s
        duration_s = (abs(goal - start) / np.minimum(_SLOW_RAD_S, self.limits.speed_rad_s)).max()
        moving = max(1, math.ceil(min(duration_s, within_s) / period_s))
        share = np.minimum(np.arange(1, moving + round(hold_s / period_s) + 1) / moving, 1.0)
        return np.asarray(start + share[:, None] * (goal - start))

    def _refuse_unless_idle(self) -> None:
        self.raise_if_interrupted()
        self.raise_if_faulted()
        if self._armed:
            raise RuntimeError("the robot is already powered")

    def _refuse_unless_moving(self) -> None:
        self.raise_if_interrupted()
        if problem := self._fault or (self._armed and self._stop):
            raise problem
        if not self._armed:
            raise RuntimeError("the robot moves only inside `with robot.powered():`")

    @contextmanager
    def _latching(self) -> Iterator[None]:
        try:
            yield
        except RobotFault as fault:
            self._fault = fault
            raise
        except SafetyStop as stop:
            # The operator may tell of a fall after parking.
            self._fell |= stop.limit == "tilt"
            raise
