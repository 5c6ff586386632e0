"""Feetech's protocol: FF FF, ID, length, instruction or error, parameters, checksum.

It is also Dynamixel's Protocol 1.0, and its SCS series'. Each of the three has other registers, so a servo's
first bytes must say which it is before anything is written.

A request and a reply have one shape, so an echoed request would pass for a reply. This driver therefore
sends nothing that looks like its own answer: it never pings, and never reads exactly two bytes.
"""

from robotrl_drivers.buses.framing import BROADCAST, Packet, Reply, ServoCodec


class FeetechCodec(ServoCodec):
    HEADER = b"\xff\xff"
    PREFIX = 4
    WIDTH = 1
    REPLY_OVERHEAD = 6

    def encode(self, id: int, code: int, params: bytes = b"") -> bytes:
        body = bytes([id, len(params) + 2, code]) + params
        return self.HEADER + body + bytes([~sum(body) & 0xFF])

    def status(self, id: int, error: int, data: bytes = b"") -> bytes:
        return self.encode(id, error, data)

    def reply(self, packet: Packet) -> Reply | None:
        id, error, data = packet
        return None if id == BROADCAST else Reply(error, data)

    def family(self, id: int, probed: bytes) -> str:
        # Feetech has its byte order at 2 and its ID at 5. ROBOTIS has its firmware at 2 and its ID at 3.
        if probed[2] > 1 and probed[3] == id:
            return "dynamixel1"
        return "scs" if probed[2] == 1 else "feetech"

    def _size(self, data: bytes, at: int, most: int) -> int:
        length = data[at + 3]
        return 4 + length if data[at + 2] != 0xFF and 2 <= length <= 2 + most else 0

    def _open(self, frame: bytes) -> Packet | None:
        return Packet(frame[2], frame[4], frame[5:-1]) if sum(frame[2:]) & 0xFF == 0xFF else None
