"""A whole robot fitted to recordings: tables, runs on a port and LeRobot datasets."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import robotrl
from helpers import Script, cli, experiment, virtual
from robotrl import InputError
from robotrl.robot.sections import SimulationSection
from robotrl.sysid import log_fit
from robotrl.sysid.lerobot import read_dataset
from robotrl.sysid.log_fit import replay
from robotrl.sysid.recordings import read_run, read_table
from robotrl.types import ALL
from robotrl_sim.plant import Plant
from stands import ENGINES

MODEL = experiment("arm").model
LOGGED = MODEL.names[:3]
TICK = math.tau / 4096


def recorded(seed, seconds=3, **hidden):
    """Times, goals and positions at 31.25 Hz, which is no rate of the fit's, from the other engine."""
    rng, times = np.random.default_rng(seed), np.arange(0, seconds, 0.032)
    goals = 0.25 * np.sin(np.outer(times, rng.uniform(2, 7, 4))) * [1, 1, 1, 0]
    plant = Plant(MODEL, SimulationSection(engine="pybullet", start_noise=0, **hidden), 0.002)
    plant.place([0], goals[:1], [rng])
    plant.switch(ALL, 1.0, 1e9)
    plant.settle(ALL, goals[:1], 0.5)
    positions = []
    for goal in goals:
        positions.append(plant.read()[0, :4])
        plant.advance(goal, 16)
    plant.close()
    return times, goals, np.array(positions)


def table(path, times, goals, positions):
    titles = ["time_s", *(f"{name}.{part}_rad" for part in ("goal", "position") for name in LOGGED)]
    rows = np.column_stack([times, goals[:, :3], positions[:, :3]])
    np.savetxt(path, rows, "%.5f", ",", header=",".join(titles), comments="")
    return Path(path)


def test_the_command_recovers_a_hidden_gain_and_delay_and_says_what_it_could_not():
    hidden = {"delay_s": 0.03, "servo": {"gain_per_rad": 3.0}}
    logs = [table(f"{seed}.csv", *recorded(seed, 2, **hidden)) for seed in range(5)]
    found, _ = cli("identify", "arm", "--log", *logs[:3], "--test", *logs[3:])
    assert list(found["test_logs_mae_rad"]) == ["3.csv", "4.csv"]
    assert max(found["engines_mae_rad"].values()) < min(0.004, found["unfitted_mae_rad"] / 5)
    fitted = experiment("arm.identified.yaml").config.simulation
    assert fitted.delay_s == pytest.approx(0.03, abs=0.008)
    elbow = fitted.joints["elbow"]
    assert elbow.gain_per_rad * elbow.free_speed_rad_s == pytest.approx(3.0 * 5.445, rel=0.15)
    assert {"wrist", "elbow.strength", "backlash_rad"} <= set(found["unidentified"])
    assert "elbow.gain_per_rad" not in found["unidentified"]
    assert "held still" in found["notes"][0] and "arms them with 32" in found["notes"][1]
    assert all(word in Path(found["plot"]).read_text() for word in ("3.csv", "elbow", "predicted"))
    with pytest.raises(InputError, match="none is overwritten"):
        robotrl.identify("arm", logs=logs)


def test_a_long_log_is_fitted_where_it_moves():
    times = np.arange(0, 1200, 0.02)
    angles = 0.3 * np.sin(times) * (abs(times - 12) < 5)
    header = "time_s,elbow.goal_rad,elbow.position_rad"
    np.savetxt("long.csv", np.c_[times, angles, angles], delimiter=",", header=header, comments="")
    pieces = log_fit._pieces([read_table(Path("long.csv"), experiment().model)])
    assert pieces and all(np.ptp(piece.positions[:, 1]) > 0.1 for piece in pieces)


def test_a_run_on_a_port_is_replayed_with_its_own_caps_and_fitted():
    slow = {
        "limits.max_speed_rad_s": 0.5,
        "policy.start": {"pan_rad": 0.7, "move_s": 0.6},
        "task.duration_s": 1.2,
    }
    with virtual(config="arm", **slow, **{"simulation.delay_s": 0.04, "search.method": "random"}) as robot:
        robotrl.train(robot.config, "run", port=robot.port, trials=2, yes=True, progress=Script())
    logs = read_run(Path("run"), MODEL)
    assert logs[0].caps.speed_rad_s == pytest.approx([0.5] * 4)
    found = robotrl.identify("arm", logs=["run"], overrides={"simulation.engine": "mujoco"})
    assert found["test_mae_rad"] < min(0.002, found["unfitted_mae_rad"] / 1.3)
    assert found["simulation"]["supply_v"] == pytest.approx(7.4, abs=0.1)
    with pytest.raises(InputError, match="another robot"):
        robotrl.identify("ball-in-cup", logs=["run"])


def test_a_released_run_that_lost_some_trajectories_gives_the_others():
    run = Path(__file__).parent / "stored/format-1/project/bus/on-port"
    logs = read_run(run, experiment("crawler", {"robot.servo": "sts3215"}).model)
    assert len(logs) == len(list(run.glob("trajectories/*.npz"))) > 0


def test_a_simulated_run_is_no_recording():
    robotrl.train("arm", "run", trials=2, overrides={"search.verdict_trials": 2, "search.method": "random"})
    with pytest.raises(InputError, match="simulated run"):
        robotrl.identify("arm", out="new.yaml", logs=["run"])


def test_a_table_from_a_spreadsheet_gives_the_clean_tables_recording():
    clean = read_table(table("clean.csv", *recorded(0, 1.5)), MODEL)
    columns = {"Time_ms": 1000 * (clean.times + 7)}
    for part, angles in (("position", clean.positions), ("goal", clean.goals)):
        columns |= {f"{n}.{part}_deg": np.degrees(angles[:, i]) for i, n in enumerate(LOGGED)}
    rows = [
        ";".join(f"{value:.6f}".replace(".", ",") for value in row)
        for row in zip(*columns.values(), strict=True)
    ]
    Path("saved.csv").write_text("\r\n".join([";".join(columns), *rows, ""]), "utf-8-sig")
    saved = read_table(Path("saved.csv"), MODEL)
    for part in ("times", "goals", "positions"):
        assert getattr(saved, part) == pytest.approx(getattr(clean, part), abs=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace("elbow.", "elbo."), "among pan, shoulder, elbow, wrist; it has"),
        (lambda text: text.replace("pan.position", "pan.speed"), "no column for pan.position"),
        (lambda text: text.replace("0.06400,", "0.00100,"), "backwards"),
        (lambda text: text.replace("0.06400,", "nan,"), "line 4: time"),
        (lambda text: text + "1.5,45,0,0,45,0,0\n", "pan goes far beyond"),
        (lambda text: "\n".join(text.split("\n")[:9]), "must last from 1"),
        (
            lambda text: text.split("\n")[0] + "".join(f"\n{t / 9},0,0,0,0,0,0" for t in range(40)),
            "too still",
        ),
        (lambda text: "", "must be a CSV"),
    ],
)
def test_a_table_that_cannot_be_fitted_says_why(change, words):
    times = np.arange(0, 1.5, 0.032)
    path = table("log.csv", times, *[0.3 * np.sin(np.outer(times, [1, 2, 3]))] * 2)
    path.write_text(change(path.read_text()))
    with pytest.raises(InputError, match=words):
        robotrl.identify("arm", logs=[path])
    assert list(Path().iterdir()) == [path]


def test_a_copy_of_a_fitted_log_is_no_test():
    shutil.copy(table("a.csv", *recorded(0, 1.5)), "b.csv")
    with pytest.raises(InputError, match="a copy of"):
        robotrl.identify("arm", logs=["a.csv"], test=["b.csv"])


RANGES = {"elbow": (900, 3101), "pan": (750, 3400), "gripper": (2040, 3480)}


def dataset(unit, ticks, ranges=RANGES):
    """Two episodes in two files, normalised as LeRobot's motor bus does it. The elbow's `drive_mode` is 1."""
    low, high = np.array(list(RANGES.values())).T
    share = (ticks - low) / (high - low)
    values = (200 * share - 100) * [-1, 1, 1] if unit == "shares" else (ticks - (low + high) / 2) * 360 / 4095
    values[:, 2] = 100 * share[:, 2]
    names = [f"{name}.pos" for name in RANGES]
    features = {
        "action": {"names": names[::-1]},
        "observation.state": {"names": names},
        "index": {"names": None},
    }
    for folder in ("meta", "data/chunk-000"):
        Path("set", folder).mkdir(parents=True)
    Path("set/meta/info.json").write_text(json.dumps({"fps": 30, "features": features}))
    for number, rows in enumerate(np.split(values.astype(np.float32), 2)):
        columns = {
            "action": list(rows[:, ::-1] + np.float32(0.3)),
            "observation.state": pa.array(list(rows), pa.list_(pa.float32(), 3)),
            "timestamp": np.arange(len(rows), dtype=np.float32) / 30,
            "episode_index": [number] * len(rows),
        }
        parquet.write_table(pa.table(columns), f"set/data/chunk-000/file-00{number}.parquet")
    motors = {
        n: {"drive_mode": int(n == "elbow"), "range_min": a, "range_max": b} for n, (a, b) in ranges.items()
    }
    Path("follower.json").write_text(json.dumps(motors))
    return Path("set"), Path("follower.json")


@pytest.fixture
def gripping():
    """Our arm, with its wrist under LeRobot's name for a gripper."""
    return replace(MODEL, joints=(*MODEL.joints[:3], replace(MODEL.joints[3], name="gripper")))


@pytest.mark.parametrize("unit", ["shares", "degrees"])
def test_a_lerobot_dataset_gives_the_encoders_angles_in_either_unit(unit, gripping):
    ticks = np.random.default_rng(0).integers(2100, 2600, (120, 3))
    first, second = read_dataset(*dataset(unit, ticks), gripping)
    elbow, pan, gripper = ticks[60:].T
    assert (first.name, second.times[-1]) == ("set, episode 0", pytest.approx(59 / 30))
    expected = [
        TICK * (pan - 2075),
        np.full(60, np.nan),
        TICK * (elbow - 2000.5) * (-1 if unit == "shares" else 1),
        TICK * (gripper - 2040) - 1.6,
    ]
    assert second.positions == pytest.approx(np.column_stack(expected), abs=1e-5, nan_ok=True)
    ahead = 0.3 * TICK * (2650 / 200 if unit == "shares" else 4095 / 360)
    assert (second.goals - second.positions)[:, 0] == pytest.approx(np.full(60, ahead), abs=1e-5)


def test_a_dataset_needs_its_own_calibration_and_joints(gripping):
    ticks = np.random.default_rng(0).integers(2100, 2600, (120, 3))
    folder, other = dataset("shares", ticks, RANGES | {"pan": (800, 3310)})
    for calibration, model, words in (
        (other, gripping, "whole encoder steps"),
        (None, gripping, "give --calibration"),
        (folder / "meta/info.json", gripping, "not a LeRobot calibration"),
        (other, MODEL, "among pan, shoulder"),
    ):
        with pytest.raises(InputError, match=words):
            read_dataset(folder, calibration, model)
    Path("set/data/chunk-000/file-000.parquet").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="damaged"):
        read_dataset(folder, other, gripping)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_catalogues_sts3215_replays_a_real_arm(shared, engine):
    """Its staircase log holds still for half a minute, in which no joint may creep."""
    robot = {"robot.urdf": str(shared / "arm-logs/so101.urdf"), "robot.servo.gain_per_rad": 16 * 0.166}
    model = experiment("arm", robot).model
    log = read_table(shared / "arm-logs/staircase_motion.csv", model)
    (path,) = replay(model, SimulationSection(engine=engine), [log])
    assert log.error_rad(path) < min(0.008, log.error_rad(log.goals) / 3)
    assert np.ptp(path[(log.times > 8) & (log.times < 35), 1:3], axis=0).max() < 0.004
