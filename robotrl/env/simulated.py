"""Simulated robots behind the limiter and the monitor that SafeRobot uses. They are set down, not homed or parked."""

from collections.abc import Mapping, Sequence

import numpy as np

from robotrl.env.robots import Endings, Robots
from robotrl.episode import Scenario, Trace
from robotrl.errors import SafetyStop
from robotrl.robot.backend import BatchBackend, Caps
from robotrl.robot.state import JOINT_CHANNELS, States
from robotrl.robot.terrain import Ground
from robotrl.safety import monitor
from robotrl.safety.gauges import Gauges
from robotrl.safety.limiter import Bounds, in_range, limited
from robotrl.safety.limits import Limits
from robotrl.safety.readiness import cooled_c
from robotrl.safety.strain import strain
from robotrl.types import Array, Rng


class SimulatedRobots(Robots):
    def __init__(self, backend: BatchBackend, limits: Limits, turns: int = 1) -> None:
        """On a slow bus, each joint is read in one cycle of `turns`, and a policy makes do with that."""
        self._backend, self._limits, self.size, spec = backend, limits, backend.size, backend.spec
        self._bounds, self._gauges = Bounds.of(spec, limits), Gauges(spec, limits)
        self._by_position, self._home = spec.model.command.sets_pose, spec.model.home
        self.applied = np.zeros((self.size, len(self._home)))
        self._watch = monitor.begun(self._gauges, backend.read())
        self.state, self._steps = backend.read(), np.zeros((self.size, 1), dtype=int)
        self._turns, self._places = turns, np.full(spec.layout.size, -1)  # of each column in the round
        for channel in spec.layout.sizes.keys() & JOINT_CHANNELS:
            self._places[spec.layout.slices[channel]] = np.arange(len(self._home)) * turns // len(self._home)

    def stage(self, scenarios: Mapping[int, Scenario]) -> None:
        self._backend.surroundings = {row: (own.terrain, own.pushes) for row, own in scenarios.items()}

    def begin(self, rows: list[int], starts: Array, rngs: Sequence[Rng]) -> Endings:
        backend, limits = self._backend, self._limits
        poses, stops = np.tile(self._home, (len(rows), 1)), dict[int, SafetyStop]()
        if self._by_position:
            poses, stops = in_range(self._bounds, poses, starts)
        caps = Caps(limits.speed_rad_s, limits.settings.max_drive)
        backend.begin(rows, poses, rngs, caps, cooled_c(backend.temperature_c, limits))
        self.applied = self.applied.copy()
        self.applied[rows], self._steps[rows] = poses * self._by_position, 0
        self._look(reading := backend.read(), monitor.restarted(self._gauges, self._watch, rows, reading))
        return {rows[index]: stop for index, stop in stops.items()} | backend.faults()

    def step(self, rows: list[int], requested: Array) -> Endings:
        self.applied, stops = limited(self._bounds, self.applied, requested)
        self._backend.step(rows, self.applied)
        watch, trips = monitor.checked(self._gauges, self._watch, reading := self._backend.read(), rows)
        self._steps += 1
        self._look(reading, watch)
        return {**trips, **stops, **self._backend.faults()}

    def measure(self, row: int, trace: Trace) -> dict[str, float]:
        return {"strain": strain(trace, self._limits)}

    def ground(self, row: int) -> Ground | None:
        ground = self._backend.ground(row)
        return ground if any(vars(ground.terrain).values()) else None

    def close(self) -> None:
        self._backend.close()

    def _look(self, reading: States, watch: monitor.Watch) -> None:
        self.reading, self._watch = reading, watch
        shown = watch.held
        if self._turns > 1:
            waits = (self._places >= 0) & (self._steps > 0) & (self._places != self._steps % self._turns)
            shown = np.where(waits, self.state.values, shown)
        self.state = States(reading.times_s, shown, reading.layout, reading.images)
