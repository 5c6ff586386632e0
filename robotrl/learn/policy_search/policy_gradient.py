"""REINFORCE (Williams 1992) and the natural actor-critic (Peters and Schaal 2008).

Both add noise to the commands, and use ψₜ = ∇log π(aₜ | history). The noise is smoothed for the servos' sake,
so π is the density of each step's innovation, and the policy's Jacobian is whitened by the same filter.

- REINFORCE follows g = Σ ψₜ·(return to go − baseline).
- The actor-critic fits those advantages by w·ψₜ. That w is g in the Fisher metric, and it follows w.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from robotrl.episode import Episode, Proposal, Trace, step_rewards
from robotrl.learn.base import MAX_BATCH, Problem, Searcher, Step
from robotrl.options import Options
from robotrl.policies.exploration import whitened
from robotrl.robot.state import State
from robotrl.types import Array, Rng

_NUDGE = 1e-4
_MAX_BASELINE_INPUTS = 8
_LEAST_SCALE = 0.02
_EXTERNAL_UNITS = 5.0  # ranges of an action: nothing in an external environment can be hurt


class GradientOptions(Options):
    noise: Annotated[float, Field(gt=0, le=1)] = 0.05  # rad, or a share of the stall torque
    smooth_s: NonNegativeFloat = 0.08
    rate: Step = 0.1
    batch: Annotated[int, Field(ge=2, le=MAX_BATCH)] = 10


class Reinforce(Searcher):
    Options = GradientOptions
    keeps_traces = True

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        model = problem.spec.model
        unit = float(model.figure("stall_torque_nm").min()) if model.command.sets_torque else 1.0
        if not model.joints:
            unit = _EXTERNAL_UNITS * min(high - low for low, high in problem.spec.commands.values())
        self._noise_std: float = options.noise * unit
        self._scale, self._last = 1.0, np.zeros_like(self.centre)

    def ask(self, rng: Rng) -> list[Proposal]:
        return [Proposal(self.recommend(), self._noise_std, self.options.smooth_s)] * self.options.batch

    def tell(self, episodes: Sequence[Episode]) -> None:
        # A trial that its screening stopped has no steps to learn from.
        if len(episodes := [episode for episode in episodes if episode.trace]) < 2:
            return
        up = self.direction(*self.critique(episodes))
        up[(self.centre <= 0) & (up < 0) | (self.centre >= 1) & (up > 0)] = 0
        if not (length := np.linalg.norm(up)) > 0:
            return
        # The step grows while successive directions agree, and shrinks once they are noise.
        agreement = float(up @ self._last / length)
        self._scale = float(np.clip(self._scale * np.exp(0.3 * (agreement - 0.15)), _LEAST_SCALE, 1.0))
        self._last = up / length
        self.centre = np.clip(self.centre + self.options.rate * self._scale * self._last, 0, 1)

    def direction(self, scores: Array, advantages: Array) -> Array:
        return np.asarray(advantages @ scores)

    def critique(self, episodes: Sequence[Episode]) -> tuple[Array, Array]:
        """ψ and the advantage of every step of these episodes."""
        traces = [episode.trace for episode in episodes if episode.trace]
        rewards = step_rewards(episodes, self.problem.steps, self.problem.least_reward)
        to_go = np.cumsum(rewards[:, ::-1], axis=1)[:, ::-1]
        scores = np.vstack(self._scores(traces))
        # The baseline is each step's mean return, and then whatever the state explains of the rest.
        taken = np.arange(self.problem.steps) < np.array([len(trace.applied) for trace in traces])[:, None]
        advantages = (to_go - to_go.mean(axis=0))[taken]
        features = self._features(traces)
        features = (features - features.mean(axis=0))[taken]
        if features.size:
            advantages -= features @ np.linalg.lstsq(features, advantages, rcond=1e-6)[0]
        return scores, advantages

    def _scores(self, traces: list[Trace]) -> list[Array]:
        policy, period_s, smooth_s = self.problem.policy, self.problem.spec.period_s, self.options.smooth_s
        nudges = np.where(self.centre > 0.5, -_NUDGE, _NUDGE)
        points = [self.centre, *(self.centre + np.diag(nudges))]
        acts = [policy.controller(self.parameters.from_cube(point)).act for point in points]
        scores = []
        for trace in traces:
            states = [
                State(t, row, trace.layout) for t, row in zip(trace.times, trace.held()[:-1], strict=False)
            ]
            commands = np.array(
                [[act(n * period_s, state) for act in acts] for n, state in enumerate(states)]
            )
            commands = commands.reshape(len(states), len(acts), trace.noise.shape[1])
            jacobian = (commands[:, 1:] - commands[:, :1]) / nudges[:, None]
            slopes, innovations = (
                whitened(x / self._noise_std, smooth_s, period_s) for x in (jacobian, trace.noise)
            )
            scores.append(np.einsum("tpj,tj->tp", slopes, innovations))
        return scores

    def _features(self, traces: list[Trace]) -> Array:
        """(episodes, steps, features): the policy's inputs and their products, if they are few."""
        layout, steps = self.problem.spec.layout, self.problem.steps
        columns = [
            n
            for channel in sorted(self.problem.policy.needs)
            for n in range(layout.size)[layout.slices[channel]]
        ]
        columns = columns if len(columns) <= _MAX_BASELINE_INPUTS else []
        inputs = np.zeros((len(traces), steps, len(columns)))
        for rows, trace in zip(inputs, traces, strict=True):
            rows[: len(trace.applied)] = trace.held()[:-1, columns]
        first, second = np.triu_indices(len(columns))
        return np.concatenate([inputs, inputs[..., first] * inputs[..., second]], axis=2)


class NaturalActorCritic(Reinforce):
    def direction(self, scores: Array, advantages: Array) -> Array:
        fisher = scores.T @ scores
        # The ridge keeps it from leaping along directions that the noise barely probed.
        ridge = (1e-3 * np.trace(fisher) / len(fisher) + 1e-300) * np.eye(len(fisher))
        return np.linalg.solve(fisher + ridge, advantages @ scores)
