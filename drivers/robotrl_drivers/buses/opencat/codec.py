"""OpenCat's commands, from its source: reaction.h, io.h, motion.h and imu.h of OpenCat and OpenCatEsp32.

A command is a letter and its arguments: text and LF after a small letter, signed bytes and `~` after a capital.
The letter comes back on a line of its own when it is done. There is no checksum, and commands that arrive while the
firmware is busy merge into one.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

BAUD = 115_200
JOINTS = (0, 1, 2, 3, *range(8, 16))  # head and tail; shoulders, then knees, clockwise from the left front
MOST_DEG = 125  # 126 would end the command
QUERY, PAUSE = b"?\n", b"p\n"
UNBALANCE, TOGGLE_BALANCE = b"gb\n", b"G~"  # a BiBoard's, and a NyBoard's
BANNER = "* Start *"
_VERSION = re.compile(r"(?:Software version: )?([NB]\w*_\d{6})")
_IMU = re.compile(r"(?:MCU|ICM):?(?: *-?\d+\.\d){0,3}?((?: *-?\d+\.\d){3})(?! *-?\d)")


class Firmware(NamedTuple):
    """A move blocks it: it steps to the goal, and once more."""

    letter: str  # that its version begins with
    step_deg: int
    step_s: float
    other_s: float  # for the rest of a cycle: bytes, pauses and beeps

    def move_s(self, degrees: float) -> float:
        return self.step_s * (math.floor(degrees / self.step_deg + 0.5) + 1)

    def reach_deg(self, within_s: float) -> int:
        steps = int((within_s - self.other_s) / self.step_s) - 1
        return steps * self.step_deg + (self.step_deg - 1) // 2 if steps > 0 else 0


BIBOARD = Firmware("B", 2, 0.008, 0.0155)
NYBOARD = Firmware("N", 4, 0.01, 0.004)  # it has no delay; this step is an estimate of its arithmetic and I²C


def move(joints: Sequence[int], degrees: Sequence[int]) -> bytes:
    return b"I" + bytes(byte & 0xFF for pair in zip(joints, degrees, strict=True) for byte in pair) + b"~"


def version(lines: Sequence[str]) -> tuple[str, str] | None:
    """The model and the firmware's version, from a banner or the answer to QUERY."""
    pairs = ((model, _VERSION.fullmatch(line)) for model, line in pairwise(lines))
    return next(((model, found[1]) for model, found in pairs if found), None)


def attitude(lines: Sequence[str], firmware: str) -> tuple[float, float, float] | None:
    """Yaw, pitch and roll in degrees, from a BiBoard's answer to `gp`.

    Its pitch lowers the nose, as robotrl's does: its own `sit` expects -30. The formulae that give that also make its
    roll lift the right side, and its yaw go clockwise on every board but the first, where all three are negated.
    """
    if not (found := next(filter(None, map(_IMU.match, lines)), None)):
        return None
    yaw, pitch, roll = map(float, re.findall(r"-?\d+\.\d", found[1]))
    return yaw if firmware.startswith("B01") else -yaw, pitch, -roll
