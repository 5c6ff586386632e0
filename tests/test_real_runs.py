"""Runs on a robot: consent, the first motion, the operator's figures, and a policy that comes from elsewhere."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import robotrl
from helpers import BUSES, QUICK, Script, results, virtual
from robotrl import InputError

BY_HAND = {"hardware.reset": "operator", "hardware.waive": ["tilt", "travel"]}


@pytest.mark.parametrize("answers", [[], ["n"], [""]])
def test_nothing_moves_without_consent(answers):
    with virtual() as robot:
        with pytest.raises(InputError, match="--yes"):
            robotrl.train(robot.config, "run", port=robot.port, progress=Script(*answers))
        assert robot.robot.powered_s == 0
    assert not Path("run").exists()


def test_the_first_motion_is_small_and_the_operator_can_end_it_there():
    with virtual(**{"policy.start.elbow_swing_rad": 0.8}) as robot:
        seen = []
        robot.robot.watcher = lambda: seen.append(robot.robot.sense()["position"][1])
        with pytest.raises(InputError, match="not confirmed"):
            robotrl.train(robot.config, "run", port=robot.port, progress=Script("y", "n"))
    assert np.ptp(seen) == pytest.approx(0.3 * 1.6, rel=0.2)
    assert results("run") == []


def test_the_crawler_learns_through_the_bridge():
    with virtual("bridge", **{"task.duration_s": 4, "search.verdict_trials": None}) as robot:
        run = robotrl.train(robot.config, port=robot.port, yes=True, trials=27)
    assert (run.verdict.outcome, run.verdict.result.trials) == ("gain", 5)
    assert run.header.ran_on == "virtual robot over serial"


def test_a_tape_measure_as_people_type_it():
    typed = ["0.3", "30 cm", " 0,3M", "r", "30", "1,200", "far", "300mm", '-2"', *["0"] * 4]

    def answer(question):
        return typed.pop(0).strip() if "Distance" in question else ""

    operator = Script(then=answer)
    with virtual() as robot:
        changes = BY_HAND | {"hardware.sensors": ["tape"]}
        robotrl.train(
            robot.config, "run", port=robot.port, yes=True, trials=6, overrides=changes, progress=operator
        )
    scores = [result["score"] for result in results("run")]
    assert scores[3] is None
    assert scores[:3] + scores[4:] == pytest.approx([0.2] * 4 + [-0.0508 / 1.5], rel=0.01)
    assert ["Check the unit" in operator.told[1], "two ways" in operator.told[2]] == [True, True]
    assert sum("press Enter" in question for question in operator.asked) == 10


def test_ratings_and_a_users_own_sensor():
    Path("mine.py").write_text(
        "import robotrl\n"
        "class Level(robotrl.Sensor):\n"
        "    channels = {'tilt': 2}\n"
        "    def read(self):\n"
        "        return {'tilt': [0.0, 0.7]}\n"
    )
    changes = {"task.name": "rated", "imports": ".", "hardware.waive": ["tilt", "travel"]}
    with virtual() as robot:
        options = {"port": robot.port, "yes": True, "trials": 1}
        run = robotrl.train(
            robot.config,
            overrides=changes | {"hardware.sensors": "rating"},
            progress=Script(then="7/10"),
            **options,
        )
        assert (run.verdict.result.mean, run.unit) == (7, "points")
        with pytest.raises(robotrl.RobotFault, match="leans 40°"):
            sensors = {"hardware.sensors": ["rating", "mine:Level"]}
            robotrl.train(robot.config, overrides=changes | sensors, progress=Script(), **options)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"hardware.calibration": "none.json"}, "robotrl calibrate"),
        ({"hardware.sensors": ["tape"]}, "no sensor enforces these limits: tilt, travel"),
        ({"hardware.sensors": [], "hardware.waive": ["tilt", "travel"]}, "needs location"),
        ({"hardware.sensors": ["tap"]}, "did you mean tape"),
        ({"hardware.sensors": ["tape", "tape"]}, "measured already"),
        ({"hardware.sensors": [{"name": "encoder", "metres_per_count": 1}]}, "needs hardware.bus bridge"),
        ({"hardware.sensors": [{"name": "lines", "port": "p", "fields": ["pitch"]}]}, "sensors.0.fields"),
        ({"hardware.ids.elbow": 1}, "shoulder has ID 1 too"),
        ({"hardware.ids": {"shoulder": 1}}, "add an ID for elbow"),
        ({"hardware.baud": 12345}, "hardware.baud"),
    ],
)
def test_a_bad_hardware_section_is_named_and_simulation_ignores_it(changes, words):
    with virtual() as robot:
        with pytest.raises(InputError, match=words):
            robotrl.check(robot.config, changes, hardware=True)
        robotrl.check(robot.config, changes)


def test_a_simulated_run_goes_to_the_robot_with_the_config_as_it_is_now():
    Path("my.yaml").write_text(
        "{robot: {model: crawler, servo: sts3215}, task: {name: walk}, policy: {name: periodic}}"
    )
    robotrl.train("my.yaml", "run", trials=1, overrides=QUICK | {"limits.max_drive": 0.7})
    with virtual("feetech", "supply=6.2") as robot:
        with pytest.raises(InputError, match="no calibration"):
            robotrl.evaluate("run", port=robot.port, yes=True)
        hardware = yaml.safe_load(robot.config.read_text())["hardware"]
        hardware["calibration"] = "virtual/virtual.calibration.json"
        later = {"hardware": hardware, "limits": {"max_speed_rad_s": 1.0}}
        Path("my.yaml").write_text(yaml.safe_dump(yaml.safe_load(Path("my.yaml").read_text()) | later))
        operator, caps = Script("y", "y"), set()
        robot.robot.watcher = lambda: caps.add(robot.robot.device.servos[0].drive()[:2])
        assert robotrl.evaluate("run", port=robot.port, progress=operator).trials == 2
        assert "learnt at a voltage of 7.4 V, and the supply gives 6.2 V" in operator.told[1]
        assert list(caps) == [pytest.approx((0.7, 1.0), rel=0.01)]
        assert robotrl.play("run", port=robot.port, yes=True, progress=operator).ending == "finished"
    assert robotrl.open_run("run").evaluations[0].ran_on == "virtual robot over serial"


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "other servos: mg996r, not xl430"), ({"config": "quadruped-gait"}, "another robot")],
)
def test_a_policy_from_other_servos_or_another_robot_is_refused_before_motion(options, words):
    robotrl.train("crawler", "run", trials=1, overrides=QUICK | {"robot.servo": BUSES["bridge"]})
    with virtual("dynamixel", **options) as robot:
        with pytest.raises(InputError, match=words):
            robotrl.play("run", port=robot.port, yes=True, config=robot.config)
        assert robot.robot.powered_s == 0
