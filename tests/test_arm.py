"""A bolted-down arm: ours, and one from a URDF."""

from pathlib import Path

import numpy as np
import pytest

import robotrl
from helpers import experiment, trial
from robotrl import Ending, InputError
from stands import ENGINES
from urdfs import quadruped

URDF = """<robot name="two">
<link name="foot">
<collision><origin xyz="0 0 -0.03"/><geometry><box size="0.04 0.04 0.1"/></geometry></collision></link>
{links}
<joint name="shoulder" type="revolute"><parent link="foot"/><child link="upper"/><origin xyz="0 0 0.1"/>
<axis xyz="0 1 0"/><limit lower="-1.5" upper="1.5"/></joint>
<joint name="elbow" type="revolute"><parent link="upper"/><child link="lower"/><origin xyz="0.15 0 0"/>
<axis xyz="0 1 0"/><limit lower="-1.5" upper="1.5"/></joint></robot>""".format(
    links="".join(
        f'<link name="{name}"><inertial><origin xyz="0.07 0 0"/><mass value="0.1"/></inertial><collision>'
        '<origin xyz="0.075 0 0"/><geometry><box size="0.15 0.02 0.02"/></geometry></collision></link>'
        for name in ("upper", "lower")
    )
)


def test_the_arm_learns_to_reach():
    run = robotrl.train("arm", "run", overrides={"simulation.engine": "mujoco", "search.verdict_trials": 5})
    assert (run.verdict.baseline.success_rate, run.verdict.result.success_rate) == (0, 1)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_urdfs_arm_is_bolted_down_and_its_miss_is_the_tips(engine):
    Path("two.urdf").write_text(URDF)
    robotrl.init("arm", "two.yaml", urdf="two.urdf", servo="sts3215")
    made = experiment("two.yaml", {"simulation.engine": engine, "task.target_m": [0.15, 0, 0.2]})
    episode = trial(made, shoulder_rad=-0.3, elbow_rad=0.3)
    upper, lower = -np.cumsum(episode.trace["position"][-1])
    tip = 0.15 * (np.exp(1j * upper) + np.exp(1j * lower)) + 0.1j
    assert episode.ending is Ending.FINISHED
    assert episode.measures["miss_m"] == pytest.approx(abs(tip - 0.15 - 0.2j), abs=0.003)


def test_no_move_within_the_bounds_goes_into_the_table():
    made = experiment("arm")
    model, parameters = made.model, made.policy.parameters
    corners = parameters.from_cube(np.random.default_rng(0).integers(0, 2, (40, len(parameters))))
    ends = made.policy.motions(corners)[1](np.array([3.0]))[0]

    def lowest_m(pose):
        points = model.body.points(model.angles(pose))
        return points[np.hypot(*points.T[:2]) > 0.06, 2].min()

    assert min(map(lowest_m, corners[:, 1:])) < 0.005 < 0.02 < min(map(lowest_m, ends))


def test_a_walker_that_is_fixed_hangs_clear_of_the_floor():
    Path("dog.urdf").write_text(quadruped())
    for robot in ({"robot.model": "quadruped"}, {"robot.urdf": "dog.urdf"}):
        assert trial(experiment("arm", robot)).trace["position"].std(axis=0).max() < 0.01
        model = experiment("arm", robot).model
        assert model.body.points(model.angles(model.home))[:, 2].min() + model.mount_m > 0.01


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"robot.base": "free"}, "built bolted down"),
        ({"robot.base": None, "robot.model": "crawler"}, "robot.base: fixed"),
        ({"task.target_m": [200, 100, 150]}, "write metres"),
    ],
)
def test_what_cannot_reach_says_why(settings, words):
    with pytest.raises(InputError, match=words):
        robotrl.check("arm", settings)
