"""Baud rates that termios has no name for, and rates that an adapter lacks."""

import array
import errno
import fcntl
import termios
from contextlib import closing

import pytest
import serial

import robotrl
from helpers import Script
from robotrl_drivers.buses.chain.survey import roll_call
from robotrl_drivers.port import SerialPort
from watched import watched

BOTHER, TCGETS2 = 0o010000, 0x802C542A


@pytest.fixture(autouse=True)
def _few_ids(monkeypatch):
    """A whole roll call at each rate takes seconds."""
    monkeypatch.setattr(roll_call, "__defaults__", (3,))


@pytest.fixture
def new_glibc(monkeypatch):
    """From 2.42 on it refuses the stand-in that pyserial 3.5 gives for such a rate."""
    usual = termios.tcsetattr

    def strict(fd, when, settings):
        if BOTHER in settings[4:6]:
            raise termios.error(errno.EINVAL, "Invalid argument")
        usual(fd, when, settings)

    monkeypatch.setattr(termios, "tcsetattr", strict)


def test_250000_baud_works_on_a_new_glibc(new_glibc):
    with watched("sts3215", "hardware.baud", 250_000) as robot:
        with pytest.raises(termios.error):
            serial.Serial(robot.port, 250_000)
        with closing(SerialPort(robot.port, 250_000)) as link:
            for baud in (76_800, 1_000_000, 250_000):
                assert link.set_baud(baud)
                fcntl.ioctl(link.fd, TCGETS2, kernels := array.array("i", [0] * 16))
                assert kernels[10] == baud
        done = robotrl.setup(robot.config, robot.port, operator=Script())
        assert [entry["id"] for entry in done] == [1, 2]


@pytest.mark.parametrize(
    "error", [termios.error(errno.EINVAL, "Invalid argument"), ValueError("no such rate")]
)
def test_a_rate_that_the_adapter_lacks_ends_no_sweep(error, monkeypatch):
    def refuse(*_):
        raise error

    monkeypatch.setattr(serial.Serial, "_set_special_baudrate", refuse)
    with watched("sts3215", "hardware.baud", 38_400) as robot:
        with pytest.raises(robotrl.InputError, match="cannot run at 250000"):
            SerialPort(robot.port, 250_000)
        for servo in robot.robot.device.servos:
            servo["goal"], servo["torque"] = 2048, 1
        assert robotrl.stop(robot.port)["released"] == [1, 2]
        assert not robot.robot.powered
        robot.inject("silent")
        monkeypatch.setattr("robotrl_drivers.commissioning.discovery.BOOT_S", 0)
        monkeypatch.setattr("robotrl_drivers.commissioning.discovery.BANNER_S", 0)
        assert "cannot run at 76800, 128000, 200000" in robotrl.scan(robot.port)["diagnoses"][-1]
