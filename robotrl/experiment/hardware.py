"""A config's `hardware:` section, checked and ready to open."""

from pathlib import Path

from robotrl.config.schema import Config, validate
from robotrl.errors import InputError, suggest
from robotrl.experiment.registry import SENSORS, find_class
from robotrl.operator import Operator
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.sections import HardwareSection, SensorEntry
from robotrl.robot.sensor import Sensor
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.robot.state import JOINT_CHANNELS, SIZES, Layout, State
from robotrl.types import Array
from robotrl_drivers.backend import SerialBackend
from robotrl_drivers.buses.base import Servos
from robotrl_drivers.buses.registry import BUSES
from robotrl_drivers.calibration import Scale, load_calibration
from robotrl_drivers.connection import Connection
from robotrl_drivers.sensors.frozen import FrozenTilt

Port = str | Path | Connection  # a serial port's name, or a virtual robot in this process
_VIRTUAL_CHANNELS = {
    "voltage",
    "tilt",
    "gravity",
    "gyro",
    "location",
    "heading",
    "ball",
    "passive_position",
    "passive_velocity",
}


def connect(port: Port) -> Connection:
    """Refuses a missing or forbidden port. It opens nothing yet."""
    return port if isinstance(port, Connection) else Connection(str(port))


def wiring(settings: HardwareSection, model: RobotModel) -> tuple[type[Servos], int, dict[str, int]]:
    """The bus's driver, its baud rate, and each joint's ID on it."""
    if any(map(model.slides, model.names)):
        raise InputError(f"{model.name} is for simulation only; on a port, try `pendulum`", "robot.model")
    if not all(joint.servo.bus for joint in model.joints):
        raise InputError(f"a real robot needs each servo named: {', '.join(CATALOGUE)}", "robot.servo")
    if not (bus := model.bus):
        on = {j.servo.bus: f"{j.name} ({j.servo.name}) is on {j.servo.bus}" for j in reversed(model.joints)}
        raise InputError(f"one port carries one bus, but {' and '.join(sorted(on.values()))}", "robot.servos")
    if bus not in BUSES:
        raise InputError(f"there is no driver for the {bus} bus", "robot.servo")
    driver = BUSES[bus].driver
    if model.command not in driver.COMMANDS:
        raise InputError("only Dynamixel servos can be driven by effort; name one", "robot.servo")
    ids = settings.ids or {name: number for number, name in enumerate(model.names, 1)}
    for name, number in ids.items():
        key = f"hardware.ids.{name}"
        if name not in model.names:
            raise InputError(f"no such joint; {suggest(name, model.names)}", key)
        if (first := next(other for other in ids if ids[other] == number)) != name:
            raise InputError(f"{first} has ID {number} too; give each joint its own", key)
        if number not in driver.IDS:
            raise InputError(f"this bus has IDs from {driver.IDS[0]} to {driver.IDS[-1]}", key)
    if missing := [name for name in model.names if name not in ids]:
        raise InputError(f"add an ID for {', '.join(missing)}", "hardware.ids")
    return driver, driver.baud(settings.baud), {name: ids[name] for name in model.names}


class _WatchedBackend(SerialBackend):
    """Only a real tilt sensor can freeze, so this is no limit of the monitor's."""

    frozen: FrozenTilt | None = None

    def step(self, command: Array) -> State:
        state = super().step(command)
        if self.frozen:
            self.frozen.check(state, command)
        return state


class Hardware:
    def __init__(self, config: Config, model: RobotModel) -> None:
        self._settings = settings = config.hardware
        driver, _, ids = wiring(settings, model)
        if not driver.CAPS_DRIVE and config.limits.max_drive < 1:
            raise InputError("hobby servos have no torque cap; remove this", "limits.max_drive")
        self.calibration = load_calibration(settings.calibration, model, ids)
        self.scale = Scale(self.calibration, model)
        sensors: list[Sensor] = []
        sizes = dict.fromkeys(driver.CHANNELS, len(model.joints))
        usual = dict.fromkeys(JOINT_CHANNELS, len(model.joints)) | SIZES
        measures: set[str] = set()
        self._imu: tuple[Sensor, str] | None = None
        for index, entry in enumerate(settings.sensors):
            key = f"hardware.sensors.{index}"
            sensor = _sensor(entry, model, config.folder, key)
            if twice := sorted({*sensor.channels, *sensor.measures} & {*sizes, *measures}):
                raise InputError(f"{', '.join(twice)} is measured already; keep one source for it", key)
            if odd := [name for name, size in sensor.channels.items() if usual.get(name, size) != size]:
                raise InputError(f"the channel {odd[0]} must have {usual[odd[0]]} values", key)
            if "tilt" in sensor.partly and model.mount_m is None and "tilt" not in settings.waive:
                raise InputError(
                    "this gives only one of roll and pitch, so a fall the other way would go unseen. "
                    "Add the other, or list `tilt` under hardware.waive; what it gives is still watched",
                    key,
                )
            if "tilt" in sensor.channels and model.mount_m is None:
                self._imu = sensor, f"{key}, {getattr(sensor.options, 'port', entry.name)}"
            sizes |= sensor.channels
            measures |= sensor.measures
            sensors.append(sensor)
        self._sensors = tuple(sensors)
        layout = Layout(sizes, own_north=any("heading" in sensor.partly for sensor in sensors))
        self.spec = RobotSpec(model, 1 / config.robot.control_hz, layout, frozenset(measures))

    def open(self, port: Port, operator: Operator, scored: bool = True) -> SerialBackend:
        """Unless trials are `scored`, sensors that only measure a whole trial are left out."""
        sensors = [sensor for sensor in self._sensors if scored or sensor.channels]
        backend = _WatchedBackend(self.spec, self._settings, self.scale, sensors, connect(port), operator)
        backend.frozen = FrozenTilt(*self._imu) if self._imu else None
        return backend


def sensed_channels(config: Config, model: RobotModel) -> set[str]:
    """What the real robot measures: by its servos, and by the config's sensors or else a virtual robot's."""
    bus, folder = model.bus, config.folder
    channels = set(BUSES[bus].driver.CHANNELS if bus in BUSES else JOINT_CHANNELS)
    for index, entry in enumerate(config.hardware.sensors):
        channels |= _sensor(entry, model, folder, f"hardware.sensors.{index}").channels.keys()
    return channels if config.hardware.sensors else channels | _VIRTUAL_CHANNELS


def _sensor(entry: SensorEntry, model: RobotModel, folder: Path, key: str) -> Sensor:
    kind = find_class(entry.name, SENSORS, Sensor, f"{key}.name", folder)
    options = validate(kind.Options, entry.model_extra, key, ("name",))
    try:
        sensor: Sensor = kind(model, options)
    except InputError as error:
        raise InputError(error.message, f"{key}.{error.key}" if error.key else key) from None
    return sensor
