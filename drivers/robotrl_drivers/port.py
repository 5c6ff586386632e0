"""Real serial ports and the real clock."""

import errno
import getpass
import grp
import os
import re
import select
import stat
import termios
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import serial
from serial.tools.list_ports import comports

from robotrl.errors import InputError, RobotFault

_BUSY_WAIT_S = 1.0  # a killed run's guardian holds the port while it releases the servos
ANY_BAUD = 38_400  # every adapter has it


class PortBusy(InputError):
    pass


class RealClock:
    now = staticmethod(time.monotonic)

    def sleep_until(self, time_s: float) -> None:
        if (wait_s := time_s - time.monotonic()) > 0:
            time.sleep(wait_s)


def usb_ports() -> list[str]:
    return sorted(port.device for port in comports() if port.vid is not None)


def usb_vendor(name: str) -> int | None:
    device = Path(name).resolve()
    return next((port.vid for port in comports() if Path(port.device).resolve() == device), None)


def require_port(name: str) -> None:
    if not Path(name).exists():
        present = ", ".join(usb_ports()) or "none"
        raise InputError(
            f"{name}: no such port. Plug the adapter in; the USB serial ports here are: {present}"
        )
    if not os.access(name, os.R_OK | os.W_OK):
        raise _forbidden(name)


def lasting_name(name: str) -> str | None:
    """A name under which this adapter returns when it is plugged in again, perhaps with another number."""
    device = Path(name).resolve()
    for link in sorted(Path("/dev/serial/by-id").glob("*")):
        if link.resolve() == device:
            return str(link)
    # A pseudo-terminal never returns, and its number goes to the next one.
    path = str(Path(name).absolute())
    return None if re.fullmatch(r"/dev/(pts/|ttys)\d+", path) else path


def access_advice(device: Path) -> str:
    status, both = device.stat(), stat.S_IRGRP | stat.S_IWGRP
    with suppress(KeyError):  # a container's device may belong to a group with no name
        group = grp.getgrgid(status.st_gid)
        if status.st_gid and status.st_mode & both == both:
            if getpass.getuser() in group.gr_mem:
                return f"you joined the group {group.gr_name} after logging in, so log in again"
            return f"join the group that owns it (sudo usermod -aG {group.gr_name} $USER), then log in again"
    return "give it to a group that you are in, such as dialout, by a udev rule with GROUP and MODE"


def latency_advice(name: str) -> str:
    timer = f"/sys/bus/usb-serial/devices/{Path(name).resolve().name}/latency_timer"
    return f"set its latency timer to 1 ms (on Linux: echo 1 | sudo tee {timer})"


class SerialPort:
    """pyserial opens and configures the port. Bytes go by its descriptor, at a fraction of the CPU time."""

    def __init__(self, name: str, baud: int, exclusive: bool = True) -> None:
        require_port(name)
        self.name, self.baud = name, baud
        self._port = _open(name, exclusive)
        self.fd = self._port.fileno()
        with ExitStack() as stack:
            stack.callback(self.close)
            if not self.set_baud(baud):
                raise InputError(f"{name} cannot run at {baud} baud; choose another rate")
            stack.pop_all()
        with suppress(ValueError, NotImplementedError):  # only some adapters have a latency timer
            self._port.set_low_latency_mode(True)

    def set_baud(self, baud: int) -> bool:
        try:
            self._port.flush()
            if hasattr(termios, f"B{baud}"):
                self._port.baudrate = baud
            else:
                # pyserial 3.5 first hands termios a stand-in for such a rate, which glibc refuses from 2.42.
                self._port.baudrate = ANY_BAUD
                self._port._set_special_baudrate(baud)  # type: ignore[attr-defined]
            self._port.reset_input_buffer()  # what came at another rate is noise
        except (ValueError, NotImplementedError):
            return False
        except (OSError, termios.error) as error:
            if error.args[0] == errno.EINVAL:
                return False
            raise self._lost(error) from None
        self.baud = baud
        return True

    def write(self, data: bytes) -> None:
        try:
            if os.write(self.fd, data) < len(data):
                raise BlockingIOError("it takes no more bytes")
        except OSError as error:
            raise self._lost(error) from None

    def read(self, deadline_s: float) -> bytes:
        try:
            while select.select([self.fd], [], [], max(deadline_s - time.monotonic(), 0.0))[0]:
                with suppress(BlockingIOError):
                    if data := os.read(self.fd, 4096):
                        return data
                    raise ConnectionError("it has closed, or another program is reading it")
        except OSError as error:
            raise self._lost(error) from None
        return b""

    def close(self) -> None:
        self._port.close()
        self.fd = -1

    def _lost(self, error: Exception) -> RobotFault:
        return RobotFault(f"link: {self.name} failed ({error}). Check its cable")


def _open(name: str, exclusive: bool) -> serial.Serial:
    deadline_s = time.monotonic() + _BUSY_WAIT_S
    while True:
        try:
            return serial.Serial(name, ANY_BAUD, timeout=0, exclusive=exclusive or None)
        except serial.SerialException as error:
            if error.errno in (errno.EACCES, errno.EPERM):
                raise _forbidden(name) from None
            if error.errno not in (errno.EAGAIN, errno.EBUSY):
                raise InputError(
                    f"{name} is not a serial port ({error}); `robotrl scan` finds them"
                ) from None
            if time.monotonic() > deadline_s:
                raise PortBusy(
                    f"{name} is busy: another program has it open. Close that program; "
                    f"if it is a run, `robotrl stop --port {name}` ends it"
                ) from None
            time.sleep(0.05)


def _forbidden(name: str) -> InputError:
    return InputError(f"{name}: permission denied; {access_advice(Path(name))}")
