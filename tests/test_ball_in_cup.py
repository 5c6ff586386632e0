"""The string against the pendulum's closed forms, the task on made-up flights, and whole runs."""

import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import robotrl
from helpers import Script, connected, experiment, results, start_trial, trial, virtual
from robotrl import Ending, MeasurementFailed, Trace
from robotrl.robot.sections import SimulationSection
from robotrl_drivers.sensors.colour import Colour
from robotrl_drivers.sensors.markers import dictionary
from robotrl_sim.one_plant import OnePlant

MADE = experiment("ball-in-cup")
MODEL, TOY = MADE.model, MADE.model.toy
ANCHOR, RIM, _ = TOY.carried(MODEL.body, MODEL.angles(MODEL.home))
ARM = {"config": "ball-in-cup", "task.duration_s": 3}


def released(offset, seconds):
    """The ball's offsets from the anchor in each physics step, after it is let go with no air to slow it."""
    model = replace(MODEL, toy=replace(TOY, drag_per_s=0.0, ball_kg=1e-3))
    plant = OnePlant(model, SimulationSection(start_noise=0, sensor_noise=0), 0.02)
    plant.place(model.home, np.random.default_rng(0))
    plant.switch(np.ones(3), np.ones(3))
    plant.advance(model.home, 500)
    anchor = TOY.carried(model.body, model.angles(plant.read()[:3]))[0]
    plant._plant._engine._worlds[0].balls[0].place(anchor + offset + (0, 0, model.mount_m))
    path = []
    for _ in range(round(seconds / plant.dt)):
        plant.advance(model.home, 1)
        path.append(plant.read()[-3:] - anchor)
    plant.close()
    return np.array(path), plant.dt


@pytest.mark.parametrize("angle", [0.1, 1.2])
def test_the_string_has_a_pendulums_period_and_keeps_its_energy(angle):
    path, dt = released(0.2 * np.array([math.sin(angle), 0, -math.cos(angle)]), 5)
    crossings = np.flatnonzero((path[:-1, 0] > 0) & (path[1:, 0] <= 0))
    series = 1 + angle**2 / 16 + 11 * angle**4 / 3072 + 173 * angle**6 / 737280
    assert np.diff(crossings).mean() * dt == pytest.approx(
        math.tau * math.sqrt(0.2 / 9.81) * series, rel=0.002
    )
    # At the ends of a swing all of its energy is height.
    assert np.ptp(path[-500:, 2]) == pytest.approx(np.ptp(path[:500, 2]), rel=0.02)
    assert np.linalg.norm(path, axis=1) == pytest.approx(0.2, abs=0.001)


def test_a_slack_string_does_not_push_and_a_taut_one_does_not_stretch():
    path, dt = released(np.array([0.1, 0, 0.0]), 1)
    assert path[74] == pytest.approx([0.1, 0, -9.81 * (75 * dt) ** 2 / 2], abs=0.002)
    assert np.linalg.norm(path, axis=1).max() == pytest.approx(0.2, abs=0.001)


@pytest.mark.parametrize(("aside_m", "stays"), [(0.0, True), (0.02, True), (0.05, False)])
def test_a_dropped_ball_really_lands_in_the_cup(aside_m, stays):
    end = released(np.array([aside_m, 0, 0.16]), 1.5)[0][-1]
    assert (end[2] == pytest.approx(0.025, abs=0.003)) == stays


def flight(miss_m, then):
    """Dropped from 0.15 m above the rim after a second. `then` gives its later offsets from the rim."""
    times = np.arange(151) * 0.02
    offsets = np.array([(miss_m, 0, 0.15 - 4.9 * max(t - 1, 0) ** 2) if t < 1.19 else then(t) for t in times])
    zeros = np.zeros((150, 3))
    trace = Trace(
        MADE.spec.layout, times, np.zeros((151, MADE.spec.layout.size)), zeros, zeros, zeros, zeros[:, 0]
    )
    trace["position"][:], trace["ball"][:] = MODEL.home, RIM + offsets
    return trace


def test_only_half_a_second_in_the_cup_is_success():
    def outcome(miss_m, then):
        trace = flight(miss_m, then)
        found = MADE.task.outcome(trace, {})
        assert MADE.task.rewards(trace).sum() == pytest.approx(found.score)
        return found.score, found.success

    assert outcome(0.1, lambda t: (0.1, 0, -0.15)) == (pytest.approx(math.exp(-1)), False)
    assert outcome(0.0, lambda t: (0, 0, -0.03)) == (pytest.approx(2 - 1.2 * 0.13), True)
    assert outcome(0.0, lambda t: (0, 0, -0.03) if t < 1.6 else (0, 0, -0.15)) == (pytest.approx(1), False)
    assert outcome(0.01, lambda t: [math.nan] * 3)[1]  # hidden by the cup
    with pytest.raises(MeasurementFailed):
        outcome(0.1, lambda t: [math.nan] * 3)


def test_the_shipped_demonstration_misses_by_10_cm():
    episodes = [trial(MADE, seed) for seed in range(3)]
    assert min(episode.measures["miss_m"] for episode in episodes) > 0.1
    assert not any(episode.success for episode in episodes)


def test_it_learns_to_catch_and_the_run_outlives_its_demonstration():
    robotrl.init("ball-in-cup", "my arm.yaml")
    run = robotrl.train("my arm.yaml", "run", trials=4, overrides={"search.verdict_trials": 3}, report=False)
    assert (run.verdict.baseline.success_rate, run.verdict.outcome) == (0, "gain")
    page = robotrl.report(run.folder).read_text()
    assert all(words in page for words in ("Catches by trial", "ball's path", "image/gif"))
    Path("my arm.csv").unlink()
    harder = {"simulation.substeps": 2, "simulation.ball_noise_m": [0.005, 0.005]}
    assert robotrl.evaluate("run", repeats=4, overrides=harder).success_rate >= 0.75


def test_over_serial_it_waits_for_the_ball_and_lowers_the_arm_before_releasing():
    with virtual(**ARM) as robot, connected(robot) as rollout:
        ball = robot.robot.plant._plant._engine._worlds[0].balls[0]
        robot.robot.scheduled.append((1.0, lambda: ball.place(np.add(ball.position, (0.025, 0, 0.002)))))
        poses = []
        robot.robot.watcher = lambda: poses.append(robot.robot.sense()["position"].copy())
        episode = start_trial(rollout)
        assert robot.robot.powered_s > 10  # 6 s if the ball is left alone
    assert episode.ending is Ending.FINISHED
    assert episode.trace["ball"][0] == pytest.approx(ANCHOR - (0, 0, 0.2), abs=0.025)
    assert poses[-1] == pytest.approx(MODEL.rest, abs=0.1)


def test_the_operator_types_the_miss():
    typed = {"hardware.sensors": ["miss"], "search.verdict_trials": 2}
    with virtual(**ARM) as robot:
        operator = Script("maybe", "n", "10", "Y", "n", "5 cm", then="y")
        robotrl.train(
            robot.config, "run", port=robot.port, yes=True, trials=3, overrides=typed, progress=operator
        )
    assert [result["score"] for result in results("run")] == pytest.approx([math.exp(-1), 2, math.exp(-0.25)])


def test_teach_records_the_limp_arm():
    with virtual(**ARM, **{"simulation.start_noise": 0}) as robot:
        sleep, began = robot.port.clock.sleep_until, []

        def hand(time_s):
            sleep(time_s)
            if began:
                robot.robot.put_back(
                    MADE.policy.shown.at(np.array([robot.port.clock.now() - began[0] - 1]))[0]
                )

        robot.port.clock.sleep_until = hand
        operator = Script(lambda _: began.append(robot.port.clock.now()))
        done = robotrl.teach(robot.config, robot.port, "mine.csv", seconds=4, operator=operator)
        assert robot.robot.powered_s == 0
        with pytest.raises(robotrl.InputError, match="none is overwritten"):
            robotrl.teach(robot.config, robot.port, "mine.csv")
    assert done["duration_s"] == pytest.approx(1.65, abs=0.15)
    taught = experiment("ball-in-cup", {"policy.demonstration": "mine.csv"}).policy.shown
    assert np.ptp(taught.angles, axis=0) == pytest.approx(np.ptp(MADE.policy.shown.angles, axis=0), abs=0.01)


@pytest.mark.parametrize(("forward", "roll"), [("right", 0.0), ("left", 0.1)])
def test_a_camera_finds_the_ball_by_its_colour(forward, roll):
    def frame(*balls):
        image = np.full((720, 1280, 3), 200, np.uint8)
        image[150:250, 590:690] = cv2.aruco.generateImageMarker(dictionary(), 1, 100)[..., None]
        cv2.rectangle(image, (0, 600), (300, 719), (0, 130, 255), -1)  # an orange box is no ball
        for x, z in balls:
            cv2.circle(
                image,
                (round(640 + 1000 * (x + 0.3) * (1 if forward == "right" else -1)), round(200 - 1000 * z)),
                20,
                (10, 120, 240),
                -1,
            )
        return cv2.warpAffine(
            image, cv2.getRotationMatrix2D((640, 360), math.degrees(roll), 0.9), (1280, 720)
        )

    sensor = Colour(MODEL, Colour.Options(marker_at_m=(-0.3, 0), forward=forward))
    assert sensor.look(frame((0.08, -0.33)))["ball"] == pytest.approx([0.08, 0, -0.33], abs=0.008)
    assert sensor.look(frame()) == sensor.look(frame((0, 0), (0.1, 0))) == {}
