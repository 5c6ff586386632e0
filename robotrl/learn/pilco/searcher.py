"""One random trial; then, after each trial, fit the dynamics and improve the controller in them."""

from collections import deque
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from robotrl.episode import Episode, Proposal, Trace
from robotrl.errors import InputError
from robotrl.learn.base import Problem, Searcher
from robotrl.learn.pilco.dynamics import Dynamics, Steps
from robotrl.learn.pilco.moments import MomentMatching
from robotrl.learn.pilco.objectives import goal_bump, limit_costs
from robotrl.learn.pilco.particles import Particles
from robotrl.learn.pilco.planner import Planner
from robotrl.options import Options
from robotrl.policies.feedback import SquashedLinear
from robotrl.types import Array, Json, Rng

PLAN_VERSION = 1
MAX_SIGNALS = 12
_MAX_HORIZON = 60
_REMEMBERED_STEPS = 5000
_FEWEST_STEPS = 10  # trials stay random until there are this many
_RANDOM = 0.55  # before the squash, which spreads it about evenly over the commands
_SEARCHING, _LOST_COST = 0.25, 0.8
_CENTRING = 0.3
_START_SPREAD = 0.1  # the least to plan for, in typical units


class PilcoOptions(Options):
    inference: Literal["particles", "moment-matching"] = "particles"
    points: Annotated[int, Field(ge=10, le=500)] = 200
    effort: Annotated[float, Field(gt=0, le=100)] = 1.0


class Pilco(Searcher):
    Options = PilcoOptions
    keeps_traces = True
    needs_step_rewards = True
    policies = ("rbf", "squashed-linear")

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        assert isinstance(problem.policy, SquashedLinear)
        self._policy = policy = problem.policy
        if problem.spec.model.command.discrete:
            raise InputError(
                "pilco needs continuous actions; for choices use `sarsa` or `q-learning`", "search.method"
            )
        if len(signals := policy.view.signals) > MAX_SIGNALS:
            raise InputError(
                f"pilco models at most {MAX_SIGNALS} signals, and this has {len(signals)}; use `bayes`",
                "search.method",
            )
        self._goal = goal_bump(problem.goal, policy.features) if problem.goal else None
        self._limits = (
            limit_costs(problem.envelope, problem.spec.model, policy.features) if problem.envelope else []
        )
        self._steps: deque[Array] = deque(maxlen=_REMEMBERED_STEPS)  # each is before, after and the reward
        self._starts: list[Array] = []
        self._params, self._plans, self._explore = (
            self.parameters.start,
            0,
            _RANDOM * (not policy.options.start),
        )

    def ask(self, rng: Rng) -> list[Proposal]:
        self._rng = rng
        return [
            Proposal(
                self._params if self._plans or not self._explore else self._centring(), explore=self._explore
            )
        ]

    def tell(self, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            if episode.trace:
                self._remember(episode.trace)
        if len(self._steps) >= _FEWEST_STEPS:
            self._plans += 1
            plan = self.problem.desk.kept(f"plan {self._plans}", PLAN_VERSION, self._plan)
            self._params, self._explore = np.array(plan["params"]), _SEARCHING * plan["noisy"]

    def recommend(self) -> Array:
        return self._params

    def _centring(self) -> Array:
        """A weak spring and damper on each joint that has ends, so that random efforts do not run it into one."""
        params, model, names = (
            self.parameters.start.copy(),
            self.problem.spec.model,
            self._policy.features.names,
        )
        for gains, joint in zip(self._policy.law(params).gains, model.joints, strict=False):
            if model.command.sets_torque and joint.range_rad:
                gains[np.isin(names, [f"{joint.name}_position", f"{joint.name}_velocity"])] = -_CENTRING
        return np.asarray(np.clip(params, self.parameters.low, self.parameters.high))

    def _remember(self, trace: Trace) -> None:
        policy, hold = self._policy, self._policy.hold
        count = len(trace.applied) // hold
        applied = trace.applied[: count * hold].reshape(count, hold, len(policy.half))
        # A position is where the limiter had got to by the end of the decision.
        commands = applied[:, -1] if self.problem.spec.model.command.sets_pose else applied.mean(axis=1)
        signals = policy.view.read(trace.held()[0], trace.observations[: count * hold + 1 : hold])
        states = policy.features.scaled(np.hstack([signals, np.vstack([policy.resting, commands])]))
        rewards = trace.rewards[: count * hold].reshape(count, hold).sum(axis=1)
        rows = np.column_stack([states[:-1], states[1:], rewards])
        # A step with a missed reading is dropped, and so is one that ran late.
        on_time = (
            abs(np.diff(trace.times[: count * hold + 1 : hold]) / (hold * self.problem.spec.period_s) - 1)
            < 0.25
        )
        self._steps.extend(rows[np.isfinite(rows).all(axis=1) & on_time])
        if len(whole := states[np.isfinite(states).all(axis=1)]):
            first = whole[0].copy()
            first[policy.features.angles] = np.angle(np.exp(1j * first[policy.features.angles]))
            self._starts.append(first)

    def _plan(self) -> Json:
        problem, policy, rows = self.problem, self._policy, np.array(self._steps)
        features, commands, step_s = policy.features, len(policy.half), policy.hold * problem.spec.period_s
        before, after = np.hsplit(rows[:, :-1], 2)
        spread = np.maximum(np.std(self._starts, axis=0), _START_SPREAD)
        spread[-commands:] = 0.0
        stride = np.full(commands, np.inf)
        if problem.envelope and problem.spec.model.command.sets_pose:
            stride = problem.envelope.speed_rad_s * step_s / policy.half
        reach = (np.array(list(policy.spec.commands.values())).T - policy.middle) / policy.half
        kind = Particles if self.options.inference == "particles" else MomentMatching
        horizon, label = min(max(problem.steps // policy.hold, 1), _MAX_HORIZON), f"plan {self._plans}"
        problem.desk.thinking(label, 0.0)
        # The matrices are small, and threads would only wait for each other.
        with threadpool_limits(1):
            steps = Steps(before, after, None if self._goal else rows[:, -1])
            dynamics = Dynamics(features, commands, step_s, steps, self.options.points)
            inference = kind(policy, dynamics, np.mean(self._starts, axis=0), spread, horizon, stride, reach)
            planner = Planner(
                inference,
                self._goal,
                self._limits,
                self._rng,
                lambda share: problem.desk.thinking(label, share),
            )
            params = planner.improve(self._params, self.options.effort)
            cost, scaled = planner.forecast(params)
        bands = features.centre + features.scale * scaled
        forecast = {
            signal.name: {"unit": signal.unit, "band": bands[..., index].round(4).tolist()}
            for index, signal in enumerate(policy.view.signals)
        }
        return {
            "params": params.tolist(),
            "cost": cost,
            # A controller that is not expected to get there would only repeat what the model knows.
            "noisy": cost is None or cost > _LOST_COST,
            "delayed": dynamics.delayed,
            "step_s": step_s,
            "forecast": forecast,
        }
