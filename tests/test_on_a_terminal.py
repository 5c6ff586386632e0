"""Whole commands against `robotrl emulate`, in real time: the port, the guardian and `stop`."""

import os
import signal
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

import robotrl
from helpers import BUSES, PROGRAM, QUICK, cli, flags, results, served, wait_for
from robotrl.safety import monitor
from robotrl_drivers.buses.dynamixel.driver import DynamixelServos
from robotrl_drivers.buses.dynamixel.registers import DYNAMIXEL
from robotrl_drivers.guardian.gate import Guardian
from robotrl_drivers.port import SerialPort
from watched import watched


@contextmanager
def training(robot, *args, yes=True):
    command = [*PROGRAM, "train", robot.config, "--port", robot.port, "--out", "run", *args, *["--yes"] * yes]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_motion_needs_an_answer_and_the_virtual_robot_ends_on_ctrl_c():
    with served("crawler", *flags(QUICK | {"robot.servo": "sts3215"})) as robot:
        found, _ = cli("scan", "--port", robot.port)
        assert [(s["id"], s["model"], s["faults"]) for s in found["servos"]] == [
            (1, "sts3215", []),
            (2, "sts3215", []),
        ]
        assert cli("setup", robot.config, "--port", robot.port)[0]["read"]["config"] == robot.config
        assert "--yes" in cli("train", robot.config, "--port", robot.port, expect=2)[1]
        assert (
            "not confirmed" in cli("train", robot.config, "--port", robot.port, input="y\nn\n", expect=2)[1]
        )
        assert cli("stop", "--port", robot.port)[0]["released"] == [1, 2]
        robot.process.send_signal(signal.SIGINT)
        assert robot.process.wait(10) == 130


def test_a_missing_busy_or_wrong_port_is_named(monkeypatch):
    assert "no such port" in cli("train", "crawler", "--port", "ttyNone", expect=2)[1]
    Path("notes.txt").touch()
    with pytest.raises(robotrl.InputError, match="not a serial port"):
        robotrl.scan("notes.txt")
    with watched("sts3215") as robot:
        with closing(SerialPort(robot.port, 9600)), pytest.raises(robotrl.InputError, match="is busy"):
            robotrl.train(robot.config, port=robot.port, yes=True)
        monkeypatch.setattr(os, "access", lambda *_: False)  # root may open anything
        with pytest.raises(robotrl.InputError, match="dialout"):
            robotrl.scan(robot.port)


@pytest.mark.parametrize("bus", BUSES)
def test_the_guardian_releases_when_the_whole_job_is_killed(bus):
    with watched(BUSES[bus]) as robot, training(robot) as process:
        wait_for(lambda: robot.robot.powered_s > 0.5)
        os.killpg(process.pid, signal.SIGKILL)
        assert robot.seconds_until_released() < 0.45  # sooner than the bridge's own timeout


@pytest.mark.parametrize("bus", ["feetech", "dynamixel"])
def test_a_hung_process_is_released_and_sends_no_goal_when_it_wakes(bus):
    with watched(BUSES[bus]) as robot, training(robot) as process:
        wait_for(lambda: robot.robot.powered_s > 0.5)
        process.send_signal(signal.SIGSTOP)
        assert robot.seconds_until_released() < 1
        powered_s = robot.robot.powered_s
        time.sleep(0.3)
        process.send_signal(signal.SIGCONT)
        assert process.wait(20) == 3
        assert "stood still with torque on" in process.stderr.read()
        assert robot.robot.powered_s == powered_s


@pytest.mark.parametrize("call", [(Guardian, "send"), (DynamixelServos, "read"), (monitor, "checked")])
def test_a_hang_is_named_wherever_in_the_cycle_it_falls(call, monkeypatch):
    original = getattr(*call)

    def hanging(*args):
        result = original(*args)
        if robot.robot.powered and robot.robot.powered_s > 0.2:
            robot.seconds_until_released()
            time.sleep(0.3)
        return result

    monkeypatch.setattr(*call, hanging)
    with watched("xl430") as robot, pytest.raises(robotrl.RobotFault, match="stood still with torque on"):
        robotrl.train(robot.config, port=robot.port, yes=True)


def test_a_pause_with_torque_off_is_no_hang_and_stop_reaches_the_run():
    with watched("sts3215") as robot, training(robot, yes=False) as process:
        print("y", file=process.stdin, flush=True)
        # Only while it waits for an answer is torque sure to stay off until the signal lands.
        asked = ""
        while "may begin?" not in asked:
            asked += process.stderr.read(1) or pytest.fail(asked)
        assert robot.robot.powered_s > 0.5 and not robot.robot.powered
        process.send_signal(signal.SIGSTOP)
        time.sleep(1)
        process.send_signal(signal.SIGCONT)
        print("y", file=process.stdin, flush=True)
        wait_for(lambda: results("run") and robot.robot.powered)
        assert robotrl.stop(robot.port)["by"] == "the run that has the port"
        assert robot.seconds_until_released() < 0.3
        assert process.wait(20) == 3
        assert not robot.robot.powered
    assert results("run")[0]["ending"] == "finished"
    assert "robotrl stop" in results("run")[-1]["detail"]


@pytest.mark.parametrize("signals", [[signal.SIGTERM], [signal.SIGINT, signal.SIGINT], [signal.SIGQUIT]])
def test_one_signal_parks_and_two_release_at_once(signals):
    with watched("sts3215", "policy.start.elbow_centre_rad", 0.8) as robot, training(robot) as process:
        wait_for(lambda: robot.robot.powered_s > 1)
        for number in signals:
            os.killpg(process.pid, number)
            time.sleep(0.03)
        assert robot.seconds_until_released() < 3
        assert process.wait(20) == 130
        assert (abs(robot.robot.sense()["position"][1] - 1.3) < 0.1) == (signals == [signal.SIGTERM])


def test_a_dead_guardian_ends_the_run():
    with watched("sts3215") as robot, training(robot) as process:
        wait_for(lambda: robot.robot.powered_s > 0.5)
        (guardian,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(guardian), signal.SIGKILL)
        assert robot.seconds_until_released() < 1
        assert process.wait(20) == 3


def test_stop_releases_servos_that_no_run_owns():
    with watched("xl430") as robot:
        robot.robot.device.servos[1].store(baud=DYNAMIXEL.bauds[57_600])
        for servo in robot.robot.device.servos:
            servo["goal"], servo["torque"] = 2048, 1
        assert robotrl.stop(robot.port) == {"by": "this command", "released": [1, 2]}
        assert not robot.robot.powered


def test_a_port_that_vanishes_loses_no_trial_and_the_run_goes_on_at_another():
    quick = flags(QUICK | {"robot.servo": "xl430"})
    with served("crawler", *quick) as robot, training(robot, "--trials", "2") as process:
        wait_for(lambda: Path("run/journal.jsonl").exists() and results("run"))
        robot.process.kill()
        assert process.wait(20) == 3
        assert "resume run --port" in process.stderr.read()
    first = results("run")[0]
    written = Path(robot.config).read_text()
    # With this terminal taken, the robot comes back on others.
    with ExitStack() as stack:
        for end in os.openpty():
            stack.callback(os.close, end)
        robot = stack.enter_context(served("crawler", *quick))
        assert Path(robot.config).read_text() == written
        assert cli("resume", "run", "--port", robot.port, "--yes")[0]["trials"] == 2
    assert results("run")[0] == first
