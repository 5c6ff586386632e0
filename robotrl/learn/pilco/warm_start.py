"""A first guess at a controller, from which descent finds the goal.

From random parameters it seldom does: the saturating cost is flat far from the goal, and whirling through the goal
is a local optimum. So this finds one path to the goal in the model's mean, by the cross-entropy method; steadies it
with linear-quadratic feedback; and fits the controller to what that feedback does on sampled dynamics.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares, lsq_linear

from robotrl.learn.pilco.costs import Bump, Cost
from robotrl.learn.pilco.inference import Inference
from robotrl.learn.pilco.particles import Draws
from robotrl.learn.pilco.sparse import informative
from robotrl.policies.feedback import squash
from robotrl.types import Array, Rng

_PATHS, _ELITE, _GENERATIONS = 150, 15, 18
_LONGEST = 0.6  # of the horizon
_DELAY_COST = 2.0  # for arriving a whole horizon later
_COMMAND_COST, _STATE_COST = 20.0, 1.0  # beside 1 for a miss of one width
_PROBE = 0.15  # the spread over which the model is made linear
_PARTICLES, _JOSTLE = 40, 0.06
_SETTLING_STEPS = 8
_ON_COURSE = 1.0
_RIDGE = 0.01


class WarmStart:
    def __init__(self, inference: Inference, goal: Bump, limits: Sequence[Cost], rng: Rng) -> None:
        self._inference, self._dynamics, self._limits, self._rng = inference, inference.dynamics, limits, rng
        features = inference.dynamics.features

        def miss(state: Array) -> Array:
            return np.concatenate([goal.rows @ features.of(state) - goal.at, 0.01 * state[features.plain]])

        self._turns = np.array([signal.angle for signal in features.signals])
        found = min(
            (least_squares(miss, angle * self._turns) for angle in (-2.0, 0.0, 2.0)), key=lambda fit: fit.cost
        )
        self._there, self._rest = found.x, found.x[-inference.dynamics.commands :]
        slopes: Array = np.asarray(found.jac)
        self._misses = slopes.T @ slopes

    def guess(self, near: Array | None = None) -> Array:
        """Each call gives another. `near` is a controller whose path to stay close to, since the data are there."""
        # How tightly to hold the goal is left to chance too: the planner will judge.
        self._weights = self._misses * np.exp(self._rng.uniform(0, 2)) + _STATE_COST * np.eye(
            len(self._there)
        )
        self._to_go, linear = self._weights, self._linear(self._there, self._rest)
        for _ in range(self._inference.horizon):
            holding, self._to_go = self._riccati(linear, self._to_go)
        state, states, commands = self._path(near)
        for _ in range(_SETTLING_STEPS):
            states.append(state)
            commands.append(np.clip(self._rest - holding @ self._apart(state, self._there), -1, 1))
            state = self._dynamics.likeliest(state[None], commands[-1][None])[0]
        plan, to_go = [(self._there, self._rest, holding)] * _SETTLING_STEPS * 2, self._to_go
        for state, command in zip(states[::-1], commands[::-1], strict=True):
            gain, to_go = self._riccati(self._linear(state, command), to_go)
            plan.insert(0, (state, command, gain))
        # The second pass teaches the controller in the states that its own errors lead to.
        first = self._followed(plan, None)
        second = self._followed(plan, self._fitted(*first))
        return self._fitted(*map(np.vstack, zip(first, second, strict=True)))

    def _apart(self, states: Array, other: Array) -> Array:
        return np.where(self._turns, (states - other + np.pi) % (2 * np.pi) - np.pi, states - other)

    def _linear(self, state: Array, command: Array) -> list[Array]:
        nudges = self._rng.normal(0, _PROBE, (60, len(state) + len(command)))
        following = self._dynamics.likeliest(*np.hsplit(np.append(state, command) + nudges, [len(state)]))
        slopes = np.linalg.lstsq(np.column_stack([nudges, np.ones(len(nudges))]), following)[0][:-1]
        return np.hsplit(slopes.T, [len(state)])

    def _riccati(self, linear: list[Array], to_go: Array) -> tuple[Array, Array]:
        a, b = linear
        curvature = _COMMAND_COST * np.eye(b.shape[1]) + b.T @ to_go @ b
        gain = np.asarray(np.linalg.lstsq(curvature, b.T @ to_go @ a)[0], float)
        closed = a - b @ gain
        return gain, self._weights + _COMMAND_COST * gain.T @ gain + closed.T @ to_go @ closed

    def _commands(self, params: Array) -> Array:
        """(steps, 1, commands): what a controller does in the model's mean."""
        law, state, given = self._inference.policy.law(params), self._inference.start[None], []
        for _ in range(self._inference.horizon):
            given.append(law.command(self._dynamics.features.of(state)))
            state = self._dynamics.likeliest(state, given[-1])
        return np.array(given)

    def _path(self, near: Array | None) -> tuple[Array, list[Array], list[Array]]:
        """Its last state; then each state before that, and the command there."""
        inference, dynamics, rng = self._inference, self._dynamics, self._rng
        shape = (max(round(_LONGEST * inference.horizon), 1), _PATHS, dynamics.commands)
        elite = (
            rng.normal(0, 0.7, shape)
            if near is None
            else rng.normal(self._commands(near)[: shape[0]], 0.12, shape)
        )
        # Feedback needs commands to spare, but a weak motor has none.
        most, thrift = rng.uniform(0.6, 1.15), rng.uniform(1, 8)
        most = min(max(most, abs(elite.mean(axis=1)).max() - 0.1), 1.0, abs(inference.reach).max())
        for _ in range(_GENERATIONS):
            # Noise that lasts a few steps finds the slow pumping that white noise would not.
            noise = rng.standard_normal((shape[0] + 2, *shape[1:]))
            noise = (noise[2:] + 1.5 * noise[1:-1] + noise[:-2]) / 2
            commands = np.clip(
                elite.mean(axis=1, keepdims=True) + (1.2 * elite.std(axis=1, keepdims=True) + 0.02) * noise,
                -most,
                most,
            )
            commands[:, :3] = np.clip(elite[:, :3], -most, most)
            path = [np.tile(inference.start, (_PATHS, 1))]
            for command in commands:
                path.append(dynamics.likeliest(path[-1], command))
            states = np.array(path)
            miss, features = self._apart(states[1:], self._there), dynamics.features.of(states[1:])
            running = (_DELAY_COST + thrift * (commands**2).sum(axis=2)) / inference.horizon
            for limit in self._limits:
                running += limit.sampled(features)[0]
            costs = np.log1p(abs(np.vecdot(miss @ self._to_go, miss)) / _COMMAND_COST) + running.cumsum(
                axis=0
            )
            order = costs.min(axis=0).argsort()
            elite = commands[:, order[:_ELITE]]
        arrival = costs[:, order[0]].argmin() + 1
        return states[arrival, order[0]], list(states[:arrival, order[0]]), list(elite[:arrival, 0])

    def _followed(self, plan: list[tuple[Array, Array, Array]], student: Array | None) -> tuple[Array, Array]:
        """The features that the feedback met while on course, and its commands there."""
        inference, dynamics, rng = self._inference, self._dynamics, self._rng
        draws, seen, given = Draws(dynamics, _PARTICLES, rng), [], []
        states = rng.normal(inference.start, 1.2 * inference.spread, (_PARTICLES, len(inference.start)))
        for state, command, gain in plan:
            # A particle that is lost teaches nothing, so it is put back beside the path.
            lost = np.linalg.norm(self._apart(states, state), axis=1) > _ON_COURSE
            states[lost] = rng.normal(state, _JOSTLE, (lost.sum(), len(state)))
            seen.append(dynamics.features.of(states))
            given.append(np.clip(command - self._apart(states, state) @ gain.T, -1, 1))
            wanted = given[-1] if student is None else inference.policy.law(student).command(seen[-1])
            sent = np.clip(rng.normal(wanted, _JOSTLE), -1, 1)
            outputs = rng.normal(draws(dynamics.inputs(seen[-1], sent))[0].T, np.sqrt(dynamics.noise))
            states = dynamics.following(states, sent, outputs)
        return np.vstack(seen), np.vstack(given)

    def _fitted(self, features: Array, commands: Array) -> Array:
        policy = self._inference.policy
        params = policy.parameters.start.copy()
        law, drives = policy.law(params), np.linspace(-1.2, 1.2, 101)
        if policy.bases:
            law.sharpness[:] = np.maximum(law.sharpness, 0.7 * self._dynamics.delayed)
            some = self._rng.permutation(features)[: 6 * policy.bases]
            law.centres[: len(some)] = some[informative(some * law.sharpness, policy.bases)]
        inputs = law.inputs(features)
        ridged = np.vstack([inputs, np.sqrt(_RIDGE) * np.eye(inputs.shape[1])])
        rotation, triangle = np.linalg.qr(ridged)
        for where, command in zip(policy.linear_part(), commands.T, strict=True):
            wanted = np.interp(command, squash(drives), drives) @ rotation[: len(command)]
            bounds = policy.parameters.low[where], policy.parameters.high[where]
            params[where] = lsq_linear(triangle, wanted, bounds).x
        return params
