"""Give servos their ID, baud rate and all that their model assumes. Nothing else in robotrl writes EEPROM."""

from collections.abc import Mapping

from robotrl.errors import InputError, RobotFault
from robotrl.operator import Operator
from robotrl.robot.spec import Joint, RobotModel
from robotrl.types import Json
from robotrl_drivers.buses.base import ATTEMPTS
from robotrl_drivers.buses.chain.bus import Bus
from robotrl_drivers.buses.chain.survey import Found, inspect
from robotrl_drivers.commissioning.discovery import Sighting, sightings

_EEPROM_S = 0.05


class Setup:
    def __init__(self, bus: Bus, model: RobotModel, operator: Operator) -> None:
        """The servos get the baud rate that the link now has."""
        self._bus, self._link, self._clock, self._family = bus, bus.link, bus.clock, bus.family
        self._model, self._baud, self._operator = model, bus.link.baud, operator

    def run(self, ids: Mapping[str, int]) -> list[Json]:
        """Set up the servos of these joints. Returns what was changed in each."""
        joints = {joint.name: joint for joint in self._model.joints}
        if len(ids) > 1:
            seen = list(sightings(self._link, self._clock, [self._family], self._baud, strangers=True))
            present = [(sighting.baud, servo) for sighting in seen for servo in sighting.servos]
            numbers = [servo.id for _, servo in present]
            if all(numbers.count(id) == 1 for id in ids.values()) and not any(s.shared for s in seen):
                self._operator.say("Every ID is there already, so only the other settings are checked.")
                chosen = [(joints[name], *present[numbers.index(id)]) for name, id in ids.items()]
                for joint, _, servo in chosen:
                    if problem := _wrong_model(joint, servo):
                        raise InputError(problem, "robot.servo")
                return [self._configure(joint, servo.id, baud, servo) for joint, baud, servo in chosen]
        done: list[Json] = []
        # New servos are all ID 1. Giving it out last, a servo left plugged in is never taken for a new one.
        for name, id in sorted(ids.items(), key=lambda item: item[1] == 1):
            if found := self._await_one(joints[name], id, {entry["id"]: entry["joint"] for entry in done}):
                done.append(self._configure(joints[name], id, *found))
        return done

    def _await_one(self, joint: Joint, id: int, given: dict[int, str]) -> tuple[int, Found] | None:
        question = f"Connect only the servo for {joint.name}, which becomes ID {id}. Enter, or s to skip it:"
        while self._operator.ask(question).lower() != "s":
            seen = list(sightings(self._link, self._clock, [self._family], self._baud, strangers=True))
            if not (problem := _objection(seen, joint, given)):
                return seen[0].baud, seen[0].servos[0]
            self._operator.say(problem)
        return None

    def _configure(self, joint: Joint, id: int, baud: int, servo: Found) -> Json:
        wanted = servo.unset(joint.servo, self._model.command)
        wanted |= {"return_delay": 0, "id": id, "baud": self._family.bauds[self._baud]}
        changes = {name: value for name, value in wanted.items() if servo.values[name] != value}
        if changes:
            self._link.set_baud(baud)
            address = servo.id
            self._write(address, "torque", 0, address, baud)
            if "lock" in servo.values:
                self._write(address, "lock", 0, address, baud)  # or the changes are lost at power-off
            for name, value in changes.items():
                after = (id if name == "id" else address, self._baud if name == "baud" else baud)
                self._write(address, name, value, *after)
                address, baud = after
            if "lock" in servo.values:
                self._write(id, "lock", 1, id, baud)
            again = inspect(self._bus, id)
            if not again or any(again.values[name] != value for name, value in wanted.items()):
                raise RobotFault(
                    f"{joint.name} does not read back as it was written. Run `robotrl setup` again"
                )
        values = {name: [servo.values[name], value] for name, value in changes.items()}
        if "baud" in values:
            values["baud"] = [servo.baud or 0, self._baud]
        changed = ", ".join(f"{name.replace('_', ' ')} {old} to {new}" for name, (old, new) in values.items())
        self._operator.say(
            f"{joint.name} is ID {id} at {self._baud} baud. Changed and read back: {changed or 'nothing'}."
        )
        return {"joint": joint.name, "id": id, "changed": list(changes), "values": values}

    def _write(self, id: int, name: str, value: int, id_after: int, baud_after: int) -> None:
        baud = self._link.baud
        for _ in range(ATTEMPTS):
            self._link.set_baud(baud)
            self._bus.put(id, name, value)
            self._clock.sleep_until(self._clock.now() + _EEPROM_S)
            if not self._link.set_baud(baud_after):
                break
            if self._bus.get(id_after, name) == value:
                return
        raise RobotFault(
            f"ID {id} did not take its {name.replace('_', ' ')}. Check its power, and try again; "
            "if it still refuses, update its firmware with the maker's tool"
        )


def _objection(seen: list[Sighting], joint: Joint, given: dict[int, str]) -> str | None:
    servos = [servo for sighting in seen for servo in sighting.servos]
    if len(servos) > 1 or any(sighting.shared for sighting in seen):
        return "More than one servo answers. Unplug the others."
    if not servos:
        return "No servo answers. Check its cable, and that the supply is on."
    if servos[0].id in given:
        return f"This is the servo for {given[servos[0].id]}. Unplug it, and connect the next."
    return _wrong_model(joint, servos[0])


def _wrong_model(joint: Joint, servo: Found) -> str | None:
    if servo.model == joint.servo.reported_name:
        return None
    return f"ID {servo.id} is the wrong model for {joint.name}: {servo.model}, not {joint.servo.name}"
