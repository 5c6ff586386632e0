"""Hiwonder's protocol: 55 55, ID, length, command, parameters, checksum.

It has commands where other makers have registers. Here the answer to each query is given a place in a memory
that the servo does not have, four bytes for each command number, so that the code for chains serves it too.
A reply repeats its query's command, and a write gets none.
"""

from robotrl_drivers.buses.framing import Packet, Reply, ServoCodec

# For each query: the size of its answer, and the command that sets it.
QUERIES = {
    2: (4, 1),  # the last move: its goal, and its time in ms
    14: (1, 13),  # ID
    19: (1, 17),  # offset
    21: (4, 20),  # angle limits
    23: (4, 22),  # voltage limits
    25: (1, 24),  # temperature limit
    26: (1, None),  # temperature
    27: (2, None),  # mV
    28: (2, None),  # position
    30: (4, 29),  # motor mode, and its speed
    32: (1, 31),  # torque
    34: (1, 33),  # LED
    36: (1, 35),  # the faults that make it flash
}


def place(query: int) -> int:
    return 4 * query


class HiwonderCodec(ServoCodec):
    HEADER = b"\x55\x55"
    PREFIX = 4
    REPLY_OVERHEAD = 6
    PROBE = (place(28), 2)

    def encode(self, id: int, code: int, params: bytes = b"") -> bytes:
        body = bytes([id, len(params) + 3, code]) + params
        return self.HEADER + body + bytes([~sum(body) & 0xFF])

    def status(self, id: int, error: int, data: bytes = b"") -> bytes:
        """It has no error byte, so `error` is the query."""
        return self.encode(id, error, data)

    def reply(self, packet: Packet) -> Reply | None:
        # An echoed query has no parameters.
        return Reply(0, packet.params) if packet.code in QUERIES and packet.params else None

    def span(self, address: int, size: int) -> int:
        return QUERIES[address // 4][0]

    def answers(self, request: bytes, packet: Packet) -> bool:
        return packet.code == request[4]

    def read(self, id: int, address: int, size: int) -> bytes:
        return self.encode(id, address // 4)

    def write(self, id: int, address: int, data: bytes) -> bytes:
        size, command = QUERIES[address // 4]
        assert command and len(data) == size
        return self.encode(id, command, data)

    def sync_write(self, address: int, size: int, rows: bytes) -> bytes:
        """It has no group write, so this is a frame for each servo."""
        starts = range(0, len(rows), size + 1)
        return b"".join([self.write(rows[at], address, rows[at + 1 : at + 1 + size]) for at in starts])

    def _size(self, data: bytes, at: int, most: int) -> int:
        length = data[at + 3]
        return 3 + length if 3 <= length <= 3 + min(most, 4) else 0

    def _open(self, frame: bytes) -> Packet | None:
        return Packet(frame[2], frame[4], frame[5:-1]) if sum(frame[2:]) & 0xFF == 0xFF else None
