"""Deep Q-learning: replay, a target network and double Q, on returns of a few steps.

In an external environment it learns online. On a robot it learns between trials, from the moves that the journal
keeps, so it can run on a port.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.episode import Episode, Proposal
from robotrl.errors import InputError
from robotrl.learn.base import Problem
from robotrl.learn.neural.base import MAX_BYTES, Arrays, Checks, Count, OnlineLearner, OnlineOptions, Share
from robotrl.learn.neural.replay import Replay
from robotrl.learn.values.moves import Moves, moves_of
from robotrl.policies.neural.base import Actor
from robotrl.policies.neural.q_network import QNetwork
from robotrl.rollout.streams import Stream
from robotrl.types import Array, Rng

if TYPE_CHECKING:
    from robotrl.learn.neural.double_q import DoubleQ


class DqnOptions(OnlineOptions):
    check_trials: Checks = 10  # the greedy policy wavers from round to round
    rate: PositiveFloat = 1e-3
    anneal: bool = True  # the rate falls evenly to zero over the run
    discount: Share = 0.99
    lookahead: Annotated[int, Field(ge=1, le=100)] = 3  # steps of reward before it bootstraps
    double: bool = True
    batch: Count = 64
    buffer: Annotated[int, Field(ge=2, le=10**9)] = 100_000  # steps
    warm_up: Annotated[int, Field(ge=0)] = 1000  # random steps before the first update
    horizon: Count = 64  # steps of each environment between blocks of updates
    updates: Count = 16  # in a block
    target_every: Count = 64  # updates between copies of the target, made between blocks
    blocks: Annotated[int, Field(ge=1, le=10_000)] = 100  # after each trial of a robot
    epsilon: Share = 1.0
    final_epsilon: Share = 0.05
    exploring: Annotated[float, Field(gt=0, le=1)] = 0.2  # the share of the run over which ε falls
    huber: PositiveFloat = 1.0  # an error beyond this pulls no harder, so a rare large loss is underrated
    max_gradient: PositiveFloat = 10.0
    clip_rewards: bool = False  # to ±1, for learning only


class Dqn(OnlineLearner):
    Options = DqnOptions
    keeps_traces = True
    policies = ("network", "q-network")

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        policy = problem.policy
        assert isinstance(policy, Actor | QNetwork)
        self.policy, self.online = policy, isinstance(policy, Actor)
        if isinstance(policy, Actor) and not policy.discrete:
            raise InputError(
                "dqn chooses among moves, and these commands are continuous; use q-network", "policy.name"
            )
        self._network = network = policy.networks["policy"]
        size = math.prod(network.shape) * (1 if network.pixel_scale < 1 else 4)
        held = min(options.buffer, options.steps + options.envs * (options.horizon + options.rounds))
        for key, count in (("buffer", held), ("batch", 8 * options.updates * options.batch)):
            if count * (size + 20) > MAX_BYTES:
                raise InputError(
                    f"this would take {count * size / 1e9:.1f} GB of memory; lower it", f"search.{key}"
                )
        self._replay = Replay(held, options.envs if self.online else 1)
        self._q: DoubleQ | None = None
        self._since_copy, self._told = 0, 0
        self._moves: list[Moves] = []

    def learn(self, stream: Stream, until: int, rng: Rng) -> dict[str, float]:
        options, replay, choices, q = self.options, self._replay, self._network.outputs, self._begun(rng)
        observations, losses, allowed = stream.reset(rng), [], np.ones((stream.size, choices), bool)
        shape = options.horizon, stream.size
        while stream.steps < until:
            values, done = self._network.bound(q.online.flat()), stream.steps / options.steps
            epsilon = self._epsilon(done) if stream.steps >= options.warm_up else 1.0
            for random, other in zip(
                rng.random(shape) < epsilon, rng.integers(choices, size=shape), strict=True
            ):
                actions = other if random.all() else np.where(random, other, values(observations).argmax(1))
                after, rewards, terminal, ended, _ = stream.step(actions)
                rewards = np.clip(rewards, -1, 1) if options.clip_rewards else rewards
                discounts = options.discount * ~terminal
                replay.add(observations, allowed, actions, rewards, discounts, terminal | ~ended)
                observations = after
            if stream.steps >= options.warm_up and replay.added > 1:
                losses.append(self._block(done, rng))
        replay.add(observations, allowed, 0, 0.0, 0.0, False)
        return {"loss": float(np.mean(losses))} if losses else {}

    def ask(self, rng: Rng) -> list[Proposal]:
        self._rng = rng
        return [Proposal(self.recommend(), explore=self._epsilon(self._told / self.problem.trials))]

    def tell(self, episodes: Sequence[Episode]) -> None:
        policy, options = self.policy, self.options
        assert isinstance(policy, QNetwork)
        done, self._told = self._told / self.problem.trials, self._told + len(episodes)
        self._moves += [part for e in episodes for part in moves_of(e, policy.choices, options.discount)[:1]]
        if not self._moves:
            return
        # A robot's rewards are small, and their size is known only now. So the record is written afresh.
        rewards = np.concatenate([moves.reward for moves in self._moves])
        typical = float(np.sqrt(np.mean(rewards**2))) or 1.0
        horizon = min(1 / max(1 - options.discount, 1e-12), self.problem.steps / policy.choices.tick)
        worst = min(rewards.min() / typical, 0.0) * horizon - 1  # a safety stop is worse than going on
        self._replay = replay = Replay(min(options.buffer, len(rewards) + len(self._moves)), 1)
        for moves in self._moves:
            states = np.vstack([moves.before, moves.after[-1:]])
            seen, allowed = policy.inputs.of(states)[:, None], policy.choices.allowed(states)[:, None]
            paid = moves.reward / typical + worst * moves.stopped
            for row in zip(seen, allowed, moves.choice, paid, moves.discount, strict=False):
                replay.add(*row, True)
            replay.add(seen[-1], allowed[-1], 0, 0.0, 0.0, False)
        self._begun(self._rng)
        if not np.isfinite([self._block(done, self._rng) for _ in range(options.blocks)]).all():
            raise InputError(f"the weights diverged after trial {self._told}; lower this", "search.rate")

    def recommend(self) -> Array:
        return self.policy.with_weights(self._q.online.flat()) if self._q else self.parameters.start

    def state(self) -> Arrays:
        from robotrl.learn.neural.modules import arrays_of

        assert self._q
        learnt = arrays_of((self._q.online, self._q.target, self._q.moments))
        return learnt | self._replay.state() | {"since_copy": np.array(self._since_copy)}

    def restore(self, state: Arrays) -> None:
        from robotrl.learn.neural.modules import restored

        q = self._begun(np.random.default_rng(0))
        q.online, q.target, q.moments = restored((q.online, q.target, q.moments), state)
        self._replay.restore(state)
        self._since_copy = int(state["since_copy"])

    def _epsilon(self, done: float) -> float:
        options = self.options
        return float(np.interp(done, (0, options.exploring), (options.epsilon, options.final_epsilon)))

    def _block(self, done: float, rng: Rng) -> float:
        options, q = self.options, self._begun(rng)
        if self._since_copy >= options.target_every:
            q.target, self._since_copy = q.online, 0
        self._since_copy += options.updates
        samples = self._replay.sample((options.updates, options.batch), options.lookahead, rng)
        return q.update(samples, options.rate * (1 - options.anneal * done))

    def _begun(self, rng: Rng) -> "DoubleQ":
        if not self._q:
            from robotrl.learn.neural.double_q import DoubleQ

            self._q = DoubleQ(self._network, self.options, rng)
        return self._q
