"""An Environment in Gymnasium's terms: actions from −1 to 1, observations, and a reward for each step."""

from collections.abc import Sequence

import gymnasium
import numpy as np
from numpy.typing import NDArray

from robotrl.env.environment import Environment
from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import InputError, RobotFault
from robotrl.experiment.robot_experiment import RobotExperiment
from robotrl.policies.network_io import MOST_READING, ActionScale, DriveObservation, bounded
from robotrl.reporting.animation import frame
from robotrl.robot.state import Transition
from robotrl.rollout.scheduler import MAX_REPEATS
from robotrl.tasks.drive import Drive
from robotrl.types import Array, Json, Rng

Vector = NDArray[np.float32]
RENDER_MODES = ["rgb_array"]
_WINDOW = (
    100  # a task that rewards only whole traces sees the first observation, and at least this many last ones
)


class Episodes:
    """An episode's rewards add up to its trial's score."""

    def __init__(
        self, experiment: RobotExperiment, environment: Environment, render_mode: str | None
    ) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise InputError(f"render_mode is {render_mode!r}; choose None or {RENDER_MODES[0]!r}")
        self.environment, self._task, self._model = environment, experiment.task, experiment.model
        self._proposal = Proposal(experiment.policy.parameters.start)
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
        self._paid, self._window_paid, self._began_s = np.zeros((3, environment.robots.size))
        self._since = [0] * environment.robots.size

    def begin(self, rows: list[int], generators: Sequence[Rng]) -> None:
        """`generators` has one for every row."""
        environment, waiting = self.environment, rows
        for _ in range(MAX_REPEATS + 1):
            rngs = [np.random.default_rng(generators[row].integers(2**63)) for row in waiting]
            waiting = environment.reset(waiting, np.tile(self._model.home, (len(waiting), 1)), rngs)
            failed = [environment.episode(row, self._proposal) for row in waiting]
            if not failed or failed[0].ending is Ending.FAULT:
                break
        if failed:
            raise RobotFault(f"the trial could not begin: {failed[0].detail}")
        self._paid[rows] = self._window_paid[rows] = 0.0
        self._began_s[rows] = environment.state.times_s[rows]
        if self._driven:
            self._actions[rows] = self._driven.standing
        for row in rows:
            self._since[row] = 0

    def step(self, actions: Vector) -> tuple[Array, dict[int, Episode]]:
        """Each row's reward, and the episodes that ended."""
        environment = self.environment
        before, rows = environment.state, environment.running
        ended = environment.step(self._scale.commands(actions))
        self._actions[:] = actions
        # A real robot parks before anything else is worked out.
        episodes = {row: environment.episode(row, self._proposal) for row in ended}
        back = self._task.looks_back
        earlier = before if back == 1 else environment.recorder.earlier(back)
        steps = Transition(environment.first, before, environment.state, environment.robots.applied, earlier)
        if (rewards := self._task.step_rewards(steps)) is None:
            rewards = np.zeros(len(self._paid))
            rewards[rows] = [self._from_trace(row) for row in rows]
        rewards = np.where(np.isfinite(rewards), rewards, 0.0)  # of a reading that has not come yet
        for row, episode in episodes.items():
            if episode.ending is Ending.FAULT:
                raise RobotFault(episode.detail)
            if episode.score is not None:
                rewards[row] = episode.score - self._paid[row]
        self._paid += rewards
        return rewards, episodes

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

    def _from_trace(self, row: int) -> float:
        def total() -> float:
            return float(self._task.rewarded(recorder.trace(row, since=self._since[row])).rewards.sum())

        recorder, before = self.environment.recorder, self._window_paid[row]
        self._window_paid[row] = after = total()
        if recorder.steps(row) - self._since[row] >= 2 * _WINDOW:
            self._since[row] += _WINDOW
            self._window_paid[row] = total()
        return float(after - before)


def terminated(episode: Episode) -> bool:
    return episode.terminal or episode.ending is Ending.STOPPED


def described(episode: Episode) -> Json:
    return {name: getattr(episode, name) for name in ("ending", "score", "success", "limit", "detail")}
