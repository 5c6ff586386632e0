"""Release every servo on a port now, whoever has it."""

from contextlib import closing

from robotrl.errors import RobotFault
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.types import Json
from robotrl_drivers.buses.base import Greeting
from robotrl_drivers.buses.chain.bus import ATTEMPTS
from robotrl_drivers.buses.registry import BUSES
from robotrl_drivers.commissioning.scan import Sighting, discover
from robotrl_drivers.connection import Connection
from robotrl_drivers.guardian.gate import stop_owner
from robotrl_drivers.port import ANY_BAUD, PortBusy, SerialPort

_GAP_S = 0.005


def stop(connection: Connection) -> Json:
    """Returns `by`, who sent the release, and `released`, the IDs for which it was read back."""
    if stop_owner(connection.port):
        return {"by": "the run that has the port", "released": []}
    # The lock is only advice, and a stop must not wait for it.
    with closing(SerialPort(connection.port, ANY_BAUD, exclusive=False)) as link:
        _broadcast(link, connection.clock)
    try:
        link_again = connection.open(connection.port, ANY_BAUD)
    except PortBusy:
        raise RobotFault(
            f"the release was sent, but another program has {connection.port} and may switch torque on again. "
            "Close it, or switch the servos' power off"
        ) from None
    with closing(link_again):
        released = [id for found in discover(link_again, connection.clock) for id in _read_back(found)]
    if not released:
        raise RobotFault(
            "the release was sent, but nothing confirms it. If the servos hold, switch their power off"
        )
    return {"by": "this command", "released": released}


def _broadcast(link: SerialLink, clock: Clock) -> None:
    frames: dict[int, bytes] = {}
    ranked = [(*rate, bus.driver.RELEASE) for bus in BUSES.values() for rate in enumerate(bus.driver.BAUDS)]
    for _, baud, frame in sorted(ranked):
        frames[baud] = frames.get(baud, b"") + frame
    for baud, frame in frames.items():
        if link.set_baud(baud):
            for _ in range(3):
                link.write(frame)
                clock.sleep_until(clock.now() + _GAP_S + 10 * len(frame) / baud)


def _read_back(sighting: Sighting | Greeting) -> list[int]:
    if isinstance(sighting, Greeting):
        return [] if sighting.armed else list(sighting.ids)
    held = ids = [servo.id for servo in sighting.servos]
    for _ in range(3 * ATTEMPTS):
        held = held and sighting.bus.release(held)
    if held:
        raise RobotFault(f"ID {held[0]} does not confirm its release. Switch the servos' power off")
    if sighting.shared:
        raise RobotFault(
            f"the release was sent, but the servos that share ID {sighting.shared[0]} cannot confirm it. "
            "If they hold, switch their power off"
        )
    return ids
