"""A task's objects, in both engines and on the virtual robot."""

from pathlib import Path

import numpy as np
import pytest

import robotrl
from helpers import connected, experiment, start_trial, trial, virtual
from robotrl import Ending, InputError
from robotrl.reporting.animation import animate
from robotrl.robot.backend import Caps
from robotrl_sim.backend import SimBackend
from stands import ENGINES
from test_arm import URDF

OBJECTS = {
    "button": {"kind": "button", "at_m": [0.12, 0.12]},
    "lever": {"kind": "lever", "at_m": [0.18, 0.0]},
    "drawer": {"kind": "drawer", "at_m": [0.0, -0.17], "unlocked_by": "button"},
    "block": {"kind": "block", "stands_on": "drawer", "at_m": [0.012, 0, 0.045]},
}
SOCKET = {"socket": {"kind": "socket", "at_m": [0.18, 0.05], "spread_m": [0.03, 0.02], "spread_deg": 10}}


class Finger:
    """The shipped arm with its tip steered along lines, by kinematics that are written out here."""

    def __init__(self, engine):
        made = experiment("arm", {"task.objects": OBJECTS, "simulation.engine": engine})
        self.backend, self.tip = SimBackend(made.spec, made.config.simulation), np.array([0.17, 0, 0.13])
        self.backend.arm(Caps(made.limits.speed_rad_s, 1.0))
        self.go(self.tip)

    def go(self, *points):
        for point in points:
            for x, y, z in np.linspace(self.tip, point, 25)[[*range(25), -1, -1, -1, -1, -1]]:
                out, up = np.hypot(x, y) - 0.06 * np.cos(1.4), z + 0.06 * np.sin(1.4) - 0.09
                bend, rise = np.arccos(np.hypot(out, up) / 0.24), np.arctan2(up, out)
                pose = [np.arctan2(y, x), np.pi / 2 - rise - bend, 2 * bend - np.pi / 2, 1.4 + rise - bend]
                self.state = self.backend.step(np.array(pose))
            self.tip = np.array(point)
        return self.state


@pytest.mark.parametrize("engine", ENGINES)
def test_the_button_unlocks_the_drawer_and_the_block_drops_in(engine):
    finger = Finger(engine)
    press = (0.12, 0.12, 0.09), (0.12, 0.12, 0.032), (0.12, 0.12, 0.09)
    grip, above = (0.056, -0.17, 0.025), (0.056, -0.17, 0.1)
    assert finger.go((0.17, -0.1, 0.1), above, grip, (0.085, -0.17, 0.025))["drawer.travel"] < 0.002
    assert abs(finger.state["load"]).max() > 0.2
    assert finger.go(grip, above, (0.17, 0, 0.1), *press)["button.on"] == 1
    pulled = finger.go((0.17, 0, 0.1), above, grip, (0.12, -0.17, 0.025))
    assert pulled["drawer.travel"] == pytest.approx(0.053, abs=0.004)
    assert pulled["block.pose"][:3] == pytest.approx([0.012, -0.17, 0.056], abs=0.004)
    finger.go((0.11, -0.17, 0.11), (-0.02, -0.17, 0.11), (-0.02, -0.17, 0.058), (0.03, -0.17, 0.058))
    assert finger.go((0.03, -0.17, 0.11))["block.pose"][2] == pytest.approx(0.017, abs=0.004)
    thrown = finger.go((0.18, -0.05, 0.1), (0.18, -0.05, 0.04), (0.18, 0.004, 0.04), (0.18, -0.02, 0.1))
    assert thrown["lever.travel"] > 0.85
    assert finger.go(*press)["button.on"] == 0
    finger.backend.close()


@pytest.mark.parametrize("engine", ENGINES)
def test_each_trial_draws_its_places_from_its_seed_alone(engine):
    settings = {"simulation.engine": engine, "task.duration_s": 0.6, "simulation.sensor_noise": 0}
    made = experiment("arm", settings | {"task.objects": OBJECTS | SOCKET})
    proposal = robotrl.Proposal(made.policy.parameters.start)
    with made.rollout() as rollout:
        traces = [rollout.run(proposal, np.random.default_rng(seed % 6)).trace for seed in range(7)]
    assert np.array_equal(traces[0].observations, traces[6].observations)
    away = np.array([trace["socket.pose"][-1] for trace in traces]) - (0.18, 0.05, 0, 0)
    assert (abs(away) <= (0.03, 0.02, 1e-9, 0.175)).all() and (np.ptp(away, axis=0)[[0, 1, 3]] > 0.01).all()
    assert animate(made.model, traces[0]).startswith(b"GIF")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_table_stops_a_urdfs_arm(engine):
    Path("two.urdf").write_text(URDF)
    robotrl.init("arm", "two.yaml", urdf="two.urdf", servo="sts3215")
    table = {"table": {"kind": "table", "at_m": [0, 0, 0.06]}}
    free, held = (
        trial(
            experiment("two.yaml", {"simulation.engine": engine, "task.objects": objects}), shoulder_rad=0.3
        ).trace["position"][-1]
        for objects in ({}, table)
    )
    heights = [0.1 - 0.15 * np.sin(np.cumsum(pose)).sum() - 0.01 for pose in (free, held)]
    assert heights[0] < 0.02 and heights[1] == pytest.approx(0.06, abs=0.004)


def test_the_virtual_robots_board_prints_the_objects():
    settings = {"task.objects": OBJECTS | SOCKET, "simulation.engine": "mujoco"}
    with virtual(config="arm", **settings) as robot, connected(robot) as rollout:
        first, second = start_trial(rollout), start_trial(rollout)
    assert first.ending is Ending.FINISHED
    assert np.nanmean(first.trace["block.pose"], axis=0) == pytest.approx([0.012, -0.17, 0.056, 0], abs=0.004)
    assert abs(np.nanmean(first.trace["socket.pose"] - second.trace["socket.pose"], axis=0)).max() > 0.005


def test_a_run_keeps_its_objects():
    settings = {"task.objects": SOCKET, "search.verdict_trials": 2, "simulation.engine": "mujoco"}
    robotrl.train("arm", "run", trials=2, overrides=settings | {"task.duration_s": 0.6}, report=False)
    assert "socket.pose" in robotrl.play("run").trace.layout


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ({"Red Button": {"kind": "button"}}, "cannot name an object"),
        ({"a": {"kind": "drawer", "unlocked_by": "b"}, "b": {"kind": "block"}}, "another button or lever"),
        ({"a": {"kind": "block", "stands_on": "a"}}, "not listed before"),
        ({"a": {"kind": "lever", "size_m": [1, 1, 1]}}, "one size"),
        ({"a": {"kind": "box", "at_m": [200, 100]}}, "less than or equal to 5"),
        ({f"a{n}": {"kind": "box"} for n in range(9)}, "at most 8"),
    ],
)
def test_bad_objects_are_named(objects, words):
    with pytest.raises(InputError, match=words):
        robotrl.check("arm", {"task.objects": objects})
