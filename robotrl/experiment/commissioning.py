"""Join the drivers' commissioning to a config: scan, set up, calibrate and stop."""

import itertools
import shlex
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from robotrl.config.schema import Config
from robotrl.config.source import Source
from robotrl.errors import InputError, RobotFault, suggest
from robotrl.experiment.base import files_read
from robotrl.experiment.hardware import Hardware, Port, connect, sensors_of, wiring
from robotrl.experiment.preparation import Overrides
from robotrl.experiment.registry import TASKS, find_part
from robotrl.files import write_whole
from robotrl.operator import Operator
from robotrl.policies.demonstration import Demonstration
from robotrl.robot.sections import SensorEntry
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.robot.state import Layout, States
from robotrl.rollout.hardware_executor import Consent
from robotrl.safety.limits import SENSORS, LimitsSection, derive_limits
from robotrl.safety.robot import SafeRobot
from robotrl.store.summary import describe_files
from robotrl.tasks.base import Task, objects_of
from robotrl.types import Array, Json
from robotrl_drivers.backend import SerialBackend
from robotrl_drivers.buses.base import BUSY_SHARE
from robotrl_drivers.buses.board import Board
from robotrl_drivers.buses.chain.bus import Bus
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.calibration import Calibration, JointCalibration, Keep, Scale, read_calibration
from robotrl_drivers.commissioning import lerobot, scan, stop
from robotrl_drivers.commissioning.calibrate import calibrate_by_hand
from robotrl_drivers.commissioning.discovery import suspects
from robotrl_drivers.commissioning.jog import calibrate_by_jogging, uncalibrated
from robotrl_drivers.commissioning.poses import reference_pose
from robotrl_drivers.commissioning.setup import Setup
from robotrl_drivers.connection import Connection
from robotrl_drivers.port import ANY_BAUD, usb_ports
from robotrl_drivers.sensors.markers import marker_sheets
from robotrl_drivers.wiring import Line
from robotrl_sim.models import load_model

_JOG_RAD_S = 1.0
_MOVED_RAD = 0.02
_MARGIN_S = 0.15


def scan_ports(port: Port | None, bus: str | None) -> Json:
    """One port, or every USB serial port."""
    found = scan.Scan()
    if bus and not port:
        raise InputError("--bus says what is on one port; give --port too")
    ports = [port] if port else usb_ports()
    for each in ports:
        try:
            connection = connect(each)
            drivers = suspects(connection.port, connection.vendor(connection.port), bus)
            with closing(connection.open(connection.port, ANY_BAUD)) as link:
                scan.scan(link, connection.clock, drivers, found)
        except (InputError, RobotFault) as error:
            if port:
                raise
            found.diagnoses.append(str(error))
    if not ports:
        found.diagnoses.append(
            "there is no USB serial port. Plug the adapter in, or name its port with --port"
        )
    return asdict(found)


def stop_port(port: Port, bus: str | None) -> Json:
    return stop.stop(connect(port), bus)


def write_markers(path: Path, side_m: float) -> None:
    write_whole(path, marker_sheets(side_m))


@contextmanager
def commissioning(
    config: str | Path, overrides: Overrides, port: Port | None, joints: Collection[str]
) -> Iterator["Commissioning"]:
    """Errors that name a key get the config's file and line."""
    source = Source.open(config, overrides)
    with source.blamed():
        yield Commissioning(source.config(), source.file, port, joints)


def _set_aside(path: Path) -> Path:
    """Copy a calibration to `.old`, `.old2` or so on: never over a copy that has a joint which it lacks."""

    def joints(file: Path) -> set[str]:
        try:
            return set(read_calibration(file).joints)
        except InputError:
            return set()

    copies = (path.with_name(f"{path.name}.old{n if n > 1 else ''}") for n in itertools.count(1))
    copy = next(copy for copy in copies if joints(copy) <= joints(path))
    write_whole(copy, path.read_bytes())
    return copy


class Commissioning:
    def __init__(self, config: Config, file: Path, port: Port | None, joints: Collection[str]) -> None:
        """It works on the named joints, or on all if none is named."""
        model = load_model(config.robot, [])
        self._config, self._file, self.model = config, file, model
        self._port, self._lines = port and connect(port), wiring(config.hardware, model).lines
        for name in joints:
            if name not in model.names:
                raise InputError(f"--joint {name}: no such joint; {suggest(name, model.names)}")
        self._names = [name for name in model.names if name in joints or not joints]

    @property
    def _connection(self) -> Connection:
        if not self._port:
            raise InputError("give --port, or --lerobot to import a calibration")
        return connect(self._port)

    def _chosen(self) -> Iterator[tuple[Line, list[str]]]:
        """Each port that has joints to be done, with those."""
        for line in self._lines:
            if names := [name for name in line.model.names if name in self._names]:
                yield line, names

    def announce(self, operator: Operator, calibrated: bool = True) -> Json:
        read = files_read(self._file, self._config.hardware.calibration if calibrated else None)
        operator.say(describe_files(read))
        return read

    def setup(self, operator: Operator) -> list[Json]:
        self.announce(operator, calibrated=False)
        done = []
        for line, names in self._chosen():
            if len(self._lines) > 1:
                operator.say(f"On {line.port or self._connection.port}:")
            ids = {name: id for name, id in zip(line.model.names, line.ids, strict=True) if name in names}
            if issubclass(line.driver, Board):
                places = "".join(
                    f"\n  {name}: {line.driver.socket(id, line.ids)}" for name, id in ids.items()
                )
                operator.say(f"Hobby servos store no settings. Plug them into {line.driver.TITLE}:{places}")
                continue
            with self._bus(line) as bus:
                done += Setup(bus, line.model, operator).run(ids)
        return done

    def calibrate(self, consent: Consent, imported: Path | None) -> Json:
        from robotrl.reporting.animation import still

        if not (name := self._config.hardware.calibration) or not (path := Path(name)).parent.is_dir():
            raise InputError("name a file for it, in a folder that exists", "hardware.calibration")
        read = self.announce(consent.operator)
        found = None
        if imported:
            joints = dict(zip(self.model.names, self.model.joints, strict=True))
            found = {
                n: lerobot.imported(imported, line, joints[n])
                for line, names in self._chosen()
                for n in names
            }
        elif self._connection:
            picture = path.with_name(f"{path.name.split('.')[0]}.pose.png")
            write_whole(picture, still(self.model, reference_pose(self.model)))
            consent.operator.say(f"The pose that the angles are taken from is drawn in {picture}")
        return {
            "file": str(path),
            "read": read,
            **self._calibrate(path, consent, found).model_dump(mode="json"),
        }

    def _calibrate(
        self, path: Path, consent: Consent, found: dict[str, JointCalibration] | None
    ) -> Calibration:
        """Each joint is saved as it is done. Those still to do are left out, since their horns may have moved."""
        calibration, left = Calibration.begun(path.name.split(".")[0], self.model), list(self._names)
        worth_keeping = path.exists()
        if len(left) < len(self.model.joints) and path.exists():
            calibration = read_calibration(path)
            # Adding to a file loses nothing, and must not displace the whole one that it is to replace.
            worth_keeping = not calibration.joints.keys().isdisjoint(left)
            for name in left:
                calibration.joints.pop(name, None)

        def keep(name: str, joint: JointCalibration | None) -> None:
            if worth_keeping and left == self._names:
                consent.operator.say(f"The earlier calibration is kept as {_set_aside(path)}")
            if joint:
                calibration.add(self.model.joints[self.model.names.index(name)], joint)
            calibration.save(path)
            left.remove(name)

        try:
            for line, names in self._chosen():
                if found:
                    for name in names:
                        keep(name, found[name])
                elif issubclass(line.driver, Board):
                    self._jog(line, names, line.driver.EXACT, consent, keep)
                else:
                    with self._bus(line) as bus:
                        calibrate_by_hand(bus, self.model, line, names, consent.operator, keep)
        except BaseException as error:
            if left and left != self._names:
                rest = shlex.join(word for name in left for word in ("--joint", name))
                error.add_note(f"The finished joints are saved. Go on by adding: {rest}")
            raise
        return calibration

    def teach(self, seconds: float, operator: Operator) -> Demonstration:
        """Record the limp robot being moved by hand, without the stillness before and after."""
        if any(joint.servo.hobby for joint in self.model.joints):
            raise InputError(
                "hobby servos report no position, so they cannot be taught by hand", "robot.servo"
            )
        model = self._with_objects()
        bare = self._config.hardware.model_copy(update={"sensors": self._watching(model)})
        hardware = Hardware(self._config.model_copy(update={"hardware": bare}), model)
        limits = derive_limits(self._config.limits, hardware.spec, SENSORS, hardware.scale.ranges)
        with SafeRobot(hardware.open(self._connection, operator), limits, operator) as robot:
            if bare.sensors and bare.reset == "rig":
                robot.reset(np.random.default_rng(0))
            operator.ask(
                f"Hold the limp robot at the motion's start. Press Enter, and move it within {seconds:g} s."
            )
            states = [robot.idle() for _ in range(round(seconds / hardware.spec.period_s))]
        whole = [state for state in states if np.isfinite(state["position"]).all()]
        times, angles = np.array([s.time_s for s in whole]), np.array([s["position"] for s in whole])
        if (
            not whole
            or np.diff([states[0].time_s, *times, states[-1].time_s]).max() > limits.settings.max_stale_s
        ):
            raise RobotFault("stale: a servo fell silent during the recording. Check its cable and power")
        begun, ending = (
            np.flatnonzero(abs(angles - angles[end]).max(axis=1) > _MOVED_RAD) for end in (0, -1)
        )
        if not begun.size or not ending.size:
            raise InputError("nothing moved during the recording; try again")
        kept = (times >= times[begun[0]] - _MARGIN_S) & (times <= times[ending[-1]] + _MARGIN_S)
        shown = Demonstration.of(
            States(times[kept], np.array([s.values for s in whole])[kept], whole[0].layout), model
        )
        try:
            shown.refuse_beyond(self.model.names, limits.low_rad, limits.high_rad, limits.speed_rad_s)
        except InputError as error:
            operator.say(f"Warning: as it is, `train` will refuse it: {error.message}")
        return shown

    def _with_objects(self) -> RobotModel:
        _, options = find_part("task", self._config.task, TASKS, Task, self._config.folder)
        return replace(self.model, objects=objects_of(options))

    def _watching(self, model: RobotModel) -> tuple[SensorEntry, ...]:
        """The sensors that measure objects. A demonstration needs no others."""
        if not model.object_channels:
            return ()
        pairs = zip(self._config.hardware.sensors, sensors_of(self._config, model), strict=True)
        return tuple(entry for entry, sensor in pairs if sensor.channels.keys() & model.object_channels)

    @contextmanager
    def _bus(self, line: Line) -> Iterator[Bus]:
        assert issubclass(line.driver, Chain)
        connection = self._connection
        port = line.port or connection.port
        suspects(port, connection.vendor(port), line.driver.NAME)
        with closing(connection.open(port, line.baud)) as link:
            yield Bus(link, line.driver.FAMILY, connection.clock)

    def _jog(self, line: Line, names: list[str], exact: bool, consent: Consent, keep: Keep) -> None:
        # Only the servos being calibrated get pulses, as if they were the whole robot, centred at zero.
        guesses = {
            joint.name: uncalibrated(id, line.driver.counts(joint.servo))
            for joint, id in zip(line.model.joints, line.ids, strict=True)
            if joint.name in names
        }
        joints = tuple(
            replace(joint, range_rad=guesses[joint.name].range_rad, home_rad=0.0, rest_rad=0.0, linkage=None)
            for joint in self.model.joints
            if joint.name in guesses
        )
        model, ids = replace(self.model, joints=joints), [guess.id for guess in guesses.values()]
        hertz = next(n for n in range(50, 0, -1) if line.driver.pace(ids, line.baud, 1 / n, BUSY_SHARE))
        spec, own = (
            RobotSpec(model, 1 / hertz, Layout({})),
            replace(line, model=model, joints=list(range(len(ids))), ids=ids),
        )
        scale = Scale(Calibration(robot="", servo="", joints=guesses), model)
        limits = derive_limits(LimitsSection(max_speed_rad_s=_JOG_RAD_S), spec, SENSORS)
        backend = SerialBackend(
            spec, self._config.hardware, [own], scale, [], self._connection, consent.operator
        )
        with SafeRobot(backend, limits, consent.operator) as robot:

            def move(pose: Array) -> Array:
                with robot.powered(park_at=pose):
                    robot.home(pose)
                return robot.applied

            consent.require(
                "Each servo will jump to the middle of its travel. Is the robot held up, with room for that?"
            )
            move(np.zeros(len(joints)))
            calibrate_by_jogging(move, self.model, guesses, exact, consent.operator, keep)
