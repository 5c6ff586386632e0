"""A servo's stored settings, protections and load. Addresses and values are written out from the manuals."""

import math
import shutil

import numpy as np
import pytest

import robotrl
from helpers import ROOT, Script, connected, start_trial, virtual
from robotrl import Ending, InputError, RobotFault
from robotrl.errors import SafetyStop
from robotrl_drivers.buses.feetech.codec import FeetechCodec

RAMPS = [[], ["factor-ramps"]]


def refused_until_setup(robot):
    servos = robot.robot.device.servos
    with pytest.raises(InputError, match=r"Run `robotrl setup.*calibration stays valid"), connected(robot):
        pass
    assert robot.robot.powered_s == sum(servo.eeprom_writes for servo in servos) == 0
    done = robotrl.setup(robot.config, robot.port, operator=(operator := Script()))
    robot.inject("brownout=0")  # so that only what was stored is left
    return done, operator.told


@pytest.mark.parametrize(
    ("servo", "address", "wrong", "right"),
    [
        ("sts3215", 13, 100, 70),
        ("sts3215", 17, 1, 3),  # the high byte of the most torque
        ("sts3215", 19, 1, 45),
        ("sts3215", 21, 16, 32),
        ("sts3215", 22, 32, 0),
        ("sts3215", 23, 4, 0),
        ("sts3215", 24, 200, 16),
        ("sts3215", 26, 9, 1),
        ("sts3215", 27, 9, 1),
        ("sts3215", 29, 0, 1),  # and of the overcurrent level
        ("sts3215", 30, 2, 1),
        ("sts3215", 34, 100, 20),
        ("sts3215", 35, 0, 200),
        ("sts3215", 36, 25, 80),
        ("sts3215", 38, 0, 200),
        ("sts3215", 85, 254, 0),
        ("sts3215", 86, 1, 0),
        ("xl330", 62, 140, 255),
        ("xl330", 63, 1, 53),
        ("xl430", 12, 1, 255),
        ("xl430", 31, 100, 72),
        ("xl430", 37, 1, 3),  # the high byte of the PWM limit
        ("xm430", 63, 0, 52),
    ],
)
def test_each_setting_that_the_model_assumes_is_checked_and_stored(servo, address, wrong, right):
    with virtual(servo) as robot:
        elbow = robot.robot.device.servos[1]
        elbow.memory[address] = wrong
        elbow.store()
        done, _ = refused_until_setup(robot)
        assert [len(entry["changed"]) for entry in done] == [0, 1]
        assert elbow.memory[address] == right
        with connected(robot):
            pass


@pytest.mark.parametrize("quirks", RAMPS)
@pytest.mark.parametrize("left_by", ["factory-settings", "lerobot"])
def test_after_setup_a_released_calibration_walks_as_the_model_does(left_by, quirks):
    with virtual() as robot, connected(robot) as rollout:
        usual = start_trial(rollout)
    with virtual("feetech", left_by, quirks=quirks) as robot:
        shutil.copy(ROOT / "tests/stored/format-1/calibration.json", "virtual/virtual.calibration.json")
        done, told = refused_until_setup(robot)
        assert ("p gain 16 to 32" in told[2]) == (left_by == "lerobot")
        assert done[0]["values"]["acceleration_limit"] == [254 if left_by == "lerobot" else 50, 0]
        writes = [servo.eeprom_writes for servo in robot.robot.device.servos]
        with connected(robot) as rollout:
            assert abs(start_trial(rollout).trace["position"] - usual.trace["position"]).max() < 0.03
        assert [servo.eeprom_writes for servo in robot.robot.device.servos] == writes


def write(robot, address, *data):
    robot.robot.receive(FeetechCodec().write(2, address, bytes(data)), 1_000_000, robot.robot.now_s)


@pytest.mark.parametrize(
    ("quirks", "writes", "counts"),
    [
        ([], {41: 0}, 50),
        ([], {85: 254, 86: 0, 41: 0}, 50),
        ([], {85: 30, 41: 254}, 30),
        (["factor-ramps"], {85: 0, 41: 0}, 50),
    ],
)
def test_the_virtual_servos_goal_follows_a_parabola(quirks, writes, counts):
    with virtual("feetech", "factory-settings", quirks=quirks) as robot:
        for address, value in writes.items():
            write(robot, address, value)
        elbow, distance = robot.robot.device.servos[1], 600
        start_rad = elbow.angle(elbow["position"])
        write(robot, 42, *(elbow["position"] + distance).to_bytes(2, "little"))
        began_s, whole_s = robot.robot.now_s, 2 * math.sqrt(distance / (100 * counts))
        for share, covered in ((0.25, 0.125), (0.5, 0.5), (0.75, 0.875), (1.2, 1)):
            robot.robot.advance(began_s + share * whole_s)
            ticks = abs(robot.robot.plant._servos._past[0, -1, 1] - start_rad) * 4096 / math.tau
            assert ticks / distance == pytest.approx(covered, abs=0.025)


def test_arming_clears_a_dynamixels_other_gains():
    with virtual("xl430") as robot:
        memory = robot.robot.device.servos[0].memory
        assert int.from_bytes(memory[80:82], "little") == 4000
        memory[82] = memory[84] = memory[88] = memory[90] = 7
        with connected(robot) as rollout, rollout.robot.powered():
            assert np.frombuffer(memory[80:92], "<u2").tolist() == [0, 0, 640, 0, 0, 0]


def test_an_overload_is_named_though_the_release_clears_it():
    with virtual("feetech", "overload:2@1") as robot, connected(robot) as rollout:
        assert "elbow (ID 2) reports overload" in start_trial(rollout).detail
        assert robot.robot.device.servos[1].memory[65] == 0


def test_an_overload_that_another_program_left_is_named_before_any_torque():
    with virtual("feetech", "overload:2") as robot, connected(robot) as rollout:
        assert "elbow (ID 2) reports overload" in start_trial(rollout).detail
        assert robot.robot.powered_s == 0


def test_a_goal_undoes_the_virtual_servos_overcurrent_trip():
    with virtual("feetech", "overcurrent:2") as robot:
        memory = robot.robot.device.servos[1].memory
        assert (memory[40], memory[65]) == (0, 8)
        write(robot, 42, 0, 8)
        assert (memory[40], memory[65]) == (1, 0)


@pytest.mark.parametrize("faults", [[], ["loss=0.1"]])
@pytest.mark.parametrize("quirks", [[], ["winding-current"]])
def test_too_much_current_ends_the_run_before_the_servo_can_trip_between_two_goals(faults, quirks):
    with virtual("feetech", "short:2@0.5", *faults, quirks=quirks) as robot, connected(robot) as rollout:
        assert "elbow (ID 2) reports overcurrent" in start_trial(rollout).detail
        assert not robot.robot.powered
        assert robot.robot.powered_s < 0.5 + 2 - 0.5


def test_a_servo_that_has_tripped_gets_no_further_goal():
    with virtual() as robot, connected(robot) as rollout:
        elbow = robot.robot.device.servos[1]
        with pytest.raises(RobotFault, match=r"elbow \(ID 2\) reports overcurrent"), rollout.robot.powered():
            elbow.memory[38] = 10  # it trips in 0.1 s, long before the driver would
            robot.inject("short:2")
            for _ in range(15):
                rollout.robot.step(rollout.robot.applied)
        assert (elbow.memory[40], elbow.memory[65]) == (0, 8)


@pytest.mark.parametrize("drive", [0.3, 0.5, 1.0])
@pytest.mark.parametrize(
    ("servo", "quirks", "current_at", "amps", "power"),
    [
        ("xl330", [], 126, 0.001, 2),
        ("xm430", [], 126, 0.00269, 1),
        ("sts3215", [], 69, 0.0065, 2),
        ("sts3215", ["winding-current"], 69, 0.0065, 1),
    ],
)
def test_a_jammed_servos_load_is_its_duty_whichever_current_it_reports(
    servo, quirks, current_at, amps, power, drive
):
    with (
        virtual(servo, quirks=quirks, **{"simulation.supply_sag": 0}) as robot,
        connected(robot, **{"limits.max_drive": drive}) as rollout,
        rollout.robot.powered(),
    ):
        robot.inject("jam:2")
        with pytest.raises(SafetyStop, match="stall: elbow"):
            for _ in range(25):
                rollout.robot.step([-0.35, 0.5])
        word = int.from_bytes(robot.robot.device.servos[1].memory[current_at : current_at + 2], "little")
        counts = word & 0x7FFF if servo == "sts3215" else min(word, 0x10000 - word)
        stall_a = robot.robot.model.joints[1].servo.stall_current_a
        assert counts * amps / stall_a == pytest.approx(drive**power, abs=0.03)
        assert rollout.robot.state["load"][1] == pytest.approx(-drive, abs=0.03)
        robot.inject("jam:2=0")


def test_an_xl330s_load_is_the_windings_in_motion_too():
    with virtual("xl330") as robot, connected(robot) as rollout, rollout.robot.powered():
        pairs = []
        for step in range(80):
            state = rollout.robot.step([-0.35 + 0.3 * math.sin(step / 5), 1.3 + 0.8 * math.sin(step / 4)])
            pairs.append((state["load"].copy(), robot.robot.sense()["load"].copy()))
    read, true = np.transpose(pairs, (1, 0, 2))
    assert np.sqrt(np.mean((read - true) ** 2)) < 0.35 * np.sqrt(np.mean(true**2))


def test_an_sts3215_walks_on_five_volts_and_a_jam_still_trips():
    with virtual("feetech", "supply=5") as robot, connected(robot) as rollout:
        assert start_trial(rollout).ending is Ending.FINISHED
        robot.inject("jam:2")
        assert start_trial(rollout).limit == "stall"
