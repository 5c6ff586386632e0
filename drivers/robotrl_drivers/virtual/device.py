"""Whatever is on the far end of a virtual robot's main port."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from robotrl.core.state import State
from robotrl_drivers.virtual.servo import Drive

# Decides whether a reply from this ID gets through, and as what bytes. Nothing: it is lost.
Damage = Callable[[int, bytes], bytes]
# A reply's delay in s, its sender's ID, and its bytes.
Answer = tuple[float, int, bytes]


class Device(ABC):
    @property
    def ramps(self) -> bool:
        """Whether its drives change from moment to moment, so that it needs frequent ticks."""
        return False

    @abstractmethod
    def receive(
        self, data: bytes, baud: int, now_s: float, sense: Callable[[], State], damage: Damage
    ) -> list[Answer]:
        """Take bytes from the host, and give the replies in order."""

    @abstractmethod
    def tick(self, now_s: float) -> bool:
        """Let time pass. True if that changed what the motors do."""

    @abstractmethod
    def drives(self) -> list[Drive]:
        """One for each joint."""

    @abstractmethod
    def brown_out(self, now_s: float, id: int | None, asleep_s: float | None) -> None:
        """Reboot one servo, or all."""
