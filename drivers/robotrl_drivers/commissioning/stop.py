"""Release every servo on a port now, whoever has it."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from robotrl.errors import RobotFault
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.types import Json
from robotrl_drivers.buses.base import PATIENCE_S, Greeting, Servos, insist, wire_s
from robotrl_drivers.buses.registry import BOARDS, BUSES
from robotrl_drivers.commissioning.discovery import Sighting, discover, glimpse, greeting, suspects
from robotrl_drivers.connection import Connection
from robotrl_drivers.guardian.gate import stop_owner
from robotrl_drivers.port import ANY_BAUD, PortBusy

_GAP_S = 0.005


def stop(connection: Connection, bus: str | None) -> Json:
    """Returns `by`, who sent the release, and `released`, the IDs for which it was read back."""
    port, clock = connection.port, connection.clock
    drivers = suspects(port, connection.vendor(port), bus)
    if connection.is_real and stop_owner(port):
        return {"by": "the run that has the port", "released": []}
    # The lock is only advice, and a stop must not wait for it.
    with closing(connection.open(port, ANY_BAUD, exclusive=False)) as link:
        # These boards would take another bus's release for a move.
        touchy = [driver for driver in drivers if not driver.HARMLESS_RELEASE]
        if board := greeting(link, clock, touchy, PATIENCE_S):
            drivers = [BOARDS[board.protocol]]
            released, unsent = _read_back(link, clock, board), []
        else:
            harmless = [d for d in drivers if d.HARMLESS_RELEASE or (bus and d.NAME not in BOARDS)]
            tune = partial(_tune, link, clock, drivers)
            _broadcast(link, clock, harmless, tune)
            if (chain := glimpse(link, clock, drivers, tune)) and chain not in harmless:
                _broadcast(link, clock, [chain], link.set_baud)
            unsent = [driver.NAME for driver in drivers if not chain and driver not in harmless]
    try:
        link = connection.open(port, ANY_BAUD)
    except PortBusy:
        raise RobotFault(
            f"{_sent(unsent)}. Another program has {port} and may switch torque on again. "
            "Close it, or switch the servos' power off"
        ) from None
    with closing(link):
        if not board:
            # With no servo heard, this may be a board that opening the port has reset.
            released = []
            for found in discover(link, clock, drivers, patient=not chain):
                released, unsent = released + _read_back(link, clock, found), []
    if not released:
        raise RobotFault(
            f"{_sent(unsent)}, and nothing confirms a release. If the servos hold, switch their power off"
        )
    return {"by": "this command", "released": released}


def _sent(unsent: Sequence[str]) -> str:
    if unsent:
        return f"no release was sent for {' or '.join(unsent)}, since no such device answered"
    return "the release was sent"


def _tune(link: SerialLink, clock: Clock, drivers: Sequence[type[Servos]], baud: int) -> bool:
    """Set the rate, for bytes that would be noise to a board that has not been ruled out."""
    for board in [BOARDS[each.NAME] for each in drivers if each.NAME in BOARDS]:
        board.shield(link, clock)
    return link.set_baud(baud)


def _broadcast(
    link: SerialLink, clock: Clock, drivers: Sequence[type[Servos]], tune: Callable[[int], bool]
) -> None:
    frames: dict[int, bytes] = {}
    ranked = [(*rate, driver.release(driver.IDS)) for driver in drivers for rate in enumerate(driver.BAUDS)]
    for _, baud, frame in sorted(ranked):
        frames[baud] = frames.get(baud, b"") + frame
    for baud, frame in frames.items():
        for _ in range(3):
            if tune(baud):
                link.write(frame)
                clock.sleep_until(clock.now() + _GAP_S + wire_s(len(frame), baud))


def _read_back(link: SerialLink, clock: Clock, sighting: Sighting | Greeting) -> list[int]:
    if isinstance(sighting, Greeting):
        board = BOARDS[sighting.protocol]
        ids = list(board.outputs(link, clock))
        return [] if insist(board, link, clock, ids) else ids
    family, ids = sighting.bus.family, [servo.id for servo in sighting.servos]
    # An unknown model's torque switch may be anywhere.
    known = [servo.id for servo in sighting.servos if servo.kind]
    if held := insist(BUSES[family.name].driver, link, clock, known) or sorted({*ids} - {*known}):
        raise RobotFault(f"ID {held[0]} does not confirm its release. Switch the servos' power off")
    if sighting.shared:
        raise RobotFault(
            f"the servos that share ID {sighting.shared[0]} cannot confirm a release. "
            "If they hold, switch their power off"
        )
    return ids
