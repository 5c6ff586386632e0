"""Virtual OpenCat boards, as they are after starting up: at rest and limp. They know the commands named here."""

import math
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from robotrl.robot.spec import RobotModel
from robotrl.robot.state import State
from robotrl_drivers.buses.base import wire_s
from robotrl_drivers.buses.opencat import codec as opencat
from robotrl_drivers.buses.opencat.codec import Firmware
from robotrl_drivers.virtual.device import Answer, Damage, Mounts, Quirks, ServoCommand, VirtualBoard

_BOOT_S = 3.0
_READ_S, _BEEP_S = 0.001, 0.005
_TIMEOUT_S = 0.005  # for which it waits for the rest of a command
_RIGHTING_DEG = 40  # stands in for the self-righting routine


class _VirtualOpenCat(VirtualBoard):
    FULL_DUPLEX, SPARED = True, ("echo",)
    VENDOR = 0x1A86  # a WCH serial adapter's
    VERSION_LABEL: ClassVar[str] = ""  # in its banner
    FIRMWARE: ClassVar[Firmware]
    IDENTITY: ClassVar[tuple[str, str]]

    def __init__(self, model: RobotModel, mounts: Mounts, baud: int, quirks: Quirks) -> None:
        super().__init__(model, mounts, baud, quirks)
        self._rest = np.zeros(16)
        self._rest[[mount.id for mount in mounts]] = [
            round(mount.count(joint.rest_rad)) for joint, mount in zip(model.joints, mounts, strict=True)
        ]
        self._sense: Callable[[], State] | None = None
        self.rightings, self._seen = 0, [0.0, 0.0, 0.0]
        self.brown_out(-math.inf, None, None)

    def brown_out(self, now_s: float, id: int | None, asleep_s: float | None) -> list[Answer]:
        asleep_s = _BOOT_S if asleep_s is None else asleep_s
        self._angles, self._shown, self._speeds = self._rest.copy(), self._rest.copy(), np.zeros(16)
        self.pulsing = self.balancing = self._paused = False
        self._rested, self._events = True, list[tuple[float, Callable[[], None]]]()
        self.reads_imu = True  # a NyBoard may not, between an interrupted gait and its next move
        # Its bootloader swallows what comes. From the banner on, that is kept until it has started.
        self._deaf_s, self._free_s = now_s + asleep_s / 3, now_s + asleep_s
        self._begins_s = self._open_s = -math.inf
        model, version = self.IDENTITY
        return [(asleep_s / 3, 1, _printed(["k", "", opencat.BANNER, model, self.VERSION_LABEL + version]))]

    def receive(
        self, data: bytes, baud: int, now_s: float, sense: Callable[[], State], damage: Damage
    ) -> list[Answer]:
        self._sense = sense
        if now_s < self._deaf_s:
            return []
        joins = now_s < self._begins_s or now_s - wire_s(len(data), baud) < self._open_s
        ended = baud == opencat.BAUD and data.endswith((b"\n", b"~"))
        self._open_s = -math.inf if ended else now_s + _TIMEOUT_S
        if joins:
            return []  # it joins the arguments of a command that is waiting or unfinished
        if baud != opencat.BAUD:
            data = b"k"  # noise may be any command, so it is taken to be one that moves
        self._begins_s = max(now_s, self._free_s)
        token, arguments = chr(data[0]), data[1:].removesuffix(b"~" if data[:1].isupper() else b"\n")
        lines = ["G"] * self._rested + ["p"] * (self._paused and token != "p")
        self.balancing, self._rested = self.balancing or self._rested, False
        self._paused &= token == "p"
        self._free_s = self._begins_s + _READ_S + _BEEP_S * (token not in "IL")
        lines += self._obey(token, arguments)
        self.tick(now_s)
        return [(self._free_s - now_s, 1, reply)] if (reply := damage(1, _printed(lines))) else []

    def tick(self, now_s: float) -> bool:
        due = [event for at_s, event in self._events if at_s <= now_s + _READ_S]
        del self._events[: len(due)]
        if self.balancing and self.reads_imu and now_s >= self._free_s and abs(self._attitude()[2]) > 90:
            self.rightings, self._free_s = self.rightings + 1, now_s + 1
            due.append(partial(self._pose, self._angles + _RIGHTING_DEG * (-1) ** self.rightings, 0.2))
        for event in due:
            event()
        return bool(due)

    def drives(self) -> list[ServoCommand]:
        return [
            self.drive(index, self.pulsing, self._shown[mount.id], self._speeds[mount.id])
            for index, mount in enumerate(self.mounts)
        ]

    def _obey(self, token: str, arguments: bytes) -> list[str]:
        numbers = np.frombuffer(arguments, np.int8)
        if token in "ILdk":
            goals = (self._rest + _RIGHTING_DEG * (token == "k") if token in "dk" else self._angles).copy()
            if token == "L":
                goals[: len(numbers)] = numbers[:16]
            for joint, angle in zip(numbers[::2], numbers[1::2], strict=False) if token == "I" else ():
                if 0 <= joint < 16:
                    goals[joint] = angle
            self.reads_imu = True
            takes_s = self.FIRMWARE.move_s(abs(goals - self._angles).max())
            self._events.append((self._begins_s, partial(self._pose, goals, takes_s)))
            self._angles, self._free_s = goals, self._free_s + takes_s
        if token == "p":
            self._paused = not self._paused
        if token in "dp":
            self._events.append(
                (self._free_s, partial(setattr, self, "pulsing", token == "p" and not self._paused))
            )
        if token == "d":
            self.balancing, self._rested = False, True
            return ["g", "d"]
        if token == "j":
            return ["=", ",\t".join(f"{angle:.0f}" for angle in self._angles), "j"]
        if token == "?":
            return [*self.IDENTITY, "?"]
        return ["P" if self._paused else "k"] if token == "p" else self._gyro(token, arguments) or [token]

    def _gyro(self, token: str, arguments: bytes) -> list[str]:
        raise NotImplementedError

    def _pose(self, goals: np.ndarray, takes_s: float) -> None:
        self._speeds, self._shown = abs(goals - self._shown) / takes_s * self.pulsing, goals
        self.pulsing = True

    def _attitude(self) -> list[float]:
        if self._sense and "tilt" in (state := self._sense()).layout:
            self._seen = np.degrees([state["heading"][0], *state["tilt"][::-1]]).tolist()
        return self._seen


class VirtualBiBoard(_VirtualOpenCat):
    FIRMWARE, IDENTITY, HAS_IMU = opencat.BIBOARD, ("Bittle X", "B10_250712"), True
    VERSION_LABEL = "Software version: "

    def _gyro(self, token: str, arguments: bytes) -> list[str]:
        if token != "g":
            return []
        self.balancing = {b"": not self.balancing, b"b": False, b"B": True}.get(arguments, self.balancing)
        if arguments == b"p":
            yaw, pitch, roll = self._attitude()
            return [f"MCU:   0.0   0.0   9.8{-yaw:7.1f}{pitch:7.1f}{-roll:7.1f}", "g"]
        return ["G" if self.balancing and not arguments else "g"]


class VirtualNyBoard(_VirtualOpenCat):
    FIRMWARE, IDENTITY = opencat.NYBOARD, ("Bittle", "N_250224")

    def _gyro(self, token: str, arguments: bytes) -> list[str]:
        if token == "G":
            self.balancing = not self.balancing
            return ["G" if self.balancing else "g"]
        if token != "v":
            return []
        # It reads its IMU only while it balances, and then the last digits always change.
        fresh = self.balancing and self.reads_imu
        _, pitch, roll = np.add(self._attitude(), self._free_s % 1 / 100) if fresh else self._seen
        return [f"{pitch:.5f}\t{roll:.5f}", "v"]


def _printed(lines: list[str]) -> bytes:
    return "".join(f"{line}\r\n" for line in lines).encode("latin-1")
