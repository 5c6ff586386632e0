"""One robot's task as a Gymnasium environment, simulated or on a port, inside the limits as in any other trial."""

import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from robotrl.config.source import Source
from robotrl.env.environment import Environment
from robotrl.env.one_robot import OneRobot
from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import RobotFault
from robotrl.experiment.hardware import Port
from robotrl.experiment.preparation import Overrides, prepare, with_a_robot
from robotrl.gym.episodes import RENDER_MODES, Episodes, Vector, described
from robotrl.operator import Operator
from robotrl.rollout.hardware_executor import Consent, HardwareExecutor
from robotrl.rollout.loop import RobotRollout
from robotrl.rollout.stepping import terminated
from robotrl.store.summary import describe_files
from robotrl.types import Json

# Just within the times after which the guardian, or under effort commands a servo's watchdog, drops the robot.
_PATIENCE_S, _EFFORT_PATIENCE_S = 0.5, 0.2


class RobotEnv(gymnasium.Env[Vector, Vector]):
    metadata = {"render_modes": RENDER_MODES, "render_fps": 50}  # noqa: RUF012

    def __init__(
        self,
        config: str | Path,
        overrides: Overrides = None,
        port: Port | None = None,
        yes: bool = False,
        operator: Operator | None = None,
        render_mode: str | None = None,
    ) -> None:
        experiment = with_a_robot(prepare(Source.open(config), overrides, port is not None))
        self.render_mode, self.metadata = (
            render_mode,
            self.metadata | {"render_fps": 1 / experiment.spec.period_s},
        )
        self._attended, operator = None, operator or Operator()
        if port:
            operator.say(describe_files(experiment.files_read()))
        rollout = experiment.on_robot(port, operator) if port else experiment.rollout()
        # A virtual robot in this process has a clock of its own, which a pause does not move.
        patience_s = _PATIENCE_S if experiment.model.command.sets_pose else _EFFORT_PATIENCE_S
        self._minder = _Minder(rollout.environment(1), patience_s if isinstance(port, str | Path) else None)
        # It also runs when the environment is dropped, or the program ends.
        self._finalizer = weakref.finalize(self, self._minder.close)
        try:
            self._episodes = episodes = Episodes(experiment, rollout.environment(1), render_mode)
            if isinstance(rollout, RobotRollout):
                start = experiment.policy.parameters.start
                self._attended = HardwareExecutor(rollout, Consent(operator, yes), start, None)
                # Between steps the learner's code runs, whose signals are its own. Ctrl-C leads to `close`.
                rollout.robot.catches_signals = False
        except BaseException:
            self.close()
            raise
        self.observation_names = episodes.names
        self.observation_space, self.action_space = episodes.observation_space, episodes.action_space

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Vector, Json]:
        super().reset(seed=seed)
        with self._minder:
            self._episodes.environment.abandon()
            self._minder.parked = False
            if self._attended:
                self._attended.prepare()
            self._episodes.begin([0], [self.np_random])
            return self._episodes.observations()[0], self._info()

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, Json]:
        episodes, environment = self._episodes, self._episodes.environment
        with self._minder:
            parked, self._minder.parked = self._minder.parked, False
            if parked and environment.recorder.steps(0):
                detail = f"the robot parked, since no step came for {self._minder.patience_s:g} s"
                cut = Episode(Proposal(np.zeros(0)), Ending.UNMEASURED, detail=detail)
                return episodes.observations()[0], 0.0, False, True, self._info() | described(cut)
            if parked:
                assert isinstance(environment.robots, OneRobot)
                with environment.robots.in_place():
                    episodes.begin([0], [self.np_random])
            if not environment.running:
                raise gymnasium.error.ResetNeeded("the episode has ended; call reset")
            (reward,), ended = episodes.step(np.asarray(action)[None])
            if not ended:
                return episodes.observations()[0], float(reward), False, False, self._info()
            over = terminated(ended[0])
            return (
                episodes.observations()[0],
                float(reward),
                over,
                not over,
                self._info() | described(ended[0]),
            )

    def render(self) -> Any:
        return self._episodes.picture(0) if self.render_mode else None

    def close(self) -> None:
        self._finalizer()

    def _info(self) -> Json:
        return {channel: rows[0] for channel, rows in self._episodes.unobserved().items()}


class _Minder:
    """Hold it to use the robot. It parks a robot that an error, or a learner that pauses, has left with torque on."""

    def __init__(self, environment: Environment, patience_s: float | None) -> None:
        self._environment, self.patience_s, self._lock = environment, patience_s, threading.RLock()
        self._timer: threading.Timer | None = None
        self.parked = False

    def __enter__(self) -> None:
        self._lock.acquire()
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind:
                self._environment.abandon()
            elif self.patience_s and self._environment.running:
                self._timer = threading.Timer(self.patience_s, self._park)
                self._timer.daemon = True
                self._timer.start()
        finally:
            self._lock.release()

    def close(self) -> None:
        with self:
            self.patience_s = None
            self._environment.robots.close()

    def _park(self) -> None:
        # A fault in parking is latched, and the next call raises it.
        with self._lock, suppress(RobotFault):
            if self._timer is threading.current_thread():
                self.parked = True
                self._environment.abandon()
