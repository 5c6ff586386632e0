"""One random trial; then, after each trial, fit the dynamics and improve the controller in them."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from robotrl.episode import Ending, Episode, Proposal, Trace
from robotrl.errors import InputError
from robotrl.learn.base import Problem, Searcher
from robotrl.learn.pilco.dynamics import Dynamics, Steps
from robotrl.learn.pilco.gait import GaitTrials
from robotrl.learn.pilco.inference import Inference
from robotrl.learn.pilco.mechanism import Mechanism
from robotrl.learn.pilco.moments import MomentMatching
from robotrl.learn.pilco.objectives import familiar_costs, goal_bump, limit_costs
from robotrl.learn.pilco.particles import Particles
from robotrl.learn.pilco.planner import Planner
from robotrl.learn.pilco.rhythm import gentle_wave, rhythm
from robotrl.options import Options
from robotrl.policies.base import RAMP_S
from robotrl.policies.feedback import SquashedLinear
from robotrl.robot.state import Layout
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
_WIDE_START = (
    0.25  # so that the rare bad start reaches the goal too. One Gaussian cannot follow so wide a spread
)


class PilcoOptions(Options):
    inference: Literal["particles", "moment-matching"] = "particles"
    points: Annotated[int, Field(ge=10, le=500)] = 100
    prior: Literal["mechanism", "none"] = "mechanism"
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
        if (signals := len(policy.view.signals) + policy.timed) > MAX_SIGNALS:
            raise InputError(
                f"pilco models at most {MAX_SIGNALS} signals, and this has {signals}; use `bayes`",
                "search.method",
            )
        self._goal = goal_bump(problem.goal, policy.features) if problem.goal else None
        self._limits = (
            limit_costs(problem.envelope, problem.spec.model, policy.features) if problem.envelope else []
        )
        self._steps: deque[Array] = deque(maxlen=_REMEMBERED_STEPS)  # each is before, after and the rewards
        self._starts: list[Array] = []
        self._stops: list[Array] = []
        self._succeeded, self._sampled = False, options.inference == "particles"
        self._gait = GaitTrials(problem, policy) if policy.timed and not self._goal else None
        self._params, self._plans, self._explore = (
            self.parameters.start,
            0,
            _RANDOM * (not policy.options.start),
        )

    def ask(self, rng: Rng) -> list[Proposal]:
        self._rng = rng
        params = self._params
        if self._explore and not self._plans:
            params = gentle_wave(self._policy, rng) if self._gait else self._centring()
        if self._gait:
            return [self._gait.proposal(params, self._explore > 0)]
        return [Proposal(params, explore=self._explore)]

    def tell(self, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            if episode.trace:
                self._remember(episode, episode.trace)
            if self._gait:
                self._gait.tell(episode)
            self._succeeded = bool(episode.success)
        if len(self._steps) >= _FEWEST_STEPS:
            self._plans += 1
            plan = self.problem.desk.kept(f"plan {self._plans}", PLAN_VERSION, self._plan)
            self._params, self._explore = np.array(plan["params"]), _SEARCHING * plan["noisy"]

    def recommend(self) -> Array:
        return self._params if not self._gait or self._gait.best is None else self._gait.best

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

    def _remember(self, episode: Episode, trace: Trace) -> None:
        policy, hold = self._policy, self._policy.hold
        count = len(trace.applied) // hold
        applied = trace.applied[: count * hold].reshape(count, hold, len(policy.half))
        # A position is where the limiter had got to by the end of the decision.
        commands = applied[:, -1] if self.problem.spec.model.command.sets_pose else applied.mean(axis=1)
        trace = _laid_out(trace, policy.spec.layout)
        signals = policy.view.read(trace.held()[0], trace.observations[: count * hold + 1 : hold])
        phase = policy.phase(policy.step_s * np.arange(count + 1.0))
        states = policy.features.scaled(np.hstack([signals, phase, np.vstack([policy.resting, commands])]))
        rewards = trace.rewards[: count * hold].reshape(count, hold).sum(axis=1)
        if self._gait:
            rewards = self._gait.learnt(episode, trace, rewards)
        rows = np.column_stack([states[:-1], states[1:], rewards])
        # A step with a missed reading is dropped, and so is one that ran late.
        on_time = abs(np.diff(trace.times[: count * hold + 1 : hold]) / policy.step_s - 1) < 0.25
        self._steps.extend(rows[np.isfinite(rows).all(axis=1) & on_time])
        if len(whole := states[np.isfinite(states).all(axis=1)]):
            first = whole[0].copy()
            first[policy.features.angles] = np.angle(np.exp(1j * first[policy.features.angles]))
            self._starts.append(first)
            if episode.ending is Ending.STOPPED:
                self._stops.append(whole[-1])

    def _dynamics(self, steps: Steps) -> tuple[Dynamics, str]:
        """And the prior that they have."""
        policy, command, prior = self._policy, self.problem.spec.model.command, None
        sizes = policy.features, len(policy.half), policy.step_s
        if self.options.prior == "mechanism" and self._sampled and self._goal and command.sets_torque:
            mechanism = Mechanism(*sizes)
            if prior := mechanism.imagined(steps, self._rng):
                steps = mechanism.covered(steps)
        dynamics = Dynamics(*sizes, steps, self.options.points, prior, command.sets_pose)
        return dynamics, self.options.prior if prior else "none"

    def _inference(self, dynamics: Dynamics) -> Inference:
        problem, policy = self.problem, self._policy
        least = _WIDE_START if self._sampled and self._goal else _START_SPREAD
        spread = np.maximum(np.std(self._starts, axis=0), least)
        spread[-dynamics.commands :] = 0.0
        stride = np.full(dynamics.commands, np.inf)
        if problem.envelope and problem.spec.model.command.sets_pose:
            stride = problem.envelope.speed_rad_s * policy.step_s / policy.half
        reach = (np.array(list(policy.spec.commands.values())).T - policy.middle) / policy.half
        horizon = min(problem.steps // policy.hold, _MAX_HORIZON)
        if self._gait:  # one cycle at its full stride
            horizon = min(round((RAMP_S + policy.options.cycle_s) / policy.step_s) - 1, horizon)
        kind = Particles if self._sampled else MomentMatching
        return kind(policy, dynamics, np.mean(self._starts, axis=0), spread, max(horizon, 1), stride, reach)

    def _plan(self) -> Json:
        policy, features, gait, effort = self._policy, self._policy.features, self._gait, self.options.effort
        before, after, rewards = np.hsplit(np.array(self._steps), np.array([1, 2]) * len(features.signals))
        limits = self._limits + (familiar_costs(features, after, self._stops) if gait else [])
        show = partial(self.problem.desk.thinking, f"plan {self._plans}")
        show(0.0)
        # The matrices are small, and threads would only wait for each other.
        with threadpool_limits(1):
            dynamics, prior = self._dynamics(Steps(before, after, None if self._goal else rewards))
            inference = self._inference(dynamics)
            planner = Planner(inference, self._goal, limits, self._rng, show)
            if gait and gait.searching:
                params = rhythm(inference, limits, effort, self._rng)
                show(1.0)
            else:
                params = planner.improve(self.recommend(), effort, self._succeeded or bool(gait))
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
            "noisy": gait.noisy if gait else cost is None or cost > _LOST_COST,
            "delayed": dynamics.delayed,
            "prior": prior,
            "step_s": policy.step_s,
            "forecast": forecast,
        }


def _laid_out(trace: Trace, layout: Layout) -> Trace:
    """The policy reads columns, and a stored trial may have had other channels than the robot has now."""
    values = np.full((len(trace.times), layout.size), np.nan)
    for channel in layout.sizes.keys() & trace.layout.sizes.keys():
        values[:, layout.slices[channel]] = trace[channel]
    return replace(trace, layout=layout, observations=values)
