"""The walk task on made-up motion with a known speed, and the policies' geometry."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

from helpers import experiment, trial
from robotrl import MeasurementFailed, Trace
from robotrl.policies.base import ramp
from robotrl.robot.legs import find_legs
from robotrl.robot.state import State
from robotrl.tasks.walk import Walk

MADE = experiment("quadruped-gait")
T = np.arange(201) * 0.02


def motion(forward, joints, pitch=0.0, heading=0.0):
    layout = MADE.spec.layout
    zeros = np.zeros((200, 12))
    trace = Trace(layout, T, np.zeros((201, layout.size)), zeros, zeros, zeros, np.zeros(200))
    trace["location"][:] = np.outer(forward, [np.cos(heading), np.sin(heading)])
    trace["heading"][:] = heading
    trace["position"][:] = joints[:, None]
    trace["tilt"][:, 1] = pitch
    return trace


def first(trace, seconds):
    rows = round(seconds / 0.02) + 1
    return replace(trace, times=T[:rows], observations=trace.observations[:rows])


def speed(trace, seconds=4):
    return Walk(MADE.spec, Walk.Options(duration_s=seconds)).outcome(trace, {}).score


@pytest.mark.parametrize("period", [0.31, 0.6, 0.93, 1.37])
@pytest.mark.parametrize("true", [0.0, 0.3, -0.1])
def test_rocking_adds_nothing_to_the_speed(period, true):
    wave = np.sin(2 * np.pi * T / period)
    assert speed(motion(true * T + 0.04 * wave, 0.3 * wave, heading=2.5)) == pytest.approx(true, abs=0.004)


@pytest.mark.parametrize(("seconds", "period"), [(4, 1.46), (4, 2.0), (2, 0.9), (2, 1.0), (2, 1.2)])
@pytest.mark.parametrize("true", [0.0, 0.02, -0.3])
def test_one_cycle_gives_the_speed_even_if_it_begins_in_the_ramp(seconds, period, true):
    share = np.array([ramp(time_s) for time_s in T])
    wave, strided = share * np.sin(2 * np.pi * T / period + 1), cumulative_trapezoid(share, T, initial=0)
    trace = motion(true * strided + 0.04 * wave, 0.3 * wave)
    assert speed(first(trace, seconds), seconds) == pytest.approx(true, rel=0.02, abs=0.001)


def test_the_crawler_scores_a_short_trial_nearly_as_a_long_one():
    brief = experiment("crawler", {"task.duration_s": 2})
    short = np.mean([trial(brief, seed).score for seed in range(5)])
    long = trial(experiment("crawler", {"task.duration_s": 6})).score
    assert 0.85 * long < short < 1.05 * long


@pytest.mark.parametrize("shape", [T / 2, (T / 2) ** 2, np.sin(T), np.minimum(T, 0.9), np.sin(2 * T)])
def test_leaning_gains_nothing_in_a_short_trial(shape):
    assert speed(first(motion(0.075 * shape, 0.5 * shape), 2), 2) == 0
    assert speed(first(motion(0.075 * shape, 0 * T, pitch=0.5 * shape), 2), 2) == 0


def test_leaning_or_toppling_forward_is_not_walking():
    lean = 0.5 * (T / 4) ** 2
    assert speed(motion(0.15 * lean, lean)) == 0
    assert speed(motion(0.15 * lean, 0 * T, pitch=lean)) == 0


def test_a_lunge_during_the_ramp_does_not_count():
    assert speed(motion(0.3 * np.minimum(T, 1), 0 * T)) == pytest.approx(0)


@pytest.mark.parametrize("wrong", [slice(120, 123), slice(170, None), slice(0, 1)])
def test_impossible_jumps_cannot_make_a_winner(wrong):
    trace = motion(0.1 * T, np.sin(10 * T))
    trace["location"][wrong, 0] += 0.5
    assert speed(trace) == pytest.approx(0.1, abs=0.01)


def test_the_part_that_was_seen_is_scored_unless_it_is_too_short():
    trace = motion(0.4 * T, 0.3 * np.sin(4 * np.pi * T))
    trace["location"][120:] = np.nan
    assert speed(trace) == pytest.approx(0.4, abs=0.005)
    assert MADE.task.rewards(trace).sum() == pytest.approx(0.4 * T[119] / 3.5)
    trace["location"][60:] = np.nan
    with pytest.raises(MeasurementFailed):
        speed(trace)


def test_a_part_of_one_cycle_is_not_scored():
    trace = motion(0.02 * T, 0.3 * np.sin(np.pi * T))
    with pytest.raises(MeasurementFailed, match="less than a cycle"):
        speed(first(trace, 1.9))


def test_feet_follow_half_ellipses_with_diagonals_in_phase():
    parameters = MADE.policy.parameters
    given = {
        "period_s": 0.64,
        "ground_share": 0.5,
        "stride_m": 0.08,
        "front_lift_m": 0.02,
        "rear_lift_m": 0.02,
    }
    act = MADE.policy.controller(np.array(list((parameters.named(parameters.start) | given).values()))).act
    roll, hip, knee = np.array([act(1.28 + 0.01 * k, None) for k in range(64)]).reshape(64, 4, 3).T
    # The closed form for two equal segments.
    x = -0.09 * (np.sin(hip) + np.sin(hip + knee))
    z = -0.09 * (np.cos(hip) + np.cos(hip + knee)) * np.cos(roll)
    x, z = x - x[0, 16], z + 0.144
    assert x[0, :33] == pytest.approx(np.linspace(0.04, -0.04, 33), abs=2e-4)
    assert z[0, :33] == pytest.approx(0, abs=2e-4)
    assert (x[0, 32:] / 0.04) ** 2 + (z[0, 32:] / 0.02) ** 2 == pytest.approx(1, abs=0.02)
    assert x[3] == pytest.approx(x[0], abs=2e-4)
    assert x[1] == pytest.approx(np.roll(x[0], 32), abs=2e-4)


def test_the_leg_jacobian_matches_finite_differences():
    leg, pose = find_legs(MADE.model.body)[2], np.array([[0.3, 0.7, -1.1]])
    slopes = (leg.locate(pose + 1e-6 * np.eye(3))[0] - leg.locate(pose)[0]) / 1e-6
    assert leg.locate(pose)[1][0] == pytest.approx(slopes.T, abs=1e-6)


def test_linear_feedback_is_bias_plus_gains_times_readings():
    made = experiment("crawler", {"policy.name": "linear", "policy.inputs": ["position", "tilt"]})
    chosen = {"elbow_bias": 0.1, "elbow_from_shoulder_position": 0.5, "shoulder_from_pitch": -2.0}
    state = State(0.0, np.zeros(made.spec.layout.size), made.spec.layout)
    state["position"][:], state["tilt"][1] = made.model.home + np.array([0.2, 0]), 0.05
    params = np.array([chosen.get(name, 0.0) for name in made.policy.parameters.names])
    assert made.policy.controller(params).act(0.0, state) - made.model.home == pytest.approx([-0.1, 0.2])
    assert trial(made).score == pytest.approx(0, abs=0.002)
