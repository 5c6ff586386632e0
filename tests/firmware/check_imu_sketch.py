"""The IMU sketch under simavr, read by the real `lines` sensor as the manual sets it up. See `make test-firmware`."""

import re
import time
from contextlib import closing

import numpy as np
import pytest
import yaml
from check_firmware import BUILD, ONLY_IMU, Uno

from helpers import ROOT, Script, experiment, wait_for
from robotrl.robot.sensor import Site
from robotrl_drivers.port import RealClock, SerialPort
from robotrl_drivers.sensors.lines import Lines, LinesOptions

ROLL, PITCH, BIAS_DEG_S = 0.3, -0.2, np.array([3.0, -5.0, 2.0])
UP = np.array([-np.sin(PITCH), np.cos(PITCH) * np.sin(ROLL), np.cos(PITCH) * np.cos(ROLL)])


@pytest.fixture
def uno():
    with closing(Uno(BUILD / "imu_lines/imu_lines.elf", ONLY_IMU)) as uno:
        move(uno, 0.0)
        yield uno


@pytest.fixture
def sensor(uno):
    section = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/quadruped.md").read_text(), re.S)[1]
    entry = yaml.safe_load(section)["hardware"]["sensors"][0]
    assert entry.pop("name") == "lines"
    # Being sent `wake` gives a board 20 s to start, which a busy machine needs. The sketch ignores it.
    sensor = Lines(experiment().model, LinesOptions(**entry | {"port": uno.port, "wake": ""}))
    sensor.open(Site(Script(), RealClock(), SerialPort, {}))
    with closing(sensor):
        yield sensor


def move(uno, rates_deg_s):
    uno.do(f"motion {' '.join(f'{number:.4f}' for number in (*UP, *(BIAS_DEG_S + rates_deg_s)))}")


def until(sensor, holds):
    """The first reading of which this holds."""
    deadline_s = time.monotonic() + 20
    while not ((reading := sensor.read()) and holds(reading)):
        assert time.monotonic() < deadline_s, reading
        time.sleep(0.002)
    return reading


def test_it_gives_tilt_and_rates_less_their_bias(uno, sensor):
    still = until(sensor, bool)
    assert still["tilt"] == pytest.approx([ROLL, PITCH], abs=0.003)
    assert still["gravity"] == pytest.approx(-UP, abs=0.003)
    assert still["gyro"] == pytest.approx([0, 0, 0], abs=0.003)
    move(uno, 90 * UP)
    turning = until(sensor, lambda reading: reading["gyro"][2] > 1)
    assert turning["gyro"] == pytest.approx(np.pi / 2 * UP, abs=0.01)
    assert turning["tilt"] == pytest.approx([ROLL, PITCH], abs=0.01)


@pytest.mark.parametrize("axis", [0, 1])
def test_the_gyro_turns_the_tilt_its_own_way(uno, sensor, axis):
    """A steady 10°/s holds the tilt about 10° from the accelerometer's, by the filter's time constant of 1 s."""
    move(uno, 10.0 * np.eye(3)[axis])
    moved = until(sensor, lambda reading: abs(reading["tilt"][axis] - (ROLL, PITCH)[axis]) > 0.05)
    assert moved["tilt"][axis] > (ROLL, PITCH)[axis]


def test_it_recovers_from_a_dip_and_gives_no_reading_when_unplugged(uno, sensor):
    uno.do("dip 2")
    move(uno, 90 * UP)
    turning = until(sensor, lambda reading: reading["gyro"][2] > 1)
    assert turning["gyro"] == pytest.approx(np.pi / 2 * UP, abs=0.01)
    uno.do("unplug 2")
    wait_for(lambda: not sensor.read() and b"does not answer" in sensor._last_line, 20)
    for _ in range(15):
        time.sleep(0.02)
        assert not sensor.read()
