"""What on this computer keeps a serial port from working. It opens no port."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from robotrl_drivers.port import access_advice, latency_advice

_ADAPTERS = {"0403": "FTDI", "067b": "Prolific", "10c4": "Silicon Labs", "1a86": "WCH"}  # by USB vendor
_SERIAL_CLASSES = ("02", "ff")  # the same vendors' hubs and keyboards have others
_RULES = ("etc/udev/rules.d", "usr/lib/udev/rules.d", "lib/udev/rules.d")  # the first overrides the rest
# The plain FT232, CP210x and CH340, which some braille displays are built on.
_CLAIM = re.compile(r'^ENV\{PRODUCT\}=="(403/6001|10c4/ea60|1a86/7523)/\*", ENV', re.MULTILINE)
_REMOVE_BRLTTY = (
    "unless you use a braille display, remove it (sudo apt remove brltty), and plug the adapter in again"
)


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "absent", "warning", "problem"]  # what is absent is optional
    detail: str
    fix: str | None = None


class Host:
    """Only Linux has the files that most of this reads. Elsewhere it finds none, and says nothing of them."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root

    def findings(self, ports: Sequence[str]) -> Iterator[Finding]:
        if not ports:
            fix = "plug the adapter in, with a cable that carries data; name any other port with --port"
            yield Finding("serial ports", "absent", "no USB serial port", fix)
        for port in ports:
            yield from self._of_port(port)
        if (self._root / "sys").is_dir():
            running = {_text(path) for path in self._root.glob("proc/[0-9]*/comm")}
            yield from self._of_adapters("brltty" in running or self._has_brltty_rules())
            yield self._of_modem_manager("ModemManager" in running, ports)

    def _device(self, port: str) -> Path:
        return (self._root / Path(port).absolute().relative_to("/")).resolve()

    def _of_port(self, port: str) -> Iterator[Finding]:
        device = self._device(port)
        if not device.exists():
            yield Finding(port, "problem", "no such port", "plug the adapter in, or leave out --port")
        elif os.access(device, os.R_OK | os.W_OK):
            yield Finding(port, "ok", "you may read and write it")
        else:
            yield Finding(port, "problem", "permission denied", access_advice(device))
        if timer_ms := _text(self._root / "sys/bus/usb-serial/devices" / device.name / "latency_timer"):
            name, detail = f"{port} latency", f"the adapter holds each reply for up to {timer_ms} ms"
            advice = latency_advice(device.name)
            fix = f"robotrl asks for 1 ms when it opens the port. If `scan` finds it slow, {advice}"
            yield Finding(name, "warning", detail, fix) if int(timer_ms) > 1 else Finding(name, "ok", detail)

    def _has_brltty_rules(self) -> bool:
        rules = {
            path.name: path for each in reversed(_RULES) for path in self._root.glob(f"{each}/*brltty*.rules")
        }
        return any(_CLAIM.search(_text(path)) for path in rules.values())

    def _of_adapters(self, brltty: bool) -> Iterator[Finding]:
        for device in sorted(self._root.glob("sys/bus/usb/devices/*")):
            maker = _ADAPTERS.get(_text(device / "idVendor"))
            serial = any(_text(path) in _SERIAL_CLASSES for path in device.glob("*/bInterfaceClass"))
            if maker and serial and not any(device.glob("*/tty*")):
                taken = f"brltty has probably taken it for a braille display: {_REMOVE_BRLTTY}"
                fix = taken if brltty else "plug it in again; `sudo dmesg` then says if its driver is missing"
                yield Finding(
                    f"USB {device.name}", "problem", f"this {maker} adapter has no serial port", fix
                )
        if brltty:
            yield Finding("brltty", "warning", "it may take an adapter for a braille display", _REMOVE_BRLTTY)
        else:
            yield Finding("brltty", "ok", "it takes no adapter")

    def _of_modem_manager(self, running: bool, ports: Sequence[str]) -> Finding:
        if probed := [port for port in ports if running and self._probed(port)]:
            return Finding(
                "ModemManager",
                "warning",
                f"it may send modem commands to {', '.join(probed)} just after plugging in",
                "unless you use a mobile modem, stop it (sudo systemctl disable --now ModemManager)",
            )
        return Finding("ModemManager", "ok", "it probes none of these ports")

    def _probed(self, port: str) -> bool:
        number = _text(self._root / "sys/class/tty" / self._device(port).name / "dev")
        tags = _text(self._root / f"run/udev/data/c{number}").splitlines()
        ignored = {"E:ID_MM_DEVICE_IGNORE=1", "E:ID_MM_PORT_IGNORE=1"}
        return "E:ID_MM_CANDIDATE=1" in tags and ignored.isdisjoint(tags)


def _text(path: Path) -> str:
    """Empty if it is not there: processes end, and adapters are pulled out."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
