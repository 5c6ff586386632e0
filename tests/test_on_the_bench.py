"""Mishaps of real benches and real users that a tidy virtual robot does not have by itself."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import robotrl
from helpers import QUICK, ROOT, BreakAfter, Script, cli, connected, experiment, results, start_trial, virtual
from robotrl import Ending, InputError
from robotrl.robot.sections import SimulationSection
from robotrl_drivers.buses.chain.registers import TICK_RAD
from robotrl_drivers.calibration import load_calibration
from robotrl_sim.variation import drawn


def edit(path, **sections):
    Path(path).write_text(yaml.safe_dump(yaml.safe_load(Path(path).read_text()) | sections))


@pytest.mark.parametrize("bus", ["feetech", "dynamixel"])
def test_a_joint_that_rests_just_past_the_seam_is_not_armed(bus):
    with virtual(bus, **{"simulation.start_noise": 0}) as robot:
        true, zero = robot.robot.calibration, 4090 - 0.4 / TICK_RAD
        robot.robot.device.servos[0].zero = zero
        true.joints["shoulder"] = true.joints["shoulder"].model_copy(
            update={"zero": zero, "range_rad": (-1.3, 0.4)}
        )
        true.save(Path("virtual/virtual.calibration.json"))
        robot.inject(f"hand:1={math.degrees(0.45)}")
        with (
            connected(robot) as rollout,
            pytest.raises(robotrl.RobotFault, match="shoulder"),
            rollout.robot.powered(),
        ):
            pass
        assert robot.robot.powered_s == 0


def test_an_endless_joint_driven_by_position_needs_a_range():
    with virtual() as robot:
        model, true = robot.robot.model, robot.robot.calibration
    true.joints["elbow"] = true.joints["elbow"].model_copy(update={"range_rad": None})
    true.save(Path("c.json"))
    endless = replace(model, joints=(model.joints[0], replace(model.joints[1], range_rad=None)))
    with pytest.raises(InputError, match="gives elbow no range"):
        load_calibration("c.json", endless, {"shoulder": 1, "elbow": 2})


@pytest.mark.parametrize(("bus", "stored"), [("dynamixel", {"offset": 900}), ("feetech", {"phase": 0x1C})])
def test_settings_that_shift_or_count_turns_are_left_to_setup(bus, stored):
    with virtual(bus) as robot:
        robot.robot.device.servos[0].store(**stored)
        with pytest.raises(InputError, match="robotrl setup"), connected(robot):
            pass
        assert robotrl.setup(robot.config, robot.port, operator=Script())[0]["changed"] == list(stored)


@pytest.mark.parametrize("at_s", [0, 1.2])
def test_a_wild_location_is_no_safety_stop(at_s):
    with virtual() as robot, connected(robot, **{"limits.max_travel_m": 0.5}) as rollout:
        robot.inject(f"flip=0.08@{at_s + 1e-6:f}")
        assert start_trial(rollout).ending is Ending.FINISHED


def test_a_robot_that_fell_and_rolled_back_still_waits_for_the_operator():
    with virtual("feetech", "fall@1") as robot:
        operator = Script("")
        with connected(robot, operator, **{"hardware.reset": "auto"}) as rollout:
            assert [start_trial(rollout).limit for _ in range(3)] == ["tilt", None, None]
    assert ["the robot fell" in question for question in operator.asked] == [True]


def test_a_fault_in_parking_keeps_the_trial_and_ends_the_run():
    with virtual() as robot, connected(robot) as rollout:
        start_trial(rollout)
        robot.inject(f"unplug@{2 * robot.robot.powered_s - 0.1:.3f}")
        assert [start_trial(rollout).ending for _ in range(2)] == [Ending.FINISHED, Ending.FAULT]


def test_a_fault_in_parking_the_last_trial_is_told_and_loses_nothing():
    class Unplugger(Script):
        """Pulls the cable just before the end of the last trial's parking."""

        def __init__(self, robot):
            super().__init__()
            self.robot, self.times = robot, []

        def trial(self, result):
            if result.phase == "verdict":
                self.times.append(self.robot.robot.powered_s)
                if len(self.times) == 3:
                    self.robot.inject(f"unplug@{2 * self.times[2] - self.times[1] - 0.1:.3f}")

    with virtual() as robot, pytest.raises(robotrl.RobotFault):
        options = {"trials": 1, "overrides": QUICK, "progress": Unplugger(robot)}
        robotrl.train(robot.config, "run", port=robot.port, yes=True, **options)
    assert [result["ending"] for result in results("run", "verdict")] == ["finished"] * 4


def test_the_operator_can_report_a_fall():
    typed = {"hardware.sensors": ["tape"], "hardware.waive": ["tilt", "travel"]}
    operator = Script("F", "", "0.1")
    with virtual() as robot, connected(robot, operator, **typed, **{"hardware.reset": "auto"}) as rollout:
        assert [start_trial(rollout).limit for _ in range(2)] == ["tilt", None]
    assert ["the robot fell" in question for question in operator.asked] == [False, True, False]


def test_half_of_a_tilt_sensor_needs_a_waiver_and_is_still_watched():
    half = {"hardware.sensors": [{"name": "lines", "port": "board", "fields": ["pitch_deg", "x_m"]}]}
    with virtual() as robot:
        with pytest.raises(InputError, match="only one of roll and pitch"):
            experiment(robot.config, half, on_port=True)
        assert "tilt" in experiment(robot.config, half | {"hardware.waive": ["tilt"]}, True).limits.watched


def test_a_torque_cap_on_hobby_servos_is_refused_with_no_port():
    with virtual("bridge") as robot, pytest.raises(InputError, match="no torque cap"):
        robotrl.check(robot.config, {"limits.max_drive": 0.5}, hardware=True)


def test_a_servo_made_faster_for_simulation_raises_no_limit_on_the_robot():
    faster = {"robot.servo": {"name": "sts3215", "free_speed_rad_s": 9}}
    robotrl.train("crawler", "run", trials=1, overrides=QUICK | faster)
    with virtual() as robot:
        with pytest.raises(InputError, match="free_speed_rad_s was 9"):
            robotrl.play("run", port=robot.port, yes=True, config=robot.config)
        assert robot.robot.powered_s == 0


def test_a_policy_that_reached_limits_is_told_of_before_consent():
    with virtual() as robot:
        robotrl.train(robot.config, "run", trials=1, overrides=QUICK | {"limits.max_travel_m": 0.001})
        for command in (robotrl.transfer, robotrl.evaluate, robotrl.play):
            with pytest.raises(InputError, match="not confirmed"):
                command("run", port=robot.port, progress=(operator := Script("n")))
            assert any("safety limit in 2 of 2" in line for line in operator.told)


@pytest.mark.parametrize(("servo", "volts"), [("sts3215-12v", 12.4), ("xl430", 12.25)])
def test_common_12_volt_supplies_are_accepted(servo, volts):
    with virtual(servo, f"supply={volts}") as robot, connected(robot) as rollout:
        assert start_trial(rollout).ending is Ending.FINISHED


def test_loss_does_not_multiply_on_a_link_that_is_nearly_full():
    options = {"config": "quadruped-gait", "robot.control_hz": 100}
    with virtual("dynamixel", "loss", "latency=0.001", **options) as robot, connected(robot) as rollout:
        assert np.isnan(start_trial(rollout).trace["position"]).mean() < 0.08


def test_limits_loosened_for_simulation_do_not_reach_the_robot_and_a_lost_config_is_named():
    with virtual("bridge") as robot:
        shutil.copy(robot.config, "virtual/my.yaml")
        robotrl.train("virtual/my.yaml", "run", trials=1, overrides={"limits.max_tilt_deg": 180})
        robot.inject("fall@3.5")
        assert robotrl.play("run", port=robot.port, yes=True).limit == "tilt"
        robot.robot.put_back()
        robotrl.train("virtual/my.yaml", "plain", trials=1, overrides=QUICK)
        Path("virtual/my.yaml").unlink()
        with pytest.raises(InputError, match="set for simulation"):
            robotrl.play("run", port=robot.port, yes=True)
        operator = Script()
        robotrl.play("plain", port=robot.port, yes=True, progress=operator)
    assert "my.yaml is gone" in operator.told[0]


def test_a_transfer_rehearses_on_the_robots_supply_and_resumes_under_tighter_limits():
    robotrl.train("crawler", "sim", trials=1, overrides=QUICK | {"robot.servo": "xm430"})
    few = {"search.rehearsals": 6, "search.screens": 1, "search.verdict_trials": 2}
    with virtual("xm430", "supply=14.6") as robot:
        edit(robot.config, limits={"min_voltage_v": 13.2}, simulation={"delay_s": 0.03})
        with pytest.raises(KeyboardInterrupt):
            options = {"config": robot.config, "overrides": few, "progress": BreakAfter(2)}
            robotrl.transfer("sim", robot.port, "run", trials=3, yes=True, **options)
        edit(robot.config, limits={"max_load": 0.7, "max_speed_rad_s": 1.0})
        operator, before_s = Script(then="y"), robot.robot.powered_s
        operator.answers = [lambda _: "y" * (robot.robot.powered_s == before_s)]
        run = robotrl.resume("run", port=robot.port, progress=operator)
    assert not any("rehearsing" in message for message in operator.told)
    assert (len(results("run")), run.header.config["simulation"]["delay_s"]) == (3, 0.03)


def test_identify_asks_for_no_ratings():
    rated = {"task.name": "rated", "hardware.sensors": ["rating"], "hardware.waive": ["tilt", "travel"]}
    with virtual() as robot:
        found = robotrl.identify(
            robot.config,
            robot.port,
            yes=True,
            overrides=rated | {"task.duration_s": 2, "limits.max_trial_s": 2},
            operator=Script(),
        )
    assert found["test_mae_rad"] < 0.01


def test_a_demonstration_longer_than_the_trial_is_refused():
    with pytest.raises(InputError, match=r"task.duration_s: the demonstration needs a trial of 3.94 s"):
        experiment("ball-in-cup", {"policy.slow_down": 2})


def test_a_low_supply_is_not_randomised_upward():
    model, rng = experiment("quadruped-gait").model, np.random.default_rng(0)
    volts = [drawn(model, SimulationSection(supply_v=4.2, randomise=True), rng).supply_v for _ in range(50)]
    assert (min(volts), max(volts)) == pytest.approx((4.2, 4.4), abs=0.05)


def test_export_passes_on_the_verdict_and_overwrites_nothing_of_the_users():
    robotrl.train("crawler", "run", trials=1, overrides=QUICK)
    assert any("No clear gain" in note for note in robotrl.export("run", ".")["notes"])
    with pytest.raises(InputError, match="never overwritten"):
        robotrl.export("run", ".")


def test_a_project_with_its_own_classes_can_move(monkeypatch):
    shutil.copytree(ROOT / "examples", "old")
    cli("train", "old/own_parts.yaml", "--trials", 1, "--out", "old/run")
    monkeypatch.chdir(Path("old").rename("new"))
    assert cli("eval", "run", "--repeats", 2)[0]["unit"] == "rad"


@pytest.mark.parametrize("bus", ["feetech", "bridge"])
def test_a_release_gets_through_a_link_that_loses_most_frames(bus):
    for seed in range(8):
        with virtual(bus, "loss=0.8@0.5", **{"search.seed": seed}) as robot, connected(robot) as rollout:
            start_trial(rollout)
            assert not robot.robot.powered
