"""Fit a drivable gait's claims to what it does: its envelope to the servos, and its trims to its velocity."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from robotrl.episode import Ending, Episode, Proposal, Scenario
from robotrl.learn.driving.objective import achieved, asked, followed
from robotrl.policies.drivable.policy import Drivable
from robotrl.policies.drivable.start import AXES
from robotrl.policies.drivable.stride import FEATURES, GAINS, TRIMS, features
from robotrl.robot.steering import CommandEnvelope
from robotrl.robot.terrain import Pushes, Terrain
from robotrl.types import Array, Rng, vec3

LEVEL, CALM = Terrain(), Pushes(speed_m_s=0)
_SIGMAS = 1.75  # above the mean, for 95 robots in 100 and a little for the sample's own error
_MOST_CUT = 0.7
_LOST = 0.55  # a trial that keeps less of its command has lost its footing, and more stride would not help
_RIDGE = 0.2  # a correction is as small as so many trials with no error would make it
_OUTLIER = 0.1  # of the envelope: a larger error counts as one of this size
_LINEAR = (
    {"forward": 0, "backward": 1},
    {"left": 2},
    {"turn": 3},
)  # by axis: the features that gains stand for


def way(command: Array) -> int:
    """Which of an envelope's four speeds a command at a corner tests."""
    axis = int(abs(command).argmax())
    return axis + int(axis > 0 or command[0] < 0)


def settled_s(policy: Drivable, params: Array, gait: str) -> float:
    """Time to settle, and then more than one cycle."""
    named = policy.parameters.named(params)
    rates_hz = [value for name, value in named.items() if re.match(f"{gait}.*_hz", name)]
    cycles = 2.3 if len(policy.strides.arms) > 2 else 4.0  # a biped settles, or falls, slowly
    return round(0.2 + cycles / min(rates_hz), 1)


def corner_commands(envelope: CommandEnvelope, count: int) -> list[Array]:
    """Each of the four speeds gets as many."""
    corners = envelope.corners()
    return list(itertools.islice(itertools.cycle([*corners[:2], *corners]), count))


def level_trials(policy: Drivable, params: Array, corners: int, mixed: int, rng: Rng) -> list[Proposal]:
    """For `calibrated`: so many at the corners, and then with mixed commands. None of them crawls."""
    envelope, seconds = policy.envelope(params), 1.2 * settled_s(policy, params, "trot")
    trotting, stuck = params.copy(), policy.parameters.names.index("stuck_m")
    trotting[stuck] = policy.parameters.high[stuck]
    return [
        Proposal(trotting, scenario=Scenario(n, vec3(own), seconds, LEVEL, CALM))
        for n, own in enumerate([*corner_commands(envelope, corners), *envelope.drawn(mixed, rng)])
    ]


def calibrated(
    policy: Drivable,
    params: Array,
    corners: Sequence[Episode],
    mixed: Sequence[Episode],
    allowed_ratio: float,
    power: float = 2.5,
) -> Array:
    """From trials of `params` on many robots. Without `mixed` commands, only the envelope is fitted.

    A speed is cut by this `power` of its excess of current. Most of that bears the weight, so it is well over 1.
    """
    envelope, changed, cuts = policy.envelope(params), params.copy(), np.ones(4)
    for number, gain in enumerate(map(policy.parameters.names.index, GAINS)):
        own = [episode for episode in corners if way(asked(episode)) == number]
        done = [e for e in own if e.ending is Ending.FINISHED and followed(e, envelope) > _LOST]
        if len(done) < 4:
            cuts[number] = _MOST_CUT if len(own) > len(done) else 1.0
            continue
        # The feet go as before, and the gait claims only what comes of it.
        kept = min(float(np.mean([followed(episode, envelope) for episode in done])), 1.0)
        changed[[number, gain]] *= kept, 1 / kept
        ratios = np.array([episode.measures["stride_current_ratio"] for episode in done])
        cut = (allowed_ratio / (ratios.mean() + _SIGMAS * ratios.std(ddof=1))) ** power
        # A biped falls about as often at any speed.
        safer = (len(done) / len(own)) ** (3 if len(policy.strides.arms) > 2 else 1)
        cuts[number] = np.clip(min(cut, safer), _MOST_CUT, 1.0)
    if mixed:
        changed = _trimmed(policy, changed, [*corners, *mixed])
    return np.clip(scaled(policy, changed, cuts), policy.parameters.low, policy.parameters.high)


def _trimmed(policy: Drivable, params: Array, episodes: Sequence[Episode]) -> Array:
    """One Newton step. Errors are regressed on commands, since noise in the velocity would bias the reverse."""
    done = [episode for episode in episodes if episode.ending is Ending.FINISHED]
    if not done:
        return params
    shares = policy.envelope(done[0].proposal.params).shares(np.array([asked(episode) for episode in done]))
    envelope, gains = policy.envelope(params), policy.gait(np.tile(params, (len(done), 1))).gains
    claimed, got = envelope.commands(shares), np.array([achieved(episode) for episode in done])
    weights = _OUTLIER / np.maximum(abs(envelope.errors(claimed, got)).max(axis=1), _OUTLIER)
    signs = np.where(claimed < 0, -1.0, 1.0)
    short = (claimed - got) * signs * gains.commands(signs)
    table, changed, index = features(shares), params.copy(), policy.parameters.names.index
    for axis, names, linear, error in zip(AXES, TRIMS, _LINEAR, short.T, strict=True):
        if axis != "vy" or policy.steps_sideways:
            own = table[:, [FEATURES.index(name) for name in (*names, *linear)]]
            step = np.linalg.solve(
                own.T * weights @ own + _RIDGE * np.eye(own.shape[1]), own.T * weights @ error
            )
            changed[[index(f"trim_{axis}_{name}") for name in names]] += step[: len(names)]
            changed[[index(GAINS[n]) for n in linear.values()]] += (
                step[len(names) :] / params[[*linear.values()]]
            )
    return changed


def scaled(policy: Drivable, params: Array, cuts: Array) -> Array:
    """Another envelope. Trims go by shares of it, so they change for each command to keep its own."""
    forward, backward, left, turn = cuts
    scales = abs(features(np.array([(forward, left, turn), (-backward, left, turn)])))
    scales = scales.sum(axis=0) / np.count_nonzero(scales, axis=0)
    changed = params.copy()
    changed[:4] *= cuts
    for axis, names in zip(AXES, TRIMS, strict=True):
        for name in names:
            changed[policy.parameters.names.index(f"trim_{axis}_{name}")] *= scales[FEATURES.index(name)]
    return changed
