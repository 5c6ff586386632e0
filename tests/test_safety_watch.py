"""Each measured limit trips in time, and every way out stops the robot."""

import os
import signal

import numpy as np
import pytest

from helpers import FakeBackend, Script, experiment
from robotrl import Ending, Proposal
from robotrl.errors import RobotFault, SafetyStop
from robotrl.rollout.loop import RobotRollout
from robotrl.safety.robot import SafeRobot

MADE = experiment("quadruped-gait")
HOME, REST = MADE.model.home, MADE.model.rest


def robot_with(meddle=None, operator=None):
    backend = FakeBackend(MADE.spec, meddle)
    return SafeRobot(backend, MADE.limits, operator), backend


def reading(channel, value, when=lambda step: True):
    def meddle(backend, state):
        if when(len(backend.commands)):
            state[channel][-1] = value

    return meddle


def hold(robot, steps):
    with robot.powered():
        for _ in range(steps):
            robot.step(HOME)


def parked(backend):
    return not backend.armed and np.allclose(backend.position, REST)


@pytest.mark.parametrize(
    ("channel", "value", "limit", "parks"),
    [
        ("position", 0.5, "position", True),
        ("velocity", 9.0, "speed", True),
        ("tilt", 0.7, "tilt", False),
        ("load", 0.6, "stall", False),
    ],
)
def test_a_trial_limit_ends_the_trial_but_not_the_run(channel, value, limit, parks):
    robot, backend = robot_with(reading(channel, value))
    with pytest.raises(SafetyStop) as stop:
        hold(robot, 100)
    assert stop.value.limit == limit
    assert not backend.armed
    assert parked(backend) == parks
    if not parks:
        assert len(backend.commands) * 0.02 <= 0.5
    backend.meddle = None
    hold(robot, 5)
    assert parked(backend)


def test_walking_too_far_ends_the_trial():
    def meddle(backend, state):
        state["location"][0] = 0.025 * len(backend.commands)

    robot, backend = robot_with(meddle)
    with pytest.raises(SafetyStop, match=r"travel: the robot is 3\.6\d m"):
        hold(robot, 200)
    assert parked(backend)


def test_a_moving_joint_under_heavy_load_trips():
    def meddle(backend, state):
        state["load"][3], state["velocity"][3] = 0.9, 1.0

    with pytest.raises(SafetyStop, match="load: fr_roll"):
        hold(robot_with(meddle)[0], 30)


def test_a_stall_that_clears_is_parked_not_dropped():
    robot, backend = robot_with(reading("load", 0.9, lambda step: step <= 16))
    with pytest.raises(SafetyStop, match="stall: rr_knee"):
        hold(robot, 100)
    assert np.allclose(backend.position[:-1], REST[:-1])
    assert backend.position[-1] == pytest.approx(HOME[-1])


@pytest.mark.parametrize(
    ("channel", "value", "words"),
    [
        ("temperature", 66, "temperature: rr_knee"),
        ("voltage", 3.5, "voltage: rr_knee has 3.5 V"),
        ("voltage", 8.4, "voltage"),
        ("position", np.nan, "stale: no position reading from rr_knee"),
        ("tilt", np.nan, "stale: no tilt"),
    ],
)
def test_a_fault_releases_at_once_and_stays_latched(channel, value, words):
    robot, backend = robot_with(reading(channel, value))
    with pytest.raises(RobotFault, match=words):
        hold(robot, 100)
    assert not backend.armed
    assert len(backend.commands) <= 15
    backend.meddle = None
    with pytest.raises(RobotFault, match=words):
        hold(robot, 1)
    assert backend.armings == 1


def test_a_frozen_clock_is_stale():
    def meddle(backend, state):
        backend.time_s = 0.0

    with pytest.raises(RobotFault, match="stale"):
        hold(robot_with(meddle)[0], 30)


@pytest.mark.parametrize(
    ("channel", "value"),
    [("temperature", 150), ("voltage", 9.2), ("tilt", 3), ("position", 5), ("position", np.nan)],
)
def test_lone_wild_readings_are_ridden_out(channel, value):
    robot, backend = robot_with(reading(channel, value, lambda step: step % 10 == 0))
    hold(robot, 100)
    assert parked(backend)


def test_a_real_excursion_trips_though_its_readings_flicker():
    with pytest.raises(RobotFault, match="temperature"):
        hold(robot_with(reading("temperature", 70, lambda step: step % 3))[0], 40)


def test_a_trial_cannot_outlast_its_limit():
    robot, backend = robot_with()
    hold(robot, 1500)
    with pytest.raises(SafetyStop, match="duration"):
        hold(robot, 1501)
    assert parked(backend)


def test_heat_pauses_the_search_which_then_goes_on():
    operator = Script()
    robot, backend = robot_with(operator=operator)
    idle = backend.idle

    def cooling(duration_s):
        backend.readings["temperature"] = 56 - backend.time_s / 20
        return idle(duration_s)

    backend.idle = cooling
    hold(robot, 1)
    assert "pausing" in operator.told[0]
    assert 80 < backend.time_s < 90


@pytest.mark.parametrize(
    ("channel", "value", "words"),
    [
        ("voltage", 3.5, "USB power"),
        ("voltage", 12.0, "12.0 V"),
        ("position", 3.0, "by hand"),
        ("tilt", 1.0, "upright"),
        ("temperature", 60, "has not cooled"),
        ("voltage", np.nan, "no voltage reading"),
    ],
)
def test_an_unfit_robot_is_never_armed(channel, value, words):
    robot, backend = robot_with()
    backend.readings[channel] = value
    with pytest.raises(RobotFault, match=words):
        hold(robot, 1)
    assert backend.armings == 0


def signal_at(number, *steps):
    return lambda backend, state: len(backend.commands) in steps and os.kill(os.getpid(), number)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_first_signal_parks_slowly_within_three_seconds(number):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    before = signal.getsignal(number)
    robot, backend = robot_with(signal_at(number, 5))
    with pytest.raises(KeyboardInterrupt):
        hold(robot, 1000)
    assert parked(backend)
    assert (len(backend.commands) - 5) * 0.02 < 3
    assert abs(np.diff(backend.commands, axis=0)).max() <= 1.5 * 0.02 + 1e-9
    assert signal.getsignal(number) == before


def test_a_second_signal_releases_at_once():
    robot, backend = robot_with(signal_at(signal.SIGTERM, 5, 8))
    with pytest.raises(KeyboardInterrupt):
        hold(robot, 1000)
    assert (backend.armed, len(backend.commands)) == (False, 8)


def test_a_signal_during_parking_keeps_the_finished_trial():
    robot, backend = robot_with(signal_at(signal.SIGTERM, 240))
    episode = RobotRollout(robot, MADE.task, MADE.policy).run(
        Proposal(MADE.policy.parameters.start), np.random.default_rng(0)
    )
    assert episode.ending is Ending.FINISHED
    assert parked(backend)
    with pytest.raises(KeyboardInterrupt):
        hold(robot, 1)


def test_an_error_in_the_callers_code_parks():
    robot, backend = robot_with()
    with pytest.raises(ZeroDivisionError), robot.powered():
        robot.step(HOME * (1 // 0))
    assert parked(backend)


def test_an_error_in_the_backend_still_releases():
    robot, backend = robot_with(lambda *_: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        hold(robot, 5)
    assert not backend.armed


def test_a_stop_scores_below_any_finish_and_later_is_better():
    def score(step):
        robot, _ = robot_with(reading("tilt", 1.0, lambda now: now > step))
        return RobotRollout(robot, MADE.task, MADE.policy).run(
            Proposal(MADE.policy.parameters.start), np.random.default_rng(0)
        )

    homing, early, late, parking = map(score, (1, 50, 200, 230))
    assert homing.score < early.score < late.score < parking.score < MADE.task.worst
    assert {e.ending for e in (homing, early, late, parking)} == {Ending.STOPPED}
    assert early.trace["tilt"][-1, 1] == 1.0


def test_a_trace_keeps_requested_applied_and_noise_apart():
    robot, _ = robot_with()
    proposal = Proposal(MADE.policy.parameters.start, noise_std=0.2)
    trace = RobotRollout(robot, MADE.task, MADE.policy).run(proposal, np.random.default_rng(0)).trace
    act = MADE.policy.controller(proposal.params).act
    assert np.allclose(trace.requested - trace.noise, [act(step * 0.02, None) for step in range(200)])
    assert trace.noise.std() == pytest.approx(0.2, rel=0.1)
    assert not np.allclose(trace.requested, trace.applied)
    assert np.array_equal(trace["position"][1:], trace.applied)
