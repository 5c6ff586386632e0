"""The Maestro's serial commands, from Pololu's user's guide.

A command byte has its top bit set, and its arguments have it clear. Answers are bare bytes. There is no checksum,
since USB has its own. The board also takes `FF n x` as a target for channel n, so a bus servo's ping moves it.
"""

from typing import NamedTuple

VENDOR = 0x1FFB
SIZES = (6, 12, 18, 24)  # the boards' channels
PER_US = 4
SPEED_US_S = 25.0  # a count of speed: a quarter of a µs in 10 ms

TARGET, SPEED, ACCELERATION, POSITION, MOVING, TARGETS = 0x84, 0x87, 0x89, 0x90, 0x93, 0x9F
ERRORS, HOME, STOP_SCRIPT, ADDRESSED, MINI_SSC = 0xA1, 0xA2, 0xA4, 0xAA, 0xFF
_ARGUMENTS = {
    TARGET: 3,
    SPEED: 3,
    ACCELERATION: 3,
    POSITION: 1,
    MOVING: 0,
    ERRORS: 0,
    HOME: 0,
    STOP_SCRIPT: 0,
}
FAULTS = ("signal", "overrun", "full buffer", "CRC", "protocol", "time-out", "script", "script", "script")
PROTOCOL_ERROR = 0x10


class Order(NamedTuple):
    code: int  # 0 for bytes that break the protocol
    arguments: bytes


def setting(code: int, channel: int, value: int) -> bytes:
    return bytes([code, channel, value & 0x7F, value >> 7])


def split(data: bytes, device: int = 12) -> tuple[list[Order], bytes]:
    """The orders for this device, and the bytes that could still become one."""
    orders = []
    while data:
        head = 3 if data[0] == ADDRESSED else 1
        if len(data) < head:
            break
        code, rest = data[head - 1] | 0x80 * (head > 1), data[head:]
        size = 2 if code == MINI_SSC else 2 + 2 * sum(rest[:1]) if code == TARGETS else _ARGUMENTS.get(code)
        # A command byte cuts short the command before it.
        sound = next(
            (n for n, byte in enumerate(rest[:size]) if byte >= (0xFF if code == MINI_SSC else 0x80)), None
        )
        if size is None or sound is not None:
            orders.append(Order(0, b""))
            data = rest[sound or 0 :] if size else rest
        elif len(rest) < size:
            break
        else:
            orders += [Order(code, rest[:size])] * (head == 1 or data[1] == device)
            data = rest[size:]
    return orders, data
