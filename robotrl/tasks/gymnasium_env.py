"""A Gymnasium environment as a task."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from pydantic import Field, JsonValue

from robotrl.errors import InputError
from robotrl.robot.command import Command
from robotrl.robot.observation import Signal
from robotrl.tasks.base import RewardOptions
from robotrl.tasks.external import ExternalEnv, Step, Steps
from robotrl.types import Array, Rng

MAX_SIGNALS = 500
_USUAL_STEPS = 200
_UNBOUNDED = 1e30  # some environments write infinity as the largest float


class GymOptions(RewardOptions):
    id: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    steps: Steps | None = None


class GymnasiumEnv(ExternalEnv):
    Options = GymOptions

    def __init__(self, options: Any) -> None:
        try:
            import gymnasium
        except ImportError:
            raise InputError(
                "Gymnasium is not installed: install robotrl with its `gymnasium` extra", "task.name"
            ) from None
        with _blamed("task.arguments" if options.arguments else "task.id"):
            self._env = env = gymnasium.make(
                options.id, max_episode_steps=options.steps, **_typed(options.arguments)
            )
        seen, self._actions = env.observation_space, env.action_space
        steps = options.steps or (env.spec and env.spec.max_episode_steps) or _USUAL_STEPS
        options = options.model_copy(update={"steps": steps})
        for space in (seen, self._actions):
            if not isinstance(space, gymnasium.spaces.Box | gymnasium.spaces.Discrete):
                raise InputError(
                    f"it has a {type(space).__name__} space; only Box and Discrete will do", "task.id"
                )
        self._first = float(getattr(seen, "start", 0))
        signals, actions = _signals(seen), _signals(self._actions)
        if actions[0].levels:
            super().__init__(
                options,
                options.id,
                signals,
                Command.CHOICE,
                {f"action_{n}": (-1.0, 1.0) for n in range(actions[0].levels)},
            )
        elif all(action.high - action.low < math.inf for action in actions):
            super().__init__(
                options,
                options.id,
                signals,
                Command.ACTION,
                {f"action_{n}": (a.low, a.high) for n, a in enumerate(actions)},
            )
        else:
            raise InputError("its actions have no bounds; wrap it so that they have", "task.id")

    def reset(self, rng: Rng) -> Array:
        with _blamed("task.id"):
            return self._flat(self._env.reset(seed=int(rng.integers(2**31)))[0])

    def step(self, command: Array) -> Step:
        space: Any = self._actions
        action = (
            int(space.start + command.argmax())
            if self.spec.model.command.discrete
            else command.reshape(space.shape).astype(space.dtype)
        )
        with _blamed("task.id"):
            observation, reward, terminal, capped, _ = self._env.step(action)
        return Step(self._flat(observation), float(reward), bool(terminal), bool(capped))

    def _flat(self, observation: Any) -> Array:
        return np.asarray(np.ravel(observation) - self._first, float)


@contextmanager
def _blamed(key: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"the environment raised {type(error).__name__}: {error}", key) from error


def _typed(value: Any) -> Any:
    """A config's scalars are all text. Those that read as JSON are taken so."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    with suppress(ValueError, TypeError):
        return json.loads(value.lower() if value in ("True", "False") else value)
    return value


def _signals(space: Any) -> list[Signal]:
    if not hasattr(space, "low"):
        return [Signal("state", low=0, high=int(space.n) - 1, levels=int(space.n))]
    if space.low.size > MAX_SIGNALS:
        raise InputError(
            f"one of its spaces has {space.low.size} dimensions, and the most is {MAX_SIGNALS}", "task.id"
        )
    ends = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    return [
        Signal(f"x{n}", "", (low + high) / 2, (high - low) / 2, low, high)
        if 0 < high - low < _UNBOUNDED
        else Signal(f"x{n}")
        for n, (low, high) in enumerate(ends)
    ]
