"""A Gymnasium environment as a task."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, JsonValue

from robotrl.errors import InputError, needs_extra
from robotrl.robot.command import Command
from robotrl.robot.observation import Signal
from robotrl.tasks.base import RewardOptions
from robotrl.tasks.external import Batch, ExternalEnv, Step, Steps
from robotrl.types import Array, Rng

MAX_SIGNALS = 500
MAX_PIXELS = 200_000
_MINATAR = "MinAtar/"
_USUAL_STEPS = 200
_UNBOUNDED = 1e30  # some environments write infinity as the largest float


class GymOptions(RewardOptions):
    id: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    steps: Steps | None = None


class GymnasiumEnv(ExternalEnv):
    Options = GymOptions

    def __init__(self, options: Any) -> None:
        with needs_extra("gymnasium", "task.name"):
            import gymnasium
        with _blamed("task.arguments" if options.arguments else "task.id"):
            self._env = env = _made(gymnasium, options)
        seen, self._actions = env.observation_space, env.action_space
        steps = options.steps or (env.spec and env.spec.max_episode_steps) or _USUAL_STEPS
        options = options.model_copy(update={"steps": steps})
        for space in (seen, self._actions):
            if not isinstance(space, gymnasium.spaces.Box | gymnasium.spaces.Discrete):
                raise InputError(
                    f"it has a {type(space).__name__} space; only Box and Discrete will do", "task.id"
                )
        self._first = int(getattr(seen, "start", 0))
        image, pixel_scale = _image(seen)
        signals = [] if image and math.prod(image) > MAX_SIGNALS else _signals(seen)
        actions = _signals(self._actions)
        if actions[0].levels:
            kind, ranges = Command.CHOICE, [(-1.0, 1.0)] * actions[0].levels
        elif all(action.high - action.low < math.inf for action in actions):
            kind, ranges = Command.ACTION, [(action.low, action.high) for action in actions]
        else:
            raise InputError("its actions have no bounds; wrap it so that they have", "task.id")
        commands = {f"action_{n}": ends for n, ends in enumerate(ranges)}
        super().__init__(options, options.id, signals, kind, commands, image, pixel_scale)

    def reset(self, rng: Rng) -> Array:
        if self.options.id.startswith(_MINATAR):  # whose sticky action would outlast the reset
            self._env.unwrapped.game.last_action = 0
        return np.asarray(self.begun(int(rng.integers(2**31))), float)

    def begun(self, seed: int | None) -> NDArray[Any]:
        with _blamed("task.id"):
            return self._flat(self._env.reset(seed=seed)[0])

    def batch(self, size: int, rng: Rng) -> Batch:
        return _Copies([GymnasiumEnv(self.options) for _ in range(size)], rng)

    def step(self, command: Array) -> Step:
        values, rewards, terminal, capped = self.stepped([self], command[None])
        return Step(values[0].astype(float), rewards.item(), terminal.item(), capped.item())

    def stepped(self, copies: Sequence["GymnasiumEnv"], commands: Array) -> Any:
        """The fields of a Step, with a row for each copy. Observations keep the environment's own type."""
        space: Any = self._actions
        actions = (
            (space.start + commands.argmax(axis=1)).tolist()
            if self.spec.model.command.discrete
            else commands.reshape(-1, *space.shape).astype(space.dtype)
        )
        try:
            steps = [copy._env.step(action) for copy, action in zip(copies, actions, strict=True)]
        except Exception as error:
            raise _blame(error, "task.id") from error
        seen, rewards, terminal, capped, _ = zip(*steps, strict=True)
        values = np.array(seen).reshape(len(seen), -1)
        values = values - self._first if self._first else values
        return values, np.array(rewards, float).ravel(), np.array(terminal, bool), np.array(capped, bool)

    def _flat(self, observation: Any) -> NDArray[Any]:
        return np.ravel(observation) - self._first if self._first else np.array(observation).ravel()


class _Copies(Batch):
    """Each is seeded once, since an Atari game loads anew for every seed."""

    def __init__(self, copies: Sequence[GymnasiumEnv], rng: Rng) -> None:
        self._copies, self._seeds = copies, dict(enumerate(rng.integers(2**31, size=len(copies)).tolist()))

    def reset(self, rows: list[int]) -> NDArray[Any]:
        return np.array([self._copies[row].begun(self._seeds.pop(row, None)) for row in rows])

    def step(self, commands: Array) -> Any:
        return self._copies[0].stepped(self._copies, commands)


def _made(gymnasium: Any, options: GymOptions) -> Any:
    """The games' libraries load only when they are named."""
    arguments, wrappers = _typed(options.arguments), gymnasium.wrappers
    if options.id.startswith(_MINATAR) and f"{_MINATAR}Breakout-v1" not in gymnasium.registry:
        _library("minatar.gym", "minatar").register_envs()
    if not options.id.startswith("ALE/") or arguments.get("obs_type") == "ram":
        return gymnasium.make(options.id, max_episode_steps=options.steps, **arguments)
    library = _library("ale_py", "atari")
    library.ALEInterface.setLoggerMode(library.LoggerMode.Error)
    # As Mnih et al. did: four frames to a step, 84×84 greys, and the last four such images as channels.
    frames = gymnasium.make(options.id, **{"frameskip": 1, "obs_type": "grayscale"} | arguments)
    return wrappers.TransformObservation(
        wrappers.FrameStackObservation(wrappers.AtariPreprocessing(frames), 4),
        lambda stack: np.stack(list(stack), axis=-1),
        gymnasium.spaces.Box(0, 255, (84, 84, 4), np.uint8),
    )


def _library(module: str, extra: str) -> Any:
    with needs_extra(extra, "task.id"):
        return import_module(module)


def _image(space: Any) -> tuple[Any, float]:
    """Its rows, columns and channels, if it is one, and what brings a pixel between 0 and 1."""
    if len(space.shape) != 3:
        return None, 1.0
    if math.prod(space.shape) > MAX_PIXELS:
        raise InputError(f"its images hold over {MAX_PIXELS:,} values; wrap it to shrink them", "task.id")
    return tuple(space.shape), 1 / 255 if space.dtype == np.uint8 and space.high.max() > 1 else 1.0


@contextmanager
def _blamed(key: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise _blame(error, key) from error


def _blame(error: Exception, key: str) -> InputError:
    return InputError(f"the environment raised {type(error).__name__}: {error}", key)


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
