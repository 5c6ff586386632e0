"""What goes wrong with real robots, each on a virtual one, through the real drivers."""

import math
from contextlib import suppress
from dataclasses import fields

import numpy as np
import pytest

import robotrl
from helpers import BUSES, Script, connected, experiment, results, start_trial, trial, virtual
from robotrl import Ending, InputError, RobotFault
from robotrl.tasks.walk import VEER_S
from robotrl_drivers.virtual.device import Quirks

SMART = ["feetech", "dynamixel"]
QUIRKS = [field.name.replace("_", "-") for field in fields(Quirks)]


def score(bus, *faults, **options):
    with virtual(bus, *faults, **options) as robot, connected(robot) as rollout:
        episode = start_trial(rollout)
        assert not robot.robot.powered
    return episode


def never_powered(bus, *faults, error=InputError, **options):
    with virtual(bus, *faults, **options) as robot:
        with pytest.raises(error) as caught:
            robotrl.train(robot.config, "run", port=robot.port, yes=True, progress=Script())
        assert robot.robot.powered_s == 0
    return str(caught.value)


@pytest.mark.parametrize(("bus", "config"), [("feetech", "quadruped-gait"), ("bridge", "crawler")])
def test_a_gait_scores_as_in_direct_simulation(bus, config):
    direct = trial(experiment(config, {"robot.servo": BUSES[bus]}))
    serial = score(bus, config=config, **{"task.duration_s": len(direct.trace.applied) * 0.02})
    assert serial.score == pytest.approx(direct.score, rel=0.1)
    if bus == "feetech":  # its load is worked out from duty and speed
        rms = [np.sqrt(np.mean(episode.trace["load"] ** 2)) for episode in (direct, serial)]
        assert rms[1] == pytest.approx(rms[0], rel=0.2)


@pytest.mark.parametrize("bus", SMART)
@pytest.mark.parametrize("quirk", QUIRKS)
def test_the_driver_is_right_either_way_where_the_manuals_are_silent(bus, quirk):
    usual, other = score(bus, "loss"), score(bus, "loss", quirks=[quirk])
    assert other.ending is Ending.FINISHED
    for channel, slack in (("position", 0.01), ("velocity", 0.1), ("load", 0.05)):
        assert np.nanmedian(abs(other.trace[channel] - usual.trace[channel])) < slack


@pytest.mark.parametrize("bus", BUSES)
@pytest.mark.parametrize("fault", ["loss", "corrupt=0.05", "echo"])
def test_a_noisy_or_echoing_link_is_survived_and_no_reading_is_wrong(bus, fault):
    clean, noisy = score(bus), score(bus, fault)
    assert noisy.ending is Ending.FINISHED
    lost = {name: count for name, count in noisy.measures.items() if name.startswith("lost_readings")}
    assert bool(lost) == (fault != "echo")
    if bus != "bridge":
        assert np.nanmax(abs(noisy.trace["position"] - clean.trace["position"])) < 0.06


@pytest.mark.parametrize("bus", SMART)
@pytest.mark.parametrize("late_s", [0.0185, 0.02, 0.04, 0.06])
def test_a_late_reply_is_never_the_next_cycles_answer(bus, late_s):
    with virtual(bus) as robot, connected(robot) as rollout, rollout.robot.powered():
        for step in range(20):
            if step == 8:
                robot.inject(f"late:2={late_s}")
            state = rollout.robot.step([-0.5, 0.5])  # the elbow moves by 0.08 rad a cycle
            if step == 8:
                assert np.isnan(state["position"][1])
            else:
                assert state["position"][1] == pytest.approx(robot.robot.sense()["position"][1], abs=0.03)


@pytest.mark.parametrize("bus", SMART)
@pytest.mark.parametrize(
    ("faults", "quirks", "words"),
    [
        (["silent:2", "echo"], [], "no answer from elbow (ID 2)"),
        (["silent:1"], ["chain-breaks"], "no answer from shoulder (ID 1). "),
        (["duplicate:2=1"], [], "two servos answer as ID 1"),
        (["duplicate:2=1"], ["collides"], "two servos answer as ID 1"),
        (["model:2=1190"], [], "elbow (ID 2) is the wrong model"),
        (["baud=57600"], [], "Is their power on"),
        (["latency=0.018"], [], "latency timer"),
    ],
)
def test_a_robot_that_is_not_as_described_is_named_before_any_torque(bus, faults, quirks, words):
    assert words in never_powered(bus, *faults, quirks=quirks)


@pytest.mark.parametrize("bus", SMART)
def test_twelve_servos_at_57600_cannot_do_50_hz(bus):
    slow = {"hardware.baud": 57600, "robot.control_hz": 50}
    assert "The baud rate, 57600" in never_powered(bus, config="quadruped-gait", **slow)


@pytest.mark.parametrize(("volts", "words"), [(3.5, "USB power alone"), (12, "lower supply")])
@pytest.mark.parametrize("bus", ["feetech", "bridge"])
def test_a_wrong_supply_is_named(bus, volts, words):
    assert words in never_powered(bus, f"supply={volts}", error=RobotFault)


@pytest.mark.parametrize("bus", SMART)
@pytest.mark.parametrize("quirks", [[], ["stale-goal"], ["goal-arms"]])
def test_a_joint_moved_by_hand_stays_put_on_arming(bus, quirks):
    with virtual(bus, quirks=quirks) as robot, connected(robot) as rollout:
        start_trial(rollout)
        robot.inject(f"hand:1={math.degrees(-0.35) - 50}")
        robot.inject(f"hand:2={math.degrees(1.3) + 60}")
        before, seen = robot.robot.sense()["position"].copy(), []
        robot.robot.watcher = lambda: seen.append(robot.robot.sense()["position"] - before)
        with rollout.robot.powered():
            for _ in range(15):
                rollout.robot.step(before)
            assert np.degrees(np.abs(seen)).max() < 2


@pytest.mark.parametrize("bus", SMART)
def test_arming_sets_the_servos_own_caps_and_writes_no_eeprom(bus):
    limits = {"limits.max_speed_rad_s": 2, "limits.max_drive": 0.6}
    with virtual(bus) as robot, connected(robot, **limits) as rollout, rollout.robot.powered():
        for servo in robot.robot.device.servos:
            assert servo.drive()[:2] == pytest.approx((0.6, 2), rel=0.02)
            assert servo.eeprom_writes == 0
            assert bus == "feetech" or 0 < servo["watchdog"] * 0.02 < 1


@pytest.mark.parametrize("quirks", [[], ["watchdog-alerts"]])
def test_a_watchdog_left_tripped_by_a_dead_host_is_cleared(quirks):
    with virtual("dynamixel", quirks=quirks) as robot:
        for servo in robot.robot.device.servos:
            servo["watchdog"], servo["torque"] = -1, 1
        with connected(robot) as rollout:
            assert start_trial(rollout).ending is Ending.FINISHED


@pytest.mark.parametrize("bus", SMART)
def test_an_overloaded_servo_ends_the_run_and_all_are_released(bus):
    episode = score(bus, "overload:3@1.5", config="quadruped-gait")
    assert episode.ending is Ending.FAULT
    assert "fl_knee (ID 3) reports overload" in episode.detail


@pytest.mark.parametrize("bus", SMART)
@pytest.mark.parametrize("quirks", [[], ["chain-breaks"]])
def test_a_servo_that_falls_silent_is_named_and_the_rest_are_released(bus, quirks):
    operator = Script()
    with virtual(bus, "silent:1@1", quirks=quirks) as robot, connected(robot, operator) as rollout:
        assert "from shoulder" in start_trial(rollout).detail
        assert robot.robot.device.servos[1]["torque"] == 0
    assert operator.told == ["release: no confirmation from shoulder. Switch the servos' power off"]


@pytest.mark.parametrize("bus", SMART)
def test_a_jam_ends_the_trial_and_not_the_run(bus):
    with (
        virtual(bus, "jam:2@1.2", **{"policy.start.elbow_swing_rad": 0.8}) as robot,
        connected(robot) as rollout,
    ):
        episode = start_trial(rollout)
        assert (episode.ending, episode.limit in ("stall", "load")) == (Ending.STOPPED, True)
        robot.inject("jam:2=0")
        assert start_trial(rollout).ending is Ending.FINISHED


@pytest.mark.parametrize("bus", SMART)
def test_heat_pauses_the_search_which_then_goes_on(bus):
    operator = Script()
    with virtual(bus, "heat:2=28", "warming:2=30") as robot:
        hottest = []
        robot.robot.watcher = lambda: hottest.append(robot.robot.plant._servos.temperature_c.max())
        run = robotrl.train(robot.config, port=robot.port, yes=True, trials=3, progress=operator)
    assert any("elbow is at" in line and "pausing" in line for line in operator.told)
    assert (run.trials, run.safety_stops, run.verdict is not None) == (3, 0, True)
    assert max(hottest) < 60


@pytest.mark.parametrize("bus", SMART)
def test_one_wild_reading_is_ridden_out_and_a_real_excursion_trips(bus):
    wild = [
        "wild-temperature:1=150@1",
        "wild-temperature:2=7@1.2",
        "wild-voltage:2=19.2@1.5",
        "wild-voltage=1@1.8",
    ]
    episode = score(bus, *wild)
    assert (episode.ending, episode.trace["temperature"].max()) == (Ending.FINISHED, 150)
    assert score(bus, "supply=15@1").detail.startswith("voltage")
    assert score(bus, "heat:1=43.5@1").detail.startswith("temperature")


@pytest.mark.parametrize("bus", BUSES)
@pytest.mark.parametrize("fault", ["brownout@4", "brownout:2=0@4", "brownout:1=0.1@4.01"])
def test_a_brown_out_is_logged_and_nothing_arms_again(bus, fault):
    with virtual(bus, fault) as robot:
        with pytest.raises(RobotFault):
            robotrl.train(robot.config, "run", port=robot.port, yes=True, progress=Script())
        robot.robot.advance(robot.robot.now_s + 3)
        assert not robot.robot.powered
        assert robot.robot.powered_s < 4.4
    (logged,) = results("run")
    assert logged["ending"] == "fault"
    assert "brown-out" in logged["detail"]


def test_the_stop_button_ends_the_run():
    assert "stop button" in score("bridge", "button@1").detail


@pytest.mark.parametrize("bus", SMART)
def test_torque_switched_off_from_outside_is_noticed(bus):
    with virtual(bus) as robot, connected(robot) as rollout:
        robot.robot.scheduled.append((1.0, lambda: robot.robot.device.servos[1].__setitem__("torque", 0)))
        assert "elbow (ID 2) was switched off" in start_trial(rollout).detail


@pytest.mark.parametrize("bus", BUSES)
def test_an_unplugged_cable_loses_no_finished_trial(bus):
    with virtual(bus, "unplug=30@9") as robot:
        with pytest.raises(RobotFault, match="cable"):
            robotrl.train(robot.config, "run", port=robot.port, yes=True, trials=5, progress=Script())
        before = results("run")
        assert [result["ending"] for result in before][-2:] == ["finished", "fault"]
        with pytest.raises(InputError, match="give --port"):
            robotrl.resume("run")
        robot.port.clock.sleep_until(100)
        assert robotrl.resume("run", port=robot.port, yes=True).verdict
    assert results("run")[: len(before)] == before


def test_a_fallen_robot_is_released_and_waits_for_the_operator():
    with virtual("feetech", "fall@1") as robot:
        operator = Script(lambda _: robot.robot.put_back())
        sensors = experiment(robot.config).config.hardware.model_dump()["sensors"]
        with connected(
            robot, operator, **{"hardware.sensors": [sensors[0] | {"before_trial": None}]}
        ) as rollout:
            assert start_trial(rollout).limit == "tilt"
            assert robot.robot.powered_s < 1.15
            assert start_trial(rollout).ending is Ending.FINISHED
    assert "Set it upright" in operator.asked[0]


def test_a_marker_that_flips_drops_out_or_leaves_the_view_makes_no_winner():
    options = {"config": "quadruped-gait", "task.duration_s": 4}
    clean = score("feetech", **options).score
    assert score("feetech", "flip=0.1@4", "dropout@3", **options).score == pytest.approx(clean, rel=0.03)
    cut = score("feetech", "view=0.55", **options)
    assert cut.trace.times[-1] < 3.5
    # Over so few strides the veer is mostly chance, and it can only lower the score.
    kept = np.sinc(cut.measures["veer_rad_s"] * VEER_S / np.pi)
    assert cut.score / kept == pytest.approx(clean, rel=0.1)


@pytest.mark.parametrize("bus", BUSES)
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_error_in_mid_packet_ends_with_the_robot_released(bus, error):
    for moment in np.random.default_rng(1).integers(1, 60, 6):
        with virtual(bus) as robot, suppress(error), connected(robot) as rollout:
            receive, writes = robot.robot.receive, iter(range(moment, -999, -1))

            def torn(data, *when, receive=receive, writes=writes, robot=robot):
                if robot.robot.powered and next(writes) == 1:
                    receive(data[: len(data) // 2], *when)
                    raise error
                receive(data, *when)

            robot.robot.receive = torn
            start_trial(rollout)
            pytest.fail("the error was swallowed")
        assert not robot.robot.powered


def test_a_slow_policy_makes_no_burst_of_goals():
    with virtual() as robot, connected(robot) as rollout, rollout.robot.powered():
        clock, times = robot.port.clock, []
        for step in range(12):
            clock.sleep_until(clock.now() + 0.09 * (step == 4) + 0.012 * (step == 8))
            times.append(clock.now())
            rollout.robot.step(rollout.robot.applied)
        assert np.diff(times).min() > 0.007
        assert np.diff(times)[5:7] == pytest.approx(0.02)


@pytest.mark.parametrize(("volts", "drive"), [(12, 1), (6, 1), (4.5, 0.7)])
def test_a_jam_is_a_stall_on_any_supply_that_the_servo_takes(volts, drive):
    chosen = {"robot.servo": "sts3215-12v", "limits.max_drive": drive, "limits.max_load": 1}
    with virtual("feetech", f"supply={volts}", **chosen) as robot, connected(robot) as rollout:
        assert start_trial(rollout).ending is Ending.FINISHED
        robot.inject("jam:2")
        assert start_trial(rollout).limit == "stall"
