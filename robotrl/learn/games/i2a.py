"""I2A: PPO on an agent that imagines. Its model learns from the same real steps, and from no others.

No gradient passes through the model, so to PPO the imagined trajectories are only a part of the observation.
"""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat

from robotrl.errors import InputError
from robotrl.learn.base import Problem
from robotrl.learn.neural.base import MAX_BYTES, Arrays, Count, Envs, Share
from robotrl.learn.neural.ppo import Ppo, PpoOptions
from robotrl.policies.neural.imagination import Imagination, Networks
from robotrl.rollout.streams import Stepped, Stream
from robotrl.types import Array, Json, Rng

_MEMORY = 20_000  # the newest steps, which the model is fitted to
_SHOWN = 3


class I2aOptions(PpoOptions):
    envs: Envs = 32
    horizon: Count = 16
    batch: Annotated[int, Field(ge=2, le=10**6)] = 128
    epochs: Annotated[int, Field(ge=1, le=100)] = 4
    rate: PositiveFloat = 0.012
    discount: Share = 0.8
    trace: Share = 0.6
    entropy: NonNegativeFloat = 0.01
    model_rate: PositiveFloat = 1e-2
    model_updates: Annotated[int, Field(ge=1, le=1000)] = 16  # for each of PPO's


class I2a(Ppo):
    Options = I2aOptions
    policies = ("imagination",)  # type: ignore[assignment]
    stages_trials = False
    policy: Imagination

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        imagined = self.policy.pixels * self.policy.choices * self.policy.options.depth
        if 16 * options.envs * options.horizon * imagined > MAX_BYTES:
            raise InputError(
                "so many steps would fill the memory; lower this or search.envs", "search.horizon"
            )
        self._learns_model = self.policy.options.model == "learnt"
        self._model: Any = None  # its weights, and the optimiser's state
        self._memory: list[NDArray[Any]] = []  # frames, choices, rewards and the frames reached

    def learn(self, stream: Stream, until: int, rng: Rng) -> dict[str, float]:
        self._stream, self._rng = _Imagining(stream, self.policy), rng.spawn(1)[0]
        self._learnt = self._learnt or self._begun(rng)
        self._stream.networks = self._bound()
        figures = super().learn(self._stream, until, rng)
        # The model has not yet been fitted to these last steps.
        if self._learns_model and (real := self._stream.trajectories(self.policy.options.depth)):
            frames, rewards = self._followed(*real[:2])
            figures["frame_error"] = float(abs(frames[-1] - real[3][-1]).sum(axis=1).mean())
            figures["reward_error"] = float(np.sqrt(((rewards[0] - real[2][0]) ** 2).mean()))
            if stream.steps >= self.options.steps:
                self.problem.desk.kept("imagined", 1, lambda: self._shown(real, frames, rewards))
        self._fit_model()
        return figures

    def recommend(self) -> Array:
        modules = self._modules()
        return self.policy.with_weights(*(modules[name].flat() for name in self.policy.networks))

    def state(self) -> Arrays:
        from robotrl.learn.neural.modules import arrays_of

        own = {f"model_{name}": array for name, array in arrays_of(self._model).items()}
        return super().state() | own | {f"memory_{n}": column for n, column in enumerate(self._memory)}

    def restore(self, state: Arrays) -> None:
        from robotrl.learn.neural.modules import restored

        super().restore(state)
        if self._learns_model:
            own = {name.removeprefix("model_"): state[name] for name in state if name.startswith("model_")}
            self._model, self._memory = restored(self._model, own), [state[f"memory_{n}"] for n in range(4)]

    def _acting(self) -> Any:
        self._fit_model()
        self._stream.networks = networks = self._bound()
        return (
            lambda seen: self.policy.outputs(networks, seen)[0],
            lambda seen: self.policy.outputs(networks, seen)[1][:, None],
            None,
        )

    def _modules(self) -> dict[str, Any]:
        return dict(self._learnt[0]) | (self._model[0] if self._model else {})

    def _bound(self) -> Networks:
        return self.policy.bound({name: module.flat() for name, module in self._modules().items()})

    def _begun(self, rng: Rng) -> Any:
        from robotrl.learn.neural.modules import Module, zeroed

        last_gains = dict.fromkeys(("policy", "preference", "rollout", "model", "reward"), 0.01)
        modules = {
            name: Module.drawn(network, rng, 2**0.5, last_gains.get(name, 1.0))
            for name, network in self.policy.networks.items()
        }
        if model := {name: modules.pop(name) for name in ("model", "reward") if name in modules}:
            self._model = model, zeroed(self._fit.optimiser, model)
        return [modules, zeroed(self._update.optimiser, modules)]

    def _fit_model(self) -> None:
        fresh, self._stream.fresh = [step[:-1] for step in self._stream.fresh], []
        if self._learns_model and fresh:
            parts = [self._memory, *fresh] if self._memory else fresh
            self._memory = [np.concatenate(column)[-_MEMORY:] for column in zip(*parts, strict=True)]
            rate = self.options.model_rate * max(
                1 - self.options.anneal * self._stream.steps / self.options.steps, 0
            )
            self._model = self._fit(self._model, self._memory, self.options.model_updates, rate, self._rng)

    def _followed(self, frames: NDArray[Any], choices: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """What the model makes of real choices, from the first frame alone."""
        ahead, steps = frames[0].astype(np.float32), []
        for chosen in choices:
            steps.append(self.policy.stepped(self._stream.networks, ahead, chosen))
            ahead = steps[-1][0]
        imagined, rewards = map(np.array, zip(*steps, strict=True))
        return imagined, rewards

    def _shown(self, real: list[NDArray[Any]], frames: NDArray[Any], rewards: NDArray[Any]) -> Json:
        def listed(values: NDArray[Any]) -> Any:
            return values[:, -_SHOWN:].swapaxes(0, 1).astype(float).round(2).tolist()

        return {
            "image": self.policy.image,
            "names": list(self.problem.spec.commands),
            "choices": listed(real[1]),
            "real": {"frames": listed(np.concatenate([real[0][:1], real[3]])), "rewards": listed(real[2])},
            "imagined": {"frames": listed(frames), "rewards": listed(rewards)},
        }

    @cached_property
    def _update(self) -> Any:
        from robotrl.learn.games.i2a_losses import agent_update

        return agent_update(self.policy, self.options)

    @cached_property
    def _fit(self) -> Any:
        from robotrl.learn.games.i2a_losses import ModelFit

        return ModelFit(self.policy)


class _Imagining(Stream):
    """Adds the imagined trajectories to each observation, and keeps the real steps."""

    networks: Networks

    def __init__(self, real: Stream, policy: Imagination) -> None:
        self._real, self._policy, self.size, self.steps = real, policy, real.size, real.steps
        self.fresh: list[tuple[NDArray[Any], ...]] = []

    def reset(self, rng: Rng) -> NDArray[Any]:
        self._frames = self._real.reset(rng)
        return self._policy.imagined(self.networks, self._frames)

    def step(self, actions: NDArray[Any]) -> Stepped:
        real, before = self._real.step(actions), self._frames
        self._frames, self.steps = real.observations, self._real.steps
        self.fresh.append((before.astype(bool), actions, real.rewards, real.reached.astype(bool), real.ended))
        observations = reached = self._policy.imagined(self.networks, real.observations)
        if (capped := real.ended & ~real.terminal).any():  # nothing reads what a terminal step reached
            reached = observations.copy()
            reached[capped] = self._policy.imagined(self.networks, real.reached[capped])
        return real._replace(observations=observations, reached=reached)

    def trajectories(self, depth: int) -> list[NDArray[Any]]:
        """Frames, choices, rewards and frames reached, each (depth, trajectories, …). None runs past a trial's end."""
        *columns, ended = map(np.array, zip(*self.fresh, strict=True))
        steps = np.arange(len(ended) - depth + 1) + np.arange(depth)[:, None]
        whole = ~ended[steps[:-1]].any(axis=0)
        return [column[steps][:, whole] for column in columns] if whole.any() else []
