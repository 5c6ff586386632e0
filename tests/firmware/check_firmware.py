"""The real firmware under simavr, through the real driver. `make test-firmware` builds it and runs this."""

import struct
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import serial

import robotrl
from bridge_checks import *  # noqa: F403
from bridge_checks import Talk
from compiled import STRICT, Board, library
from drives import drivable_run
from helpers import QUICK, ROOT, Script, experiment, wait_for
from robotrl import InputError, RobotFault
from robotrl_drivers.buses.bridge.codec import BAUD, Power
from robotrl_drivers.calibration import Calibration, JointCalibration
from robotrl_drivers.port import RealClock, SerialPort

BUILD = ROOT / "drivers/firmware/build"
JITTER_US = 5  # an edge may wait for the serial port's interrupt
EVERY_PART, NO_OE, ONLY_IMU = 15, 7, 4
COUNT_US = 4.9  # of a PCA9685


class Uno:
    def __init__(self, image=BUILD / "bridge.elf", *parts):
        self.log = Path("uno.log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [BUILD / "uno", image, *map(str, parts)], stdin=subprocess.PIPE, stdout=log
            )
        wait_for(lambda: self.lines("port"))
        self.port = self.lines("port")[0][0]

    def lines(self, first):
        rows = [line.split() for line in self.log.read_text().split("\n")[:-1]]
        return [row[1:] for row in rows if row[:1] == [str(first)]]

    def pulses(self, channel):
        """Start times and widths, in µs."""
        return np.array(self.lines(channel), dtype=float).reshape(-1, 2).T

    def do(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()
        time.sleep(0.15)

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(5) == 0


def with_i2c(parts=EVERY_PART):
    return closing(Uno(BUILD / "i2c/bridge.elf", parts))


@pytest.fixture(params=["pins", "i2c"])
def uno(request):
    with closing(Uno()) if request.param == "pins" else with_i2c() as uno:
        yield uno


PINS, I2C = (pytest.mark.parametrize("uno", [image], indirect=True) for image in ("pins", "i2c"))


@pytest.fixture
def talk(uno):
    with closing(SerialPort(uno.port, BAUD)) as link:
        yield Talk(link, RealClock())


def crawler(sensors, elbow=12):
    joints = {
        "shoulder": JointCalibration(id=1, zero=1700, direction=1, counts_per_rad=600, range_rad=(-1.3, 0.5)),
        "elbow": JointCalibration(id=elbow, zero=2300, direction=-1, counts_per_rad=650, range_rad=(0, 2.4)),
    }
    Calibration(robot="simulated Uno", servo="mg996r", joints=joints).save(Path("uno.json"))
    waive = ["position", "speed", "load", "stall", "temperature", "voltage", "tilt", "travel"]
    ids = {"shoulder": 1, "elbow": elbow}
    section = {"ids": ids, "calibration": "uno.json", "sensors": sensors, "waive": waive, "reset": "auto"}
    return {f"hardware.{key}": value for key, value in section.items()}


@PINS
def test_twelve_channels_have_their_widths_every_20_ms(uno, talk):
    widths = [500, 2500, 1500, 777, 1234, 2001, 2500, 500, 1100, 1900, 1500, 1001]
    talk.arm(*[(500, 2500, width, 100) for width in widths])
    talk.repeat(talk.goals(*widths), 0.6)
    for channel, width in enumerate(widths, 1):
        starts, seen = uno.pulses(channel)
        assert len(seen) > 10
        assert np.median(seen) == pytest.approx(width, abs=1)
        assert seen == pytest.approx(width, abs=JITTER_US)
        assert np.diff(starts) == pytest.approx(20_000, abs=40 + JITTER_US)
        assert np.median(np.diff(starts)) == pytest.approx(20_000, abs=1)


def test_goals_are_held_to_the_armed_range_and_speed(uno, talk):
    talk.arm((1200, 1800, 1500, 40), (0, 0, 0, 0))
    talk.repeat(talk.goals(65535, 1500), 0.5)
    talk.repeat(talk.goals(0, 1500), 0.8)
    widths = uno.pulses(1)[1]
    assert (widths.min(), widths.max()) == pytest.approx((1200, 1800), abs=JITTER_US)
    assert abs(np.diff(widths)).max() == pytest.approx(40, abs=JITTER_US)
    assert not uno.lines(2)


def test_pulses_end_half_a_second_after_the_last_goal(uno, talk):
    talk.arm((1000, 2000, 1500, 40))
    talk.repeat(talk.goals(1500), 0.2)
    time.sleep(1.5)
    last_goal_us = float(uno.lines("frame")[-1][0])
    assert uno.pulses(1)[0][-1] - last_goal_us == pytest.approx(500_000, abs=25_000)
    assert talk.status().power == Power.TIMED_OUT


def test_the_button_ends_the_pulses_and_holds_until_a_release(uno, talk):
    talk.arm((1000, 2000, 1500, 40))
    talk.repeat(talk.goals(1500), 0.1)
    uno.do("button 1")
    count = len(uno.lines(1))
    uno.do("button 0")
    talk.arm((1000, 2000, 1500, 40))
    talk.repeat(talk.goals(1500), 0.2)
    assert talk.status().power == Power.BUTTON
    assert 0 < count == len(uno.lines(1))
    assert uno.pulses(1)[1] == pytest.approx(1500, abs=JITTER_US)


@PINS
def test_the_driver_moves_joints_reads_its_inputs_and_releases(uno):
    sensors = [
        {"name": "encoder", "metres_per_count": 0.001},
        {"name": "analogue", "pin": "A1", "field": "voltage_v", "per_volt": 3},
    ]
    uno.do("millivolts 1 2000")
    made = experiment("crawler", crawler(sensors), on_port=True)
    with made.on_robot(uno.port, Script()).robot as robot:
        before = robot.inspect()
        uno.do("turn 150")
        uno.do("turn -30")
        assert robot.inspect()["location"][0] - before["location"][0] == pytest.approx(0.12)
        assert before["voltage"] == pytest.approx(6.0, abs=0.03)
        with robot.powered():
            robot.home([-1.0, 2.0])
            assert uno.pulses(1)[1][-1] == pytest.approx(1700 - 600, abs=JITTER_US)
            assert uno.pulses(12)[1][-1] == pytest.approx(2300 - 1300, abs=JITTER_US)
        time.sleep(0.1)
        count = len(uno.lines(1))
        time.sleep(0.2)
        assert len(uno.lines(1)) == count
    assert uno.pulses(1)[1][[0, -1]] == pytest.approx(1700 - 0.35 * 600, abs=25)  # from rest, and back


def test_scan_and_stop_find_the_bridge(uno):
    found = robotrl.scan(uno.port)["links"]
    assert [link["protocol"] for link in found] == ["pca9685" if "i2c" in found[0] else "bridge"]
    assert robotrl.stop(uno.port)["released"] == list(range(1, 33 if "i2c" in found[0] else 13))


def test_an_exported_gait_plays_once_on_a_long_press_and_stops_on_the_button():
    robotrl.train("crawler", "run", trials=1, overrides=QUICK | crawler([]))
    done = robotrl.export("run", Path("my gait").resolve())
    table = np.loadtxt(done["csv"], delimiter=",", skiprows=1)
    subprocess.run(["make", "-C", BUILD.parent, f"GAIT={done['header']}", f"BUILD={Path.cwd()}"], check=True)

    def press(uno):
        uno.do("button 1")
        time.sleep(2.5)
        uno.do("button 0")

    with closing(Uno("bridge.elf")) as uno:
        time.sleep(2.5)
        assert not uno.lines(1)
        press(uno)
        wait_for(lambda: len(uno.lines(12)) >= len(table) - 1, 30)
        time.sleep(2.5)
        for channel, column in ((1, 3), (12, 4)):
            widths = uno.pulses(channel)[1]
            assert len(widths) in (len(table) - 1, len(table))
            assert widths == pytest.approx(table[: len(widths), column], abs=JITTER_US)
        press(uno)
        wait_for(lambda: len(uno.lines(1)) > len(table) + 10, 30)
        press(uno)
        count = len(uno.lines(1))
        time.sleep(2.5)
        assert len(uno.lines(1)) == count < 1.5 * len(table)


SKETCH = """
#include <avr/io.h>
#include "drive.h"
static Drive drive;
static void send(const void *data, uint8_t size) {
    for (uint8_t n = 0; n < size; n++) {
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = ((const uint8_t *)data)[n];
    }
}
int main(void) {
    uint16_t most = 0;
    UBRR0 = 8, UCSR0B = _BV(TXEN0), TCCR1B = _BV(CS11) | _BV(CS10); /* a count is 4 microseconds */
    drive_begin(&drive);
    for (int step = 0; step < 450; step++) {
        TCNT1 = 0;
        drive_step(&drive, 0.05f, -0.02f, 0.1f, 0.02f);
        if (TCNT1 > most) most = TCNT1;
    }
    send(drive.angles, sizeof drive.angles);
    send(&most, sizeof most);
    for (;;) continue;
}
"""


def test_an_exported_drivable_gait_runs_on_an_uno_as_it_does_here_and_in_time(tmp_path_factory):
    robotrl.export(drivable_run(tmp_path_factory), ".")
    Path("sketch.c").write_text(SKETCH)
    subprocess.run(
        ["avr-gcc", "-mmcu=atmega328p", "-Os", *STRICT, "-o", "drive.elf", "sketch.c", "drive.c"], check=True
    )
    with closing(Uno("drive.elf")) as uno, serial.Serial(uno.port, timeout=120) as port:
        *angles, counts = struct.unpack("<12fH", port.read(50))
    board = Board(library("."), 12)
    here = [board.step((0.05, -0.02, 0.1), 0.02) for _ in range(450)]
    assert angles == pytest.approx(here[-1], abs=1e-3) and np.ptp(here[-50:], axis=0).max() > 0.1
    assert 0 < 4e-6 * counts < 0.012


@I2C
def test_thirty_two_channels_have_their_widths_on_two_boards(uno, talk):
    widths = np.linspace(500, 2500, 32).astype(int).tolist()
    talk.arm(*[(500, 2500, width, 100) for width in widths])
    talk.repeat(talk.goals(*widths), 0.6)
    for channel, width in enumerate(widths, 1):
        starts, seen = uno.pulses(f"out{channel}")
        assert len(seen) > 5
        assert seen == pytest.approx(width, abs=COUNT_US / 2)
        assert np.diff(starts) == pytest.approx(20_000, abs=15)


@pytest.mark.parametrize("parts", [EVERY_PART, NO_OE])
def test_the_time_out_ends_the_boards_pulses(parts):
    with with_i2c(parts) as uno, closing(SerialPort(uno.port, BAUD)) as link:
        talk = Talk(link, RealClock())
        talk.wait(0.3)
        talk.arm(*[(1000, 2000, 1500, 40)] * 32)
        talk.repeat(talk.goals(*[1500] * 32), 0.3)
        last_goal_us = float(uno.lines("frame")[-1][0])
        wait_for(lambda: talk.status().power == Power.TIMED_OUT, 20)
        time.sleep(0.5)
        for channel in ("out1", "out32"):
            assert uno.pulses(channel)[0][-1] - last_goal_us == pytest.approx(510_000, abs=45_000)


@I2C
@pytest.mark.parametrize("mishap", ["unplug 0", "dip 0"])
def test_a_board_that_is_lost_stops_every_channel(uno, talk, mishap):
    talk.wait(0.3)
    talk.arm(*[(1000, 2000, 1500, 40)] * 32)
    talk.repeat(talk.goals(*[1500] * 32), 0.2)
    uno.do(mishap)
    talk.repeat(talk.goals(*[1500] * 32), 0.5)
    assert talk.status().power == Power.LOST_BOARD
    counts = [len(uno.lines(channel)) for channel in ("out1", "out32", 1)]
    talk.repeat(talk.goals(*[1500] * 32), 0.3)
    assert min(counts) > 0 and [len(uno.lines(channel)) for channel in ("out1", "out32", 1)] == counts


@I2C
def test_the_driver_reads_the_imu_and_moves_a_joint_on_the_second_board(uno):
    roll, pitch, bias = 0.3, -0.2, np.array([3.0, -5.0, 2.0])
    up = np.array([-np.sin(pitch), np.cos(pitch) * np.sin(roll), np.cos(pitch) * np.cos(roll)])

    def move(rates_deg_s):
        uno.do(f"motion {' '.join(f'{number:.4f}' for number in (*up, *(bias + rates_deg_s)))}")

    move(0.0)
    made = experiment(
        "crawler",
        crawler(["imu", "tape"], 30) | {"limits.max_stale_s": 1, "robot.control_hz": 15},
        on_port=True,
    )
    with made.on_robot(uno.port, Script()).robot as robot:
        robot.inspect()
        still = robot.inspect()
        assert still["tilt"] == pytest.approx([roll, pitch], abs=0.003)
        assert still["gravity"] == pytest.approx(-up, abs=0.003)
        assert still["gyro"] == pytest.approx(0, abs=0.003)
        move(90 * up)
        assert robot.inspect()["gyro"] == pytest.approx(np.pi / 2 * up, abs=0.01)
        uno.do("dip 2")
        time.sleep(0.5)
        assert robot.inspect()["gyro"] == pytest.approx(np.pi / 2 * up, abs=0.01)
        with pytest.raises(RobotFault, match="no tilt reading"), robot.powered():
            robot.home([-1.0, 2.0])
            assert uno.pulses("out30")[1][-1] == pytest.approx(2300 - 1300, abs=COUNT_US)
            uno.process.stdin.write(b"unplug 2\n")
            uno.process.stdin.flush()
            for _ in range(200):
                robot.hold()


def test_a_missing_board_or_image_is_named():
    for uno, sensors, words in (
        (with_i2c(ONLY_IMU), [], "PCA9685 at 0x40"),
        (closing(Uno()), ["imu"], "I2C=1"),
    ):
        with uno as uno, pytest.raises(InputError, match=words):
            experiment("crawler", crawler([*sensors, "tape"]), on_port=True).on_robot(uno.port, Script())
