"""Each round tries the network, fits dynamics to the trials, improves controllers in them, and teaches the network.

Every trial is a condition of its own, such as a place of the socket, and its controller is told that place. The
controller begins as the network, linearised, and may leave it only by a bound on the KL divergence. So what it does
stays close to what the network can learn, and to where the dynamics were fitted.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from robotrl.episode import Episode, Proposal, Trace
from robotrl.errors import InputError
from robotrl.learn.base import MAX_BATCH, Problem
from robotrl.learn.guided.costs import expanded
from robotrl.learn.guided.dynamics import fit_dynamics
from robotrl.learn.guided.lqr import Gaussian, LinearGaussian, divergence, forward, improve, linearised, times
from robotrl.learn.neural.base import NeuralLearner
from robotrl.options import Options
from robotrl.policies.neural.visuomotor import Visuomotor
from robotrl.types import Array, Json, Pixels, Rng

if TYPE_CHECKING:
    from robotrl.learn.guided.student import Student

FIGURES_VERSION = 1
_MOST_DECISIONS = 100
_REMEMBERED, _FOR_THE_PRIOR, _FOR_EACH_STEP = 1000, 60, 30  # the newest trials
_CONDITIONS = 64  # that teach in one round: the newest, and earlier ones at random
_SAMPLES = 8  # states for each step of a controller
_FEWEST_STEPS = 30
_LAST_NOISE = 0.25  # as a share of the first round's
_SPREAD_RAD = (
    0.03  # added to the states that are taught, so that the network learns the controllers' feedback
)


class GuidedOptions(Options):
    batch: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 10
    kl: Annotated[float, Field(gt=0, le=100)] = 2.0  # nats for each decision
    noise: Annotated[float, Field(ge=0.01, le=1)] = 0.15  # in the first round, as a share of the top speed
    updates: Annotated[int, Field(ge=1, le=10_000)] = 150  # of the whole network, in each round


class _Trial(NamedTuple):
    transitions: Array  # a row for each decision: state, action and next state. NaN if it is not known
    hidden: Array  # the task's signals besides the joints
    frames: Pixels


class Guided(NeuralLearner):
    Options = GuidedOptions
    libraries = (*NeuralLearner.libraries, "sklearn")
    keeps_traces = True
    policies = ("visuomotor",)

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        assert isinstance(problem.policy, Visuomotor)
        self._policy = policy = problem.policy
        self._joints = [f"{name}_position" for name in policy.spec.model.names]
        view = policy.spec.view
        self._hidden = {
            n: s for n, s in enumerate(view.signals if view else ()) if s.name not in self._joints
        }
        if not (problem.goal and view and self._hidden):
            raise InputError(
                "guided needs a task with a goal that the camera shows, such as `insert`, and no task.reward",
                "search.method",
            )
        self._goal, self._view, self._steps = problem.goal, view, problem.steps // policy.hold
        if not 2 <= self._steps <= _MOST_DECISIONS:
            raise InputError(
                f"guided plans for 2 to {_MOST_DECISIONS} decisions, and a trial has {self._steps}; change this, "
                "or policy.decide_hz",
                "task.duration_s",
            )
        self._centre, self._scale = np.array([(s.centre, s.scale) for s in self._hidden.values()]).T
        self._trials, self._told, self._params = list[_Trial](), 0, self.parameters.start

    def ask(self, rng: Rng) -> list[Proposal]:
        self._rng = rng
        return [Proposal(self._params, explore=self._noise)] * self.options.batch

    def tell(self, episodes: Sequence[Episode]) -> None:
        new = [trial for each in episodes if each.trace and (trial := self._trial(each.trace))]
        self._trials = [*self._trials, *new][-_REMEMBERED:]
        transitions = np.array([trial.transitions for trial in self._trials[-_FOR_THE_PRIOR:]])
        if new and np.isfinite(transitions).all(axis=2).sum() >= _FEWEST_STEPS:
            # The matrices are small, and threads would only wait for each other.
            with threadpool_limits(1):
                figures = {"trials": self._told + len(episodes)} | self._iterate(transitions, new)
            self.problem.desk.kept(f"lesson {figures['trials']}", FIGURES_VERSION, lambda: figures)
        self._told += len(episodes)

    def recommend(self) -> Array:
        return self._params

    @property
    def _noise(self) -> float:
        return float(self.options.noise * _LAST_NOISE ** (self._told / self.problem.trials))

    @cached_property
    def _student(self) -> "Student":
        from robotrl.learn.guided.student import Student  # JAX is an extra, and slow to import

        return Student(self._policy, len(self._hidden), self._rng)

    def _trial(self, trace: Trace) -> _Trial | None:
        policy, signals = self._policy, self._view.read(trace.observations[0], trace.observations)
        hidden = signals[:, list(self._hidden)]
        if not (trace.frames and len(hidden := hidden[np.isfinite(hidden).all(axis=1)])):
            return None
        goals = np.vstack([policy.start, trace.applied])[:: policy.hold]
        states = np.hstack([trace["position"][:: policy.hold], goals])
        actions = np.diff(goals, axis=0) / (policy.hold * policy.stride_rad)
        transitions = np.full((self._steps, 5 * len(self._joints)), np.nan)
        transitions[: len(actions)] = np.hstack([states[:-1], actions, states[1:]])
        return _Trial(transitions, np.median(hidden, axis=0), np.array(list(trace.frames.values())))

    def _iterate(self, transitions: Array, new: list[_Trial]) -> Json:
        from robotrl.learn.guided.student import Lesson

        rng, policy, student, count = self._rng, self._policy, self._student, len(self._joints)
        show = partial(self.problem.desk.thinking, "Teaching the network")
        show(0.0)
        earlier = rng.permutation(len(self._trials) - len(new))[: max(_CONDITIONS - len(new), 0)]
        trials = new + [self._trials[each] for each in earlier]
        hidden = np.array([trial.hidden for trial in trials])
        frames = [rng.choice(trial.frames) for trial in trials]
        unseen = (self._centre + self._scale * student.look(frames)[1] - hidden)[: len(new)]

        dynamics = fit_dynamics(transitions, 2 * count, _FOR_EACH_STEP, int(rng.integers(2**31)))
        # A joint and its goal move together.
        spread = _SPREAD_RAD**2 * np.kron([[1.0, 1.0], [1.0, 1.0]], np.eye(count)) + 1e-5 * np.eye(2 * count)
        start = Gaussian(np.tile(policy.start, (len(trials), 2)), spread)
        network, visited = linearised(student.actor(frames), dynamics, start.mean, self._noise)
        cost = expanded(self._miss(hidden), visited)
        controllers = improve(dynamics, cost, network, start, self.options.kl * self._steps)
        reached = forward(dynamics, controllers, start)

        states, actions, precisions = _sampled(controllers, reached.mean, reached.covariance + spread, rng)
        scaled = (hidden - self._centre) / self._scale
        lesson = Lesson([trial.frames for trial in trials], scaled, policy.side(states), actions, precisions)
        student.learn(lesson, self.options.updates, self._told / self.problem.trials, rng, show)
        show(1.0)
        self._params = policy.with_weights(student.weights())
        return {
            "kl": float(divergence(controllers, network, reached).max()) / self._steps,
            "place_error_m": float(np.median(np.linalg.norm(unseen, axis=1))),
        }

    def _miss(self, hidden: Array) -> Callable[[Array], Array]:
        """From joint angles (conditions, steps, joints) to the goal's miss, in its widths."""

        def miss(angles: Array) -> Array:
            columns = [*angles.reshape(-1, angles.shape[-1]).T, *hidden.repeat(angles.shape[1], axis=0).T]
            names = [*self._joints, *(signal.name for signal in self._hidden.values())]
            misses = self._goal.miss(dict(zip(names, columns, strict=True)))
            return np.reshape(misses / self._goal.width, (*angles.shape[:2], -1))

        return miss


def _sampled(controllers: LinearGaussian, means: Array, covariances: Array, rng: Rng) -> list[Array]:
    """States about each step's mean, with the controller's action and precision there: (conditions, samples, …)."""
    draws = rng.standard_normal((_SAMPLES, *means.shape))
    variances, axes = np.linalg.eigh(covariances)
    states = means + times(np.asarray(axes, float), np.sqrt(np.maximum(variances, 0.0)) * draws)
    actions = np.clip(times(controllers.K, states) + controllers.k, -1.0, 1.0)
    precisions = controllers.precision / controllers.precision.diagonal(axis1=-1, axis2=-2).mean()
    parts = states, actions, np.broadcast_to(precisions, (_SAMPLES, *precisions.shape))
    return [np.concatenate(list(part), axis=1) for part in parts]
