"""`--version`, `doctor` on a made-up computer, and the README as a package index gets it."""

import getpass
import grp
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

import robotrl
from helpers import PROGRAM, QUICK, ROOT, cli, virtual
from robotrl.experiment import doctor
from robotrl_drivers.host import Host

CLAIM = 'ENV{PRODUCT}=="1a86/7523/*", ENV{BRLTTY_BRAILLE_DRIVER}="bm", GOTO="brltty_usb_run"'
RULES = "usr/lib/udev/rules.d/85-brltty.rules"
USB = "sys/bus/usb/devices/1-2"
ADAPTER = {f"{USB}/idVendor": "1a86", f"{USB}/1-2:1.0/bInterfaceClass": "ff"}
PLUGGED = ADAPTER | {
    f"{USB}/1-2:1.0/ttyUSB0/uevent": "",
    "dev/ttyUSB0": "",
    "sys/class/tty/ttyUSB0/dev": "188:0",
}


def lay(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")


def found(*ports):
    return {each.name: each for each in Host(Path.cwd()).findings(ports)}


def amiss(*ports):
    return {name: each.status for name, each in found(*ports).items() if each.status != "ok"}


def checks(*ports):
    return {check["name"]: check for check in robotrl.doctor(*ports)["checks"]}


def test_the_version_is_the_packages():
    done = subprocess.run([*PROGRAM, "--version"], capture_output=True, text=True, check=True)
    assert done.stdout == f"robotrl {metadata.version('robotrl')}\n"


def test_help_does_not_wait_for_numpy():
    code = "import sys, robotrl.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_problem_is_exit_2_with_the_whole_result():
    result, _ = cli("doctor", "--port", "ttyNone", expect=2, fresh=True)
    status = {check["name"]: check["status"] for check in result["checks"]}
    assert (result["ok"], status["ttyNone"], status["mujoco"]) == (False, "problem", "ok")


def test_a_sound_computer_has_nothing_amiss_and_one_with_no_sys_is_not_judged_by_it():
    lay({"dev/cu.usbserial-1": ""})
    assert list(found("/dev/cu.usbserial-1")) == ["/dev/cu.usbserial-1"]
    hub = {
        "sys/bus/usb/devices/1-3/idVendor": "1a86",
        "sys/bus/usb/devices/1-3/1-3:1.0/bInterfaceClass": "09",
    }
    lay(PLUGGED | hub | {"sys/bus/usb-serial/devices/ttyUSB0/latency_timer": 1, "proc/1/comm": "systemd"})
    assert amiss("/dev/ttyUSB0") == {}
    assert amiss() == {"serial ports": "absent"}


@pytest.mark.parametrize(
    ("mode", "members", "fix"),
    [(0o660, [], "usermod -aG uucp"), (0o660, ["me"], "after logging in"), (0o600, [], "udev rule")],
)
def test_a_forbidden_port_has_the_fix_for_its_own_group_and_mode(monkeypatch, mode, members, fix):
    lay(PLUGGED)
    os.chown("dev/ttyUSB0", -1, os.getgid() or 20)
    Path("dev/ttyUSB0").chmod(mode)
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may open anything
    monkeypatch.setattr(getpass, "getuser", lambda: "me")
    monkeypatch.setattr(grp, "getgrgid", lambda _: SimpleNamespace(gr_name="uucp", gr_mem=members))
    port = found("/dev/ttyUSB0")["/dev/ttyUSB0"]
    assert port.status == "problem" and fix in port.fix


def test_a_slow_latency_timer_is_found_by_any_name_of_its_port():
    timer = "sys/bus/usb-serial/devices/ttyUSB0/latency_timer"
    lay(PLUGGED | {timer: 16})
    Path("dev/robot").symlink_to("ttyUSB0")
    slow = found("/dev/robot")["/dev/robot latency"]
    assert slow.status == "warning" and "16 ms" in slow.detail and f"/{timer}" in slow.fix


@pytest.mark.parametrize("brltty", [{RULES: CLAIM}, {"proc/712/comm": "brltty"}])
def test_an_adapter_with_no_port_is_blamed_on_brltty_only_if_that_is_there(brltty):
    lay(ADAPTER)
    assert "dmesg" in found()["USB 1-2"].fix
    lay(brltty)
    assert amiss() == {"serial ports": "absent", "USB 1-2": "problem", "brltty": "warning"}
    assert "apt remove brltty" in found()["USB 1-2"].fix


@pytest.mark.parametrize(
    "files",
    [
        {RULES: f"# {CLAIM}"},
        {RULES: CLAIM.replace(", ENV", ', ATTRS{manufacturer}=="Baum", ENV')},
        {RULES: CLAIM, "etc/udev/rules.d/85-brltty.rules": ""},
    ],
)
def test_a_brltty_rule_that_is_disabled_or_takes_only_displays_is_harmless(files):
    lay(PLUGGED | files)
    assert amiss("/dev/ttyUSB0") == {}


def test_modem_manager_matters_only_while_it_runs_and_probes_the_port():
    lay(PLUGGED | {"run/udev/data/c188:0": "E:ID_MM_CANDIDATE=1"})
    assert amiss("/dev/ttyUSB0") == {}
    lay({"proc/90/comm": "ModemManager"})
    assert amiss("/dev/ttyUSB0") == {"ModemManager": "warning"}
    lay({"run/udev/data/c188:0": "E:ID_MM_CANDIDATE=1\nE:ID_MM_DEVICE_IGNORE=1"})
    assert amiss("/dev/ttyUSB0") == {}


def test_an_engine_that_is_absent_is_told_from_one_that_is_broken(monkeypatch):
    monkeypatch.setitem(sys.modules, "pybullet", None)
    monkeypatch.setitem(sys.modules, "robotrl_sim.engines.mujoco", None)
    monkeypatch.delattr("robotrl_sim.engines.mujoco", raising=False)
    now = checks()
    assert now["pybullet"]["status"] == "absent" and "conda-forge" in now["pybullet"]["fix"]
    assert now["mujoco"]["status"] == "problem" and "reinstall mujoco" in now["mujoco"]["fix"]


def test_an_extra_is_absent_too_old_or_met_by_another_build_of_opencv(monkeypatch):
    versions = {"gymnasium": "0.29.1", "opencv-python": "99.0"}
    monkeypatch.setattr(
        doctor.metadata,
        "distributions",
        lambda name: [SimpleNamespace(version=versions[name])] if name in versions else [],
    )
    now = checks()
    assert now["extra camera"]["status"] == "ok"
    assert now["extra dask"]["status"] == "absent"
    assert now["extra dask"]["fix"].startswith("pip install 'dask[distributed]>=")
    assert now["extra gymnasium"]["status"] == "problem" and "0.29.1" in now["extra gymnasium"]["detail"]


def test_a_broken_xacro_library_is_not_blamed_on_the_file(monkeypatch):
    lay({"broken/xacrodoc.py": "raise ImportError('half installed')", "dog.xacro": "<robot name='dog'/>"})
    monkeypatch.setenv("PYTHONPATH", str(Path("broken").resolve()))
    with pytest.raises(robotrl.InputError, match="could not be run: ImportError: half installed"):
        robotrl.init("quadruped-drive", "dog.yaml", urdf="dog.xacro")


def test_a_fault_in_the_wiring_names_the_config_and_not_the_run():
    robotrl.init("crawler", "mine.yaml", servo="sts3215")
    robotrl.train("mine.yaml", "run", trials=1, overrides=QUICK)
    with virtual() as robot, pytest.raises(robotrl.InputError, match=r"mine\.yaml: hardware\.calibration"):
        robotrl.play("run", port=robot.port, yes=True)


def packaged():
    return WheelBuilder(str(ROOT)).metadata.core


@pytest.mark.parametrize(
    ("python", "system", "machine", "wanted"),
    [
        ("3.11", "linux", "x86_64", True),
        ("3.12", "linux", "x86_64", False),
        ("3.11", "linux", "aarch64", False),
        ("3.11", "darwin", "arm64", False),
    ],
)
def test_pybullet_is_required_only_where_it_has_a_wheel(python, system, machine, wanted):
    (required,) = (each for each in map(Requirement, packaged().dependencies) if each.name == "pybullet")
    where = {"python_version": python, "sys_platform": system, "platform_machine": machine}
    assert required.marker.evaluate(where) == wanted


def test_an_index_gets_no_relative_link(monkeypatch):
    targets = re.findall(r"\]\((?!http)([^)]*)\)", (ROOT / "README.md").read_text())
    monkeypatch.delenv("ROBOTRL_SOURCE_URL", raising=False)
    plain = packaged().readme
    assert not re.search(r"\]\((?!http)", plain)
    assert len(targets) > 20 and all(f"(`{target.split('#')[0]}`)" in plain for target in targets)
    monkeypatch.setenv("ROBOTRL_SOURCE_URL", "https://example.org/blob/v1/")
    linked = re.findall(r"\]\(https://example.org/blob/v1/([^)]*)\)", packaged().readme)
    assert linked == [target + "?raw=true" * target.endswith((".gif", ".png")) for target in targets]
