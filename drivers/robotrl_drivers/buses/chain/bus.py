"""Requests and their replies on a half-duplex servo bus.

Nothing here trusts an acknowledgement: a servo may be set to send none, and a group write never gets one.
Writes are checked by reading back.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from robotrl.robot.serial_link import Clock, SerialLink
from robotrl_drivers.buses.base import ATTEMPTS, PATIENCE_S, arrivals, wire_s
from robotrl_drivers.buses.chain.registers import Family
from robotrl_drivers.buses.framing import Reply

_RETURN_DELAY_S = 0.0005


class Bus:
    def __init__(self, link: SerialLink, family: Family, clock: Clock) -> None:
        self.link, self.family, self.clock = link, family, clock
        self.codec = family.codec
        self.doubled = Counter[int]()  # replies beyond one to a request, by ID
        self.junk = 0  # bytes that belonged to no frame
        self.errors: dict[int, int] = {}  # the error byte of the newest `read`, by ID
        self._request = b""

    def wire_s(self, count: int) -> float:
        return wire_s(count, self.link.baud)

    def send(self, frame: bytes) -> None:
        """Whatever arrived before a request cannot be its answer."""
        self.link.read(0.0)
        self.link.write(frame)
        self._request = frame

    def gather(self, size: int, deadline_s: float, last: int | None = None) -> dict[int, Reply]:
        """Replies of exactly this size, until the deadline or until `last` has answered."""
        replies: dict[int, Reply] = {}
        pending, codec = b"", self.codec
        for data in arrivals(self.link, self.clock, deadline_s):
            packets, pending, junk = codec.split(pending + data, max(size + 1, 4))
            self.junk += junk
            for packet in packets:
                if (
                    (reply := codec.reply(packet))
                    and len(reply.data) == size
                    and codec.answers(self._request, packet)
                ):
                    if packet.id in replies:
                        self.doubled[packet.id] += 1
                    replies[packet.id] = reply
            if last in replies:
                break
        return replies

    def ask(self, frame: bytes, size: int, last: int | None = None, count: int = 1) -> dict[int, Reply]:
        """Send a request, and wait as long as `count` replies take, or until `last` has answered."""
        self.send(frame)
        replies_s = count * (self.wire_s(size + self.codec.REPLY_OVERHEAD) + _RETURN_DELAY_S)
        return self.gather(size, self.clock.now() + self.wire_s(len(frame)) + replies_s + PATIENCE_S, last)

    def read(self, id: int, address: int, size: int, attempts: int = ATTEMPTS) -> bytes | None:
        asked = self.codec.span(address, size)
        for attempt in range(attempts):
            if reply := self.ask(self.codec.read(id, address, asked), asked, id).get(id):
                if attempt:
                    # Let any late reply come and go, so that it is not taken for the next request's.
                    self.gather(0, self.clock.now() + PATIENCE_S)
                self.errors[id] = reply.error
                return reply.data[:size]
        return None

    def get(self, id: int, name: str, attempts: int = ATTEMPTS) -> int | None:
        register = self.family[name]
        data = self.read(id, register.address, register.size, attempts)
        return None if data is None else register.unpack(data, register.address)

    def get_all(self, ids: list[int], name: str, attempts: int = ATTEMPTS) -> dict[int, int]:
        """One register of every servo that answers."""
        register = self.family[name]
        replies = {}
        if self.family.has_sync_read:
            frame = self.codec.sync_read(bytes(ids), register.address, register.size)
            replies = self.ask(frame, register.size, ids[-1], len(ids))
        values = {id: register.unpack(replies[id].data, register.address) for id in ids if id in replies}
        # One silent servo may silence those listed after it, so the rest are asked singly.
        singly = {id: self.get(id, name, attempts) for id in ids if id not in values}
        return values | {id: value for id, value in singly.items() if value is not None}

    def faults(self, id: int) -> int | None:
        """Its fault bits: from their register, or else from a reply's error byte."""
        if "faults" in self.family.registers:
            return self.get(id, "faults")
        return None if self.get(id, "torque") is None else self.errors[id] & sum(self.family.faults)

    def group_write(self, name: str, values: Mapping[int, int]) -> bytes:
        return self.block_write([name], {id: [value] for id, value in values.items()})

    def block_write(self, names: Sequence[str], values: Mapping[int, Sequence[int]]) -> bytes:
        """A group write of adjacent registers."""
        registers = [self.family[name] for name in names]
        rows = b"".join(
            bytes([id]) + b"".join(each.pack(value) for each, value in zip(registers, row, strict=True))
            for id, row in values.items()
        )
        return self.codec.sync_write(registers[0].address, sum(each.size for each in registers), rows)

    def put(self, id: int, name: str, value: int) -> None:
        """Write to one servo, and leave the bus free for an acknowledgement if one comes."""
        register = self.family[name]
        self.ask(self.codec.write(id, register.address, register.pack(value)), 0, id)

    def release(self, ids: list[int]) -> list[int]:
        """Returns the IDs that do not confirm it. Error bytes are ignored: a fault must keep no servo powered."""
        self.send(self.group_write("torque", dict.fromkeys(ids, 0)))
        torque = self.get_all(ids, "torque", attempts=1)
        return [id for id in ids if torque.get(id) != 0]
