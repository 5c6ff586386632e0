"""A drive: the robot stands up, follows its pilot, and sits down whenever it must.

released → rising → standing ⇄ walking → sitting → released

A halt is latched: the robot moves again only once a live pilot says to go on, and a script ends there.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from robotrl.errors import SafetyStop
from robotrl.operator import Operator
from robotrl.policies.steerable import Driver, Steerable
from robotrl.robot.backend import Backend
from robotrl.robot.state import State, States
from robotrl.robot.terrain import Ground, Terrain
from robotrl.safety.estimates import best, marked
from robotrl.safety.governor import Governor
from robotrl.safety.lifting import LiftDetector
from robotrl.safety.limits import Limits
from robotrl.safety.readiness import cooled_c, heat_channel, misplacement
from robotrl.safety.robot import SafeRobot
from robotrl.teleop.odometer import Odometer
from robotrl.teleop.pilot import FRESH_S, Orders, Phase, Pilot, Status
from robotrl.teleop.recorder import DriveRecorder
from robotrl.types import Array, clip

PARK_AFTER_S = 10.0  # with no command
STOPPED = "Stop was pressed"
_READY_S, _IMPATIENT_S = 30.0, 1.0  # the longest wait for the gyro's bias, and a person's beside a real robot
_LAST_STEP_S = 3.0
_SHOW_S = 0.03
_MOST_LAG_S = 0.1  # that a simulation catches up on
_SLOWS_BELOW, _RECOVERS_ABOVE = 0.95, 0.99
_LATE, _RATE_STEPS = 1.25, 100  # of the control period, as a mean over so many steps
_HUGE = 1e9  # a command's shares must not overflow
_POSE = {"location": 2, "height": 1, "tilt": 2, "heading": 1}


class World(Protocol):
    """What can be done to a simulated robot."""

    ground: Ground

    def set_down(self, terrain: Terrain | None) -> None: ...

    def push(self, speed_m_s: float) -> None: ...


@dataclass(frozen=True)
class Vehicle:
    backend: Backend
    limits: Limits
    policy: Steerable
    params: Array
    governor: Governor
    keeps_time: bool  # whether a step takes its period, as on a real port
    world: World | None = None


class _Sit(Exception):
    """At once, from whatever the robot is doing."""


class _Tapped:
    """A backend whose every reading is also seen here, while SafeRobot homes, parks or waits."""

    def __init__(self, backend: Backend, tap: Callable[[State, Array | None], State]) -> None:
        self.spec, self._backend, self._tap = backend.spec, backend, tap
        self.reset, self.arm, self.release = backend.reset, backend.arm, backend.release
        self.measure, self.close = backend.measure, backend.close

    def idle(self, duration_s: float) -> State:
        return self._tap(self._backend.idle(duration_s), None)

    def step(self, command: Array) -> State:
        return self._tap(self._backend.step(command), command)


class Session:
    def __init__(
        self, vehicle: Vehicle, pilot: Pilot, recorder: DriveRecorder, operator: Operator, trim: float | None
    ) -> None:
        """The trim is in rad/m, and None for a robot that holds its own heading."""
        self._vehicle, self._pilot, self._recorder, self._trim = vehicle, pilot, recorder, trim
        self._spec = spec = vehicle.backend.spec
        self._governor, self._envelope = vehicle.governor, vehicle.policy.envelope(vehicle.params)
        endless = vehicle.limits.settings.model_copy(update={"max_trial_s": math.inf})
        self._limits = replace(vehicle.limits, settings=endless, watched=vehicle.limits.watched - {"travel"})
        # A live pilot is never asked anything on the terminal, so the loop goes on answering them.
        attended = not pilot.live and not vehicle.world
        self._robot = SafeRobot(_Tapped(vehicle.backend, self._tick), self._limits, operator, attended)
        self.odometer = Odometer() if spec.layout.has_pose else None
        self.halted, self.aborted = "", False  # once `aborted`, the servos are released with no parking
        self._phase: Phase = "released"
        self._orders, self._terrain = Orders(), Orders().terrain
        self._rises, self._slowed = True, ""
        self._driver: Driver | None = None
        self._held = State(0.0, np.full(spec.layout.size, math.nan), spec.layout)
        self._goals, (self._asked, self._command) = spec.model.rest, np.zeros((2, 3))
        self._began_s = math.inf  # on the robot's clock
        self._ahead_s = -math.inf  # the wall's clock less the robot's
        self._shown_s = -math.inf
        self._periods_s, self._late = deque[float](maxlen=_RATE_STEPS), False

    def run(self) -> None:
        """Until the pilot ends it. The robot is released when this returns, however it does."""
        while not self._orders.ended:
            if self._rises or self._orders.terrain != self._terrain:
                self._rises = False
                self._outing()
            elif self._pilot.live:
                self._robot.idle()
                self._rises |= not self.halted and bool(self._fresh().any())
            else:
                break
        self._robot.raise_if_interrupted()

    def trim(self, rad_per_m: float) -> None:
        if self._trim not in (None, rad_per_m):
            self._trim = rad_per_m
            self._recorder.keep_trim(rad_per_m)

    def _outing(self) -> None:
        """From released to released."""
        try:
            with suppress(_Sit):
                if self._fit():
                    self._phase = "rising"
                    with self._robot.powered():
                        try:
                            self._walk()
                        except SafetyStop as stop:
                            self._halt_at(stop)
                        finally:
                            self._phase, self._asked, self._command = "sitting", *np.zeros((2, 3))
        except SafetyStop as stop:  # in parking
            self._halt_at(stop)
        finally:
            self._phase, self._driver = "released", None

    def _fit(self) -> bool:
        """Halts, if the released robot may not stand up."""
        world, names = self._vehicle.world, self._spec.model.names
        steady = self._robot.inspect()
        if world and (self._orders.terrain != self._terrain or misplacement(steady, self._limits, names)):
            self._terrain = self._orders.terrain
            world.set_down(self._terrain)
            if self.odometer:
                self.odometer.skip()
            steady = self._robot.inspect()
        channel = heat_channel(self._limits)
        heat = steady[channel] if channel else np.zeros(len(names))
        hot = np.flatnonzero(cooled_c(heat, self._limits) < heat)
        if self._governor.must_sit and self._governor.concern.kind != "heat":
            self._halt(f"{self._governor.concern.cause}. Switch off, and charge or change it")
        elif self._pilot.live and hot.size:
            joint, slow_c = hot[heat[hot].argmax()], self._governor.slow_c
            warm = f"{names[joint]} is at {heat[joint]:.0f} °C{marked(channel)}"
            self._halt(f"{warm}, and must cool to below {slow_c[joint]:g} °C")
        elif self._pilot.live and (problem := misplacement(steady, self._limits, names)):
            self._halt(problem)
        return not self.halted

    def _walk(self) -> None:
        live, governor = self._pilot.live, self._governor
        driver, lift = self._stand()
        always_crawls, stood_s, held = driver.crawls.copy(), time.monotonic(), False
        while not self._orders.ended:
            if governor.must_sit:
                self._halt(f"{governor.concern.cause}, so it sits down")
                break
            if time.monotonic() - max(self._orders.given_s, stood_s) > PARK_AFTER_S:
                self._recorder.note(f"No command for {PARK_AFTER_S:g} s, so it sits down until the next")
                break
            if lift.lifted(self._robot.state, not driver.standing[0]) and not held:
                held = True
                self._halt("it was picked up, so it has stopped stepping")
                if not live:
                    break
            if held and not self.halted:
                # In someone's hands, the gait has learnt a wrong bias for its gyro.
                (driver, lift), held, self._rises = self._stand(), False, False
            driver.crawls[:] = always_crawls | self._orders.crawl
            self._step(driver, np.zeros(3) if self.halted else self._fresh())
        for _ in range(round(_LAST_STEP_S / self._spec.period_s)):
            if driver.standing[0]:
                break
            self._step(driver, np.zeros(3))

    def _stand(self) -> tuple[Driver, LiftDetector]:
        vehicle, self._phase = self._vehicle, "rising"
        self._driver = driver = vehicle.policy.driver(vehicle.params[None])
        lift = LiftDetector(self._spec, self._limits, driver.starts[0])
        self._robot.home(driver.starts[0])
        wait_s = _IMPATIENT_S if self._pilot.live and vehicle.keeps_time else _READY_S
        for _ in range(round(wait_s / self._spec.period_s)):
            if driver.ready[0]:
                break
            lift.lifted(self._robot.state, False)
            self._step(driver, np.zeros(3))
        self._phase = "standing"
        if self._began_s == math.inf:
            self._began_s = self._held.time_s
            self._tick(self._robot.reading, self._goals)
        return driver, lift

    def _fresh(self) -> Array:
        orders = self._orders
        sound = time.monotonic() - orders.given_s <= FRESH_S and all(map(math.isfinite, orders.command))
        return clip(np.array(orders.command), -_HUGE, _HUGE) if sound else np.zeros(3)

    def _step(self, driver: Driver, asked: Array) -> None:
        command = asked
        if asked.any():
            command = self._envelope.limited(asked / driver.most[0]) * driver.most[0] * self._governor.pace
            if self._trim:
                command[2] += self._trim * command[0]
                command = self._envelope.limited(command)
        self._asked, self._command = asked, command
        state = self._robot.state
        values = np.concatenate([state.values, command])[None]
        goals = driver.act(States(np.array([state.time_s]), values, self._vehicle.policy.spec.layout))
        if self._phase != "rising":
            self._phase = "standing" if driver.standing[0] else "walking"
        self._robot.step(goals[0])
        self._watch_rate(self._robot.state.time_s - state.time_s)

    def _watch_rate(self, passed_s: float) -> None:
        """The limit on a trial's time catches a loop that runs late, and a drive has none."""
        self._periods_s.append(passed_s)
        period_s, mean_s = self._spec.period_s, sum(self._periods_s) / _RATE_STEPS
        if not self._late and len(self._periods_s) == _RATE_STEPS and mean_s > _LATE * period_s:
            self._late = True
            self._recorder.note(
                f"The control loop runs at {1 / mean_s:.0f} Hz and not {1 / period_s:g}, so the robot will not "
                "walk as it learnt to. Close other programs, and check the link"
            )

    def _halt(self, why: str, grave: bool = False) -> None:
        """A drive that is over is undone only by something grave."""
        self.halted = self.halted if self._orders.ended and not grave else why
        self._recorder.note(f"Halted: {why}")

    def _halt_at(self, stop: SafetyStop) -> None:
        self._halt(
            f"it fell, and is released: {stop.detail}" if stop.limit == "tilt" else str(stop), grave=True
        )

    def _tick(self, reading: State, applied: Array | None) -> State:
        """All that happens once in every control period, whatever the robot is doing."""
        if self.aborted:
            raise KeyboardInterrupt
        values = np.where(np.isfinite(reading.values), reading.values, self._held.values)
        self._held, time_s = State(reading.time_s, values, reading.layout), reading.time_s - self._began_s
        self._goals = self._goals if applied is None else applied
        self._govern(reading)
        if time_s >= 0 and (self._pilot.live or not self._orders.ended):
            if self.odometer:
                self.odometer.follow(time_s, reading)
            steering = np.concatenate([self._asked, self._command, self._achieved(), [self._governor.pace]])
            self._recorder.add(time_s, reading, steering, applied)
        if self._pilot.live:
            self._keep_time(reading.time_s)
            if (now_s := time.monotonic()) >= self._shown_s + _SHOW_S:
                self._shown_s = now_s
                self._pilot.show(self._status(max(time_s, 0.0)))
        orders = self._hear(self._pilot.orders(time_s))
        leaves = (
            orders.stopped or orders.terrain != self._terrain or (orders.ended and self._phase == "rising")
        )
        if leaves and self._phase in ("rising", "standing", "walking"):
            raise _Sit
        return reading

    def _govern(self, reading: State) -> None:
        governor = self._governor
        governor.watch(reading)
        if governor.pace < _SLOWS_BELOW and governor.concern.kind not in ("", self._slowed):
            if not self._slowed:
                self._recorder.note(f"Slowing down: {governor.concern.cause}")
            self._slowed = governor.concern.kind
        elif self._slowed and governor.pace > _RECOVERS_ABOVE:
            self._slowed = ""
            self._recorder.note("Back to full speed")

    def _keep_time(self, robot_s: float) -> None:
        """A simulated robot gets up, or moves to another terrain, as fast as it can be computed."""
        if not self._vehicle.keeps_time:
            wait_s = robot_s + self._ahead_s - time.monotonic()
            hurries = self._phase == "rising" or self._orders.terrain != self._terrain
            if hurries or wait_s < -_MOST_LAG_S:
                self._ahead_s = time.monotonic() - robot_s
            elif wait_s > 0:
                time.sleep(wait_s)

    def _hear(self, orders: Orders) -> Orders:
        world, before = self._vehicle.world, self._orders
        self._orders = orders = orders if world else orders._replace(terrain=None)
        if orders.stopped and not before.stopped:
            self._halt(STOPPED)
        elif orders.resumes != before.resumes and self.halted and not orders.stopped:
            self.halted, self._rises = "", True
            self._recorder.note("Told to go on")
        if world and orders.pushes != before.pushes and self._phase in ("standing", "walking"):
            world.push(orders.push_m_s)
        if orders.trim_rad_m is not None:
            self.trim(orders.trim_rad_m)
        return orders

    def _achieved(self) -> Array:
        if self.odometer:
            return self.odometer.velocity
        return self._driver.velocity[0] if self._driver else np.zeros(3)

    def _status(self, time_s: float) -> Status:
        state, governor, world = self._held, self._governor, self._vehicle.world

        def channel(name: str, otherwise: Array) -> Array:
            return state[name] if name in state.layout else otherwise

        return Status(
            time_s=time_s,
            phase=self._phase,
            halted=self.halted,
            slowed=governor.concern.cause if self._slowed else "",
            pace=governor.pace,
            asked=self._asked,
            command=self._command,
            achieved=self._achieved().copy(),
            crawl=float(self._driver.crawl[0]) if self._driver else 0.0,
            trim_rad_m=self._trim or 0.0,
            angles_rad=channel("position", self._goals),
            pose=np.concatenate([channel(name, np.full(size, math.nan)) for name, size in _POSE.items()]),
            temperature_c=governor.temperature_c,
            load=channel(best(state.layout, "load") or "", math.nan * self._goals),
            volts=governor.volts,
            charge=governor.charge,
            ground=world.ground if world else None,
        )
