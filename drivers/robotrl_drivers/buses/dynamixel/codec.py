"""Dynamixel Protocol 2.0: FF FF FD 00, ID, length(2), instruction, parameters, CRC(2).

From the instruction on, each FF FF FD gains one more FD. Length and CRC describe the stuffed frame.
"""

from robotrl_drivers.buses.framing import Packet, Reply, ServoCodec

STATUS = 0x55
ALERT = 0x80
_PLAIN, _STUFFED = b"\xff\xff\xfd", b"\xff\xff\xfd\xfd"


def _remainder(byte: int) -> int:
    value = byte << 8
    for _ in range(8):
        value = (value << 1 ^ (0x8005 if value & 0x8000 else 0)) & 0xFFFF
    return value


_HIGH, _LOW = zip(*(divmod(_remainder(byte), 256) for byte in range(256)), strict=True)


def crc(data: bytes) -> int:
    # Kept as two bytes, the sum needs no shift or mask, and Python makes no new integers.
    high = low = 0
    highs, lows = _HIGH, _LOW
    for byte in data:
        index = high ^ byte
        high, low = low ^ highs[index], lows[index]
    return high << 8 | low


class DynamixelCodec(ServoCodec):
    HEADER = b"\xff\xff\xfd\x00"
    PREFIX = 7
    WIDTH = 2
    REPLY_OVERHEAD = 11

    def encode(self, id: int, code: int, params: bytes = b"") -> bytes:
        body = (bytes([code]) + params).replace(_PLAIN, _STUFFED)
        frame = self.HEADER + bytes([id]) + (len(body) + 2).to_bytes(2, "little") + body
        return frame + crc(frame).to_bytes(2, "little")

    def status(self, id: int, error: int, data: bytes = b"") -> bytes:
        return self.encode(id, STATUS, bytes([error]) + data)

    def reply(self, packet: Packet) -> Reply | None:
        _, code, params = packet
        return Reply(params[0], params[1:]) if code == STATUS and params else None

    def _size(self, data: bytes, at: int, most: int) -> int:
        length = data[at + 5] | data[at + 6] << 8
        # Stuffing adds at most one byte to every three.
        return 7 + length if 3 <= length <= 5 + most + most // 3 else 0

    def _open(self, frame: bytes) -> Packet | None:
        if crc(frame[:-2]) != frame[-2] | frame[-1] << 8:
            return None
        return Packet(frame[4], frame[7], frame[7:-2].replace(_STUFFED, _PLAIN)[1:])
