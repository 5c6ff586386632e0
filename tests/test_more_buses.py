"""Buses whose servos are read in turn, hobby servos' boards, and a robot on two ports: all on virtual robots."""

import itertools
import json
import math
import os
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import robotrl
from drives import MUJOCO, follow, live, untrained_run, virtual_quadruped
from helpers import (
    IN_TURN,
    QUICK,
    SECOND_PORT,
    WIRINGS,
    Script,
    connected,
    experiment,
    for_a_quadruped,
    start_trial,
    trial,
    virtual,
)
from robotrl import Ending, InputError, RobotFault
from robotrl.env.simulated import SimulatedRobots
from robotrl.experiment.shadow import Shadow
from robotrl.robot.backend import Caps
from robotrl_drivers.buses.bridge.codec import SAMPLE_S
from robotrl_drivers.buses.feetech.codec import FeetechCodec
from robotrl_drivers.buses.maestro.virtual import VirtualMaestro
from robotrl_drivers.buses.opencat import codec as opencat
from robotrl_drivers.calibration import read_calibration
from robotrl_drivers.guardian import release
from robotrl_drivers.port import PortBusy
from robotrl_drivers.sensors.imu import Fusion
from robotrl_drivers.virtual.device import Quirks
from robotrl_drivers.virtual.robot import Limb
from robotrl_sim.backend import SimBatch
from test_commissioning import hands

BOARDS = ["bridge", "pca9685", "maestro", "opencat", "opencat-nyboard"]
SHORT = {"task.duration_s": 2, "simulation.engine": "mujoco"}
MIXED = {"robot.servos": {"elbow": "mg996r"}, "hardware.ports": [SECOND_PORT | {"bus": "maestro"}]}


def hold(robot, pose, steps):
    return [robot.step(pose) for _ in range(steps)]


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


def notes_and_config(overrides, config="quadruped-gait"):
    made = experiment(config, overrides)
    return " ".join(made.notes), made.config


def test_simulation_runs_at_the_rate_and_delay_that_the_wire_allows():
    notes, config = notes_and_config({"robot.servo": "lx16a"})
    # Twelve moves take 10.4 ms, and each read 2.2 ms with its adapter. 16 reads must fit 0.12 s.
    assert (config.robot.control_hz, config.simulation.delay_s) == (43, 0.015)
    assert "each is read in one cycle of 4" in notes and config.simulation.read_turns == 4
    notes, config = notes_and_config({"robot.servo": "ds3218", "hardware.bus": "opencat"})
    assert (config.robot.control_hz, config.limits.max_speed_rad_s) == (
        15,
        pytest.approx(math.radians(8 * 15)),
    )
    assert "allow 15 Hz" in notes
    notes, config = notes_and_config({"robot.servo": "xl430", "hardware.baud": 57_600})
    assert (config.robot.control_hz, config.simulation.delay_s > 0.02) == (6, True)
    notes, config = notes_and_config({})
    assert (config.robot.control_hz, config.simulation.delay_s, "Hz" in notes) == (50, 0.01, False)


def test_the_rate_is_given_before_there_is_a_calibration():
    with pytest.raises(InputError, match="no calibration") as error:
        robotrl.check("quadruped-gait", {"robot.servo": "lx16a"}, hardware=True)
    assert "allow 43 Hz at most" in error.value.__notes__[0]


def test_a_rate_that_the_wire_cannot_hold_is_noted_and_then_refused():
    fast = {"robot.servo": "lx16a", "robot.control_hz": 100}
    assert "not 100 Hz" in notes_and_config(fast)[0]
    with virtual("xl430", config="quadruped-gait", **{"robot.control_hz": 100}) as robot, connected(robot):
        pass  # the plan is for 98 Hz, but this adapter is quicker
    with pytest.raises(InputError, match=r"robot.control_hz: 12 servos on hiwonder allow 43 Hz at most"):
        robotrl.check("quadruped-gait", fast, hardware=True)


@pytest.mark.parametrize("faults", [[], ["loss=0.02"]])
@pytest.mark.parametrize("servo", ["lx16a", "ax12a"])
def test_goals_go_out_every_cycle_while_readings_take_turns(servo, faults):
    settings = {"simulation.engine": "mujoco"}
    with virtual(servo, "latency=0.001", *faults, config="hexapod-drive", **settings) as robot:
        made = experiment(robot.config, on_port=True)
        with made.on_robot(robot.port, Script()) as rollout, rollout.robot.powered():
            states = hold(rollout.robot, robot.robot.model.rest, 40)
    assert np.diff([state.time_s for state in states]).mean() == pytest.approx(made.spec.period_s, rel=0.02)
    read = np.isfinite([state["position"] for state in states])
    assert not read.all(axis=1).any()
    assert max(np.diff(np.flatnonzero(column)).max() for column in read.T) * made.spec.period_s < 0.25


@pytest.mark.parametrize(
    ("overrides", "seen"),
    [
        ({}, {"gyro", "gravity", "position"}),
        ({"hardware.waive": ["tilt"]}, {"position"}),
        ({"robot.servo": "ds3218"}, {"gyro", "gravity"}),
        ({"robot.servo": "lx16a"}, {"gyro", "gravity"}),
        ({"robot.servo": "ax12a"}, {"gyro", "gravity", "position"}),
        (
            {"hardware.sensors": [{"name": "lines", "port": "p", "fields": ["roll_deg", "pitch_deg"]}]},
            {"gravity", "position"},
        ),
    ],
)
def test_a_drivable_gait_is_trained_on_only_the_readings_that_its_robot_will_have(overrides, seen):
    made = experiment("quadruped-drive", overrides)
    assert made.policy.needs == seen | {"command"}
    assert {"position", "load", "tilt"} <= made.limits.watched


def test_a_simulated_policy_sees_each_joint_only_in_its_turn():
    made = experiment("crawler", SHORT)
    robots = SimulatedRobots(SimBatch(made.spec, made.config.simulation, 1), made.limits, 3)
    robots.begin([0], home := made.model.home[None], [np.random.default_rng(0)])
    fresh = []
    for step in range(6):
        robots.step([0], home - 0.05 * step)
        fresh.append((robots.state["velocity"] == robots.reading["velocity"])[0].tolist())
        assert (robots.state["tilt"] == robots.reading["tilt"]).all()
    robots.close()
    assert fresh == [[False, True], [False, False], [True, False]] * 2


def test_a_policy_that_reads_what_hobby_servos_lack_is_noted():
    reads = {"policy": {"name": "linear", "inputs": ["position"]}}
    assert "reads position, which hobby servos do not report" in notes_and_config(reads, "crawler")[0]
    assert "report" not in notes_and_config(reads | {"robot.servo": "ax12a"}, "crawler")[0]


@pytest.mark.parametrize("wiring", WIRINGS)
def test_it_is_driven_on_every_bus_as_in_simulation(wiring):
    overrides = for_a_quadruped(WIRINGS[wiring]) | MUJOCO
    run, lap = untrained_run(Path("run"), overrides), [(0, 0.08, 0, 0.2), (2.5, 0, 0, 0)]
    simulated = follow(run, *lap)
    with virtual_quadruped(**overrides) as robot:
        driven = follow(run, *lap, port=robot.port, config=robot.config, yes=True)
        assert not robot.robot.powered
    assert (driven.ending, driven.estimated) == ("finished", robot.robot.model.bus == "pwm")
    assert driven.track[-1][1] == pytest.approx(simulated.track[-1][1], rel=0.15)
    assert (
        driven.track[-1][3] == pytest.approx(simulated.track[-1][3], abs=0.12) and driven.track[-1][3] > 0.2
    )
    assert driven.current_ratio == pytest.approx(simulated.current_ratio, rel=0.25)


def test_a_drive_rests_hobby_servos_by_their_estimated_heat_and_says_so(monkeypatch):
    overrides = {"robot.servo": "ds3218", "hardware.bus": "maestro"} | MUJOCO
    run = untrained_run(Path("run"), overrides)
    shadows, made = [], Shadow.__init__
    monkeypatch.setattr(
        Shadow, "__init__", lambda shadow, *parts: (made(shadow, *parts), shadows.append(shadow))[0]
    )

    def story(person):
        yield from person.until("walking", (0.1, 0, 0))
        assert np.isfinite(person.status.load).all()
        shadows[0]._plant.servos.temperature_c[:, 2] = 64
        yield from person.until("released", (0.1, 0, 0))
        assert "fl_knee is at 64 °C (an estimate)" in person.status.halted
        person.resume()
        yield from person.wait(1, (0.1, 0, 0))
        assert "(an estimate), and must cool" in person.status.halted and not robot.robot.powered

    with virtual_quadruped(**overrides) as robot:
        driven = live(run, story, robot)
    page = robotrl.report(driven.recording).read_text()
    assert "their current and heat are estimates" in page and "Current (an estimate)" in page


@pytest.mark.parametrize("wiring", WIRINGS)
def test_a_simulated_gait_is_transferred_on_every_bus(wiring):
    nominal = QUICK | SHORT | {"simulation.randomise": False}  # as the virtual robot is
    robotrl.train("crawler", "run", trials=1, overrides=nominal | WIRINGS[wiring], report=False)
    with virtual(wiring, **SHORT) as robot:
        few = {"search.verdict_trials": 2}
        moved = robotrl.transfer(
            "run",
            robot.port,
            "moved",
            trials=1,
            searcher="hill-climb",
            config=robot.config,
            yes=True,
            overrides=few,
            progress=Script(),
        )
        assert not robot.robot.powered
    real, simulated = moved.verdict.baseline, robotrl.open_run("run").verdict.baseline
    scatter = 0.02 if wiring == "opencat" else 0.01  # at 15 Hz, its trials differ by that among themselves
    assert real.safety_stops == 0 and real.mean == pytest.approx(simulated.mean, abs=scatter)
    # An estimate that reads low would let a servo burn. An AX's reads 29 % high here, and an LX-16A's 40 %.
    assert 0.8 < real.current_ratio / simulated.current_ratio < 1.5
    assert ("an estimated" in " ".join(moved.lasting())) == (robot.robot.model.bus == "pwm")


def test_a_hobby_servos_estimates_follow_the_robots_truth_and_rest_it():
    quick = SHORT | {"policy.start.period_s": 0.6, "policy.start.elbow_swing_rad": 0.8}
    with virtual("bridge", **quick) as robot, connected(robot, operator := Script()) as rollout:
        trace = start_trial(rollout).trace
        true = trial(experiment("crawler", quick | {"simulation.engine": "pybullet"})).trace
        rms = [np.sqrt(np.mean(amps**2, axis=0)) for amps in (trace["current_estimate"], true["current"])]
        assert rms[0] == pytest.approx(rms[1], rel=0.2)
        rise = [
            each[:, 1].max() - 25
            for each in (trace["temperature_estimate"], robot.robot.plant._servos.temperature_c)
        ]
        assert rise[0] == pytest.approx(rise[1], rel=0.3) and "load" not in trace.layout
        shadow = rollout.robot._backend.shadow._plant.servos
        shadow.temperature_c[:, 1] = 56
        assert start_trial(rollout).ending is Ending.FINISHED
        assert "elbow is at 56 °C (an estimate): pausing" in operator.told[-1]
        robot.robot.scheduled.append((robot.robot.powered_s + 1, lambda: shadow.temperature_c.fill(66)))
        assert start_trial(rollout).limit == "estimated_heat"


def test_the_estimated_heat_outlasts_the_command(monkeypatch):
    monkeypatch.setattr("robotrl.experiment.hardware.Hardware._memory", lambda *_: Path("heat"))
    with virtual("bridge", **SHORT) as robot:
        with connected(robot) as rollout, rollout.robot.powered():
            rollout.robot._backend.shadow._plant.servos.temperature_c[:, 0] = 50
        with connected(robot) as rollout:
            assert rollout.robot.inspect()["temperature_estimate"] == pytest.approx([50, 25], abs=1)


def test_bus_servos_and_hobby_servos_on_two_ports_make_one_robot():
    with virtual("sts3032", **MIXED, **SHORT) as robot:
        with pytest.raises(InputError, match="no sensor enforces these limits: position"):
            experiment(robot.config, {"hardware.waive": []}, on_port=True)
        with connected(robot) as rollout:
            assert start_trial(rollout).ending is Ending.FINISHED
            robot.inject(f"unplug:2@{robot.robot.powered_s + 0.5}")
            assert start_trial(rollout).ending is Ending.FAULT
        assert [drive.cap > 0 for limb in robot.robot.limbs for drive in limb.device.drives()] == [
            False,
            True,
        ]


def test_two_ports_are_set_up_and_calibrated_together():
    with virtual("two ports") as robot:
        plugs = Script(then="")
        assert [each["id"] for each in robotrl.setup(robot.config, robot.port, operator=plugs)] == [1, 2]
        found = robotrl.calibrate(robot.config, robot.port, operator=Script(then=hands(robot)))["joints"]
    assert [joint["direction"] for joint in found.values()] == [1, -1]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"hardware.bus": "mestro"}, "did you mean maestro"),
        ({"hardware.bus": "maestro", "robot.servo": "ax12a"}, "cannot be on maestro"),
        ({"hardware.ports": [SECOND_PORT | {"joints": ["wrist"]}]}, "matches no joint"),
        ({"hardware.ports": [SECOND_PORT | {"joints": ["*"]}]}, "no joint for --port"),
        (WIRINGS["opencat"] | {"hardware.ids": {"shoulder": 5, "elbow": 8}}, "has IDs 0, 1, 2, 3, 8"),
    ],
)
def test_a_wrong_wiring_is_named(overrides, words):
    with pytest.raises(InputError, match=words):
        robotrl.check("crawler", overrides, hardware=True)


def test_opencats_joints_are_numbered_by_where_the_legs_are():
    with virtual("opencat", config="quadruped-gait", **{"robot.servo": "ds3218"}) as robot:
        ids = {name: joint.id for name, joint in robot.robot.calibration.joints.items()}
    assert [ids[f"{leg}_{joint}"] for joint in ("hip", "knee") for leg in ("fl", "fr", "rr", "rl")] == [
        *range(8, 16)
    ]


@pytest.mark.parametrize("servo", ["sts3215", "xl430"])
def test_a_lerobot_calibration_gives_lerobots_angles(servo):
    with virtual(servo, config="arm") as robot:
        motors, sts = {}, servo == "sts3215"
        for (name, true), device in zip(
            robot.robot.calibration.joints.items(), robot.robot.device.servos, strict=True
        ):
            if not sts:
                true = true.model_copy(update={"direction": 1})
                device.direction = 1
            # LeRobot centres each joint with an offset, which a Feetech servo subtracts and a Dynamixel adds.
            offset = round(true.zero - 2047) * (1 if sts else -1)
            ends = {"range_min": 2047 - 900, "range_max": 2047 + 900}
            motors[name] = {
                "id": true.id,
                "drive_mode": int(true.direction < 0),
                "homing_offset": offset,
            } | ends
            if sts:
                device.store(offset=offset, min_position=ends["range_min"], max_position=ends["range_max"])
        Path("follower.json").write_text(json.dumps(motors), "utf-8-sig")
        robotrl.calibrate(robot.config, lerobot="follower.json", operator=Script())
        robot.robot.put_back(robot.robot.model.home)  # held, or it would sag
        with connected(robot) as rollout:
            assert rollout.robot.inspect()["position"] == pytest.approx(
                robot.robot.sense()["position"], abs=0.02
            )
        made = read_calibration(robot.config.with_suffix(".calibration.json"))
        assert made.joints["pan"].range_rad == pytest.approx((-900 * math.tau / 4096, 900 * math.tau / 4096))
        Path("follower.json").write_text(json.dumps({"pan": motors["pan"]}))
        with pytest.raises(InputError, match="no range for shoulder"):
            robotrl.calibrate(robot.config, lerobot="follower.json", operator=Script())
        assert read_calibration(robot.config.with_suffix(".calibration.json")) == made
