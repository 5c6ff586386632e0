"""Turn Ctrl-C, Ctrl-\\, SIGTERM and a hang-up into requests, while torque is on or a trial is being saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Interrupts:
    """The first signal is only counted. Later ones raise at once, unless the servos are being released."""

    def __init__(self) -> None:
        self.count = 0
        self.releasing = False

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.count += 2 if number == signal.SIGQUIT else 1  # that one means now
        if self.count > 1 and not self.releasing:
            # Nothing more is raised from here on, so no third signal can break into the release.
            self.releasing = True
            raise KeyboardInterrupt

    @contextmanager
    def caught(self) -> Iterator[None]:
        self.releasing = False
        # Python delivers signals to the main thread alone. One that is ignored, as under nohup, stays so.
        mine = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
        before = {n: signal.signal(n, self._handle) for n in mine if signal.getsignal(n) != signal.SIG_IGN}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@contextmanager
def unbroken() -> Iterator[None]:
    """One signal waits until the block is done."""
    interrupts = Interrupts()
    with interrupts.caught():
        yield
    if interrupts.count:
        raise KeyboardInterrupt
