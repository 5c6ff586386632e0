"""A drivable gait's table and C file, compiled here."""

import csv
import ctypes
import itertools
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robotrl
from compiled import Board, Compiled, differences, held, library
from drives import drivable_run, virtual_quadruped
from helpers import cli, experiment
from robotrl import InputError
from robotrl.experiment.microcontroller.table import FRAMES, SHARES, GaitTable, weights
from robotrl.robot.state import States

KEYS = "zero", "direction", "counts_per_rad", "id"
CALM = {"simulation.sensor_noise": 0.1}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("exported"))
        robotrl.export(drivable_run(tmp_path_factory))
    return folder / "run"


@pytest.fixture(scope="module")
def made():
    return experiment("quadruped-drive", CALM)


@pytest.fixture(scope="module")
def loaded(exported):
    return library(exported)


def standing(loaded, gyro=0.0):
    board = Board(loaded, 12)
    board.stand(lambda: gyro)
    return board


@given(st.tuples(*[st.floats(-1, 1)] * 3))
def test_the_blend_is_exact_for_any_quadratic_of_the_command(shares):
    def quadratic(x, y, z):
        return 1 + 2 * x - y + 3 * z + x * x - 2 * y * z + 4 * x * z + 5 * abs(y) * x

    shares = np.array(shares) / max(np.abs(shares).sum(), 1)
    assert weights(shares) @ quadratic(*SHARES.T) == pytest.approx(quadratic(*shares))


def test_the_table_is_what_the_gait_does_between_its_commands_too():
    blind = experiment("quadruped-drive", {"policy.reads": []})
    params, layout = blind.policy.parameters.start, blind.policy.spec.layout
    table, driver = GaitTable.of(blind.policy, params), blind.policy.driver(params[None])
    told, shares = States(np.zeros(1), np.zeros((1, layout.size)), layout), np.array([0.3, -0.2, 0.25])
    told["command"][:] = table.envelope.commands(shares)
    goals = np.array([driver.act(told)[0] for _ in range(400)])[300:]
    apart = [
        abs(table.cycle(shares, lag + 0.02 * np.arange(100)) - goals).max() for lag in np.arange(0, 2, 0.004)
    ]
    assert min(apart) < 0.015 and np.ptp(goals, axis=0).max() > 0.2


def test_the_c_file_loops_the_csvs_frames_at_its_rate(exported, loaded):
    with (exported / "drive.csv").open() as file:
        names, *rows = csv.reader(file)
    assert names[:6] == ["vx_m_s", "vy_m_s", "yaw_rad_s", "step_hz", "phase", "fl_roll_rad"]
    table = np.array(rows, float).reshape(25, FRAMES, 17)
    for frames in table[[3, 12 + 1, 24]]:
        board = standing(loaded, math.nan)
        angles = np.array([board.step(frames[0, :3], math.nan) for _ in range(500)])[250:]
        phases = frames[0, 3] * 0.02 * np.arange(250) + np.linspace(0, 1, 500)[:, None]
        each = [np.interp(phases, frames[:, 4], own, period=1) for own in frames[:, 5:].T]
        assert abs(np.stack(each, axis=-1) - angles).max(axis=(1, 2)).min() < 0.004


def test_compiled_it_drives_the_simulated_robot_within_a_tenth_of_the_original(made, loaded):
    params = made.policy.parameters.start
    envelope = made.policy.envelope(params)
    commands = envelope.commands(np.array([[1, 0, 0], [0.3, -0.3, 0.4], [-0.6, 0, -0.2]]))
    original = held(made, made.policy, params, commands, 5.0)
    exported = held(made, Compiled(made.policy.spec, loaded, envelope), np.zeros(0), commands, 5.0)
    assert differences(envelope, original, exported).max() < 0.1
    assert exported[0].measures["vx_m_s"] > 0.7 * envelope.forward_m_s


def test_it_holds_the_heading_of_a_crooked_robot_with_a_biased_gyro(loaded):
    crooked = {"simulation.centre_shift_m": [0, 0.015, 0], "simulation.gyro_bias_rad_s": 0.04}
    made = experiment("quadruped-drive", CALM | crooked | {"simulation.engine": "mujoco"})
    envelope = made.policy.envelope(made.policy.parameters.start)

    def turned(gyro):
        board = Compiled(made.policy.spec, loaded, envelope, lambda: gyro)
        (episode,) = held(made, board, np.zeros(0), [(envelope.forward_m_s, 0, 0)], 10.0)
        return abs(episode.trace["heading"][-50:].mean())

    # With no gyro while it stood, it never steers. With a wrong bias, it steers by that.
    assert turned(0.04) < 0.05 < 0.1 < min(turned(math.nan), turned(0.0))


def test_it_unlearns_a_turn_that_it_took_for_a_bias(loaded):
    def walked(board):
        return np.array([board.step((0.1, 0, 0), 0.01) for _ in range(100)])

    sound, misled, healed = standing(loaded, 0.01), standing(loaded, 0.2), standing(loaded, 0.2)
    for _ in range(250):
        healed.step(gyro=0.01)
    straight = walked(sound)
    assert abs(walked(healed) - straight).max() < 1e-3 < 0.02 < abs(walked(misled) - straight).max()


ANY = st.floats(width=32)


@given(st.lists(st.tuples(ANY, ANY, ANY, ANY), min_size=1, max_size=6))
def test_no_input_takes_a_joint_past_its_range_or_its_speed(made, loaded, inputs):
    board, limits = standing(loaded), made.limits
    angles = np.array([board.step(own[:3], own[3]) for own in inputs for _ in range(25)])
    assert (angles >= limits.low_rad - 1e-6).all() and (angles <= limits.high_rad + 1e-6).all()
    assert (abs(np.diff(angles, axis=0)) <= 0.02 * limits.speed_rad_s + 1e-6).all()


def test_it_rises_from_rest_waits_for_its_gyro_stands_at_zero_and_sits(made, loaded):
    board, table = Board(loaded, 12), GaitTable.of(made.policy, made.policy.parameters.start)
    assert board.drive.resting and np.array(board.drive.angles) == pytest.approx(made.model.rest, abs=1e-5)
    # Noise of 0.01 rad/s takes 400 samples to average down to 0.0005.
    noise = itertools.cycle((0.01, -0.01))
    early = np.array([board.step((0.1, 0, 0), next(noise)) for _ in range(500)])
    assert not board.drive.ready and early[-50:] == pytest.approx(np.tile(table.standing, (50, 1)), abs=1e-5)
    for _ in range(100):
        board.step(gyro=next(noise))
    assert board.drive.ready
    assert np.ptp([board.step((0.1, 0, 0)) for _ in range(100)], axis=0).max() > 0.2
    assert [board.step() for _ in range(150)][-1] == pytest.approx(table.standing, abs=1e-5)
    board.drive.sit = 1
    assert [board.step((0.1, 0, 0)) for _ in range(300)][-1] == pytest.approx(made.model.rest, abs=1e-5)
    assert board.drive.resting and not board.drive.ready


def test_with_a_calibration_it_gives_each_servos_counts(made, exported):
    with virtual_quadruped() as robot:
        done, _ = cli("export", exported, "--out", "board", "--config", robot.config)
    assert [Path(done[key]).name for key in ("csv", "header", "source")] == [
        "drive.csv",
        "drive.h",
        "drive.c",
    ]
    joints = json.loads(Path(done["read"]["calibration"]).read_text())["joints"]
    joints = [joints[name] for name in made.model.names]
    board = standing(loaded := library("board"))
    angles = [board.step((0.1, 0, 0)) for _ in range(60)][-1]
    counts = [loaded.drive_count(ctypes.byref(board.drive), joint) for joint in range(12)]
    zeros, ways, scales, ids = np.transpose([[j[key] for key in KEYS] for j in joints])
    assert counts == pytest.approx(zeros + ways * scales * angles, abs=0.51)
    assert [loaded.drive_id(joint) & 255 for joint in range(12)] == list(ids)
    with pytest.raises(InputError, match="never overwritten"):
        robotrl.export(exported, "board")


def test_a_table_that_reaches_a_limit_in_simulation_is_not_written(exported):
    shutil.copytree(exported, "run", ignore=shutil.ignore_patterns("drive.*"))
    Path("strict.yaml").write_text(
        "robot: {model: quadruped}\ntask: {name: drive}\nlimits: {max_tilt_deg: 1}\n"
    )
    with pytest.raises(InputError, match="not safe as a table"):
        robotrl.export("run", config="strict.yaml")
    with pytest.raises(InputError, match="leave out --seconds"):
        robotrl.export("run", seconds=5)
    assert not list(Path("run").glob("drive.*"))
