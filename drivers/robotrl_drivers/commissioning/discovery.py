"""Find out what is on a port without moving it.

One bus's ping can be another's move: a Maestro takes `FF n x` as a target, and OpenCat takes most letters as commands.
So a board's USB identity, or `--bus`, decides first. Failing that, each step sends only what is harmless to every
device that the steps before it have not ruled out:

1. Nothing: an OpenCat board that opening the port has reset prints its name.
2. The Maestro's query of its errors, which is no letter.
3. OpenCat's `gb` and `?`, and the bridge's poll.
4. Bus servos' reads, whose frames carry a checksum.

Any byte wakes a resting OpenCat's self-righting, so it is asked before the Maestro on a port of another USB identity.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from robotrl.errors import InputError
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl_drivers.buses.base import BANNER_S, BOOT_S, PATIENCE_S, Greeting, Servos
from robotrl_drivers.buses.board import Board
from robotrl_drivers.buses.chain.bus import Bus
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.chain.registers import Family
from robotrl_drivers.buses.chain.survey import MAX_ID, Found, inspect, is_shared, roll_call, shared_ids
from robotrl_drivers.buses.registry import BUSES, find_bus

_USUAL_IDS = 32


@dataclass
class Sighting:
    """What answered in one protocol at one baud rate."""

    bus: Bus
    baud: int
    servos: list[Found]
    shared: list[int]


def suspects(port: str, vendor: int | None, bus: str | None) -> list[type[Servos]]:
    """The buses that may be on a port."""
    drivers = [find_bus(bus)] if bus else [each.driver for each in BUSES.values()]
    for known in (each.driver for each in BUSES.values() if vendor and vendor == each.driver.USB_VENDOR):
        if known not in drivers:
            raise InputError(f"by its USB identity, {port} is on the bus {known.NAME}, and not {bus}")
        return [known]
    first = [each for each in drivers if vendor and issubclass(each, Board) and each.PRINTS_BANNER]
    return first + [each for each in drivers if each not in first]


def greeting(
    link: SerialLink, clock: Clock, drivers: Iterable[type[Servos]], within_s: float
) -> Greeting | None:
    boards = (driver for driver in drivers if issubclass(driver, Board))
    return next(filter(None, (board.greet(link, clock, within_s) for board in boards)), None)


def glimpse(
    link: SerialLink, clock: Clock, drivers: Sequence[type[Servos]], tune: Callable[[int], bool]
) -> type[Servos] | None:
    """The bus of a servo with a usual ID and rate, found in under a second. `tune` sets the link's rate."""
    chains = [driver for driver in drivers if issubclass(driver, Chain)]
    # Those that no other bus's release has reached come first, and at more rates and IDs.
    for chain in sorted(chains, key=lambda chain: chain.HARMLESS_RELEASE):
        for baud in chain.BAUDS[: 2 - chain.HARMLESS_RELEASE]:
            bus = Bus(link, chain.FAMILY, clock)
            ids = [1] if chain.HARMLESS_RELEASE else roll_call(bus, _USUAL_IDS) if tune(baud) else []
            for id in ids:
                if tune(baud) and (probed := bus.read(id, *bus.codec.PROBE, attempts=1)):
                    return find_bus(bus.codec.family(id, probed) or chain.NAME)
    return None


def discover(
    link: SerialLink, clock: Clock, drivers: Sequence[type[Servos]], patient: bool = True
) -> Iterator[Sighting | Greeting]:
    """A board that is awake, or else the chains of servos, or else a board that had to boot first."""
    booted_s, boards = clock.now() + BOOT_S, [driver for driver in drivers if issubclass(driver, Board)]
    listeners = [board for board in boards if patient and board.PRINTS_BANNER][:1]
    found: Sighting | Greeting | None = next(
        (board.overhear(link, clock, BANNER_S) for board in listeners), None
    )
    if found := found or greeting(link, clock, boards, 2 * PATIENCE_S):
        yield found
        return
    for found in sightings(link, clock, [driver.FAMILY for driver in drivers if issubclass(driver, Chain)]):
        yield found
    late = [board for board in boards if board.STOPS_ITSELF or len(drivers) == 1]
    if not found and (found := greeting(link, clock, late, max(booted_s - clock.now(), 4 * PATIENCE_S))):
        yield found


def sightings(
    link: SerialLink, clock: Clock, families: Iterable[Family], first: int = 0, strangers: bool = False
) -> Iterator[Sighting]:
    """The link is at each sighting's baud rate while the caller has it. `strangers` are of other families."""
    order = [(family, baud) for family in families for baud in family.bauds]
    order.sort(key=lambda pair: (pair[1] != first, list(pair[0].bauds).index(pair[1])))
    known: set[tuple[int, int | None]] = set()
    calls: dict[tuple[type, int], tuple[list[int], int]] = {}  # families that share their frames share these
    spoken: set[str] = set()
    for family, baud in order:
        call = type(family.codec), baud
        if (spoken and family.name not in spoken and call not in calls) or not link.set_baud(baud):
            continue
        bus = Bus(link, family, clock)
        if call not in calls:
            calls[call] = _present(bus), bus.junk
        ids, junk = calls[call]
        found = [servo for id in ids if (servo := inspect(bus, id))]
        others = [servo.id for servo in found if servo.stranger]
        # Where the link ignores the baud rate, one servo answers at all of them. Its own setting tells.
        servos = [s for s in found if (strangers or not s.stranger) and (s.id, s.baud) not in known]
        ids = [id for id in ids if id not in others and (id, None) not in known]
        shared = shared_ids(bus, ids) if ids else []
        if junk > 20 and ids:
            shared += [id for id in _gaps(calls[call][0]) if (id, None) not in known and is_shared(bus, id)]
        known |= {(servo.id, servo.baud) for servo in servos} | {(id, None) for id in shared}
        if servos or shared:
            spoken.add(family.name)
            yield Sighting(bus, baud, servos, shared)


def _present(bus: Bus) -> list[int]:
    first = roll_call(bus)
    if not (bus.junk or first):
        return []
    # Asking again finds a servo whose reply was lost; and more often, on a link that is seen to lose some.
    second = roll_call(bus)
    more = [id for _ in range(2 * (first != second)) for id in roll_call(bus)]
    return sorted({*first, *second, *more, 1})  # factory servos garble each other as ID 1


def _gaps(ids: list[int]) -> list[int]:
    """The silent IDs among and just after those that answered."""
    return [id for id in range(1, min(max(ids) + 2, MAX_ID, _USUAL_IDS) + 1) if id not in ids]
