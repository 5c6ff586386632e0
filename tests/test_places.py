"""Tasks on the floor, on made-up paths whose scores are known."""

from dataclasses import replace

import numpy as np
import pytest

from helpers import FakeBackend, experiment
from robotrl.episode import Trace
from robotrl.robot.state import Layout
from robotrl.safety.robot import SafeRobot


def scored(name, x, y, heading, steps=200, joints=None, age=None, **options):
    """The path's parts are functions of time."""
    task = experiment("quadruped-gait", {"task": {"name": name, "duration_s": 4, **options}}).task
    times, layout, still = 0.02 * np.arange(steps + 1), task.spec.layout, np.zeros((steps, 12))
    trace = Trace(layout, times, np.zeros((steps + 1, layout.size)), still, still, still, np.zeros(steps))
    for column, part in zip((*trace["location"].T, *trace["heading"].T), (x, y, heading), strict=True):
        column[:] = part(times)
    if joints:
        trace["position"][:] = joints(times)[:, None]
    if age:
        rows = np.column_stack([trace.observations, age(times), age(times)])
        trace = replace(
            trace, layout=Layout(layout.sizes | {"location_age": 1, "heading_age": 1}), observations=rows
        )
    return task.scored(task.rewarded(trace), {}).score


def zero(times):
    return 0 * times


@pytest.mark.parametrize("step", [0, 100, 200])
def test_one_flipped_reading_changes_no_score(step):
    def flip(times):
        return 1.0 * np.isclose(times, 0.02 * step)

    assert scored("turn", zero, flip, lambda t: t + 3 * flip(t)) == pytest.approx(1, abs=0.01)
    assert scored("navigate", flip, zero, flip) == pytest.approx(-0.08)


def test_left_is_taken_from_the_starting_heading():
    northward = (zero, lambda t: 0.3 * t, lambda t: 0 * t + np.pi / 2)
    assert scored("walk", *northward, reward={"left": 1}) == pytest.approx(0)
    assert scored("walk", *northward[:2], zero, reward={"left": 1}) == pytest.approx(0.3)


def test_leaving_the_view_saves_no_time():
    assert scored("navigate", zero, zero, zero, steps=10) == pytest.approx(-0.08)


def during(times, start_s, end_s):
    return (times > start_s - 1e-9) & (times < end_s - 1e-9)


@pytest.mark.parametrize("error", [np.nan, 1.0, -8.0])
@pytest.mark.parametrize(("start_s", "end_s"), [(0, 0.24), (0.6, 0.84), (1.2, 2.2), (3.5, 3.9)])
def test_the_readings_after_a_gap_or_a_flip_count(error, start_s, end_s):
    def x(times):
        return 1.2 * np.maximum(times - 0.3, 0) + np.where(during(times, start_s, end_s), error, 0)

    assert scored("walk", x, zero, zero) == pytest.approx(1.2)
    assert scored("walk", x, zero, zero, reward={"forward": 1}) == pytest.approx(1.2 * 3.7 / 3.5)


@pytest.mark.parametrize("flipped_s", [0.04, 0.2])
@pytest.mark.parametrize("gap_s", [1.5, 3.2])
def test_a_marker_that_comes_back_flipped_gains_nothing(gap_s, flipped_s):
    def x(times):
        flipped = during(times, gap_s + 0.24, gap_s + 0.24 + flipped_s)
        return np.where(during(times, gap_s, gap_s + 0.24), np.nan, 0.1 * times + 0.35 * flipped)

    assert scored("walk", x, zero, zero) == pytest.approx(0.1)


def test_a_flip_that_lasts_is_not_believed_though_it_flickers():
    def x(times):
        return 0.1 * times + 0.5 * (during(times, 1.8, 2.5) | during(times, 2.54, 9))

    assert scored("walk", x, zero, zero) == pytest.approx(0.1)


def test_an_out_of_range_code_at_the_start_gives_way_to_the_true_readings():
    assert scored("walk", lambda t: np.where(t < 2.5, -4, 0.1 * t), zero, zero) == pytest.approx(0.1)


@pytest.mark.parametrize(("start_s", "end_s"), [(0, 0.2), (2, 2.1), (3, 9)])
def test_a_heading_that_flips_alone_changes_no_score(start_s, end_s):
    def flip(times):
        return np.pi * during(times, start_s, end_s)

    assert scored("turn", zero, zero, lambda t: 0.5 * t + flip(t)) == pytest.approx(0.5)
    assert scored("walk", lambda t: 0.2 * t, zero, flip) == pytest.approx(0.2)


def test_a_policy_does_not_see_the_heading_of_a_rejected_flip():
    def flip(backend, state):
        state["location"][0], state["heading"][0] = 1.0, 3.0

    made = experiment("quadruped-gait")
    robot = SafeRobot(FakeBackend(made.spec, flip), made.limits)
    with robot.powered():
        robot.step(made.model.home)
        assert (robot.state["location"][0], robot.state["heading"][0]) == (0, 0)


@pytest.mark.parametrize(("steps", "period"), [(100, 0.7), (100, 1.2), (200, 1.9)])
@pytest.mark.parametrize("true", [0, 0.4])
def test_twisting_adds_nothing_to_a_turn(steps, period, true):
    def twist(times):
        return 0.3 * np.sin(2 * np.pi * times / period)

    score = scored("turn", zero, zero, lambda t: true * t + twist(t), steps, twist, duration_s=steps / 50)
    assert score == pytest.approx(true, abs=0.005)


def test_one_slow_twist_is_no_turn():
    assert scored("turn", zero, zero, lambda t: 0.2 * t, 100, lambda t: 0.25 * t, duration_s=2) == 0


def test_a_cameras_lag_neither_slows_a_walk_nor_lets_a_lunge_count():
    def age(times):
        return 0.1 + 0.05 * times

    assert scored("walk", lambda t: 0.3 * (t - age(t)), zero, zero, age=age) == pytest.approx(0.3)
    assert scored("turn", zero, zero, lambda t: t - age(t), age=age) == pytest.approx(1)
    assert scored("walk", lambda t: 0.3 * np.minimum(t - age(t), 0.98), zero, zero, age=age) == pytest.approx(
        0
    )
