"""Find the frames in a stream of bytes.

- A frame counts only if its check passes. After one that fails, the search goes on from its second byte.
- A header that claims more than `most` bytes of parameters is damaged, so it cannot swallow later frames.
- Bytes that could still become a frame are handed back, to be given again with what follows.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple


class Packet(NamedTuple):
    id: int
    code: int  # an instruction, or whatever the protocol puts in its place in a reply
    params: bytes


class Reply(NamedTuple):
    error: int
    data: bytes


class Framing(ABC):
    HEADER: ClassVar[bytes]
    PREFIX: ClassVar[int]  # bytes that must have come for the frame's size to be known

    @abstractmethod
    def encode(self, id: int, code: int, params: bytes = b"") -> bytes: ...

    @abstractmethod
    def _size(self, data: bytes, at: int, most: int) -> int:
        """The size of the frame that begins here, or 0 if its header is impossible."""

    @abstractmethod
    def _open(self, frame: bytes) -> Packet | None:
        """None if the check fails."""

    def split(self, data: bytes, most: int) -> tuple[list[Packet], bytes, int]:
        """The packets, the bytes to keep, and how many bytes belonged to no frame."""
        packets: list[Packet] = []
        at, junk, end = 0, 0, len(data)
        while (start := data.find(self.HEADER, at)) >= 0:
            junk += start - at
            size = self._size(data, start, most) if start + self.PREFIX <= end else end + 1
            if start + size > end:
                return packets, data[start:], junk
            if size and (packet := self._open(data[start : start + size])):
                packets.append(packet)
                at = start + size
            else:
                at, junk = start + 1, junk + 1
        tails = range(min(len(self.HEADER) - 1, end - at), 0, -1)
        kept = next((count for count in tails if data.endswith(self.HEADER[:count])), 0)
        return packets, data[end - kept :], junk + end - at - kept


PING, READ, WRITE, REBOOT, SYNC_READ, SYNC_WRITE = 0x01, 0x02, 0x03, 0x08, 0x82, 0x83
BROADCAST = 254


class ServoCodec(Framing):
    """Registers, read and written by address. Makers differ in their frames, and in the width of an address."""

    WIDTH: ClassVar[int]
    REPLY_OVERHEAD: ClassVar[int]
    PROBE: ClassVar[tuple[int, int]] = (0, 6)  # the address and size that a roll call reads

    @abstractmethod
    def status(self, id: int, error: int, data: bytes = b"") -> bytes:
        """A servo's reply."""

    @abstractmethod
    def reply(self, packet: Packet) -> Reply | None:
        """None for a request, which an echoing adapter hands back."""

    def family(self, id: int, probed: bytes) -> str | None:
        """Where several families speak these frames: that of a servo, from its answer to PROBE."""
        return None

    def span(self, address: int, size: int) -> int:
        """How many bytes to ask for, to get these."""
        return max(size, 3)  # see the Feetech codec

    def answers(self, request: bytes, packet: Packet) -> bool:
        """False if the packet shows that it answers another request."""
        return True

    def read(self, id: int, address: int, size: int) -> bytes:
        return self.encode(id, READ, self._numbers(address, size))

    def write(self, id: int, address: int, data: bytes) -> bytes:
        return self.encode(id, WRITE, self._numbers(address) + data)

    def sync_read(self, ids: bytes, address: int, size: int) -> bytes:
        return self.encode(BROADCAST, SYNC_READ, self._numbers(address, size) + ids)

    def sync_write(self, address: int, size: int, rows: bytes) -> bytes:
        """Each row is an ID and then its `size` bytes."""
        return self.encode(BROADCAST, SYNC_WRITE, self._numbers(address, size) + rows)

    def _numbers(self, *numbers: int) -> bytes:
        return b"".join([number.to_bytes(self.WIDTH, "little") for number in numbers])
