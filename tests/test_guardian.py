"""The guardian goes on until a release is read back. These run in real time, on pseudo-terminals."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from helpers import WIRINGS, Script, experiment, wait_for
from robotrl import RobotFault
from robotrl.robot.backend import Caps
from robotrl_drivers.port import SerialPort, lasting_name
from watched import watched

# An owner that switches one Feetech servo on, says so, and hangs.
OWNER = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
from robotrl_drivers.connection import Connection
from robotrl_drivers.buses.feetech.driver import FEETECH, FeetechServos
connection = Connection(sys.argv[1])
release = FeetechServos.blind_release([1, 2])
gate = connection.guard(connection.open(sys.argv[1], 1_000_000), release, "feetech", [1, 2])
gate.send(FEETECH.codec.write(1, 42, bytes([0, 8])))
print(gate.process.pid, flush=True)
time.sleep(60)
"""


def running(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        return stat.read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


@contextmanager
def owner_of(robot, port):
    with subprocess.Popen([sys.executable, "-c", OWNER, port], stdout=subprocess.PIPE) as owner:
        guardian = int(owner.stdout.readline())
        try:
            wait_for(lambda: robot.robot.powered, 5)
            yield owner, guardian
        finally:
            owner.kill()
            if running(guardian):
                os.kill(guardian, signal.SIGKILL)


@contextmanager
def cable_pulled(robot):
    """A run that has lost its robot with torque on, and has ended. Gives the guardian's process."""
    backend = experiment(robot.config, on_port=True).hardware.open(robot.port, operator := Script())
    try:
        with closing(backend):
            backend.arm(Caps(np.ones(2), 1.0))
            robot.inject("unplug")
        assert robot.robot.powered
        assert int(re.search(r"`kill (\d+)`", operator.told[-1])[1]) == backend._servos[0].gate.process.pid
        with pytest.raises(RobotFault, match="no confirmation"):
            backend.idle(0.02)
        yield backend._servos[0].gate.process
    finally:
        backend._servos[0].gate.process.kill()
        backend._servos[0].gate.process.wait()


@pytest.mark.parametrize("servo", ["sts3215", "xl430"])
def test_a_cable_that_returns_after_the_run_has_ended_brings_the_release(servo):
    with watched(servo) as robot, cable_pulled(robot) as guardian:
        # Another program gets the port meanwhile, and is left in peace.
        with closing(SerialPort(robot.port, 9600)):
            robot.inject("unplug=0")
            time.sleep(0.4)
            assert robot.robot.powered
        assert guardian.wait(10) == 0
        assert not robot.robot.powered


# One that arms a config's robot and holds it.
HOLDER = """
import sys
import numpy as np
from robotrl.config.source import Source
from robotrl.experiment.preparation import prepare
from robotrl.operator import Operator
from robotrl.robot.backend import Caps
made = prepare(Source.open(sys.argv[1]), {"hardware.sensors": ["tape"], "hardware.waive": sys.argv[3:]}, True)
backend = made.hardware.open(sys.argv[2], Operator())
backend.arm(Caps(np.ones(2), 1.0))
while True:
    backend.step(made.model.rest)
"""


@pytest.mark.parametrize("wiring", WIRINGS)
def test_torque_is_off_within_a_second_of_kill_9_on_every_bus(wiring):
    with watched(WIRINGS[wiring], "robot.control_hz", 10) as robot:
        waived = ["position", "speed", "load", "stall", "temperature", "voltage", "tilt", "travel"]
        with subprocess.Popen([sys.executable, "-c", HOLDER, robot.config, robot.port, *waived]) as holder:
            try:
                wait_for(lambda: robot.robot.powered_s > 0.8 or holder.poll())
                assert holder.poll() is None and robot.robot.powered
                guardians = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().split()
            finally:
                holder.kill()
        assert robot.seconds_until_released() < 1
        wait_for(lambda: not any(running(int(pid)) for pid in guardians), 30)
        assert not robot.robot.powered


def test_it_goes_on_while_one_servo_is_silent_until_the_user_gives_up():
    with watched("sts3215") as robot, cable_pulled(robot) as guardian:
        robot.inject("silent:1")
        robot.inject("unplug=0")
        wait_for(lambda: not robot.robot.device.servos[1]["torque"], 10)
        time.sleep(0.4)
        guardian.terminate()
        assert guardian.wait(5) == -signal.SIGTERM


@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGUSR1])
def test_no_signal_to_both_processes_leaves_torque_on(number):
    with watched("sts3215") as robot, owner_of(robot, robot.port) as (owner, guardian):
        os.kill(guardian, number)
        owner.send_signal(number)
        assert robot.seconds_until_released() < 0.5
        wait_for(lambda: not running(guardian), 10)


@contextmanager
def adapter(robot, name):
    """A port of its own that is wired to the robot's, and that vanishes as an unplugged adapter does."""
    ours, theirs = os.openpty()
    plugged = threading.Event()

    def relay():
        with closing(SerialPort(robot.port, 1_000_000)) as link:
            while plugged.is_set():
                try:
                    link.write(os.read(ours, 4096))
                except BlockingIOError:
                    os.write(ours, link.read(time.monotonic() + 0.002))

    os.set_blocking(ours, False)
    Path(name).symlink_to(os.ttyname(theirs))
    plugged.set()
    thread = threading.Thread(target=relay)
    thread.start()
    try:
        yield
    finally:
        Path(name).unlink()
        plugged.clear()
        thread.join()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("killed", [False, True])
def test_the_release_follows_an_adapter_that_is_plugged_in_again(killed):
    with watched("sts3215") as robot, ExitStack() as first:
        first.enter_context(adapter(robot, "robot"))
        with owner_of(robot, "robot") as (owner, guardian):
            first.close()
            if killed:
                owner.kill()
            time.sleep(1.2)
            assert robot.robot.powered
            with adapter(robot, "robot"):
                wait_for(lambda: not running(guardian), 10)
            assert not robot.robot.powered


def test_a_pseudo_terminal_that_has_gone_is_never_opened_again():
    with ExitStack() as stack:
        with watched("sts3215") as robot:
            assert lasting_name(robot.port) is None
            _, guardian = stack.enter_context(owner_of(robot, robot.port))
            robot.inject("unplug")
        wait_for(lambda: not running(guardian), 10)
