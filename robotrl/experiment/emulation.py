"""A virtual robot for a config, and the files that make it ready to train on."""

import fcntl
import itertools
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields
from pathlib import Path

import numpy as np
import yaml

from robotrl.config.schema import Config
from robotrl.config.source import Source
from robotrl.errors import InputError, suggest
from robotrl.experiment.hardware import wiring
from robotrl.experiment.preparation import Overrides, prepare, with_a_robot
from robotrl.files import write_whole
from robotrl.robot.sections import HardwareSection
from robotrl.robot.spec import RobotModel
from robotrl.types import Json
from robotrl_drivers.guardian.gate import private_folder
from robotrl_drivers.sensors.fields import object_fields
from robotrl_drivers.virtual import board
from robotrl_drivers.virtual.device import Quirks, VirtualBoard
from robotrl_drivers.virtual.faults import inject
from robotrl_drivers.virtual.in_process import BOARD_PORT, CAMERA_PORT, VirtualConnection
from robotrl_drivers.virtual.robot import VirtualRobot
from robotrl_drivers.virtual.terminal import Terminals
from robotrl_sim.demonstrator import PERIOD_S, Demonstrator
from robotrl_sim.one_plant import OnePlant


class Emulation:
    """`port` and `config` are what `train` needs."""

    def __init__(
        self,
        config: Config,
        told: Config,
        model: RobotModel,
        folder: Path,
        quirks: Collection[str],
        in_process: bool,
    ) -> None:
        """The robot is as `config` says. The config that is written for it says what `told` does."""
        settings, period_s = config.hardware, 1 / config.robot.control_hz
        lines = wiring(settings.model_copy(update={"ids": {}}), model).lines
        plant = OnePlant(model, config.simulation, period_s)
        self.robot = robot = VirtualRobot(model, plant, lines, _flipped(quirks), config.search.seed)
        self._rng = np.random.default_rng(config.search.seed)
        self._terminals = terminals = None if in_process else Terminals(robot)
        self.is_driven = config.task.name == "drive"  # such a gait is trained in simulation
        self.port: str | VirtualConnection
        self.config, self._links = folder / "virtual.yaml", list[Path]()
        robot.calibration.save(folder / "virtual.calibration.json")
        if terminals:
            self.port, *others = terminals.ports
            board_port = self._lasting(folder / "virtual.sensor", terminals.board_port)
            others = [self._lasting(folder / f"virtual.port{n}", port) for n, port in enumerate(others, 2)]
            camera = terminals.camera_port and self._lasting(folder / "virtual.camera", terminals.camera_port)
        else:
            self.port = connection = VirtualConnection(robot)
            board_port, others, camera = BOARD_PORT, connection.ports[1:], CAMERA_PORT
        data = told.model_dump(mode="json", exclude_unset=True)
        data["hardware"] = _hardware(robot, settings, board_port, others)
        for sensor in data["hardware"]["sensors"] * (
            not config.simulation.sensor_noise and "tilt" in plant.layout
        ):
            if sensor["name"] in ("lines", "imu"):
                sensor["frozen_s"] = 3600  # with no noise, a sound IMU repeats itself
        if model.camera:
            lag_s = config.simulation.camera.lag_s
            data["hardware"]["sensors"].append({"name": "serial-camera", "port": camera, "lag_s": lag_s})
        text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
        write_whole(self.config, f"# Written anew whenever this virtual robot starts.\n{text}".encode())

    def _lasting(self, link: Path, terminal: str) -> str:
        """Configs made from this one must still find a port after a restart, on another terminal."""
        link.unlink(missing_ok=True)
        link.symlink_to(terminal)
        self._links.append(link)
        return str(link)

    def inject(self, fault: str) -> None:
        """Apply a fault, written NAME[:ID][=VALUE][@SECONDS]. Or `show`, with the words after it."""
        verb, *words = fault.replace(",", " ").split() or [""]
        if verb == "show":
            self.show(*words)
        else:
            inject(self.robot, fault)

    def show(self, *words: str) -> None:
        """A simulated person takes the limp arm, and works these objects with it in turn, or takes it `home`."""
        person = Demonstrator(self.robot.model, words, self._rng)
        self.robot.guide(person.poses(self.robot.sense), PERIOD_S)

    def serve(self, console: int | None = None, say: Callable[[str], None] = print) -> None:
        """Answer on the pseudo-terminal until interrupted. Faults may be typed on the `console` descriptor."""

        def obey(line: str) -> None:
            try:
                self.inject(line)
                say(f"Done: {line.strip()}")
            except InputError as error:
                say(str(error))

        if not self._terminals:
            raise InputError("a virtual robot in this process needs no serving; pass its `port` to `train`")
        self._terminals.serve(console, obey)

    def close(self) -> None:
        for link in self._links:
            link.unlink(missing_ok=True)
        if self._terminals:
            self._terminals.close()
        self.robot.plant.close()


@contextmanager
def virtual_robot(
    config: str | Path,
    overrides: Overrides,
    folder: str | Path | None,
    quirks: Collection[str],
    in_process: bool,
) -> Iterator[Emulation]:
    source = Source.open(config)
    experiment = with_a_robot(prepare(source, overrides))
    with ExitStack() as stack:
        home = Path(folder).resolve() if folder else stack.enter_context(_vacant(source.file.stem))
        home.mkdir(parents=True, exist_ok=True)
        with source.blamed():
            # A real robot does not say how it differs from its config, so neither does this one.
            known = {
                key: value for key, value in (overrides or {}).items() if key.split(".")[0] != "simulation"
            }
            made = Emulation(
                # Its wire adds the delay that was planned for that.
                experiment.config.updated("simulation", delay_s=source.config().simulation.delay_s),
                Source.open(config, known).config(),
                experiment.model,
                home,
                quirks,
                in_process,
            )
        yield stack.enter_context(closing(made))


@contextmanager
def _vacant(name: str) -> Iterator[Path]:
    """A restarted virtual robot gets its old folder back, so that a run on it finds its config again."""
    for number in itertools.count(1):
        folder = private_folder() / f"{name}-{number}"
        folder.mkdir(exist_ok=True)
        with (folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield folder
            return


def _flipped(names: Collection[str]) -> Quirks:
    usual = {field.name.replace("_", "-"): field for field in fields(Quirks)}
    for name in names:
        if name not in usual:
            raise InputError(f"--quirk {name} is unknown; {suggest(name, usual)}")
    return Quirks(**{usual[name].name: not usual[name].default for name in names})


def _hardware(robot: VirtualRobot, settings: HardwareSection, board_port: str, others: list[str]) -> Json:
    devices = [limb.device for limb in robot.limbs]
    asked = any(sensor.name == "imu" for sensor in settings.sensors)
    with_imu = [
        device
        for line, device, _ in robot.limbs
        if isinstance(device, VirtualBoard) and "imu" in line.driver.INPUTS and (asked or device.HAS_IMU)
    ][: "tilt" in robot.plant.layout]
    for device in with_imu:
        device.fit_imu()
        robot.board.channels = [
            channel for channel in robot.board.channels if channel not in ("tilt", "gyro")
        ]
    known = board.FIELDS | object_fields(robot.model)
    names = [name for channel in robot.board.channels for name in known[channel]]
    lines = {
        "name": "lines",
        "port": board_port,
        "fields": names,
        "before_trial": board.RESET_LINE,
        "wait_s": 0,
    }
    # Beside bus servos, which report the supply, a board needs no sensor for it.
    own = [sensor for device in devices for sensor in device.SENSORS if robot.model.bus][:1]
    waived = [name for device in devices for name in device.WAIVED if name != "voltage" or not own]
    ports = [
        section.model_dump(mode="json", exclude_none=True) | {"port": port}
        for section, port in zip(settings.ports, others, strict=True)
    ]
    return {
        **settings.model_dump(mode="json", include={"bus", "battery"}, exclude_none=True),
        **({"ports": ports} if ports else {}),
        "ids": {name: joint.id for name, joint in robot.calibration.joints.items()},
        "baud": settings.baud,
        "calibration": "virtual.calibration.json",
        "sensors": [lines] * bool(names) + [{"name": "imu"}] * len(with_imu) + own,
        "reset": "rig" if names else "auto",
        "waive": list(dict.fromkeys(waived)),
    }
