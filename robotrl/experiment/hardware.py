"""A config's `hardware:` section, checked and ready to open."""

import hashlib
from pathlib import Path

from robotrl.config.schema import Config, validate
from robotrl.errors import InputError
from robotrl.experiment.registry import SENSORS, find_class
from robotrl.experiment.shadow import Shadow
from robotrl.operator import Operator
from robotrl.robot.backend import Caps
from robotrl.robot.sections import HardwareSection, SensorEntry
from robotrl.robot.sensor import Sensor
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.robot.state import JOINT_CHANNELS, SIZES, Layout, State
from robotrl.safety.estimates import ESTIMATES
from robotrl.safety.limits import require_waivers
from robotrl.types import Array
from robotrl_drivers.backend import SerialBackend
from robotrl_drivers.buses.registry import BUSES
from robotrl_drivers.calibration import Scale, load_calibration
from robotrl_drivers.connection import Connection
from robotrl_drivers.guardian.gate import private_folder
from robotrl_drivers.sensors.frozen import FrozenTilt
from robotrl_drivers.virtual.robot import NAME as VIRTUAL_NAME
from robotrl_drivers.wiring import Wiring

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


def wiring(settings: HardwareSection, model: RobotModel) -> Wiring:
    return Wiring(settings, model).checked()


class _WatchedBackend(SerialBackend):
    """With what only a real robot needs: a watch on its tilt sensor, and estimates for servos that report nothing."""

    frozen: FrozenTilt | None = None
    shadow: Shadow | None = None

    def idle(self, duration_s: float) -> State:
        state = super().idle(duration_s)
        return self.shadow.idle(state) if self.shadow else state

    def arm(self, caps: Caps) -> State:
        state = super().arm(caps)
        return self.shadow.arm(caps, state) if self.shadow else state

    def step(self, command: Array) -> State:
        state = super().step(command)
        if self.shadow:
            self.shadow.step(command, state)
        if self.frozen:
            self.frozen.check(state, command)
        return state

    def release(self) -> None:
        super().release()
        if self.shadow:
            self.shadow.release()

    def close(self) -> None:
        try:
            super().close()
        finally:
            if shadow := self.shadow:
                self.shadow = None
                shadow.close()


class Hardware:
    def __init__(self, config: Config, model: RobotModel) -> None:
        self._settings = settings = config.hardware
        self._simulation = config.simulation
        self.wiring = wired = wiring(settings, model)
        drivers, count = [line.driver for line in wired.lines], len(model.joints)
        if config.limits.max_drive < 1 and not all(driver.CAPS_DRIVE for driver in drivers):
            raise InputError("these servos have no torque cap; remove this", "limits.max_drive")
        self.calibration = load_calibration(settings.calibration, model, wired.ids)
        self.scale = Scale(self.calibration, model)
        self._sensors = sensors = sensors_of(config, model)
        sizes = {channel: count for driver in drivers for channel in driver.CHANNELS}
        usual = dict.fromkeys(JOINT_CHANNELS, count) | SIZES | model.object_channels
        measures: set[str] = set()
        self._imu: tuple[Sensor, str] | None = None
        for index, (entry, sensor) in enumerate(zip(settings.sensors, sensors, strict=True)):
            key = f"hardware.sensors.{index}"
            if sensor.input and not any(sensor.input in driver.INPUTS for driver in drivers):
                boards = " or ".join(name for name, bus in BUSES.items() if sensor.input in bus.driver.INPUTS)
                raise InputError(
                    f"this sensor needs hardware.bus {boards}, which these servos do not use", f"{key}.name"
                )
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
        self._blind = [joint for line in wired.lines if not line.driver.CHANNELS for joint in line.joints]
        if self._blind and len(self._blind) < count:
            # The channels are there for the bus servos' sake, and enforce nothing on the others.
            require_waivers(model, sizes.keys() - JOINT_CHANNELS, settings.waive)
        sizes |= dict.fromkeys(ESTIMATES.values(), count) if self._blind else {}
        layout = Layout(sizes, own_north=any("heading" in sensor.partly for sensor in sensors))
        self.spec = RobotSpec(model, 1 / config.robot.control_hz, layout, frozenset(measures))
        pace = wired.pace(config.robot.control_hz)
        self.turn_s = self.spec.period_s * (pace.turns - 1) if pace else 0.0

    def open(self, port: Port, operator: Operator, scored: bool = True) -> SerialBackend:
        """Unless trials are `scored`, sensors that only measure a whole trial are left out."""
        sensors, connection = [sensor for sensor in self._sensors if scored or sensor.channels], connect(port)
        shadow = (
            Shadow(self.spec, self._simulation, self._blind, self._memory(connection))
            if self._blind
            else None
        )
        parts = self.spec, self._settings, self.wiring.lines, self.scale, sensors, connection, operator
        backend = _WatchedBackend(*parts)
        backend.frozen, backend.shadow = FrozenTilt(*self._imu) if self._imu else None, shadow
        return backend

    def _memory(self, connection: Connection) -> Path | None:
        """Where the estimated heat is kept. A calibration file stands for one physical robot."""
        if not connection.is_real or self.calibration.robot == VIRTUAL_NAME:
            return None
        digest = hashlib.sha256(bytes(Path(self._settings.calibration or "").resolve())).hexdigest()
        return private_folder() / f"heat-{digest[:16]}"


def sensors_of(config: Config, model: RobotModel) -> list[Sensor]:
    entries = enumerate(config.hardware.sensors)
    return [_sensor(entry, model, config.folder, f"hardware.sensors.{index}") for index, entry in entries]


def sensed_channels(config: Config, model: RobotModel) -> set[str]:
    """What the real robot measures: by its servos, and by the config's sensors or else a virtual robot's."""
    channels = set() if all(joint.servo.hobby for joint in model.joints) else set(JOINT_CHANNELS)
    channels |= {channel for sensor in sensors_of(config, model) for channel in sensor.channels}
    return (
        channels if config.hardware.sensors else channels | _VIRTUAL_CHANNELS | model.object_channels.keys()
    )


def _sensor(entry: SensorEntry, model: RobotModel, folder: Path, key: str) -> Sensor:
    kind = find_class(entry.name, SENSORS, Sensor, f"{key}.name", folder)
    options = validate(kind.Options, entry.model_extra, key, ("name",))
    try:
        sensor: Sensor = kind(model, options)
    except InputError as error:
        raise InputError(error.message, f"{key}.{error.key}" if error.key else key) from None
    return sensor
