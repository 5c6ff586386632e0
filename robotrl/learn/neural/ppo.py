"""Proximal policy optimisation (Schulman et al. 2017). It acts in NumPy, and each update is one call of JAX."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from robotrl.episode import Episode, Proposal
from robotrl.errors import InputError
from robotrl.learn.base import Problem
from robotrl.learn.neural.base import MAX_BYTES, Arrays, Count, Envs, OnlineLearner, OnlineOptions, Share
from robotrl.learn.neural.gait_correction import GaitShaping, fitted, widened
from robotrl.policies.neural.base import Actor
from robotrl.policies.neural.corrected import Corrected
from robotrl.rollout.streams import RobotStream, Stream
from robotrl.types import Array, Rng


class PpoOptions(OnlineOptions):
    envs: Envs = 16
    horizon: Count = 32  # steps of each environment between updates
    batch: Annotated[int, Field(ge=2, le=10**6)] = 256
    epochs: Annotated[int, Field(ge=1, le=100)] = 8
    rate: PositiveFloat = 1e-3
    anneal: bool = True  # the rate falls evenly to zero over the run
    discount: Share = 0.99
    trace: Share = 0.95  # λ
    clip: Annotated[float, Field(gt=0, le=1)] = 0.2
    entropy: NonNegativeFloat = 0.0
    value_weight: PositiveFloat = 0.5
    max_gradient: PositiveFloat = 0.5
    noise: PositiveFloat = 0.5  # the actions' first spread, where they run from −1 to 1. It is learnt
    scale_rewards: bool = True  # so that the returns have a spread of about one
    widen: Annotated[float, Field(ge=0.5, le=2)] = 1.3  # times a corrected gait's envelope, to practise in


class Ppo(OnlineLearner):
    Options = PpoOptions
    policies = ("network", "corrected")
    stages_trials = True

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        assert isinstance(problem.policy, Actor)
        self.policy, self._actor = problem.policy, problem.policy.network
        # A linear policy's value is not linear.
        self._critic = replace(self._actor, outputs=1, hidden=self._actor.hidden or (64, 64))
        self._params = self.parameters.start
        if isinstance(self.policy, Corrected):
            if problem.objective != "speed":
                raise InputError("a correction is learnt for the task `drive`, and for speed", "policy.name")
            self._params = widened(self.policy, options.widen)
            seen = self._actor.shape[0] + GaitShaping(problem, self._params, 1).size
            self._critic = replace(self._critic, shape=(seen,))
        if 16 * options.envs * options.horizon * math.prod(self._actor.shape) > MAX_BYTES:
            raise InputError(
                "so many steps would fill the memory; lower this or search.envs", "search.horizon"
            )
        self._learnt: Any = None  # the weights, and the optimiser's state
        self._sums = np.zeros(3)  # of 1, the discounted returns and their squares

    def learn(self, stream: Stream, until: int, rng: Rng) -> dict[str, float]:
        from robotrl.learn.neural.actor_critic import Batch, advantages, log_chances, sampled

        options, self._learnt = self.options, self._learnt or self._begun(rng)
        shaping = None
        if isinstance(self.policy, Corrected) and isinstance(stream, RobotStream):
            shaping = GaitShaping(self.problem, self._params, stream.size)
            stream.params, stream.shaping = self._params, shaping
        observations, returns, figures = stream.reset(rng), np.zeros(stream.size), []
        while stream.steps < until:
            rate = options.rate * (1 - options.anneal * stream.steps / options.steps)
            (act, value, log_std), rows, capped = self._acting(), [], []
            for step in range(options.horizon):
                actions = sampled(outputs := act(observations), log_std, rng)
                stepped = stream.step(actions)
                returns = options.discount * returns + stepped.rewards
                rows.append((observations, outputs, actions, stepped.rewards, stepped.ended, returns))
                if stepped.ended.any():
                    returns, cut = returns * ~stepped.ended, stepped.ended & ~stepped.terminal
                    capped += [(step, cut, stepped.reached[cut])] * bool(cut.any())
                observations = stepped.observations
            seen, outputs, actions, rewards, ended, summed = map(np.array, zip(*rows, strict=True))
            values = value(np.concatenate([*seen, observations])).reshape(-1, stream.size).astype(float)
            following = values[1:] * ~ended
            for step, cut, reached in capped:
                following[step, cut] = value(reached)[:, 0]
            gains = advantages(
                rewards / self._spread(summed), values[:-1], following, ended, options.discount, options.trace
            )
            columns = seen, actions, log_chances(outputs, log_std, actions)[0], gains, gains + values[:-1]
            batch = Batch(*(column.reshape(-1, *column.shape[2:]) for column in columns))
            *self._learnt, found = self._update(*self._learnt, batch, rate, rng)
            figures.append(found)
        means = {name: float(np.mean([each[name] for each in figures])) for name in list(found)[:-1]}
        return means | (shaping.figures() if shaping else {})

    def recommend(self) -> Array:
        return np.append(self._params[: len(self.parameters)], self._learnt[0][0].flat())

    def finished(self, params: Array, run: Callable[[list[Proposal]], Sequence[Episode]], rng: Rng) -> Array:
        if not isinstance(self.policy, Corrected):
            return params
        count = len(self.parameters)
        return fitted(self.problem, np.append(self._params[:count], params[count:]), run, rng)

    def state(self) -> Arrays:
        from robotrl.learn.neural.modules import arrays_of

        return arrays_of(self._learnt) | {"sums": self._sums}

    def restore(self, state: Arrays) -> None:
        from robotrl.learn.neural.modules import restored

        self._learnt, self._sums = restored(self._begun(np.random.default_rng(0)), state), state["sums"]

    def _acting(self) -> tuple[Callable[[Any], Any], Callable[[Any], Any], Any]:
        """The actor and the critic in NumPy, and the logarithms of the actions' spreads."""
        actor, critic, log_std = self._learnt[0]
        act = self._actor.bound(actor.flat())
        return (
            lambda observations: act(self._sensed(observations)),
            self._critic.bound(critic.flat()),
            None if log_std is None else np.asarray(log_std),
        )

    def _sensed(self, observations: Any) -> Any:
        """Without what only the critic sees."""
        return observations[:, : math.prod(self._actor.shape)]

    def _spread(self, returns: Array) -> float:
        if not self.options.scale_rewards:
            return 1.0
        self._sums = self._sums + np.array([returns.size, returns.sum(), (returns**2).sum()])
        mean, square = self._sums[1:] / self._sums[0]
        return float(np.sqrt(max(square - mean**2, 1e-4 * square))) or 1.0

    def _begun(self, rng: Rng) -> Any:
        from robotrl.learn.neural.modules import Module, zeroed

        log_std = np.full(self._actor.outputs, np.log(self.options.noise), np.float32)
        weights = (
            Module.drawn(self._actor, rng, 2**0.5, 0.01),
            Module.drawn(self._critic, rng, 2**0.5),
            None if self.policy.discrete else log_std,
        )
        return [weights, zeroed(self._update.optimiser, weights)]

    @cached_property
    def _update(self) -> Any:
        from robotrl.learn.neural.actor_critic import ClippedUpdate, Heads

        return ClippedUpdate(
            lambda own, seen: Heads(own[0](self._sensed(seen)), own[1](seen)[:, 0], own[2]), self.options
        )
