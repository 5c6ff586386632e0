"""A trial holds a whole cycle of its gait, and a camera's ball is where it was when the frame was taken."""

from dataclasses import replace

import numpy as np
import pytest

import robotrl
from helpers import QUICK, BreakAfter, connected, experiment, start_trial, trial, virtual
from robotrl.robot.state import Layout


@pytest.mark.parametrize("task", ["walk", "turn"])
def test_only_periods_that_fit_the_trial_are_searched(task):
    short = {"task.name": task, "task.duration_s": 2}
    assert experiment("crawler", short).policy.parameters.high[0] == 1.2
    assert experiment("crawler", short | {"task.duration_s": 2.8}).policy.parameters.high[0] == 2
    for asked in ({"policy.start.period_s": 1.5}, {"policy.bounds.period_s": [1, 2]}):
        with pytest.raises(robotrl.InputError, match=r"task.duration_s.*Raise this to 2\.8"):
            experiment("crawler", short | asked)


def test_a_run_with_narrowed_periods_resumes():
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("crawler", "run", trials=4, overrides=QUICK, progress=BreakAfter(2))
    assert robotrl.resume("run").verdict


def test_a_lagging_camera_gives_the_same_miss():
    made = experiment("ball-in-cup")
    trace = trial(made).trace
    rows = np.column_stack([trace.observations, np.full(len(trace.times), 4 * made.spec.period_s)])
    late = replace(trace, layout=Layout(trace.layout.sizes | {"ball_age": 1}), observations=rows)
    late["ball"][4:] = trace["ball"][:-4]
    true, found = made.task.flight(trace), made.task.flight(late)
    assert (found.miss_m, found.passed_s) == pytest.approx((true.miss_m, true.passed_s), abs=1e-6)
    late["ball_age"][:] = 0
    found = made.task.flight(late)
    assert abs(found.miss_m - true.miss_m) > 1e-4 and found.passed_s > true.passed_s + 0.05


def test_a_virtual_imu_with_no_noise_is_not_frozen():
    aloft = {"shoulder_centre_rad": -0.9, "elbow_centre_rad": 0.9, "shoulder_swing_rad": 0.0}
    changes = {"simulation.sensor_noise": 0, "task.duration_s": 4, "policy.start": aloft}
    with virtual(**changes) as robot, connected(robot) as rollout:
        assert start_trial(rollout).ending is robotrl.Ending.FINISHED
