"""The cable and adapter between the host and a virtual robot: their timing, and what they do to bytes."""

import heapq
import math
from itertools import count

from robotrl.types import Rng
from robotrl_drivers.virtual.device import Answer


class Wire:
    def __init__(self, rng: Rng, full_duplex: bool) -> None:
        self._rng, self._full_duplex = rng, full_duplex
        self.paced = True  # whether bytes take their time on the wire
        self.loss = 0.0  # the share of frames lost, each way
        self.corruption = 0.0  # the share of frames with one bit flipped, each way
        self.echo = False
        self.latency_s = 0.0
        self.late: dict[int, float] = {}  # how long each ID's next reply is held back
        self.unplugged_until_s = -math.inf
        self._free_s = -math.inf
        self._queue: list[tuple[float, int, bytes]] = []
        self._order = count()

    def carry(self, data: bytes, baud: int, now_s: float) -> tuple[float, bytes]:
        """When bytes from the host have arrived, and as what."""
        if now_s < self.unplugged_until_s:
            return now_s, b""
        self._free_s = max(self._free_s, now_s) + self.paced * 10 * len(data) / baud
        if self.echo:
            self._push(self._free_s, data)
        return self._free_s, self.damage(0, data)

    def damage(self, id: int, frame: bytes) -> bytes:
        if self.loss and self._rng.random() < self.loss:
            return b""
        if frame and self.corruption and self._rng.random() < self.corruption:
            at, bit = divmod(int(self._rng.integers(8 * len(frame))), 8)
            return frame[:at] + bytes([frame[at] ^ 1 << bit]) + frame[at + 1 :]
        return frame

    def answer(self, answers: list[Answer], baud: int, from_s: float = -math.inf) -> None:
        # A USB adapter hands over what it has at most once a millisecond, so a burst is queued whole.
        burst, free_s = b"", max(self._free_s, from_s)
        for delay_s, id, frame in answers:
            free_s += self.paced * (delay_s + 10 * len(frame) / baud)
            if id in self.late:
                self._push(free_s + self.late.pop(id), frame)
            else:
                burst += frame
        if burst:
            self._push(free_s, burst)
        if not self._full_duplex:
            self._free_s = free_s

    @property
    def next_s(self) -> float:
        return self._queue[0][0] if self._queue else math.inf

    def take(self, now_s: float) -> bytes:
        """The bytes that have reached the host by now."""
        data = b""
        while self.next_s <= now_s:
            data += heapq.heappop(self._queue)[2]
        return data

    def _push(self, time_s: float, data: bytes) -> None:
        heapq.heappush(self._queue, (time_s + self.latency_s, next(self._order), data))
