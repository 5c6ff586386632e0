"""Finding, setting up, guarding and stopping the servos that are read in turn, and hobby servos' boards."""

import itertools
import math
import os
from contextlib import nullcontext

import numpy as np
import pytest

import robotrl
from bus_rigs import SHORT, hold
from helpers import (
    IN_TURN,
    Script,
    connected,
    experiment,
    start_trial,
    trial,
    virtual,
)
from robotrl import Ending, InputError, RobotFault
from robotrl.robot.backend import Caps
from robotrl_drivers.buses.bridge.codec import SAMPLE_S
from robotrl_drivers.buses.feetech.codec import FeetechCodec
from robotrl_drivers.buses.maestro.virtual import VirtualMaestro
from robotrl_drivers.buses.opencat import codec as opencat
from robotrl_drivers.guardian import release
from robotrl_drivers.port import PortBusy
from robotrl_drivers.sensors.imu import Fusion
from robotrl_drivers.virtual.device import Quirks
from robotrl_drivers.virtual.robot import Limb
from test_commissioning import hands

BOARDS = ["bridge", "pca9685", "maestro", "opencat", "opencat-nyboard"]


def without_identity(robot):
    """As on a pseudo-terminal, or behind a plain adapter."""
    robot.port.vendor = lambda _: None


@pytest.mark.parametrize("bus", [*IN_TURN, *BOARDS, "sts3250", "mx28"])
def test_scan_names_what_is_there_and_moves_and_writes_nothing(bus):
    with virtual(bus) as robot:
        without_identity(robot)
        for servo in getattr(robot.robot.device, "servos", ()):
            servo.write = None
        found = robotrl.scan(robot.port)
        robot.robot.advance(robot.robot.now_s + 1)
        assert robot.robot.powered_s == 0 and not getattr(robot.robot.device, "balancing", False)
    assert [link["protocol"] for link in found["links"]] == [robot.robot.limbs[0].line.driver.NAME]
    servo = robot.robot.model.joints[0].servo
    named = [(each["model"], each["voltage_v"]) for each in found["servos"]]
    assert named == [(servo.name, pytest.approx(servo.nominal_v, abs=0.15))] * 2 * (not servo.hobby)
    assert found["diagnoses"] == []


def test_a_ping_moves_a_maestro_so_its_usb_identity_keeps_servo_frames_away():
    with virtual("maestro") as robot:
        with pytest.raises(InputError, match="USB identity"):
            robotrl.scan(robot.port, bus="feetech")
        with pytest.raises(InputError, match="USB identity"):
            robotrl.setup("crawler", robot.port, overrides={"robot.servo": "sts3215"}, operator=Script())
        assert not robot.robot.powered
        robot.port.open(robot.port.port, 1_000_000).write(FeetechCodec().encode(1, 1)[:4])
        assert robot.robot.powered


def upturn(robot):
    robot.robot.device._attitude = lambda: [0.0, 0.0, 170.0]


def test_scan_knows_a_booting_opencat_by_its_banner_and_shows_its_imu():
    banner = ["* Start *", "Bittle X", "Software version: B10_250712"]
    assert opencat.version(banner) == ("Bittle X", "B10_250712")
    with virtual("opencat", "brownout") as robot:
        upturn(robot)
        (link,) = robotrl.scan(robot.port)["links"]
    assert (link["model"], link["firmware"], link["roll_deg"]) == ("Bittle X", "B10_250712", 170)


@pytest.mark.parametrize("verb", ["scan", "connect", "stop"])
@pytest.mark.parametrize("case", [["opencat"], ["opencat", "brownout"], ["opencat-nyboard", "brownout"]])
def test_an_upturned_resting_opencat_is_not_woken(case, verb):
    with virtual(*case, **SHORT) as robot:
        upturn(robot)
        if verb == "connect":
            experiment(robot.config, on_port=True).hardware.open(robot.port, Script())
        else:
            getattr(robotrl, verb)(robot.port, bus=case[0] if verb == "stop" and case[1:] else None)
        robot.robot.advance(robot.robot.now_s + 0.3)
        assert (robot.robot.device.rightings, robot.robot.powered_s) == (0, 0)


@pytest.mark.parametrize("busy_s", [0.3, 0.4, 0.7, 1.0, 1.5])
def test_stop_does_not_move_an_opencat_that_is_too_busy_to_answer(busy_s):
    with virtual("opencat", **SHORT) as robot:
        robot.robot.device._free_s = busy_s
        assert 8 in robotrl.stop(robot.port)["released"]
        assert robot.robot.powered_s == 0


def test_a_nyboard_is_calmed_after_an_interrupted_gait():
    with virtual("opencat-nyboard", **SHORT) as robot:
        robot.robot.device.reads_imu = False
        experiment(robot.config, on_port=True).hardware.open(robot.port, Script()).arm(Caps(np.ones(2), 1.0))
        assert robot.robot.powered and not robot.robot.device.balancing


def test_the_guardian_releases_a_replugged_nyboard_that_each_opening_resets(monkeypatch):
    with virtual("opencat-nyboard", **SHORT) as robot:
        device, opened = robot.robot.device, []

        def reset(name, baud):
            assert not opened, "it was reset again"
            opened.append(name)
            robot.inject("brownout")
            device.pulsing = True  # its PCA9685 is not reset
            return robot.port.open(robot.port.port, baud)

        monkeypatch.setattr(release, "SerialPort", reset)
        monkeypatch.setattr(release, "RealClock", lambda: robot.port.clock)
        monkeypatch.setattr(release.signal, "signal", lambda *_: None)
        release.main(str(os.open(os.devnull, os.O_RDONLY)), "gone", "back", "115200", "opencat-nyboard", "8")
        assert opened == ["back"] and not device.pulsing


def test_an_ax_that_was_moved_by_hand_is_never_on_with_its_old_goal_or_caps():
    with virtual("ax12a", **SHORT) as robot:
        backend = experiment(robot.config, on_port=True).hardware.open(robot.port, Script())
        robot.robot.put_back(robot.robot.model.rest + 0.3)
        servo, seen = robot.robot.device.servos[0], []

        def write(address, data, write=servo.write):
            error = write(address, data)
            if servo["torque"]:
                seen.append((abs(servo["goal"] - servo.ticks) < 10, servo["speed_cap"], servo["drive_cap"]))
            return error

        servo.write = write
        backend.arm(Caps(np.ones(2), 0.5))
        assert set(seen) == {(True, 86, 511)}


@pytest.mark.parametrize(("ids", "sent"), [((2, 7), True), ((100, 101), False)])
def test_stop_on_a_busy_port_looks_past_id_1_and_claims_only_what_it_sent(ids, sent):
    with virtual("ax12a", **SHORT) as robot:
        for servo, id in zip(robot.robot.device.servos, ids, strict=True):
            servo["id"], servo["torque"] = id, 1

        def busy(name, baud, exclusive=True, open=robot.port.open):
            if exclusive:
                raise PortBusy(name)
            return open(name, baud, exclusive)

        robot.port.open = busy
        with pytest.raises(RobotFault, match="the release was sent" if sent else "no release .* dynamixel1"):
            robotrl.stop(robot.port)
        assert [servo["torque"] for servo in robot.robot.device.servos] == [not sent] * 2


@pytest.mark.parametrize("bus", ["opencat", "opencat-nyboard"])
def test_stop_sends_no_noise_to_an_opencat_that_opening_the_port_has_reset(bus):
    with virtual(bus, "brownout") as robot:
        assert 8 in robotrl.stop(robot.port)["released"]
        assert robot.robot.powered_s == 0 and not robot.robot.device.balancing


def test_an_unknown_model_gets_no_readings():
    with virtual("feetech", "model:2=1234") as robot:
        servo = robotrl.scan(robot.port)["servos"][1]
    assert servo["model"] == "feetech model 1234"
    assert {servo[key] for key in ("voltage_v", "temperature_c", "position_ticks", "torque")} == {None}


@pytest.mark.parametrize(
    ("there", "named"), [("ax12a", "sts3215-12v"), ("sts3215-12v", "ax12a"), ("scs0009", "sts3032")]
)
def test_nothing_is_written_to_another_family_that_speaks_the_same_frames(there, named):
    with virtual(named) as other:
        config = other.config.read_text(), other.config.with_suffix(".calibration.json").read_text()
    with virtual(there) as robot:
        robot.config.write_text(config[0])
        robot.config.with_suffix(".calibration.json").write_text(config[1])
        for servo in robot.robot.device.servos:
            servo.write = None
        with pytest.raises(InputError, match=r"wrong model: a \w+ servo"), connected(robot):
            pass
        with pytest.raises(InputError, match="wrong model"):
            robotrl.setup(robot.config, robot.port, operator=Script())


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("bus", [*IN_TURN, *BOARDS, "feetech"])
def test_stop_releases_a_robot_that_was_left_with_torque_on(bus, named):
    with virtual(bus) as robot:
        backend = experiment(robot.config, on_port=True).hardware.open(robot.port, Script())
        backend.arm(Caps(np.ones(2), 1.0))
        without_identity(robot)
        pose, line, seen = robot.robot.sense()["position"].copy(), robot.robot.limbs[0].line, [0.0]
        robot.robot.watcher = lambda: seen.append(abs(robot.robot.sense()["position"] - pose).max())
        stored = [servo.eeprom_writes for servo in getattr(robot.robot.device, "servos", ())]
        assert set(line.ids) <= set(
            robotrl.stop(robot.port, bus=line.driver.NAME * named or None)["released"]
        )
        assert not robot.robot.powered and max(seen) < 0.15
        assert stored == [servo.eeprom_writes for servo in getattr(robot.robot.device, "servos", ())]
        assert robot.robot.powered_s < 1


@pytest.mark.parametrize("bus", [*IN_TURN, "mx28"])
def test_new_servos_are_set_up_calibrated_and_run(bus):
    with virtual(bus, "factory", **SHORT, **{"simulation.start_noise": 0}) as robot:
        plugs = [lambda _, n=n: robot.inject(f"only:{n}") for n in (2, 1)]
        assert [each["id"] for each in robotrl.setup(robot.config, robot.port, operator=Script(*plugs))] == [
            2,
            1,
        ]
        robot.inject("only")
        robot.inject("brownout=0")
        found = robotrl.calibrate(robot.config, robot.port, operator=Script(then=hands(robot)))["joints"]
        assert robot.robot.powered_s == 0
        for name, true in robot.robot.calibration.joints.items():
            assert (found[name]["direction"], found[name]["zero"]) == (
                true.direction,
                pytest.approx(true.zero, abs=2),
            )
            assert found[name]["range_rad"] == pytest.approx(true.range_rad, abs=0.02)
        with connected(robot) as rollout:
            episode = start_trial(rollout)
    direct = trial(experiment("crawler", {"robot.servo": robot.robot.calibration.servo} | SHORT))
    assert episode.ending is Ending.FINISHED
    for channel, share in (("position", 0.05), ("velocity", 0.15), ("load", 0.45)):
        spreads = [np.nanstd(each.trace[channel][:, 1]) for each in (episode, direct)]
        assert spreads[0] == pytest.approx(spreads[1], rel=share)


def test_a_range_beyond_a_potentiometers_is_refused():
    with virtual("ax12a", "seam:2=950") as robot, pytest.raises(InputError, match="leaves the 300°"):
        robotrl.calibrate(robot.config, robot.port, operator=Script(then=hands(robot)))


@pytest.mark.parametrize("bus", ["maestro", "opencat"])
def test_other_boards_are_calibrated_by_nudges(bus):
    with virtual(bus, **SHORT) as robot:
        true, model = robot.robot.calibration.joints["elbow"], robot.robot.model
        marks = [90, 45, 30, 110]

        def nudge(_):
            off = marks[0] - math.degrees(robot.robot.sense()["position"][model.names.index("elbow")])
            if abs(off) > 2:
                return f"{max(-15, min(15, off * true.direction)):.1f}"
            marks.pop(0)
            return ""

        assert robotrl.setup(robot.config, robot.port, operator=(told := Script())) == []
        assert told.told[-1].endswith(f"elbow: {'channel' if bus == 'maestro' else 'joint'} 1")
        found = robotrl.calibrate(
            robot.config, robot.port, joints=["elbow"], yes=True, operator=Script(then=nudge)
        )
    elbow = found["joints"]["elbow"]
    assert elbow["counts_per_rad"] == pytest.approx(true.counts_per_rad, rel=0.1 * (bus == "maestro") + 1e-9)
    assert (elbow["direction"], abs(elbow["zero"] - true.zero) / true.counts_per_rad < 0.2) == (
        true.direction,
        True,
    )


@pytest.mark.parametrize("bus", IN_TURN)
def test_a_jam_is_a_stall_though_no_current_is_reported(bus):
    with virtual(bus, "jam:2", **SHORT) as robot, connected(robot) as rollout:
        assert start_trial(rollout).limit in ("stall", "load")


@pytest.mark.parametrize("bus", [*IN_TURN, "maestro", "opencat", "opencat-nyboard"])
def test_a_reboot_ends_the_run_and_nothing_arms_again(bus):
    with virtual(bus, "brownout=0.15@0.5", **SHORT) as robot, connected(robot) as rollout:
        assert "brown-out" in start_trial(rollout).detail
        robot.robot.advance(robot.robot.now_s + 1)
        assert robot.robot.powered_s < 0.6 and not robot.robot.powered


@pytest.mark.parametrize("bus", IN_TURN)
def test_a_slow_reply_is_awaited_while_the_cycle_has_time_to_spare(bus):
    slow = {"robot.control_hz": 10}
    with (
        virtual(bus, "latency=0.012@0.1", **SHORT, **slow) as robot,
        connected(robot) as rollout,
        rollout.robot.powered(),
    ):
        assert np.isfinite(
            [state["position"] for state in hold(rollout.robot, robot.robot.model.rest, 8)]
        ).all()


@pytest.mark.parametrize("bus", IN_TURN)
def test_an_interrupt_in_mid_round_still_parks(bus):
    with virtual(bus, **SHORT) as robot, connected(robot) as rollout:
        receive, packets = robot.robot.receive, itertools.count()

        def interrupted(*parts):
            if next(packets) == 2:
                raise KeyboardInterrupt
            receive(*parts)

        with pytest.raises(KeyboardInterrupt), rollout.robot.powered():
            rollout.robot.home(robot.robot.model.home)
            robot.robot.receive = interrupted
            hold(rollout.robot, robot.robot.model.home, 2)
        assert rollout.robot.applied == pytest.approx(robot.robot.model.rest, abs=0.05)


@pytest.mark.parametrize(("fitted", "words"), [(23, None), (17, "no channel 23")])
def test_a_maestro_has_up_to_24_channels(fitted, words):
    with virtual("maestro", **SHORT) as robot:
        line, _, wire = robot.robot.limbs[0]
        joints = robot.robot.calibration.joints
        mounts = [joints["shoulder"], joints["elbow"].model_copy(update={"id": fitted})]
        robot.robot.limbs[0] = Limb(line, VirtualMaestro(line.model, mounts, line.baud, Quirks()), wire)
        joints["elbow"] = joints["elbow"].model_copy(update={"id": 23})
        robot.robot.calibration.save(robot.config.with_suffix(".calibration.json"))
        with (
            pytest.raises(InputError, match=words) if words else nullcontext(),
            connected(robot, **{"hardware.ids.elbow": 23}) as rollout,
            rollout.robot.powered(),
        ):
            rollout.robot.home([-0.5, 1.0])
            assert robot.robot.sense()["position"][1] == pytest.approx(1.0, abs=0.05)
        assert robotrl.stop(robot.port)["released"] == list(range(fitted + 1))


def test_a_maestro_with_its_factory_limits_is_named():
    with (
        virtual("maestro", "narrow", **SHORT) as robot,
        connected(robot) as rollout,
        pytest.raises(RobotFault, match=r"holds elbow \(channel 1\) at 2000 µs"),
        rollout.robot.powered(),
    ):
        rollout.robot.home([-0.5, 0.1])


@pytest.mark.parametrize("bus", ["opencat", "opencat-nyboard"])
def test_a_fallen_opencat_does_not_right_itself(bus):
    with virtual(bus, "fall@0.6", **SHORT) as robot:
        with connected(robot) as rollout:
            assert start_trial(rollout).limit == "tilt"
        robot.robot.advance(robot.robot.now_s + 1)
        assert (robot.robot.device.rightings, robot.robot.powered) == (0, False)
        robot.port.clock.sleep_until(robot.robot.now_s)
        robot.port.open(robot.port.port, 115_200).write(b"gB\n" if bus == "opencat" else b"G~")
        robot.robot.advance(robot.robot.now_s + 0.1)
        assert robot.robot.device.rightings == 1


@pytest.mark.parametrize("bus", ["pca9685", "opencat"])
def test_a_boards_imu_follows_the_body(bus):
    settings = SHORT | {"robot.servo": "ds3218", "hardware.sensors": ["imu"]}
    with virtual(bus, config="quadruped-gait", **settings) as robot, connected(robot) as rollout:
        safe, pairs = rollout.robot, []
        robot.robot.put_back()  # or how far it has slumped would depend on how long connecting took
        with safe.powered():
            safe.home(home := robot.robot.model.home)
            for step in range(round(1.5 / safe.spec.period_s)):
                bend = 0.25 * math.sin(4 * step * safe.spec.period_s)
                state, true = (
                    safe.step(home + bend * np.array([0, 0.5, -1] + [0] * 6 + [0, -0.5, 1])),
                    robot.robot.sense(),
                )
                pairs.append(
                    [
                        np.concatenate([each[name] for name in ("tilt", "gravity", "gyro")])
                        for each in (state, true)
                    ]
                )
    seen, true = np.moveaxis(pairs, 1, 0)
    assert np.ptp(true[:, :2], axis=0).min() > 0.08
    assert abs(seen - true)[:, :5].mean() < 0.012
    assert min(np.corrcoef(seen[:, axis], true[:, axis])[0, 1] for axis in (5, 6)) > 0.7


def test_fusion_rides_out_a_gaits_accelerations_and_the_gyros_bias():
    fusion, bias, errors = Fusion(), np.array([0.2, -0.1, 0.05]), []
    for step in range(500):
        time_s, walks = 0.02 * step, step >= 25
        roll, rate = walks * 0.1 * math.sin(12 * (time_s - 0.5)), walks * 1.2 * math.cos(12 * (time_s - 0.51))
        shake = walks * np.array(
            [0.4 * math.sin(24 * time_s), 0.3 * math.sin(12 * time_s), 0.5 * math.cos(24 * time_s)]
        )
        fusion.update(
            np.array([0, math.sin(roll), math.cos(roll)]) + shake, np.add(bias, [rate, 0, 0]), 6 * SAMPLE_S
        )
        errors.append(np.linalg.norm(np.add(fusion.down, [0, math.sin(roll), math.cos(roll)])))
    assert max(errors) < 0.08  # the accelerometer alone is out by 0.6


def test_eighteen_servos_run_on_pca9685_boards_and_stop_with_a_lost_board():
    with (
        virtual("ds3218", "i2c=1@0.3", config="hexapod-drive", **{"simulation.engine": "mujoco"}) as robot,
        connected(robot) as rollout,
    ):
        with pytest.raises(RobotFault, match="PCA9685"), rollout.robot.powered():
            hold(rollout.robot, robot.robot.model.rest, 30)
        assert len(robot.robot.model.joints) == 18 and robot.robot.powered_s < 0.35
