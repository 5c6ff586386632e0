"""The line sensor on a pseudo-terminal, and the markers on rendered frames."""

import math
import os
import time
import tty
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import robotrl
from helpers import Script, experiment, wait_for
from robotrl.robot.sensor import Site
from robotrl_drivers.port import RealClock, SerialPort
from robotrl_drivers.sensors import lines, webcam
from robotrl_drivers.sensors.markers import CORNERS, Markers, dictionary

MODEL = experiment().model
SITE = Site(Script(), RealClock(), SerialPort, {})


class Board(RealClock):
    """A board on a pseudo-terminal. It prints its greeting whenever the sensor waits."""

    def __init__(self, greeting, **options):
        self.fd, self.client = os.openpty()
        tty.setraw(self.client)
        self.greeting = greeting
        self.sensor = lines.Lines(MODEL, lines.LinesOptions(port=os.ttyname(self.client), **options))

    def sleep_until(self, time_s):
        os.write(self.fd, self.greeting)
        super().sleep_until(time_s)

    def __enter__(self):
        self.sensor.open(Site(Script(), self, SerialPort, {}))
        return self

    def __exit__(self, *_):
        self.sensor.close()
        os.close(self.fd)
        os.close(self.client)

    def reads(self, data):
        os.write(self.fd, data)
        time.sleep(0.02)
        return self.sensor.read()


@pytest.fixture
def unhurried(monkeypatch):
    monkeypatch.setattr(lines, "_UNREAD_S", 60)


@pytest.mark.usefixtures("unhurried")
@pytest.mark.parametrize(
    "line",
    [
        b"90,-45.0,1500\r\n",
        b"90\t-45\t1.5e3\n",
        b"roll:90.00, pitch:-45.00, a0:1500\r\n",
        b"R=+90 deg; P=-45. deg; d1=1500mm\r",
        b'{"roll": 90, "pitch": -45, "range": 1500}\n',
        b"1,2,3\n90,-45,1500\n\xff\xfeIMU 2 ready\n4,5",
    ],
)
def test_lines_as_boards_print_them(line):
    with Board(b"0,0,0\n", fields=["roll_deg", "pitch_deg", "range_mm"]) as board:
        reading = board.reads(line)
        assert reading["tilt"] == pytest.approx([math.pi / 2, -math.pi / 4])
        assert reading["location"] == pytest.approx([-1.5, 0])
        assert board.reads(b"") == {}


@pytest.mark.usefixtures("unhurried")
def test_half_a_line_waits_and_a_missing_value_is_no_reading():
    with Board(b"0 0\n", fields=["skip", "x_m"], scale={"x_m": 0.5}, before_trial="zero", wait_s=0) as board:
        assert board.reads(b"7 12") == {}
        assert board.reads(b"34\n") == {"location": [617, 0]}
        assert math.isnan(board.reads(b"7 ovf\n")["location"][0])
        board.sensor.begin()
        assert os.read(board.fd, 99) == b"zero\n"


def test_lines_that_waited_while_the_operator_was_busy_are_not_readings():
    with Board(b"0\n", fields=["x_m"]) as board:
        os.write(board.fd, b"1\n2\n3")
        time.sleep(0.7)
        assert board.sensor.read() == {}
        assert board.reads(b"3\n") == {}


def test_a_board_that_prints_something_else_is_quoted(monkeypatch):
    monkeypatch.setattr(lines, "_BOOT_S", 0.3)
    with (
        pytest.raises(robotrl.InputError, match=r"1,5;2,5.*decimal point"),
        Board(b"1,5;2,5\n", fields=["x_m", "y_m"]),
    ):
        pass


FLOOR = (1.5, 0.8)


def frame(x, y, heading, slant_deg, height_m, seed=0, corners=CORNERS):
    """What a pinhole camera 1.7 m from the middle of the floor sees, with blur and noise."""
    turn = Rotation.from_euler("xz", [180 + slant_deg, 8], degrees=True).as_matrix()
    eye = np.array([0.75, 0.4, 0]) - 1.7 * turn[:, 2]
    image = np.full((1440, 2560), 170, np.uint8)
    placed = {n: (*np.multiply(at, FLOOR), 0, 0.3 * n) for n, at in corners.items()} | {
        0: (x, y, height_m, heading)
    }
    for number, (mx, my, mz, angle) in placed.items():
        sheet = np.pad(cv2.aruco.generateImageMarker(dictionary(), number, 120), 20, constant_values=255)
        # The sheet's top edge faces along the heading.
        outline = np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0]]) * 0.05 * 160 / 120
        seen = (Rotation.from_euler("z", angle).apply(outline) + np.array([mx, my, mz]) - eye) @ turn
        pixels = 1800 * seen[:, :2] / seen[:, 2:] + (1279.5, 719.5)
        edges = np.array([[0, 0], [160, 0], [160, 160], [0, 160]], np.float32) - 0.5
        warp = cv2.getPerspectiveTransform(edges, pixels.astype(np.float32))
        cv2.warpPerspective(sheet, warp, (2560, 1440), image, borderMode=cv2.BORDER_TRANSPARENT)
    image = cv2.GaussianBlur(cv2.resize(image, (1280, 720), interpolation=cv2.INTER_AREA), (0, 0), 0.6)
    noise = np.random.default_rng(seed).integers(-4, 5, image.shape)
    return cv2.cvtColor((0.8 * image + 20 + noise).astype(np.uint8), cv2.COLOR_GRAY2BGR)


def markers():
    return Markers(MODEL, Markers.Options(floor_m=FLOOR))


@pytest.mark.parametrize(("slant_deg", "height_m"), [(0, 0.05), (0, 0.2), (25, 0.16), (40, 0.16)])
def test_markers_give_the_distance_within_2_percent(slant_deg, height_m):
    sensor, first = markers(), frame(0.2, 0.4, 0.2, slant_deg, height_m)
    start = [sensor.look(first) for _ in range(10)][-1]
    end = sensor.look(frame(1.2, 0.5, -0.4, slant_deg, height_m, 1))
    assert end["location"] - start["location"] == pytest.approx([1.0, 0.1], abs=0.02)
    assert (start["heading"], end["heading"]) == pytest.approx((0.2, -0.4), abs=0.03)
    assert sensor.look(frame(9, 9, 0, slant_deg, height_m)) == {}


class Film:
    def __init__(self, image):
        self.image = image

    def read(self):
        time.sleep(0.01)
        return self.image is not None, self.image

    def get(self, _):
        return 0.0

    def release(self):
        pass


def test_a_webcam_gives_each_frame_once_and_its_loss_is_a_fault():
    sensor, film = markers(), Film(frame(0.2, 0.4, 0, 10, 0.1))
    sensor.capture = lambda: film
    sensor.open(SITE)
    wait_for(sensor.read)
    film.image = np.zeros_like(film.image)
    wait_for(lambda: time.sleep(0.3) or not sensor.read())
    film.image = None
    with pytest.raises(robotrl.RobotFault, match="camera"):
        wait_for(lambda: sensor.read() and False)
    sensor.close()


class Camera:
    """Takes 100 frames a second, sends each in 0.03 s, and queues those not read. A frame shows its own time."""

    def __init__(self, stamps):
        self.stamps, self.taken_s = stamps, time.monotonic()

    def read(self):
        self.taken_s = max(self.taken_s + 0.01, time.monotonic() - 0.1)
        time.sleep(max(self.taken_s + 0.03 - time.monotonic(), 0))
        return True, self.taken_s

    def get(self, _):
        return 1000 * self.taken_s * self.stamps

    def release(self):
        pass


@pytest.mark.parametrize(("stamps", "lag_s"), [(True, 0), (False, 0), (True, 0.2)])
def test_a_reading_says_how_old_it_is_and_a_slow_search_builds_no_queue(stamps, lag_s):
    sensor, waits = Markers(MODEL, Markers.Options(floor_m=FLOOR, lag_s=lag_s)), []

    def look(taken_s):
        waits.append(time.monotonic() - taken_s)
        time.sleep(0.04)
        return {"heading": taken_s}

    sensor.capture, sensor.look = lambda: Camera(stamps), look
    sensor.open(SITE)
    errors = []
    while len(errors) < 9:
        time.sleep(0.005)
        if reading := sensor.read():
            errors.append(time.monotonic() - reading["heading_age"] + lag_s - reading["heading"])
    sensor.close()
    assert np.median(errors) == pytest.approx(0, abs=0.015)
    assert np.median(waits[3:]) < 0.08


@pytest.mark.parametrize(
    ("corners", "words"),
    [
        ({1: (0, 0), 2: (1, 0), 4: (0, 1)}, "does not see marker 3"),
        ({1: (0, 1), 2: (1, 1), 3: (1, 0), 4: (0, 0)}, "order"),
    ],
)
def test_a_wrong_layout_is_named(corners, words, monkeypatch):
    monkeypatch.setattr(webcam, "_FIRST_SIGHT_S", 1.5)
    sensor = markers()
    sensor.capture = lambda: Film(frame(0.5, 0.4, 0, 0, 0.1, corners=corners))
    with pytest.raises(robotrl.InputError, match=words):
        sensor.open(SITE)


def test_the_markers_print_on_five_pages():
    assert Path(robotrl.markers("m.pdf")).read_bytes().count(b"/Type /Page\n") == 5


def test_markers_overwrite_no_file():
    Path("mine.pdf").write_text("mine")
    with pytest.raises(robotrl.InputError, match="never overwritten"):
        robotrl.markers("mine.pdf")
    assert Path("mine.pdf").read_text() == "mine"
