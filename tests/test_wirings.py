"""Training, driving and transferring over each wiring: its rate, its readings, its estimates and its ports."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import robotrl
from bus_rigs import SHORT, hold
from drives import MUJOCO, follow, live, untrained_run, virtual_quadruped
from helpers import (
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
from robotrl import Ending, InputError
from robotrl.env.simulated import SimulatedRobots
from robotrl.experiment.shadow import Shadow
from robotrl_drivers.calibration import read_calibration
from robotrl_sim.backend import SimBatch
from test_commissioning import hands

MIXED = {"robot.servos": {"elbow": "mg996r"}, "hardware.ports": [SECOND_PORT | {"bus": "maestro"}]}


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
