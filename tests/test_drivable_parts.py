"""The drivable gait's parts, each against a closed form or another route to the same answer."""

import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import experiment
from robotrl.episode import Ending, Episode, Proposal, Scenario, Trace
from robotrl.learn.driving.calibration import calibrated
from robotrl.policies.drivable.senses import Gyro, heading_rate
from robotrl.robot.body import from_rpy
from robotrl.robot.legs import find_legs
from robotrl.robot.steering import CommandEnvelope
from robotrl.tasks.drive import MEASURES
from robotrl_sim.self_contact import SelfContact

ENVELOPE = CommandEnvelope(0.2, 0.1, 0.1, 0.8)
BODIES = pytest.mark.parametrize("name", ["quadruped-drive", "hexapod-drive", "biped-drive"])
made = cache(experiment)


@given(st.tuples(*[st.floats(-1e6, 1e6)] * 3))
def test_a_limited_command_keeps_its_direction_and_lies_within_the_envelope(command):
    command = np.array(command)
    vx, vy, yaw = limited = ENVELOPE.limited(command)
    assert (vx / 0.2 if vx > 0 else -vx / 0.1) + abs(vy) / 0.1 + abs(yaw) / 0.8 <= 1 + 1e-12
    assert np.linalg.norm(np.cross(limited, command)) <= 1e-9 * np.linalg.norm(command)
    assert ENVELOPE.limited(limited) == pytest.approx(limited)


def test_drawn_commands_span_the_envelope_and_spare_a_way_that_it_lacks():
    commands = ENVELOPE.drawn(600, np.random.default_rng(0))
    assert commands.min(axis=0) == pytest.approx([-0.1, -0.1, -0.8])
    assert commands.max(axis=0) == pytest.approx([0.2, 0.1, 0.8])
    planar = ENVELOPE._replace(sideways_m_s=0.0)
    assert not planar.drawn(50, np.random.default_rng(0))[:, 1].any()
    assert len(planar.corners()) == 4 and planar.limited(np.array([0.1, 0.5, 0.0])).tolist() == [0.1, 0, 0]


@BODIES
def test_the_feet_are_where_the_bodys_own_frames_put_them(name):
    model, kinematics = made(name).model, made(name).policy.kinematics
    pose = model.home + np.random.default_rng(1).uniform(-0.3, 0.3, len(model.home))
    frames, angles = model.body.frames(model.angles(pose)), kinematics.angles(pose[None])
    feet = [frames[leg.links[-1]][0] @ leg.foot + frames[leg.links[-1]][1] for leg in find_legs(model.body)]
    posed = kinematics.posed(angles)
    assert posed.feet[0] == pytest.approx(np.array(feet))
    for joint, nudge in enumerate(1e-6 * np.eye(angles.shape[-1])):
        slopes = (kinematics.posed(angles + nudge).feet - posed.feet) / 1e-6
        assert posed.jacobians[:, :, joint, :3] == pytest.approx(slopes, abs=1e-5)


@BODIES
def test_inverse_kinematics_reaches_a_near_target_and_keeps_a_sole_level(name):
    kinematics = made(name).policy.kinematics
    shift = np.array([0.015, 0.0, 0.01])
    assert kinematics.moved(shift[None])[0] == pytest.approx(shift + 0 * kinematics.feet, abs=2e-4)
    if kinematics.flat_feet:
        feet = (kinematics.feet + shift)[None]
        turns = kinematics.posed(kinematics.solved(feet, 0 * feet)).turns[0]
        assert turns == pytest.approx(np.array([np.eye(3)] * 2), abs=2e-3)


def test_no_target_turns_a_thigh_into_the_trunk():
    own = made("quadruped-drive")
    kinematics, contact = own.policy.kinematics, SelfContact(own.model)
    feet = kinematics.feet + np.random.default_rng(2).uniform(-1, 1, (200, 1, 3)) * (0.08, 0.15, 0.05)
    poses = kinematics.poses(kinematics.solved(feet, 0 * feet))
    between_legs = {(a, b) for a in range(1, 13) for b in range(1, 13) if (a - 1) // 3 != (b - 1) // 3}
    assert max(contact.deepest_but(pose, between_legs) for pose in poses) < own.limits.overlap_m
    assert np.ptp(poses[:, 0]) > 0.5  # and the hips are not merely held still


@BODIES
def test_a_planted_foot_moves_as_the_ground_does_under_the_body(name):
    policy = made(name).policy
    shape = policy.gait(policy.parameters.start[None]).shape(np.ones((1, 1)))
    shape = shape._replace(sway_x_m=0.0, sway_y_m=0.0)
    speeds, shares = np.array([[0.05, 0.02, 0.2]]), np.array([[0.4, 0.3, 0.3]])
    phases = np.full((1, len(policy.strides.arms)), 0.5)
    before, after = (
        policy.strides.feet(shape, shares, speeds, phases - 1 + step, 1.0)[0][0] for step in (0, 1e-4)
    )
    velocity = (after - before) / 1e-4 * policy.strides.rate_hz(shape, shares)[0]
    ground = -(np.array([0.05, 0.02, 0]) + np.cross((0, 0, 0.2), before - before.mean(axis=0)))
    assert velocity == pytest.approx(ground, abs=0.006)  # it turns about the feet's middle at home


def test_a_trot_lifts_diagonal_legs_and_a_crawl_one_at_a_time():
    policy = made("quadruped-drive").policy
    gait, phase, shares = (
        policy.gait(policy.parameters.start[None]),
        np.arange(200)[:, None] / 200,
        np.eye(3)[:1],
    )
    for crawl, order in ((0.0, None), (1.0, [0, 3, 1, 2])):
        shape = gait.shape(np.full((1, 1), crawl))
        lifted = policy.strides.feet(
            shape, shares, 0 * shares, policy.strides.phases(shape, shares, phase), 1.0
        )[2]
        peaks = (lifted.argmax(axis=0) - lifted[:, 0].argmax()) % 200
        if order:  # front left, rear right, front right, rear left: the lateral sequence
            assert peaks.argsort().tolist() == order and (lifted > 0.7).sum(axis=1).max() == 1
        else:
            assert abs((peaks - [0, 100, 100, 0] + 100) % 200 - 100).max() < 12


def test_a_body_that_cones_without_turning_has_no_heading_rate():
    times = np.linspace(0, 1, 1001)
    turns = from_rpy(0.2 * np.sin(math.tau * times), 0.2 * np.cos(math.tau * times), 0 * times)
    spin = turns[:-1].mT @ np.diff(turns, axis=0) / 1e-3
    rates = (spin - spin.mT)[:, [2, 0, 1], [1, 2, 0]] / 2
    assert abs(rates[:, 2].mean()) > 0.1  # which would be 6° a second
    assert abs(heading_rate(rates, -(turns[:-1, 2] + turns[1:, 2]) / 2)).max() < 1e-3


def test_a_gyro_learns_its_bias_standing_but_not_while_a_hand_turns_the_robot():
    gyro, rng, still = Gyro(1, 0.02), np.random.default_rng(0), np.ones((1, 1), dtype=bool)
    steps = 0
    while not gyro.ready[0]:
        gyro.rates(rng.normal(0.02, 0.002, (1, 3)), still)
        steps += 1
    assert steps <= 50  # a quiet gyro needs only a moment
    for _ in range(100):
        gyro.rates(np.full((1, 3), 0.3), still)
    assert gyro.rates(np.full((1, 3), 0.02), ~still) == pytest.approx(0, abs=0.0015)


def test_the_task_measures_a_circle_as_a_steady_velocity_and_ignores_rocking():
    task = made("quadruped-drive").task
    layout, times = task.spec.layout, 0.02 * np.arange(task.steps + 1)
    rocking = np.sin(math.tau * 0.8 * times)
    trace = Trace(
        layout,
        times,
        np.zeros((len(times), layout.size)),
        *[np.outer(rocking[1:], np.ones(12))] * 3,
        times[1:],
    )
    place = (0.1 + 0.03j) / 0.5j * np.exp(0.5j * times) + 0.02 * rocking * np.exp(0.5j * times)
    trace["location"][:], trace["heading"][:, 0] = (
        np.column_stack([place.real, place.imag]),
        np.angle(np.exp(0.5j * times)),
    )
    trace["command"][:] = task.steer(Scenario(0, (0.12, 0.03, 0.5)), None)
    outcome = task.outcome(trace, {})
    assert [outcome.measures[name] for name in MEASURES] == pytest.approx([0.1, 0.03, 0.5], abs=1e-3)
    assert outcome.score == pytest.approx(math.hypot(0.12, 0.03, 0.5 * 0.18) - 0.02, abs=1e-3)


def on_paper(policy, params, commands, ratio=0.5):
    """Trials of a made-up robot that loses a fifth of its feet's forward speed, and drifts left as it turns."""
    gait = policy.gait(np.tile(params, (len(commands), 1)))
    got = gait.speeds(gait.envelope.shares(commands), 1.0) @ [[0.8, 0, 0], [0, 1, 0], [0, 0.01, 1]]
    return [
        Episode(
            Proposal(params, scenario=Scenario(0, tuple(command))),
            Ending.FINISHED,
            measures=dict(zip(MEASURES, velocity, strict=True)) | {"stride_current_ratio": ratio},
        )
        for command, velocity in zip(commands, got, strict=True)
    ]


def test_trims_take_up_a_known_slip():
    policy = made("quadruped-drive").policy
    params = policy.parameters.start
    commands = policy.envelope(params).drawn(80, np.random.default_rng(0))
    for _ in range(3):
        params = calibrated(policy, params, [], on_paper(policy, params, commands), 1.0)
    got = [[episode.measures[name] for name in MEASURES] for episode in on_paper(policy, params, commands)]
    assert abs(policy.envelope(params).errors(commands, np.array(got))).max() < 0.015


def test_the_envelope_claims_only_what_is_reached_within_the_current():
    policy = made("quadruped-drive").policy
    params = policy.parameters.start
    corners = np.repeat(policy.envelope(params).ways(), 4, axis=0)
    cool, hot = (
        calibrated(policy, params, on_paper(policy, params, corners, ratio), [], 1.0) for ratio in (0.9, 1.05)
    )
    assert cool[:4] / params[:4] == pytest.approx([0.8, 0.8, 1, 1])
    assert (hot[:4] < 0.9 * cool[:4]).all()


def test_a_smaller_envelope_leaves_each_commands_feet_as_they_were():
    policy = made("quadruped-drive").policy
    params = policy.parameters.start.copy()
    trims = [n for n, name in enumerate(policy.parameters.names) if name.startswith("trim_")]
    params[trims] = np.random.default_rng(0).uniform(-0.02, 0.02, len(trims))
    corners = np.repeat(policy.envelope(params).ways(), 4, axis=0)
    episodes = on_paper(policy, params, corners, 1.1)
    for episode, corner in zip(episodes, corners, strict=True):
        episode.measures.update(zip(MEASURES, corner, strict=True))
    slower = calibrated(policy, params, episodes, [], 1.0)
    assert (slower[:4] < 0.8 * params[:4]).all()
    commands = policy.envelope(slower).drawn(20, np.random.default_rng(1))
    before, after = (policy.gait(np.tile(each, (20, 1))) for each in (params, slower))
    feet = [gait.speeds(gait.envelope.shares(commands), np.ones(1)) for gait in (before, after)]
    assert feet[1] == pytest.approx(feet[0], abs=1e-9)


def test_robots_that_lose_their_footing_in_a_turn_cut_its_speed_and_spoil_no_other_way():
    policy = made("quadruped-drive").policy
    params, rng = policy.parameters.start, np.random.default_rng(0)
    envelope = policy.envelope(params)
    commands = np.concatenate([np.repeat(envelope.ways(), 10, axis=0), envelope.drawn(40, rng)])
    episodes = on_paper(policy, params, commands)
    sound = calibrated(policy, params, episodes[:40], episodes[40:], 1.0)
    for episode in episodes[30:34]:
        episode.measures.update(vx_m_s=-0.1, yaw_rad_s=0.05)
    spoilt = calibrated(policy, params, episodes[:40], episodes[40:], 1.0)
    assert spoilt[3] == pytest.approx(0.7 * sound[3], rel=0.02)
    assert spoilt[4:6] == pytest.approx(sound[4:6], rel=0.03)


def test_a_turn_that_was_taken_for_a_bias_is_unlearnt():
    gyro, still = Gyro(1, 0.02), np.ones((1, 1), dtype=bool)
    for reading in [0.2] * 30 + [0.01] * 200:
        gyro.rates(np.full((1, 3), reading), still)
    assert gyro.rates(np.full((1, 3), 0.01), ~still) == pytest.approx(0, abs=1e-3)
