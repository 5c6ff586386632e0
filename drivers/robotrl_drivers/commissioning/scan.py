"""Say what is on a port, and what is wrong with it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.robot.servo import tolerated_volts
from robotrl.types import Json
from robotrl_drivers.buses.base import BUSY_SHARE, Greeting, Servos
from robotrl_drivers.buses.board import Board
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.chain.survey import Found, read_time
from robotrl_drivers.buses.registry import BOARDS, BUSES
from robotrl_drivers.commissioning.discovery import Sighting, discover
from robotrl_drivers.port import latency_advice
from robotrl_drivers.wiring import RATES_HZ

_USUAL_HZ = 50
_HOT_C = 55


@dataclass
class Scan:
    servos: list[Json] = field(default_factory=list)
    links: list[Json] = field(default_factory=list)
    diagnoses: list[str] = field(default_factory=list)


def scan(link: SerialLink, clock: Clock, drivers: Sequence[type[Servos]], into: Scan) -> None:
    port, seen = link.name, []
    for sighting in discover(link, clock, drivers):
        if isinstance(sighting, Greeting):
            _add_board(into, link, sighting)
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
        if ids := [servo.id for servo in sighting.servos if servo.kind]:
            _add_chain(into, link, sighting, ids)
    if len(rates := list(dict.fromkeys(sighting.baud for sighting in seen))) > 1:
        mixed = " and ".join(map(str, rates))
        into.diagnoses.append(f"{port}: servos answer at {mixed} baud. `robotrl setup` gives them one rate")
    if (
        len(names := list(dict.fromkeys(sighting.bus.family.name for sighting in seen if sighting.servos)))
        > 1
    ):
        into.diagnoses.append(
            f"{port}: it has {' and '.join(names)} servos. Give each family a port of its own"
        )
    if seen:
        link.set_baud(seen[0].baud)
    elif len(drivers) == 1 and issubclass(drivers[0], Board):
        into.diagnoses.append(f"{port}: nothing answers as {drivers[0].TITLE}. {drivers[0].UNHEARD}")
    else:
        into.diagnoses.append(
            f"{port}: nothing answers. Servos need a supply of their own besides USB: is it on? "
            "Check the data cable too, and any jumper on the adapter"
        )
        rates = sorted({baud for driver in drivers for baud in driver.BAUDS})
        if untried := ", ".join(str(baud) for baud in rates if not link.set_baud(baud)):
            into.diagnoses.append(f"{port}: not tried, since the adapter cannot run at {untried} baud")


def _add_board(into: Scan, link: SerialLink, greeting: Greeting) -> None:
    (cycle_s, wire_s), board = greeting.times_s, BOARDS[greeting.protocol]
    if cycle_s:
        _add_link(into, link, board, int(BUSY_SHARE / cycle_s), cycle_s, wire_s)
    else:  # its firmware's moves set the rate
        hertz = _top_hz(lambda period_s: bool(board.pace(board.IDS, link.baud, period_s, BUSY_SHARE)))
        _add_link(into, link, board, hertz, BUSY_SHARE / hertz, BUSY_SHARE / hertz)
    into.links[-1] |= greeting.details
    into.diagnoses += [f"{link.name}: {finding}" for finding in greeting.diagnoses]


def _add_chain(into: Scan, link: SerialLink, sighting: Sighting, ids: list[int]) -> None:
    driver = BUSES[sighting.bus.family.name].driver
    assert issubclass(driver, Chain)
    (read_s, on_wire_s), write_s = read_time(sighting.bus, ids), driver.write_s(len(ids), link.baud)

    def cycle_s(period_s: float, each_s: float = read_s) -> float:
        return write_s + driver.least_reads(len(ids), period_s) * each_s

    hertz = _top_hz(lambda period_s: cycle_s(period_s) <= BUSY_SHARE * period_s)
    period_s = 1 / max(hertz, 1)
    _add_link(into, link, driver, hertz, cycle_s(period_s), cycle_s(period_s, on_wire_s))


def _top_hz(holds: Callable[[float], bool]) -> int:
    return next((hertz for hertz in RATES_HZ if holds(1 / hertz)), 0)


def _add_link(
    into: Scan, link: SerialLink, driver: type[Servos], hertz: int, cycle_s: float, wire_s: float
) -> None:
    into.links.append(
        {"port": link.name, "protocol": driver.NAME, "baud": link.baud, "cycle_s": cycle_s, "max_hz": hertz}
    )
    slow = f"{link.name}: the link holds only {hertz} Hz"
    if hertz < _USUAL_HZ and wire_s < 0.4 * cycle_s:
        into.diagnoses.append(f"{slow}: the adapter is slow; {latency_advice(link.name)}")
    elif hertz < _USUAL_HZ and link.baud < max(driver.BAUDS):
        into.diagnoses.append(f"{slow}: the baud rate, {link.baud}, is too low; `robotrl setup` raises it")


def _describe(servo: Found, port: str, baud: int) -> Json:
    """Of a model that is unknown, only its number can be trusted."""
    values, kind = servo.values, servo.kind
    return {
        "id": servo.id,
        "model": servo.model,
        "voltage_v": kind and round(values["voltage"] * servo.family.volts_per_count, 2),
        "temperature_c": kind and values["temperature"],
        "faults": servo.family.fault_names(values["faults"]) if kind else [],
        "torque": kind and bool(values["torque"]),
        "position_ticks": kind
        and (values["position"] % (kind.top + 1) if kind.wraps else values["position"]),
        "port": port,
        "protocol": servo.family.name,
        "baud": servo.baud or baud,
    }


def _ailments(servo: Found) -> Iterator[str]:
    if not (sheet := CATALOGUE.get(servo.model)):
        yield f"{servo.model} is not a model that robotrl drives"
        return
    values, rating = servo.values, f"{sheet.min_v:g}–{sheet.max_v:g} V"
    volts = values["voltage"] * servo.family.volts_per_count
    lowest, highest = tolerated_volts(sheet.min_v, sheet.max_v)
    if volts < lowest:
        yield f"the supply is below the {rating} needed. USB power alone, or a flat battery?"
    if volts > highest:
        variant = f"{servo.model}-12v"
        unless = f", unless these are {variant} servos" * (variant in CATALOGUE)
        yield f"the supply is above the {rating} allowed. Switch it off now{unless}"
    if values["temperature"] >= _HOT_C:
        yield "hot; let it cool"
    if faults := servo.family.fault_names(values["faults"]):
        yield f"reports {', '.join(faults)}. Find the cause, then switch its power off and on"
    if values["torque"]:
        yield "torque is on; `robotrl stop` releases it"
