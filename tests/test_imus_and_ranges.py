"""IMUs and range finders as they are wired, mounted and broken, on a scripted board and on the virtual robot."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import robotrl
from helpers import BUSES, Script, connected, experiment, start_trial, virtual
from robotrl import Ending
from robotrl.robot.sensor import Site
from robotrl_drivers.sensors.lines import Lines
from robotrl_drivers.sensors.numbers import value, words_in
from robotrl_drivers.virtual.in_process import BOARD_PORT, VirtualClock

MODEL = experiment().model
IMU = ["roll_rad", "pitch_rad", "yaw_rad", "gyro_x_deg_s", "gyro_y_deg_s", "gyro_z_deg_s"]


class Board:
    """An open sensor, whose board prints `line(board)` at every read."""

    name = "board"

    def __init__(self, line, **options):
        self.line, self.heard, self.clock, self.operator = line, [], VirtualClock(), Script()
        self.sensor = Lines(MODEL, Lines.Options(port="board", **options))
        self.sensor.open(Site(self.operator, self.clock, lambda *_: self, {}))

    def read(self, _):
        return f"\n{self.line(self) if callable(self.line) else self.line}\r\n".encode()

    def write(self, data):
        self.heard.append((self.clock.now(), data))

    def close(self):
        pass


@pytest.mark.parametrize(
    ("line", "numbers"),
    [
        ("X-0.25 Y-0.10", [-0.25, -0.1]),
        ("X0.25 Y-0.10", [0.25, -0.1]),
        ("X+0.25Y.5", [0.25, 0.5]),
        ("X12Y34", [12, 34]),
        ("roll-3 pitch4", [-3, 4]),
        ("tiltA1.5 tiltB-2.5", [1.5, -2.5]),
        ("x1:-3 y1:4", [-3, 4]),
        ("d1=3 X0.5", [3, 0.5]),
        ("A0 512 A1 -3", [512, -3]),
        ("v1.2 7 8", [7, 8]),
        ("-10.25-11.50", [-10.25, -11.5]),
        ("X: - 0.25, Y:-  3", [-0.25, -3]),
        ("roll - 0.25 pitch - -3", [0.25, -3]),
        ("−0.25° –3°", [-0.25, -3]),
        ("X-1e-3 Y1e2", [-0.001, 100]),
        ("Xnan Y-inf", [math.nan, math.nan]),
        ("MPU6050 v1.2 on I2C", None),
    ],
)
def test_signs_and_labels(line, numbers):
    words = words_in(line.encode(), 2)
    assert (words and list(map(value, words))) == (numbers and pytest.approx(numbers, nan_ok=True))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-99_999, 99_999), min_size=3, max_size=3),
    st.sampled_from(["{}{}", "{}:{}", "{} = {}", "{} {}deg", '"{}1": {}']),
    st.sampled_from([" ", "\t", ", ", ";", "|"]),
    st.sampled_from([".0f", ".2f", "+.3f", "8.1f", ".3e"]),
)
def test_printed_numbers_read_back(hundredths, form, separator, style):
    printed = [format(n / 100, style) for n in hundredths]
    line = separator.join(form.format(*pair) for pair in zip("XYZ", printed, strict=True))
    assert list(map(value, words_in(line.encode(), 3))) == list(map(float, printed))


@pytest.mark.parametrize(
    "mount", [(0, 0, 0), (180, 0, 0), (0, 0, 90), (180, 0, 180), (90, 0, -90), (7, -20, 33)]
)
def test_a_mounted_imu_gives_the_bodys_motion(mount):
    rng, fixed = np.random.default_rng(0), Rotation.from_euler("xyz", mount, degrees=True)
    for angles, rates in zip(rng.uniform(-1.2, 1.2, (5, 3)), rng.normal(size=(5, 3)), strict=True):
        body = Rotation.from_euler("xyz", angles)
        printed = [*(body * fixed).as_euler("xyz"), *np.degrees(fixed.inv().apply(rates))]
        reading = Board(" ".join(map(str, printed)), fields=IMU, mount_deg=mount).sensor.read()
        assert reading["tilt"] + reading["heading"] == pytest.approx(angles)
        assert reading["gyro"] == pytest.approx(rates)
        assert reading["gravity"] == pytest.approx(body.inv().apply([0, 0, -1]))


def test_a_missing_angle_spoils_only_what_needs_it():
    assert Board("0 0 nan 0 0 0", fields=IMU, mount_deg=(0, 0, 90)).sensor.read()["gravity"] == [0, 0, -1]
    reading = Board("inf 0 0 0 0 0", fields=IMU, mount_deg=(0, 0, 90)).sensor.read()
    assert np.isnan(reading["gravity"]).all()
    assert reading["gyro"] == [0, 0, 0]


def test_an_upside_down_imu_is_pointed_out():
    assert "mount_deg" in Board("3.1 0", fields=IMU[:2]).operator.told[0]
    assert not Board("3.1 0", fields=IMU[:2], mount_deg=(180, 0, 0)).operator.told


@pytest.mark.parametrize("fields", [IMU[:1], IMU[:4], IMU[2:], ["x_m"]])
def test_a_mounting_needs_every_axis(fields):
    with pytest.raises(robotrl.InputError, match="mount_deg"):
        Board("", fields=fields, mount_deg=(0, 0, 90))


@pytest.mark.parametrize("prompt", ["Press a key to start", "Send any character to begin: "])
def test_a_board_that_asks_for_a_key_gets_one_and_time_to_calibrate(prompt):
    def line(board):
        return prompt if not board.heard else "1 2" if board.clock.now() > 8 else "calibrating"

    assert [data for _, data in Board(line, fields=IMU[:2]).heard] == [b"\n"]


def test_wake_is_sent_until_a_rebooting_board_hears_it_and_nothing_is_sent_unasked():
    def line(board):
        return "1 2" if any(time_s > 1.6 for time_s, _ in board.heard) else ""

    assert [data for _, data in Board(line, fields=IMU[:2], wake=1).heard] == [b"1\n"] * 2
    assert not Board("1 2", fields=IMU[:2], wake="go").heard
    with pytest.raises(robotrl.InputError, match="set `wake`"):
        Board(line, fields=IMU[:2])


@pytest.mark.parametrize(
    ("field", "line"),
    [("range_mm", code) for code in ("8190", "8191", "65535", "0", "-1")]
    + [("range_cm", "819"), ("range_m", "8.19")],
)
def test_an_out_of_range_code_is_no_reading(field, line):
    board = Board(line, fields=[field])
    assert math.isnan(board.sensor.read()["location"][0])
    assert board.operator.told == [f"board printed {line} for {field}: nothing is in its range."]


def test_max_range_m_covers_other_codes():
    assert Board("400", fields=["range_cm"]).sensor.read()["location"] == [-4, 0]
    assert math.isnan(Board("400", fields=["range_cm"], max_range_m=3).sensor.read()["location"][0])


def reprinted(robot, fields, line):
    """A rollout on a virtual robot whose board prints `line(roll, pitch, x, y, heading)` in place of its own."""
    usual = robot.robot.board.line
    robot.robot.board.line = lambda *args: line(*map(float, usual(*args).split(b",")[:5])).encode() + b"\n"
    entry = {"name": "lines", "port": BOARD_PORT, "fields": fields, "before_trial": "reset", "wait_s": 0}
    entries = experiment(robot.config).config.hardware.model_dump()["sensors"][1:]
    waived = ["position", "speed", "load", "stall", "temperature", "travel"]
    return connected(robot, **{"hardware.sensors": [entry, *entries], "hardware.waive": waived})


TILT_AND_X = ["roll_deg", "pitch_deg", "x_m"]
LONGER = {"task.duration_s": 4}


@pytest.mark.parametrize("bus", BUSES)
@pytest.mark.parametrize("hangs_s", [0, 1])
def test_a_frozen_imu_ends_the_run(bus, hangs_s):
    def line(roll, pitch, x, *_):
        sound = robot.robot.powered_s < hangs_s
        return f"{math.degrees(roll):.2f} {math.degrees(pitch):.2f} {x}" if sound else f"0.42 -1.07 {x}"

    with virtual(bus, **LONGER) as robot, reprinted(robot, TILT_AND_X, line) as rollout:
        episode = start_trial(rollout)
        assert episode.ending is Ending.FAULT
        assert f"tilt sensor (hardware.sensors.0, {BOARD_PORT}) is frozen" in episode.detail
        assert not robot.robot.powered
        assert robot.robot.powered_s < hangs_s + 3.5


def test_a_steady_imu_on_a_still_robot_is_sound():
    still = {f"policy.start.{joint}_swing_rad": 0 for joint in ("shoulder", "elbow")}
    with (
        virtual(**LONGER, **still) as robot,
        reprinted(robot, TILT_AND_X, lambda *_: "0.42 -1.07 0") as rollout,
    ):
        assert start_trial(rollout).ending is Ending.FINISHED


def test_an_imu_in_whole_degrees_gets_longer():
    with virtual(**LONGER) as robot, reprinted(robot, TILT_AND_X, lambda *_: "0 -1 0") as rollout:
        endings = [start_trial(rollout).ending for _ in range(9)]
    assert endings[:5] == [Ending.FINISHED] * 5
    assert endings[-1] is Ending.FAULT


def ranged(code, from_m=0.03):
    def line(roll, pitch, x, *_):
        return f"{roll} {pitch} {round(1230 - 1000 * x) if x > from_m else code}"

    with virtual(**LONGER) as robot, reprinted(robot, ["roll_rad", "pitch_rad", "range_mm"], line) as rollout:
        return start_trial(rollout), robot.robot.powered_s


def test_a_range_finder_that_starts_out_of_range_gives_no_score():
    known, powered_s = ranged(8190)
    assert (known.ending, powered_s) == (Ending.FAULT, 0)
    assert "location sensor" in known.detail
    for from_m in (0.02, 0.03):
        unknown, _ = ranged(4000, from_m)
        assert unknown.ending is Ending.UNMEASURED
        assert "location sensor" in unknown.detail


def test_a_plain_imus_yaw_scores_a_turn_and_does_not_bend_a_walk():
    def score(fields, line, **task):
        with virtual(**LONGER, **task) as robot, reprinted(robot, fields, line) as rollout:
            return start_trial(rollout).score

    plain = score([*IMU[:2], "x_m"], lambda roll, pitch, x, *_: f"{roll} {pitch} {x}")
    assert plain > 0.01
    assert score([*IMU[:3], "x_m"], lambda roll, pitch, x, *_: f"{roll} {pitch} 2.5 {x}") == pytest.approx(
        plain
    )
    turned = iter(range(9999))  # a line comes in each period of 0.02 s
    turn = score(
        IMU[:3],
        lambda roll, pitch, *_: f"{roll} {pitch} {next(turned) / 50 % math.tau}",
        **{"task.name": "turn"},
    )
    assert turn == pytest.approx(1, rel=0.02)
    with pytest.raises(robotrl.InputError, match="from one sensor"):
        score([*IMU[:3], "x_m"], lambda *_: "0 0 0 0", **{"task.name": "navigate"})
