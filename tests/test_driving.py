"""Drives by script and by program, in simulation and on the virtual robot."""

import itertools
import json
import math
import threading
import time
from pathlib import Path

import numpy as np
import pybullet
import pytest
import yaml

import robotrl
from drives import MUJOCO, drivable_run, follow, live, script, virtual_quadruped
from helpers import QUICK, Script, cli, experiment, wait_for
from robotrl import InputError, RobotFault
from robotrl.reporting.drive_plots import body_velocity
from robotrl.robot.battery import Battery
from robotrl.robot.state import Layout, State
from robotrl.robot.terrain import Terrain
from robotrl.safety.governor import Governor
from robotrl.store import drives
from robotrl.store.drives import DriveFolder, DriveSummary
from robotrl.teleop import recorder
from robotrl.teleop.odometer import Odometer
from robotrl.teleop.script import Script as CommandScript
from robotrl_sim import plant
from robotrl_sim.driven import DrivenSim

AHEAD = (0.08, 0.0, 0.0)
LIPO = {"cells": 2, "chemistry": "LiPo"}


@pytest.fixture
def run(tmp_path_factory):
    return drivable_run(tmp_path_factory)


def recent(driven):
    return DriveFolder(driven.recording).trace("recent")


def told(driven):
    return " | ".join(event.text for event in driven.events)


def test_a_script_is_followed_in_the_bodys_frame_and_reported(run):
    rows = (0, 0.08, 0, 0), (4, 0, 0, 0.4), (8, 0.08, 0, 0), (12, 0, 0, 0)
    result, _ = cli("drive", run, "--commands", script(*rows, name="<b>.csv"))
    track = np.array(result["track"])
    assert result["ending"] == "finished"
    assert track[0].tolist() == [0, 0, 0, 0]
    assert track[:, 0] == pytest.approx(np.arange(121) / 10)
    assert track[40, 1:] == pytest.approx([0.3, 0, 0], abs=0.08)
    assert track[120, 1:] == pytest.approx([0.32, 0.3, 1.6], abs=0.12)
    trace = DriveFolder(Path(result["recording"])).trace("recent")
    rms_a = np.sqrt((trace["current"] ** 2).mean(axis=0))
    assert result["current_ratio"] == pytest.approx(rms_a.max() / 0.65, rel=1e-3)
    page = Path(result["report"]).read_text()
    assert "pybullet" in page and "&lt;b&gt;.csv" in page and page.count("<img") == 5
    Path(result["report"]).unlink()
    assert robotrl.report(result["recording"]).read_text().count("<img") == 5


def test_the_limits_on_a_trials_time_and_travel_end_no_drive(run):
    tight = {"task.duration_s": 3, "limits.max_trial_s": 3, "limits.max_travel_m": 0.05}
    driven = follow(run, (0, *AHEAD), (5, *AHEAD), overrides=tight)
    assert driven.ending == "finished" and driven.track[-1][1] > 0.3


def test_a_loop_that_runs_late_says_so_once(run, monkeypatch):
    assert not follow(run, (0, *AHEAD), (3, *AHEAD)).events
    true = DrivenSim._true
    monkeypatch.setattr(DrivenSim, "_true", lambda sim, state, passed_s: true(sim, state, 2 * passed_s))
    assert told(follow(run, (0, *AHEAD), (6, *AHEAD))).count("runs at 25 Hz and not 50") == 1


def test_the_robot_is_nominal_unless_it_is_randomised_by_the_runs_own_spreads(run):
    def slope(**options):
        return abs(
            recent(follow(run, (0, 0, 0, 0), (0.2, 0, 0, 0), **options))["tilt"][:10].mean(axis=0)
        ).max()

    randomised = {"simulation.randomise": "true"}
    assert slope(seed=1) < 0.02
    assert slope(seed=1, overrides=randomised) == slope(seed=1, overrides=randomised)
    # The usual spreads have no slope.
    assert max(slope(seed=seed, overrides=randomised) for seed in (1, 2)) > 0.05


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,0.1,0,0\n1,nan,0,0\n", "line 3: vx is 'nan'"),
        ("0,0.1,0,0\n2,0,0,0\n1,0,0,0\n", "line 4: time runs backwards"),
        ("-1,0.1,0,0\n2,0,0,0\n", "line 2: time runs backwards"),
        ("0,0.1,0,0\n", "at least two rows"),
        ("0,0.1,0,0\n60000,0,0,0\n", "time_ms"),
    ],
)
def test_a_bad_script_is_refused_by_its_line(text, cause):
    Path("bad.csv").write_text("time_s,vx_m_s,vy_m_s,yaw_rad_s\n" + text)
    with pytest.raises(InputError, match=cause):
        CommandScript(Path("bad.csv"))


def test_a_spreadsheets_script_reads_the_same():
    text = "\ufeffRound the table\r\nYaw (deg/s);time [ms];vx cm/s;vy\r\n90;500;12,5;0\r\n\r\n0;2000;0;0\r\n"
    Path("sheet.csv").write_text(text)
    read = CommandScript(Path("sheet.csv"))
    assert read.orders(0.48).command == (0, 0, 0)
    assert read.orders(1.98).command == pytest.approx((0.125, 0, math.pi / 2))
    assert not read.orders(1.98).ended and read.orders(2.0).ended


def test_only_a_gait_that_follows_commands_can_be_driven():
    robotrl.train("crawler", "other", trials=1, overrides=QUICK, report=False)
    with pytest.raises(InputError, match="follows no command"):
        follow("other", (0, *AHEAD), (1, *AHEAD))


def test_no_wild_command_reaches_the_gait(run):
    def story(person):
        for command in ((math.nan, 0, 0), (0.1, math.inf, 0)):
            yield from person.wait(0.3, command)
            assert person.status.phase == "standing"
        yield from person.wait(0.3, (1e308, 0, -1e308))
        yield from person.wait(0.3, (5, 0, 0))

    commands = recent(live(run, story))["command"]
    tops = robotrl.open_run(run).params
    shares = abs(commands) / [tops["forward_m_s"], tops["sideways_m_s"], tops["turn_rad_s"]]
    assert shares.sum(axis=1).max() == pytest.approx(1, abs=1e-5)


def test_with_no_fresh_command_it_stands_then_parks_and_gets_up_for_the_next(run):
    def story(person):
        yield from person.wait(1, AHEAD)
        yield from person.wait(0.46)
        assert person.status.command[0] == pytest.approx(0.08)
        yield from person.wait(0.12)
        assert not person.status.command.any()
        yield from person.wait(9)
        assert person.status.phase == "standing"
        yield from person.until("released", within_s=3)
        assert not robot.robot.powered
        assert person.status.angles_rad == pytest.approx(robot.robot.model.rest, abs=0.15)
        yield from person.wait(1, (0.0, 0.0, 0.0))
        assert not robot.robot.powered
        yield from person.until("walking", AHEAD)

    with virtual_quadruped() as robot:
        assert live(run, story, robot).ending == "finished"
        assert not robot.robot.powered


def test_stop_holds_until_it_is_told_to_go_on_even_while_it_gets_up(run):
    def story(person):
        yield from person.wait(1, AHEAD)
        for _ in range(2):
            person.order(stopped=True)
            yield from person.until("released", AHEAD, within_s=2.7)
            yield from person.wait(1, AHEAD)
            assert person.status.phase == "released" and not robot.robot.powered
            person.resume()
            while not robot.robot.powered:
                yield
        yield from person.until("walking", AHEAD)

    with virtual_quadruped() as robot:
        assert told(live(run, story, robot)).count("Stop was pressed") == 2


def test_after_a_fall_it_is_released_and_goes_on_only_when_upright_and_told(run):
    def story(person):
        yield from person.wait(1, AHEAD)
        robot.inject("fall")
        yield from person.until("released", AHEAD, within_s=0.3)
        assert "fell" in person.status.halted
        person.resume()
        yield from person.wait(1, AHEAD)
        assert "upright" in person.status.halted
        robot.robot.put_back()
        powered_s = robot.robot.powered_s
        yield from person.wait(1, AHEAD)
        assert robot.robot.powered_s == powered_s
        person.resume()
        yield from person.until("walking", AHEAD)

    with virtual_quadruped() as robot:
        live(run, story, robot)


def test_in_simulation_one_can_push_it_over_and_pick_a_terrain(run):
    def story(person):
        yield from person.wait(0.5, AHEAD)
        for pushes in range(1, 9):
            person.order(pushes=pushes, push_m_s=3.0)
            yield from person.wait(0.3 * (not person.status.halted), AHEAD)
        assert person.status.halted
        person.order(terrain=Terrain(slope_deg=10))
        person.resume()
        yield from person.until("standing")
        assert person.status.pose[4] == pytest.approx(-math.radians(10), abs=0.06)
        assert person.status.temperature_c.min() > 38  # it is the same robot

    live(run, story, changes=MUJOCO | {"simulation.temperature_c": 40})


def test_a_fall_ends_a_script(run):
    driven = follow(
        run, (0, *AHEAD), (20, *AHEAD), overrides={"simulation.pushes": {"speed_m_s": 4, "every_s": 1}}
    )
    assert driven.ending == "stopped" and driven.detail and driven.seconds < 10


def test_a_fall_in_the_last_steps_is_no_finish(run, monkeypatch):
    sensed, calls = plant.body_channels, itertools.count()

    def falling(base, spin):
        roll, *rest = sensed(base, spin)
        return [roll + (ended and next(calls) > 2), *rest]

    def orders(pilot, time_s, given=CommandScript.orders):
        nonlocal ended
        ended = (now := given(pilot, time_s)).ended
        return now

    ended = False
    monkeypatch.setattr(plant, "body_channels", falling)
    monkeypatch.setattr(CommandScript, "orders", orders)
    driven = follow(run, (0, *AHEAD), (1, *AHEAD))
    assert driven.ending == "stopped" and "it fell" in driven.detail


@pytest.mark.parametrize("readings", [0, 300])
def test_a_gyro_that_falls_silent_is_a_fault_though_no_limit_reads_it(run, monkeypatch, readings):
    sensed, calls = plant.body_channels, itertools.count()
    monkeypatch.setattr(
        plant,
        "body_channels",
        lambda base, spin: sensed(base, spin if next(calls) < readings else spin * np.nan),
    )
    with pytest.raises(RobotFault, match="no gyro reading"):
        follow(run, (0, *AHEAD), (10, *AHEAD))


def test_slowing_acts_on_a_crawl_too(run, monkeypatch):
    monkeypatch.setattr(Governor, "watch", lambda governor, _: setattr(governor, "pace", 0.7))
    policy = experiment("quadruped-drive").policy
    start = policy.parameters.named(policy.parameters.start)

    def story(person):
        person.order(crawl=True)
        yield from person.wait(0.5, (1, 0, 0))
        assert person.status.command[0] == pytest.approx(0.7 * start["crawl_share"] * start["forward_m_s"])

    live(run, story)


def test_picked_up_it_stops_stepping_until_it_is_told_to_go_on(run, monkeypatch):
    worlds, opened = [], DrivenSim._open
    monkeypatch.setattr(DrivenSim, "_open", lambda sim: (opened(sim), worlds.append(sim)))

    def story(person):
        yield from person.wait(3, AHEAD)
        world = worlds[-1]._backend._plant._engine._worlds[0]
        x, y, _ = person.status.pose[:3]
        joint = world.robot, -1, -1, -1, pybullet.JOINT_FIXED, (0, 0, 0), (0, 0, 0), (x, y, 0.3)
        hand = pybullet.createConstraint(*joint, physicsClientId=world.id)
        pybullet.changeConstraint(hand, maxForce=20, physicsClientId=world.id)
        yield from person.until("standing", AHEAD, within_s=4)
        assert "picked up" in person.status.halted and person.status.pose[2] > 0.25
        pybullet.changeConstraint(
            hand, maxForce=13, physicsClientId=world.id
        )  # a little less than its weight
        yield from person.wait(1, AHEAD)
        pybullet.removeConstraint(hand, physicsClientId=world.id)
        yield from person.wait(0.5, AHEAD)
        assert person.status.phase == "standing"
        person.resume()
        yield from person.until("walking", AHEAD)
        yield from person.wait(2, AHEAD)
        assert not person.status.halted

    live(run, story, changes={})


def test_as_a_servo_warms_it_slows_says_why_and_sits_short_of_the_limit(run):
    with virtual_quadruped("heat:3=26", "warming:3=50") as robot:
        driven = follow(run, (0, *AHEAD), (40, *AHEAD), port=robot.port, config=robot.config, yes=True)
        assert not robot.robot.powered
        assert robot.robot.sense()["position"] == pytest.approx(robot.robot.model.rest, abs=0.15)
    assert driven.ending == "stopped" and "fl_knee is at 6" in driven.detail
    assert "Slowing down: fl_knee" in told(driven)


def test_a_draining_battery_slows_it_and_has_it_sit_before_it_is_flat(run):
    small = {"hardware.battery": LIPO | {"capacity_ah": 0.02}}
    driven = follow(run, (0, *AHEAD), (60, *AHEAD), overrides=small)
    trace = recent(driven)
    assert driven.ending == "stopped" and "the battery is down to 6.6 V" in driven.detail
    assert "Slowing down: the battery" in told(driven)
    assert trace["command"][:, 0][trace["command"][:, 0] > 0].min() < 0.06
    assert trace["voltage"].min() > 2 * 3.0


def test_it_does_not_get_up_on_a_flat_battery(run):
    with virtual_quadruped("supply=6.5") as robot:
        options = {
            "port": robot.port,
            "config": robot.config,
            "yes": True,
            "progress": (operator := Script()),
        }
        driven = follow(run, (0, *AHEAD), (1, *AHEAD), overrides={"hardware.battery": LIPO}, **options)
        assert robot.robot.powered_s == 0
    assert driven.ending == "stopped" and "charge" in driven.detail
    assert any("learnt at a voltage of 7.4" in line for line in operator.told)


def test_one_wild_reading_slows_nothing():
    made, layout = experiment("quadruped-gait"), Layout({"temperature": 12, "voltage": 12})
    for at, column, value in itertools.product((0, 4, 30), (2, 14), (0, 150, math.nan)):
        governor, rows = (
            Governor(made.spec, made.limits, Battery(**LIPO), 7.4),
            np.repeat([[40, 7.4]] * 60, 12, 1),
        )
        rows[at, column] = value
        for step, row in enumerate(rows):
            governor.watch(State(step / 50, row, layout))
            assert governor.pace == 1 and not governor.must_sit


def test_the_whole_path_runs_over_serial_with_a_biased_gyro_on_a_second_port(run):
    imu = {"simulation.gyro_bias_rad_s": 0.02, "simulation.sensor_noise": 1}
    with virtual_quadruped("loss=0.01", "view=0.6", **imu) as robot:
        options = {"port": robot.port, "config": robot.config}
        with pytest.raises(InputError, match="--yes"):
            follow(run, (0, *AHEAD), (1, *AHEAD), **options)
        assert robot.robot.powered_s == 0
        driven = follow(run, (0, *AHEAD), (12, *AHEAD), yes=True, **options)
        state = robot.robot.sense()
    # It walked out of the camera's sight. Unlearnt, the bias would have turned it by 0.24 rad.
    assert driven.ending == "finished" and state["location"][0] > 0.8 and abs(state["heading"][0]) < 0.1
    assert np.nanmean(recent(driven)["gyro"][:, 2]) == pytest.approx(0.02, abs=0.012)


def test_a_fault_releases_the_robot_and_is_recorded(run):
    with virtual_quadruped() as robot:

        def story(person):
            yield from person.wait(1, AHEAD)
            robot.inject("brownout")
            yield from person.wait(2, AHEAD)

        with pytest.raises(RobotFault):
            live(run, story, robot)
        assert not robot.robot.powered
    summary = DriveFolder(run / "drives/0001").summary()
    assert summary.ending == "fault" and 1 <= summary.seconds < 2


def test_a_robot_with_no_imu_keeps_its_trim(run):
    with virtual_quadruped() as robot:
        config = yaml.safe_load(robot.config.read_text())
        config["hardware"] |= {"sensors": [], "waive": ["tilt"], "reset": "auto"}
        robot.config.write_text(yaml.safe_dump(config))
        options = {"port": robot.port, "config": robot.config, "yes": True}
        follow(run, (0, 0, 0, 0), (0.1, 0, 0, 0), trim=1.5, **options)
        driven = follow(run, (0, 0.06, 0, 0), (1, 0, 0, 0), **options)
        assert recent(driven)["command"][10] == pytest.approx([0.06, 0, 0.09])
        assert driven.track is None
        assert json.loads((run / "trim.json").read_text())["format"] == 1
        assert (
            recent(follow(run, (0, 0.06, 0, 0), (1, 0, 0, 0)))["command"][10, 2] == 0
        )  # not the simulator's
        (run / "trim.json").write_text('{"format": 2}')
        with pytest.raises(InputError, match="upgrade"):
            follow(run, (0, *AHEAD), (1, *AHEAD), **options)


def test_a_program_drives_in_real_time_and_its_hang_or_its_error_stops_the_robot(run):
    with virtual_quadruped() as virtual:
        options = {"port": virtual.port, "config": virtual.config, "yes": True, "report": False}
        with pytest.raises(ZeroDivisionError), robotrl.drive(robotrl.open_run(run), **options) as robot:
            began_s = time.monotonic()
            wait_for(lambda: robot.command(*AHEAD) or robot.status.time_s > 1)
            assert robot.status.phase == "walking" and time.monotonic() - began_s > 0.9
            while robot.status.command.any():  # hung, and never giving up the interpreter by itself
                assert time.monotonic() - began_s < 30
            with pytest.raises(InputError, match="finite"):
                robot.command(math.nan, 0, 0)
            1 / 0  # noqa: B018
        assert not virtual.robot.powered
        assert virtual.robot.sense()["position"] == pytest.approx(virtual.robot.model.rest, abs=0.15)
    with pytest.raises(RuntimeError, match="ended"):
        robot.command(*AHEAD)


def test_a_recording_is_bounded_and_never_waits_for_the_disk(monkeypatch):
    spec, folder = experiment("quadruped-gait").spec, DriveFolder.new(Path())
    taking = recorder.DriveRecorder(spec, folder, DriveSummary(began="", ran_on="", pilot=""), print)
    unstuck, save = threading.Event(), folder.save
    monkeypatch.setattr(folder, "save", lambda *what: unstuck.wait(60) and save(*what))
    monkeypatch.setattr(recorder, "_SAVE_EVERY_S", 0.0)
    for second in range(10_000):
        state = State(0.0, np.zeros(spec.layout.size), spec.layout)
        state["current"][:], state["temperature"][:] = 0.65 * (second % 2), second / 100
        taking.add(float(second), state, np.zeros(10), spec.model.home)
    assert not folder.trace("whole")
    unstuck.set()
    assert taking.close().current_ratio == pytest.approx(0.5**0.5, abs=1e-4)
    whole, last = folder.trace("whole"), folder.trace("recent")
    assert 1000 <= len(whole.times) <= 2000 and last.times.tolist() == list(range(7000, 10_000))
    assert whole["temperature"][:, 0] == pytest.approx(whole.times / 100, abs=0.04)
    assert sum(file.stat().st_size for file in folder.path.iterdir()) < 3e6


def test_no_recording_is_removed_to_make_room(monkeypatch):
    monkeypatch.setattr(drives, "MOST_DRIVES", 2)
    first, second = DriveFolder.new(Path()), DriveFolder.new(Path())
    with pytest.raises(InputError, match="move or delete"):
        DriveFolder.new(Path())
    first.path.rename("kept")
    assert DriveFolder.new(Path()).path.name == "0003" and second.path.exists()


def test_a_circle_gives_its_own_track_and_velocity():
    layout, odometer, times = Layout({"location": 2, "heading": 1}), Odometer(), np.arange(0, 20.01, 1 / 33)
    headings = 2.5 + 0.5 * times
    rows = np.column_stack(
        [3 + 0.4 * np.sin(headings), -0.4 * np.cos(headings), np.angle(np.exp(1j * headings))]
    )
    for time_s, row in zip(times, rows, strict=True):
        odometer.follow(time_s, State(time_s, row, layout))
    at = np.arange(201) / 10
    circle = np.column_stack([at, 0.4 * np.sin(at / 2), 0.4 * (1 - np.cos(at / 2)), at / 2])
    assert np.array(odometer.track) == pytest.approx(circle, abs=2e-4)
    assert odometer.velocity == pytest.approx([0.2, 0, 0.5], abs=1e-4)
    trace = robotrl.Trace(layout, times, rows, *[None] * 4)
    assert body_velocity(trace, 1.0) == pytest.approx(np.tile([0.2, 0, 0.5], (len(times), 1)), abs=1e-4)
