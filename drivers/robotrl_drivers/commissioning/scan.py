"""Find servos on a port, at every baud rate and in both protocols. It only reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.robot.servo import tolerated_volts
from robotrl.types import Json
from robotrl_drivers.buses.base import BOOT_S, BUSY_SHARE, Greeting
from robotrl_drivers.buses.chain.bus import PATIENCE_S, Bus
from robotrl_drivers.buses.chain.registers import TURN, Family
from robotrl_drivers.buses.chain.survey import (
    MAX_ID,
    Found,
    cycle_time,
    inspect,
    is_shared,
    roll_call,
    shared_ids,
)
from robotrl_drivers.buses.registry import BUSES, FAMILIES
from robotrl_drivers.port import latency_advice

_USUAL_HZ = 50
_HOT_C = 55


@dataclass
class Sighting:
    """What answered in one protocol at one baud rate."""

    bus: Bus
    baud: int
    servos: list[Found]
    shared: list[int]


@dataclass
class Scan:
    servos: list[Json] = field(default_factory=list)
    links: list[Json] = field(default_factory=list)
    diagnoses: list[str] = field(default_factory=list)


def sightings(
    link: SerialLink, clock: Clock, families: Iterable[Family], first: int = 0
) -> Iterator[Sighting]:
    """The link is at each sighting's baud rate while the caller has it."""
    order = [(family, baud) for family in families for baud in family.bauds]
    order.sort(key=lambda pair: (pair[1] != first, list(pair[0].bauds).index(pair[1])))
    known: set[tuple[int, int | None]] = set()
    spoken: Family | None = None
    for family, baud in order:
        if spoken not in (None, family) or not link.set_baud(baud):
            continue
        bus = Bus(link, family, clock)
        ids = roll_call(bus)
        if bus.junk or ids:
            # Asking twice finds a servo whose first reply was lost. Factory servos garble each other as ID 1.
            ids = sorted({*ids, *roll_call(bus), 1})
        shared = shared_ids(bus, ids) if ids else []
        if bus.junk > 20:
            shared += [id for id in _gaps(ids) if is_shared(bus, id)]
        # Where the link ignores the baud rate, one servo answers at all of them. Its own setting tells.
        found = filter(None, (inspect(bus, id) for id in ids))
        servos = [servo for servo in found if (servo.id, servo.baud) not in known]
        shared = [id for id in shared if (id, None) not in known]
        known |= {(servo.id, servo.baud) for servo in servos} | {(id, None) for id in shared}
        if servos or shared:
            spoken = family
            yield Sighting(bus, baud, servos, shared)


def _gaps(ids: list[int]) -> list[int]:
    """The silent IDs among and just after those that answered."""
    return [id for id in range(1, min(max(ids) + 2, MAX_ID, 32) + 1) if id not in ids]


def discover(link: SerialLink, clock: Clock) -> Iterator[Sighting | Greeting]:
    """A board that is awake, or else the chains of servos, or else a board that had to boot first."""

    def greeting(within_s: float) -> Greeting | None:
        return next(filter(None, (bus.driver.greet(link, clock, within_s) for bus in BUSES.values())), None)

    booted_s = clock.now() + BOOT_S
    found: Sighting | Greeting | None = greeting(PATIENCE_S)
    if found:
        yield found
        return
    for found in sightings(link, clock, FAMILIES.values()):
        yield found
    if not found and (found := greeting(max(booted_s - clock.now(), 4 * PATIENCE_S))):
        yield found


def scan(link: SerialLink, clock: Clock, into: Scan) -> None:
    port, seen = link.name, []
    for sighting in discover(link, clock):
        if isinstance(sighting, Greeting):
            _add_link(into, link, sighting.protocol, *sighting.times_s)
            into.links[-1] |= sighting.details
            into.diagnoses += [f"{port}: {finding}" for finding in sighting.diagnoses]
            return
        seen.append(sighting)
        into.servos += [_describe(servo, port, sighting.baud) for servo in sighting.servos]
        into.diagnoses += [
            f"{port}: two or more servos share ID {id}. Give each its own with `robotrl setup`"
            for id in sighting.shared
        ]
        ailing: dict[str, list[str]] = {}  # each finding once, with the IDs that it is true of
        for servo in sighting.servos:
            for finding in _ailments(servo):
                ailing.setdefault(finding, []).append(str(servo.id))
        into.diagnoses += [f"{port}: ID {', '.join(named)}: {finding}" for finding, named in ailing.items()]
        if ids := [servo.id for servo in sighting.servos if servo.values["model"] in servo.family.models]:
            _add_link(into, link, sighting.bus.family.name, *cycle_time(sighting.bus, ids))
    if len(seen) > 1:
        mixed = " and ".join(str(sighting.baud) for sighting in seen)
        into.diagnoses.append(f"{port}: servos answer at {mixed} baud. `robotrl setup` gives them one rate")
    if seen:
        link.set_baud(seen[0].baud)
    else:
        into.diagnoses.append(
            f"{port}: nothing answers. Servos need a supply of their own besides USB: is it on? "
            "Check the data cable too, and any jumper on the adapter"
        )
        rates = {baud for family in FAMILIES.values() for baud in family.bauds}
        if untried := ", ".join(str(baud) for baud in sorted(rates) if not link.set_baud(baud)):
            into.diagnoses.append(f"{port}: not tried, since the adapter cannot run at {untried} baud")


def _add_link(into: Scan, link: SerialLink, protocol: str, cycle_s: float, wire_s: float) -> None:
    hertz = int(BUSY_SHARE / cycle_s)
    into.links.append(
        {"port": link.name, "protocol": protocol, "baud": link.baud, "cycle_s": cycle_s, "max_hz": hertz}
    )
    if hertz < _USUAL_HZ:
        cause = f"the baud rate, {link.baud}, is too low; `robotrl setup` raises it"
        if wire_s < cycle_s / 2:
            cause = f"the adapter is slow; {latency_advice(link.name)}"
        into.diagnoses.append(f"{link.name}: the link holds only {hertz} Hz: {cause}")


def _describe(servo: Found, port: str, baud: int) -> Json:
    values = servo.values
    return {
        "id": servo.id,
        "model": servo.model,
        "voltage_v": values["voltage"] / 10 if "voltage" in values else None,
        "temperature_c": values.get("temperature"),
        "faults": servo.family.fault_names(values.get("faults", 0)),
        "torque": bool(values.get("torque")),
        "position_ticks": values["position"] % TURN if "position" in values else None,
        "port": port,
        "protocol": servo.family.name,
        "baud": servo.baud or baud,
    }


def _ailments(servo: Found) -> Iterator[str]:
    if not (sheet := CATALOGUE.get(servo.model)):
        yield f"{servo.model} is not a model that robotrl drives"
        return
    values, rating = servo.values, f"{sheet.min_v:g}–{sheet.max_v:g} V"
    lowest, highest = tolerated_volts(sheet.min_v, sheet.max_v)
    if values["voltage"] / 10 < lowest:
        yield f"the supply is below the {rating} needed. USB power alone, or a flat battery?"
    if values["voltage"] / 10 > highest:
        variant = f"{servo.model}-12v"
        unless = f", unless these are {variant} servos" * (variant in CATALOGUE)
        yield f"the supply is above the {rating} allowed. Switch it off now{unless}"
    if values["temperature"] >= _HOT_C:
        yield "hot; let it cool"
    if faults := servo.family.fault_names(values["faults"]):
        yield f"reports {', '.join(faults)}. Find the cause, then switch its power off and on"
    if values["torque"]:
        yield "torque is on; `robotrl stop` releases it"
