"""Many simulated robots as one Gymnasium vector environment, stepped as one batch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from robotrl.config.source import Source
from robotrl.errors import InputError
from robotrl.experiment.base import searcher_class
from robotrl.experiment.preparation import Overrides, prepare, with_a_robot
from robotrl.gym.episodes import RENDER_MODES, Episodes, Vector, described
from robotrl.rollout.stepping import terminated
from robotrl.types import Array, Json, Rng

MAX_ENVS = 4096


class RobotVectorEnv(VectorEnv[Vector, Vector, Any]):
    """Robot n has the episodes that a RobotEnv has from the seed plus n. The engine is MuJoCo unless one is named."""

    metadata = {"render_modes": RENDER_MODES, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self, num_envs: int, config: str | Path, overrides: Overrides = None, render_mode: str | None = None
    ) -> None:
        if not 1 <= num_envs <= MAX_ENVS:
            raise InputError(f"num_envs must be from 1 to {MAX_ENVS}")
        source = Source.open(config)
        given = source.config()
        # Where the search stages its own trials, the config's engine is only for judging.
        named = "engine" in given.simulation.model_fields_set and not searcher_class(given).stages_trials
        engine = {} if named else {"simulation.engine": "mujoco"}
        experiment = with_a_robot(prepare(source, engine | dict(overrides or {})))
        self._episodes = episodes = Episodes(
            experiment, experiment.rollout().environment(num_envs), render_mode
        )
        self.num_envs, self.render_mode, self.observation_names = num_envs, render_mode, episodes.names
        self.metadata = self.metadata | {"render_fps": 1 / experiment.spec.period_s}
        self.single_observation_space, self.single_action_space = (
            episodes.observation_space,
            episodes.action_space,
        )
        self.observation_space = batch_space(episodes.observation_space, num_envs)
        self.action_space = batch_space(episodes.action_space, num_envs)
        self._generators: list[Rng] = []
        self._ended: list[int] = []

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: Json | None = None
    ) -> tuple[Vector, Json]:
        count = self.num_envs
        if seed is not None or not self._generators:
            seeds = (
                [None] * count
                if seed is None
                else range(seed, seed + count)
                if isinstance(seed, int | np.integer)
                else seed
            )
            self._generators = [np_random(each)[0] for each in seeds]
        rows = np.flatnonzero((options or {}).get("reset_mask", np.ones(count))).tolist()
        self._episodes.begin(rows, self._generators)
        self._ended = [row for row in self._ended if row not in rows]
        return self._episodes.observations(), self._info()

    def step(self, actions: Vector) -> tuple[Vector, Array, np.ndarray, np.ndarray, Json]:
        if not self._generators:
            raise gymnasium.error.ResetNeeded("call reset first")
        episodes, (terminals, truncations) = self._episodes, np.zeros((2, self.num_envs), dtype=bool)
        rewards, ended = (
            episodes.step(actions) if episodes.environment.running else (np.zeros(self.num_envs), {})
        )
        if self._ended:
            episodes.begin(self._ended, self._generators)
            rewards[self._ended] = 0.0
        self._ended, info = list(ended), self._info()
        for row, episode in ended.items():
            (terminals if terminated(episode) else truncations)[row] = True
            self._add_info(info, {k: v for k, v in described(episode).items() if v is not None}, row)
        return episodes.observations(), rewards, terminals, truncations, info

    def render(self) -> Any:
        return tuple(map(self._episodes.picture, range(self.num_envs))) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self._episodes.environment.robots.close()

    def _info(self) -> Json:
        channels = self._episodes.unobserved()
        return channels | {f"_{channel}": np.ones(self.num_envs, dtype=bool) for channel in channels}
