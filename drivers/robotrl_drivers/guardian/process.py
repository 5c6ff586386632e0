"""The guardian: a process of its own that releases the servos if its owner dies or hangs.

Every frame that could switch torque on is written by this process. So an owner that hangs at any point, and
wakes after the release, cannot get a goal out. It imports only the standard library, to start quickly.
If nobody is left to read a release back, it becomes the program that does: release.py.
"""

import fcntl
import os
import select
import signal
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

# SEND carries a frame, and promises another message within the lease. REST says that torque is off.
SEND, REST, SYNC = range(3)
MESSAGE = struct.Struct("<BBH")  # kind, number, size of the frame; the answer is the number and a state
FINE, HUNG, STOPPED, UNWRITABLE = range(4)
_AGAIN_S = 0.5


class _Watch:
    def __init__(self, port: int, release: list[bytes], gap_s: float, lease_s: float) -> None:
        self.port, self.release, self.gap_s, self.lease_s = port, release, gap_s, lease_s
        self.deadline_s: float | None = None  # None while torque is known to be off
        self.state = FINE

    def trip(self, state: int) -> bool:
        """Returns whether the port took the release."""
        self.state = self.state or state
        written = False
        for frame in self.release:
            with suppress(OSError):
                written |= os.write(self.port, frame) == len(frame)
            time.sleep(self.gap_s)
        if self.deadline_s is not None:
            self.deadline_s = time.monotonic() + _AGAIN_S
        return written

    def obey(self, kind: int, frame: bytes) -> None:
        if kind == REST:
            self.deadline_s = None
        elif kind == SEND and self.state == FINE:
            self.deadline_s = time.monotonic() + self.lease_s
            try:
                os.write(self.port, frame)
            except OSError:
                self.trip(UNWRITABLE)

    def serve(self, owner: socket.socket, listener: socket.socket) -> None:
        while True:
            wait_s = None if self.deadline_s is None else max(self.deadline_s - time.monotonic(), 0.0)
            ready = select.select([owner, listener], [], [], wait_s)[0]
            if self.deadline_s is not None and time.monotonic() >= self.deadline_s:
                self.trip(HUNG)
                if not os.isatty(self.port):
                    return  # it was unplugged, and must be opened anew
            if listener in ready:
                with suppress(OSError), listener.accept()[0] as caller:
                    caller.send(b"sent" * self.trip(STOPPED))
            if owner in ready:
                if not (head := owner.recv(MESSAGE.size, socket.MSG_WAITALL)):
                    return
                kind, number, size = MESSAGE.unpack(head)
                self.obey(kind, owner.recv(size, socket.MSG_WAITALL) if size else b"")
                owner.send(bytes([number, self.state]))


def main(
    port: str,
    owner: str,
    listener: str,
    address: str,
    release: str,
    gap_s: str,
    lease_s: str,
    *release_command: str,
) -> None:
    # It ends when its owner does. No signal that is sent to both may end it first.
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN)
    for fd in (owner, listener):
        os.set_inheritable(int(fd), False)
    watch = _Watch(int(port), list(map(bytes.fromhex, release.split(","))), float(gap_s), float(lease_s))
    try:
        with suppress(ConnectionError):
            watch.serve(socket.socket(fileno=int(owner)), socket.socket(fileno=int(listener)))
    finally:
        if watch.deadline_s is not None:
            watch.trip(HUNG)
        Path(address).unlink(missing_ok=True)
        if watch.deadline_s is not None and release_command:
            fcntl.flock(watch.port, fcntl.LOCK_UN)
            os.execv(sys.executable, [sys.executable, *release_command])


if __name__ == "__main__":
    main(*sys.argv[1:])
