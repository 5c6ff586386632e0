"""Lagrange's equations with unknown coefficients, fitted to the steps. They say what happens in poses not yet seen.

    d/dt(M(q)·v) − ∂/∂q(vᵀ·M(q)·v / 2) + ∂V/∂q + viscous·v + coulomb·sign(v) = effort

M and V are Fourier series in the joints' angles. No mass, length or friction comes from the robot's description:
only which joints turn, and which are driven. Integrated over a step, the equations are linear in the coefficients,
which gives a first fit and shows which terms are needed.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.optimize import least_squares

from robotrl.learn.pilco.dynamics import Steps
from robotrl.robot.observation import Features
from robotrl.types import Array, Rng

_MOST_JOINTS = 3
_SIGNIFICANT = 3.5  # standard errors
_SLIPPING = 0.05  # the speed by which Coulomb friction has set in, in typical units
_SUBSTEP_S = 0.035
_MOST_FITTED = 300
_MOST_ERROR = 0.25  # as a share of the changes in speed
_IMAGINED, _FASTEST = 1200, 2.2


@dataclass(frozen=True)
class Terms:
    """Term t adds cos(waves[t]·q + phases[t]) times its part to M and to V; or it is a friction, or a delay."""

    waves: Array  # (terms, joints)
    phases: Array
    mass: Array  # (terms, joints, joints)
    potential: Array
    viscous: Array  # (terms, joints), like the next two
    coulomb: Array
    late: Array  # the share of the step for which the last command still acts

    @classmethod
    def of(cls, turning: list[bool], driven: int) -> "Terms":
        size = len(turning)
        eye, zero = np.eye(size), np.zeros(size)
        waves = [
            w for w in itertools.product(*((-1, 0, 1) if t else (0,) for t in turning)) if w > (0,) * size
        ]
        series = [(wave, phase) for wave in waves for phase in (0.0, -np.pi / 2)]
        plain = {"waves": zero, "phases": 0.0, "mass": 0 * eye, "potential": 0.0} | dict.fromkeys(
            ("viscous", "coulomb", "late"), zero
        )
        terms: list[dict[str, Any]] = [{"mass": np.diag(row)} for row in eye]
        for (i, j), (wave, phase) in itertools.product(
            zip(*np.triu_indices(size), strict=True), [(zero, 0.0), *series]
        ):
            if i != j or any(wave):
                pair = np.outer(eye[i], eye[j])
                terms.append({"waves": wave, "phases": phase, "mass": np.maximum(pair, pair.T)})
        terms += [{"waves": wave, "phases": phase, "potential": 1.0} for wave, phase in series]
        terms += [{name: row} for name in ("viscous", "coulomb") for row in eye]
        terms += [{"late": row} for row in eye[:driven]]
        return cls(
            **{
                name: np.array([term.get(name, usual) for term in terms], float)
                for name, usual in plain.items()
            }
        )

    def only(self, kept: list[int]) -> "Terms":
        return Terms(*(part[kept] for part in vars(self).values()))

    def at(self, q: Array, v: Array, slipping: Array) -> tuple[Array, Array, Array]:
        """For each term: its cosine; its momentum; and the force by which that falls. The last two are by joint."""
        angles = q @ self.waves.T + self.phases
        cosines, moving = np.cos(angles), np.tensordot(v, self.mass, (-1, -1))
        energy = self.potential - np.vecdot(moving, v[..., None, :]) / 2
        force = (
            -(np.sin(angles) * energy)[..., None] * self.waves
            + self.viscous * v[..., None, :]
            + self.coulomb * np.tanh(v / slipping)[..., None, :]
        )
        return cosines, cosines[..., None] * moving, force


class Mechanism:
    """For a robot under effort commands, of which the policy sees every joint's position and speed."""

    def __init__(self, features: Features, commands: int, step_s: float) -> None:
        self._features, self._commands, self._step_s = features, commands, step_s
        names = [signal.name for signal in features.signals]
        self._v = [n for n, signal in enumerate(features.signals) if signal.rate_of in names]
        self._q = [names.index(features.signals[n].rate_of or "") for n in self._v]
        self._slipping = _SLIPPING * features.scale[self._v]

    def imagined(self, steps: Steps, rng: Rng) -> Steps | None:
        """Steps from all over the state space. None if the robot is not such a mechanism, or does not move like one."""
        features, joints = self._features, len(self._v)
        if not 0 < joints <= _MOST_JOINTS or 2 * joints + self._commands != len(features.signals):
            return None
        recent = replace(steps, before=steps.before[-_MOST_FITTED:], after=steps.after[-_MOST_FITTED:])
        spans = np.where([signal.angle for signal in features.signals], np.pi, 1.0)
        before = rng.uniform(-spans, spans, (_IMAGINED, len(spans)))
        # Half are slow, since balance needs the most accuracy.
        before[:, self._v] *= rng.choice([_FASTEST / 3, _FASTEST], (_IMAGINED, 1))
        commands = rng.uniform(-1, 1, (_IMAGINED, self._commands))
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                terms, coefficients, error = self._refined(*self._first_fit(recent), recent)
                if error > _MOST_ERROR:
                    return None
                q = self._physical(before)[0]
                np.linalg.cholesky(
                    np.tensordot(terms.at(q, q, self._slipping)[0] * coefficients, terms.mass, 1)
                )
                return Steps(before, self._following(terms, coefficients, before, commands), None)
        except (np.linalg.LinAlgError, FloatingPointError):
            return None  # the masses that fit are not positive

    def covered(self, steps: Steps) -> Steps:
        """Those within the speeds that are imagined. A whirl beyond them would pass for an error of the prior."""
        slow = abs(steps.before[:, self._v]).max(axis=1) < _FASTEST
        return Steps(steps.before[slow], steps.after[slow], None)

    def _physical(self, states: Array) -> tuple[Array, Array, Array]:
        """Positions, speeds, and the command as an effort on each joint."""
        values = self._features.centre + self._features.scale * states
        efforts = np.zeros((*states.shape[:-1], len(self._v)))
        efforts[..., : self._commands] = values[..., -self._commands :]
        return values[..., self._q], values[..., self._v], efforts

    def _first_fit(self, steps: Steps) -> tuple[Terms, Array]:
        """Least squares on the impulses, dropping the least significant term until all that remain are needed."""
        (q0, v0, last), (q1, v1, effort), step_s = (
            *map(self._physical, (steps.before, steps.after)),
            self._step_s,
        )
        terms = Terms.of([not self._features.signals[n].idle for n in self._q], self._commands)
        path = CubicHermiteSpline([0, step_s], [q0, q1], [v0, v1])
        nodes, weights = np.polynomial.legendre.leggauss(3)
        times = step_s * (nodes + 1) / 2
        impulses = (
            terms.at(q1, v1, self._slipping)[1]
            - terms.at(q0, v0, self._slipping)[1]
            + step_s * np.tensordot(weights / 2, terms.at(path(times), path(times, 1), self._slipping)[2], 1)
            + step_s * terms.late * (effort - last)[:, None]
        )
        # Times a typical speed, a force's impulse and a torque's are both energies.
        typical = self._features.scale[self._v]
        rows, wanted = np.vstack(list((impulses * typical).mT)), (step_s * effort * typical).ravel()
        kept, joints, sizes = list(range(rows.shape[1])), len(typical), np.linalg.norm(rows, axis=0) + 1e-12
        while True:
            some = (rows / sizes)[:, kept]
            covariance = np.linalg.inv(some.T @ some + 1e-9 * np.eye(len(kept)))
            found = covariance @ some.T @ wanted
            variance = np.sum((some @ found - wanted) ** 2) / max(len(wanted) - len(kept), 1)
            # Each joint keeps its own inertia.
            significance = (abs(found) / np.sqrt(variance * np.diag(covariance)))[joints:]
            if significance.min(initial=np.inf) > _SIGNIFICANT:
                return terms.only(kept), found / sizes[kept]
            del kept[joints + significance.argmin()]

    def _refined(self, terms: Terms, first: Array, steps: Steps) -> tuple[Terms, Array, float]:
        """By the speeds that it predicts, which the sensors' noise biases less. The last is the error left."""
        changes = (steps.after - steps.before)[:, self._v].std(axis=0)

        def errors(shares: Array) -> Array:
            following = self._following(
                terms, shares * first, steps.before, steps.after[:, -self._commands :]
            )
            return np.ravel((following - steps.after)[:, self._v] / changes)

        found = least_squares(errors, np.ones(len(first)), ftol=1e-3, max_nfev=8)
        return terms, found.x * first, float(np.sqrt(np.mean(found.fun**2)))

    def _following(self, terms: Terms, coefficients: Array, states: Array, commands: Array) -> Array:
        """By Runge-Kutta on positions and momenta."""
        after = np.hstack([states[:, : -self._commands], commands])
        (q, v, last), effort = self._physical(states), self._physical(after)[2]
        effort -= coefficients @ terms.late * (effort - last)

        def rates(both: Array) -> Array:
            mass = np.tensordot(np.cos(both[0] @ terms.waves.T + terms.phases) * coefficients, terms.mass, 1)
            speeds = np.linalg.solve(mass, both[1, ..., None])[..., 0]
            return np.array([speeds, effort - coefficients @ terms.at(both[0], speeds, self._slipping)[2]])

        count = int(np.ceil(self._step_s / _SUBSTEP_S))
        both, h = np.array([q, coefficients @ terms.at(q, v, self._slipping)[1]]), self._step_s / count
        for _ in range(count):
            k1 = rates(both)
            k2 = rates(both + h / 2 * k1)
            k3 = rates(both + h / 2 * k2)
            both = both + h / 6 * (k1 + 2 * k2 + 2 * k3 + rates(both + h * k3))
        for places, values in ((self._q, both[0]), (self._v, rates(both)[0])):
            after[:, places] = (values - self._features.centre[places]) / self._features.scale[places]
        return after
