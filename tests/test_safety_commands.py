"""No sequence of commands gets past the limits to a backend."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import FakeBackend, experiment
from robotrl.errors import InputError, SafetyStop
from robotrl.robot.command import Command
from robotrl.robot.state import Layout
from robotrl.safety.limits import LimitsSection, derive_limits
from robotrl.safety.robot import SafeRobot

SPEC = experiment().spec
ANY = st.one_of(st.floats(), st.floats(-4, 4), st.sampled_from([np.nan, np.inf, -np.inf, 1e308, -1e308]))
ACTIONS = st.lists(
    st.tuples(st.sampled_from(["step", "step", "home"]), st.tuples(ANY, ANY), st.integers(1, 12)), max_size=12
)


def drive(spec, settings, actions, start=None):
    backend = FakeBackend(spec)
    if start is not None:
        backend.position = np.array(start)
    robot = SafeRobot(backend, derive_limits(settings, spec))
    with robot.powered():
        for method, command, times in actions:
            for _ in range(times):
                # A caller that swallows the stop and carries on must get nowhere.
                with contextlib.suppress(SafetyStop):
                    getattr(robot, method)(command)
    assert not backend.armed
    return np.array(backend.commands).reshape(-1, 2)


@given(ACTIONS, st.floats(0.2, 20), st.tuples(st.floats(-0.9, 0.2), st.floats(0.05, 2.3)))
def test_positions_stay_in_range_and_under_speed(actions, speed, start):
    settings = LimitsSection(max_speed_rad_s=speed, position_rad={"shoulder": (-0.9, 0.2)})
    sent = drive(SPEC, settings, actions, start)
    assert np.all((sent >= [-0.9, 0.0]) & (sent <= [0.2, 2.4]))
    free_speed = np.pi / 3 / 0.14
    assert abs(np.diff([start, *sent], axis=0)).max() <= min(speed, free_speed) * 0.02 + 1e-12


@given(ACTIONS, st.floats(0.05, 1))
def test_efforts_stay_under_the_cap(actions, cap):
    spec = replace(SPEC, model=replace(SPEC.model, command=Command.EFFORT))
    sent = drive(spec, LimitsSection(max_drive=cap), actions)
    assert np.all(abs(sent) <= cap * 1.079)


@given(ACTIONS)
def test_an_endless_joint_is_still_rate_limited(actions):
    joints = tuple(replace(joint, range_rad=None) for joint in SPEC.model.joints)
    spec = replace(SPEC, model=replace(SPEC.model, joints=joints))
    sent = drive(spec, LimitsSection(max_speed_rad_s=2), [a for a in actions if a[0] == "step"])
    assert abs(np.diff([spec.model.home, *sent], axis=0)).max() <= 0.04 + 1e-12


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_command_that_is_not_finite_latches_a_stop(bad):
    backend = FakeBackend(SPEC)
    robot = SafeRobot(backend, derive_limits(LimitsSection(), SPEC))
    with robot.powered():
        for command in ([bad, 1.0], [0.0, 1.0]):
            with pytest.raises(SafetyStop, match="NaN or infinity"):
                robot.step(command)
        assert backend.commands == []


def test_nothing_moves_outside_the_powered_block_or_with_the_wrong_shape():
    backend = FakeBackend(SPEC)
    robot = SafeRobot(backend, derive_limits(LimitsSection(), SPEC))
    for move in (robot.step, robot.home):
        with pytest.raises(RuntimeError, match="powered"):
            move([0.0, 1.0])
    with pytest.raises(InputError, match="shape"), robot.powered():
        robot.step(0.0)
    assert not backend.armed


def test_a_limit_without_a_sensor_must_be_waived_by_name():
    sizes = {name: size for name, size in SPEC.layout.sizes.items() if name not in ("tilt", "temperature")}
    spec = replace(SPEC, layout=Layout(sizes))
    with pytest.raises(InputError, match="these limits: tilt"):
        derive_limits(LimitsSection(), spec, ["temperature"])
    watched = derive_limits(LimitsSection(), spec, ["temperature", "tilt", "voltage"]).watched
    assert "voltage" in watched
    assert "tilt" not in watched


def test_defaults_are_the_data_sheets_and_cannot_be_loosened():
    loose = {"limits.max_speed_rad_s": 50, "limits.max_temperature_c": 99, "limits.max_voltage_v": 12}
    for overrides in ({}, loose):
        made = experiment("quadruped-gait", overrides)
        assert made.limits.speed_rad_s == pytest.approx(np.full(12, 52 * np.pi / 30), rel=1e-3)
        assert (set(made.limits.stop_c), made.limits.voltage_v) == ({65}, (4.0, 7.4))
        assert len(made.notes) == len(overrides)
