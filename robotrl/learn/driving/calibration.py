"""Fit a drivable gait's claims to what it does: its envelope to the servos, and its trims to its velocity."""

from collections.abc import Sequence

import numpy as np

from robotrl.episode import Ending, Episode
from robotrl.learn.driving.objective import achieved, asked, followed
from robotrl.policies.drivable.policy import Drivable
from robotrl.policies.drivable.start import AXES
from robotrl.policies.drivable.stride import FEATURES, GAINS, TRIMS, features
from robotrl.types import Array

_SIGMAS = 1.75  # above the mean, for 95 robots in 100 and a little for the sample's own error
_MOST_CUT = 0.7
_RIDGE = 0.3  # trims are as small as so many trials at zero would make them
_LINEAR = (
    {"forward": 0, "backward": 1},
    {"left": 2},
    {"turn": 3},
)  # for each axis: the features that gains stand for


def way(command: Array) -> int:
    """Which of an envelope's four speeds a command at a corner tests."""
    axis = int(abs(command).argmax())
    return axis + int(axis > 0 or command[0] < 0)


def with_true_envelope(
    policy: Drivable, params: Array, episodes: Sequence[Episode], allowed_ratio: float
) -> Array:
    """From trials at the corners, on many robots. Each top speed is cut to what is reached, and until it is safe."""
    names, changed, envelope = policy.parameters.names, params.copy(), policy.envelope(params)
    for number, gain in enumerate(map(names.index, GAINS)):
        own = [episode for episode in episodes if way(asked(episode)) == number]
        done = [episode for episode in own if episode.ending is Ending.FINISHED]
        if len(done) < 4:
            changed[number] *= _MOST_CUT if len(own) > len(done) else 1.0
            continue
        ratios = np.array([episode.measures["stride_current_ratio"] for episode in done])
        kept = np.array([followed(episode, envelope) for episode in done])
        # The feet go as before, and the gait claims only what comes of it.
        changed[number] *= np.clip(kept.mean(), 0.2, 1.0)
        changed[gain] *= params[number] / changed[number]
        # Most of the current bears the weight, so speed must fall by far more than the excess.
        cut = (allowed_ratio / (ratios.mean() + _SIGMAS * ratios.std(ddof=1))) ** 2.5
        changed[number] *= np.clip(min(cut, (len(done) / len(own)) ** 3), _MOST_CUT, 1.0)
    return np.clip(changed, policy.parameters.low, policy.parameters.high)


def with_trims(policy: Drivable, params: Array, episodes: Sequence[Episode]) -> Array:
    """From trials all over the envelope, regress the feet's speeds on the velocity that they gave."""
    done = [episode for episode in episodes if episode.ending is Ending.FINISHED]
    if not done:
        return params
    tried = policy.gait(np.array([episode.proposal.params for episode in done]))
    feet = tried.speeds(tried.envelope.shares(np.array([asked(episode) for episode in done])), np.ones(1))
    gait, got = (
        policy.gait(np.tile(params, (len(done), 1))),
        np.array([achieved(episode) for episode in done]),
    )
    shares = gait.envelope.shares(got, beyond=True)
    errors, table, changed = feet - gait.speeds(shares, np.ones(1)), features(shares), params.copy()
    index = policy.parameters.names.index
    for axis, names, linear, error in zip(AXES, TRIMS, _LINEAR, errors.T, strict=True):
        if axis != "vy" or policy.steps_sideways:
            own = table[:, [FEATURES.index(name) for name in (*names, *linear)]]
            step = np.linalg.solve(own.T @ own + _RIDGE * np.eye(own.shape[1]), own.T @ error)
            step[len(names) :] /= params[list(linear.values())]
            changed[
                [
                    *(index(f"trim_{axis}_{name}") for name in names),
                    *(index(GAINS[n]) for n in linear.values()),
                ]
            ] += step
    return np.clip(changed, policy.parameters.low, policy.parameters.high)
