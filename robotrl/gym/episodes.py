"""An Environment in Gymnasium's terms: actions from −1 to 1, observations, and a reward for each step."""

from collections.abc import Sequence

import gymnasium
import numpy as np
from numpy.typing import NDArray

from robotrl.env.environment import Environment
from robotrl.episode import Episode
from robotrl.errors import InputError
from robotrl.experiment.robot_experiment import RobotExperiment
from robotrl.policies.network_io import MOST_READING, ActionScale, DriveObservation, bounded
from robotrl.reporting.animation import frame
from robotrl.rollout.stepping import SteppedTrials
from robotrl.tasks.drive import Drive
from robotrl.types import Array, Json, Rng

Vector = NDArray[np.float32]
RENDER_MODES = ["rgb_array"]


class Episodes:
    """An episode's rewards add up to its trial's score."""

    def __init__(
        self, experiment: RobotExperiment, environment: Environment, render_mode: str | None
    ) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise InputError(f"render_mode is {render_mode!r}; choose None or {RENDER_MODES[0]!r}")
        self.environment, self._task, self._model = environment, experiment.task, experiment.model
        spec, layout, view = experiment.policy.spec, self._task.spec.layout, self._task.view
        self._scale, self._actions = (
            ActionScale(spec),
            np.zeros((environment.robots.size, len(spec.commands))),
        )
        sensed, self._driven = experiment.sensed_channels(), None
        if isinstance(self._task, Drive):
            self._driven = DriveObservation(spec, sensed, self._task.options.clock_hz)
            sensed, self.names = self._driven.channels, self._driven.names
        else:
            self.names = [
                *(f"{channel}_{n}" for channel in sensed for n in range(layout.sizes[channel])),
                *(f"applied_{n}" for n in range(len(spec.commands))),
                *(signal.name for signal in (view.signals if view else ())),
                "time_s",
            ]
        self._columns = [n for channel in sensed for n in range(layout.size)[layout.slices[channel]]]
        self._others = [channel for channel in layout.sizes if channel not in sensed]
        self.observation_space = gymnasium.spaces.Box(-MOST_READING, MOST_READING, (len(self.names),))
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (len(spec.commands),))
        self._trials, self._began_s = SteppedTrials(environment), np.zeros(environment.robots.size)

    def begin(self, rows: list[int], generators: Sequence[Rng]) -> None:
        """`generators` has one for every row."""
        self._trials.begin(rows, np.tile(self._model.home, (len(self._began_s), 1)), generators)
        self._began_s[rows] = self.environment.state.times_s[rows]
        if self._driven:
            self._actions[rows] = self._driven.standing

    def step(self, actions: Vector) -> tuple[Array, dict[int, Episode]]:
        """Each row's reward, and the episodes that ended."""
        stepped = self._trials.step(self._scale.commands(actions))
        self._actions[:] = actions
        return stepped

    def observations(self) -> Vector:
        environment, view = self.environment, self._task.view
        state = environment.state
        if self._driven:
            return self._driven.read(state, self._actions, environment.recorder.all_steps())
        parts = [state.values.take(self._columns, axis=1), environment.robots.applied]
        if view:
            parts.append(np.array(list(map(view.read, environment.first.values, state.values))))
        return bounded([*parts, (state.times_s - self._began_s)[:, None]])

    def unobserved(self) -> dict[str, Array]:
        """The channels that the robot's twin in the other world would not have."""
        return {channel: self.environment.state[channel].copy() for channel in self._others}

    def picture(self, row: int) -> NDArray[np.uint8]:
        environment = self.environment
        robots = environment.robots
        return frame(self._model, environment.state.row(row), robots.applied[row], robots.ground(row))


def described(episode: Episode) -> Json:
    return {name: getattr(episode, name) for name in ("ending", "score", "success", "limit", "detail")}
