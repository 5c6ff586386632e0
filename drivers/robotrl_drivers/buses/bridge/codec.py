"""The Arduino bridge's frames: A5 5A, length, number, kind, payload, CRC(2). It mirrors firmware/link.h.

Numbers are little-endian. The CRC is XMODEM's, over everything from the length on. The bridge answers a
POLL with a STATUS of the same number, and answers nothing else.
"""

import binascii
import struct
from enum import IntEnum
from typing import NamedTuple

from robotrl_drivers.buses.framing import Framing, Packet

BAUD = 115_200
VERSION = 1
CHANNELS = 12
PINS = ("A0", "A1", "A6", "A7")
PULSE_US = (500, 2500)
FRAME_S = 0.02
TIMEOUT_S = 0.5

POLL, ARM, GOALS, RELEASE, STATUS = 1, 2, 3, 4, 0x81
# ARM holds this for each channel, in µs: least, most, first goal, most change in a frame. Zeros if unused.
CHANNEL = struct.Struct("<4H")
STATUS_BODY = struct.Struct("<BBi4H")
MAX_PAYLOAD = CHANNELS * CHANNEL.size


class Power(IntEnum):
    """Whether it sends pulses, and if not, why."""

    BOOTED = 0
    ARMED = 1
    RELEASED = 2
    TIMED_OUT = 3
    BUTTON = 4  # pressed now, or since the last RELEASE
    REFUSED = 5


class Status(NamedTuple):
    version: int
    power: int
    encoder: int
    analogue: tuple[int, ...]  # from 0 to 1023, in the order of PINS

    @property
    def volts(self) -> dict[str, float]:
        return {pin: 5 * count / 1024 for pin, count in zip(PINS, self.analogue, strict=True)}

    @classmethod
    def unpack(cls, payload: bytes) -> "Status":
        version, power, encoder, *analogue = STATUS_BODY.unpack(payload)
        return cls(version, power, encoder, tuple(analogue))


class BridgeCodec(Framing):
    """A packet's `id` is the frame's number."""

    HEADER = b"\xa5\x5a"
    PREFIX = 3

    def encode(self, id: int, code: int, params: bytes = b"") -> bytes:
        body = bytes([len(params), id, code]) + params
        return self.HEADER + body + binascii.crc_hqx(body, 0).to_bytes(2, "little")

    def _size(self, data: bytes, at: int, most: int) -> int:
        return 7 + data[at + 2] if data[at + 2] <= most else 0

    def _open(self, frame: bytes) -> Packet | None:
        sound = binascii.crc_hqx(frame[2:-2], 0) == int.from_bytes(frame[-2:], "little")
        return Packet(frame[3], frame[4], frame[5:-2]) if sound else None
