"""The Arduino bridge's frames: A5 5A, length, number, kind, payload, CRC(2). It mirrors firmware/link.h.

Numbers are little-endian. The CRC is XMODEM's, over everything from the length on. The bridge answers a
POLL with a STATUS of the same number, and answers nothing else. Its firmware comes as two images, since the
I²C pins are also channels 11 and 12.
"""

import binascii
import math
import struct
from enum import IntEnum
from typing import NamedTuple

from robotrl_drivers.buses.framing import Framing, Packet

BAUD = 115_200
CHANNELS = 12
PINS = ("A0", "A1", "A6", "A7")
FRAME_S = 0.02
TIMEOUT_S = 0.5

POLL, ARM, GOALS, RELEASE, STATUS = 1, 2, 3, 4, 0x81
# ARM holds this for each channel, in µs: least, most, first goal, most change in a frame. Zeros if unused.
CHANNEL = struct.Struct("<4H")
_STATUS = struct.Struct("<BBi4H")
_I2C_STATUS = struct.Struct(
    "<BH6I"
)  # follows it: the devices found, and the count and sums of the IMU's samples

DEVICES = ("the PCA9685 at 0x40", "the PCA9685 at 0x41", "MPU-6050 at 0x68")  # a bit for each
HAS_IMU = 4
I2C_PINS = 9  # the channels that the I²C image has on its own pins too
SAMPLE_S = FRAME_S / 6
IMU_AXES = ("felt_x", "felt_y", "felt_z", "rate_x", "rate_y", "rate_z")
IMU_UNITS = (1 / 4096,) * 3 + (math.radians(1 / 32.8),) * 3  # g at ±8 g, and rad/s at ±1000°/s


class Image(NamedTuple):
    version: int
    channels: int
    channel: struct.Struct
    most_stride: int
    status_size: int


PINS_ONLY = Image(1, CHANNELS, CHANNEL, 2000, _STATUS.size)
I2C = Image(2, 32, struct.Struct("<3HB"), 255, _STATUS.size + _I2C_STATUS.size)


class Power(IntEnum):
    """Whether it sends pulses, and if not, why."""

    BOOTED = 0
    ARMED = 1
    RELEASED = 2
    TIMED_OUT = 3
    BUTTON = 4  # pressed now, or since the last RELEASE
    REFUSED = 5
    LOST_BOARD = 6


class Status(NamedTuple):
    version: int
    power: int
    encoder: int
    analogue: tuple[int, ...]  # from 0 to 1023, in the order of PINS
    devices: int = 0
    samples: int = 0
    sums: tuple[int, ...] = (0,) * 6  # as IMU_AXES; they and `samples` wrap

    @property
    def image(self) -> Image | None:
        return next((image for image in (PINS_ONLY, I2C) if image.version == self.version), None)

    @property
    def outputs(self) -> list[int]:
        """The channels that have a pin."""
        if self.image is not I2C:
            return list(range(1, CHANNELS + 1))
        return [n + 1 for n in range(I2C.channels) if n < I2C_PINS or self.devices >> n // 16 & 1]

    @property
    def volts(self) -> dict[str, float]:
        return {pin: 5 * count / 1024 for pin, count in zip(PINS, self.analogue, strict=True)}

    @classmethod
    def unpack(cls, payload: bytes) -> "Status":
        version, power, encoder, *analogue = _STATUS.unpack_from(payload)
        if len(payload) != I2C.status_size:
            return cls(version, power, encoder, tuple(analogue))
        devices, samples, *sums = _I2C_STATUS.unpack_from(payload, _STATUS.size)
        return cls(version, power, encoder, tuple(analogue), devices, samples, tuple(sums))

    def pack(self) -> bytes:
        more = _I2C_STATUS.pack(self.devices, self.samples, *self.sums) * (self.image is I2C)
        return _STATUS.pack(self.version, self.power, self.encoder, *self.analogue) + more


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
