"""A servo belongs to a joint: in the config, the limits, the simulator, the drivers and the stored files."""

import json
from pathlib import Path

import numpy as np
import pytest

import robotrl
from helpers import QUICK, Script, connected, experiment, start_trial, trial, virtual
from robotrl import InputError
from robotrl.robot.catalogue import CATALOGUE
from robotrl.store.folder import RunFolder
from robotrl.store.records import Tried

MIXED = {"robot.servo": "xl430", "robot.servos": {"elb*": "xm430"}}


def test_entries_apply_in_order_and_a_nameless_one_amends():
    servos = {"*_knee": "xm430", "f?_*": {"backlash_rad": 0.03}, "fl_knee": "XL430"}
    chosen = {"robot.servo": {"name": "xl430", "coulomb_nm": 0.07}, "robot.servos": servos}
    made = experiment("quadruped-gait", chosen | {"robot.servos.*_knee.gain_per_rad": 9})
    got = {joint.name: joint.servo for joint in made.model.joints}
    assert got["rl_hip"] == CATALOGUE["xl430"].given({"coulomb_nm": 0.07})
    assert got["fl_hip"] == got["rl_hip"].given({"backlash_rad": 0.03})
    assert got["rl_knee"] == CATALOGUE["xm430"].given({"gain_per_rad": 9})
    assert got["fr_knee"] == got["rl_knee"].given({"backlash_rad": 0.03})
    assert got["fl_knee"] == CATALOGUE["xl430"]


@pytest.mark.parametrize(
    ("servos", "words"),
    [
        ('{"*_elbow": xm430}', r"line 3: robot.servos.\*_elbow: this matches no joint"),
        ("{elbow: xm340}", "robot.servos.elbow: no such servo.*xm430"),
        ("{elbow: {stall_torque: 1}}", "robot.servos.elbow.stall_torque: unknown key.*stall_torque_nm"),
        ("{*_knee: xm430}", "in quotes"),
        ("{elbow: xl330}", r"shoulder \(xl430\) needs 6.5 V or more, and elbow \(xl330\) takes 6 V"),
    ],
)
def test_a_bad_entry_is_refused_by_name(servos, words):
    Path("c.yaml").write_text(
        f"robot:\n  model: crawler\n  servos: {servos}\n  servo: xl430\ntask: {{name: walk}}"
    )
    with pytest.raises(InputError, match=words):
        robotrl.check("c.yaml")


def test_two_buses_are_simulated_but_refused_on_a_port():
    mixed = MIXED | {"robot.servo": "sts3215-12v"}
    assert trial(experiment("crawler", mixed | QUICK)).ending == "finished"
    with pytest.raises(InputError, match=r"elbow \(xm430\) is on dynamixel and shoulder .* is on feetech"):
        robotrl.check("crawler", mixed, hardware=True)


def test_each_joint_has_its_own_servos_speed_and_temperature():
    limits = experiment("crawler", MIXED).limits
    assert limits.speed_rad_s * 60 / (2 * np.pi) == pytest.approx([57, 46])  # the data sheets' rpm
    assert (limits.stop_c.tolist(), limits.voltage_v) == ([67, 75], (10, 12))
    assert experiment("crawler", MIXED | {"limits.max_temperature_c": 70}).limits.stop_c.tolist() == [67, 70]
    for id, pauses in ((1, True), (2, False)):
        operator = Script()
        with virtual(**MIXED) as robot, connected(robot, operator) as rollout:
            robot.inject(f"heat:{id}=35")  # to 60 °C
            start_trial(rollout)
        assert any("pausing" in line for line in operator.told) == pauses
    with virtual(**MIXED) as robot, connected(robot) as rollout:
        robot.inject("heat:2=52@1")
        episode = start_trial(rollout)
    assert "elbow is at 77 °C, past 75 °C" in episode.detail


def test_a_mixed_robot_is_trained_on_a_port_and_its_files_know_each_servo():
    with virtual(**MIXED) as robot:
        assert [servo["model"] for servo in robotrl.scan(robot.port)["servos"]] == ["xl430", "xm430"]
        run = robotrl.train(robot.config, "run", port=robot.port, yes=True, trials=1, progress=Script())
        assert robotrl.play("run", port=robot.port, yes=True, progress=Script()).ending == "finished"
        stored = json.loads(robot.config.with_name("virtual.calibration.json").read_text())
        assert (stored["servo"], stored["servos"]) == ("xl430", {"elbow": "xm430"})
        with pytest.raises(InputError, match="is for xm430 servos, not xl430, at elbow"):
            robotrl.check(robot.config, {"robot.servos": None}, hardware=True)
    with virtual("xl430") as robot, pytest.raises(InputError, match="xm430, not xl430, at elbow"):
        robotrl.play("run", port=robot.port, yes=True, config=robot.config)
    assert [joint.servo.name for joint in run.header.model.joints] == ["xl430", "xm430"]
    folder, ratings = RunFolder(Path("run")), np.array([1.3, 2.3]) / 5
    for record in (record for record in folder.records() if isinstance(record, Tried)):
        trace = folder.trace(record)
        amps = np.sqrt(np.nanmean(trace["current"][trace.times >= 1] ** 2, axis=0))
        assert record.measures["current_ratio"] == pytest.approx(max(amps / ratings), rel=0.02)


@pytest.mark.parametrize(
    ("usual", "elbow"), [("sts3215-12v", "sts3250"), ("sg90", "20 kg·cm, 0.16 s/60°, 6 V")]
)
def test_other_servos_share_a_bus(usual, elbow):
    with virtual(usual, **{"robot.servos": {"elbow": elbow}}) as robot, connected(robot) as rollout:
        assert start_trial(rollout).ending == "finished"
