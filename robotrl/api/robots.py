"""Find, set up, calibrate and stop a real robot, or start a virtual one."""

import fcntl
import itertools
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from robotrl.config.source import Source
from robotrl.errors import InputError
from robotrl.experiment.commissioning import (
    Commissioning,
    marker_sheets,
    reference_pose,
    scan_ports,
    stop_port,
)
from robotrl.experiment.emulation import Emulation, private_folder
from robotrl.experiment.hardware import Port
from robotrl.experiment.preparation import Overrides, prepare, with_a_robot
from robotrl.experiment.robot_experiment import load_model
from robotrl.files import write_whole
from robotrl.operator import Operator
from robotrl.policies.demonstration import MAX_S
from robotrl.rollout.hardware_executor import Consent
from robotrl.store.summary import describe_files
from robotrl.types import Json

_TERMINAL = Operator()


def scan(port: Port | None = None) -> Json:
    """Find servos without writing to any. Returns `servos`, `links` and `diagnoses`."""
    return scan_ports(port)


def stop(port: Port) -> Json:
    """Release every servo now. A run that has the port ends, and can be resumed."""
    return stop_port(port)


def setup(
    config: str | Path,
    port: Port,
    *,
    joints: Collection[str] = (),
    overrides: Overrides = None,
    operator: Operator = _TERMINAL,
) -> list[Json]:
    """Give the servos of these joints, or of all, their ID, baud rate and all that their model assumes."""
    source = _opened(config, overrides)
    _announce(source, None, operator)
    with source.blamed():
        settings = source.config()
        return Commissioning(settings, load_model(settings.robot, []), port, joints).setup(operator)


def calibrate(
    config: str | Path,
    port: Port,
    *,
    joints: Collection[str] = (),
    yes: bool = False,
    overrides: Overrides = None,
    operator: Operator = _TERMINAL,
) -> Json:
    """WarmStart the operator through each joint's zero, direction and range, and write the calibration file."""
    from robotrl.reporting.animation import still

    source = _opened(config, overrides)
    with source.blamed():
        settings = source.config()
        robot = Commissioning(settings, load_model(settings.robot, []), port, joints)
        if not (name := settings.hardware.calibration) or not (path := Path(name)).parent.is_dir():
            raise InputError("name a file for it, in a folder that exists", "hardware.calibration")
        read = _announce(source, settings.hardware.calibration, operator)
        picture = path.with_name(f"{path.name.split('.')[0]}.pose.png")
        write_whole(picture, still(robot.model, reference_pose(robot.model)))
        operator.say(f"The pose that the angles are taken from is drawn in {picture}")
        calibration = robot.calibrate(path, Consent(operator, yes))
        return {"file": str(path), "read": read, **calibration.model_dump(mode="json")}


def teach(
    config: str | Path,
    port: Port,
    out: str | Path,
    *,
    seconds: float = 8.0,
    overrides: Overrides = None,
    operator: Operator = _TERMINAL,
) -> Json:
    """Record the limp robot being moved by hand, as a demonstration in a new CSV file."""
    path, source = Path(out), _opened(config, overrides)
    if path.exists() or not path.parent.is_dir():
        raise InputError(f"--out {path}: name a new file, in a folder that exists; none is overwritten")
    if not 0.5 <= seconds <= MAX_S:
        raise InputError(f"--seconds must be from 0.5 to {MAX_S:g}")
    with source.blamed():
        settings = source.config()
        robot = Commissioning(settings, load_model(settings.robot, []), port, ())
        read = _announce(source, settings.hardware.calibration, operator)
        shown = robot.teach(seconds, operator)
    write_whole(path, shown.csv(robot.model.names))
    return {"file": str(path), "read": read, "rows": len(shown.times), "duration_s": float(shown.times[-1])}


def markers(file: str | Path, side_m: float = 0.1) -> Path:
    """Write the five markers that the `markers` sensor looks for, as a PDF to print."""
    path = Path(file)
    if path.suffix.lower() != ".pdf" or not 0.02 <= side_m <= 0.17:
        raise InputError("name a .pdf file, and a side from 0.02 to 0.17 m")
    if path.exists():
        raise InputError(f"{path} already exists and is never overwritten; choose another name")
    write_whole(path, marker_sheets(side_m))
    return path


@contextmanager
def emulate(
    config: str | Path,
    *,
    faults: Iterable[str] = (),
    quirks: Collection[str] = (),
    overrides: Overrides = None,
    folder: str | Path | None = None,
    in_process: bool = False,
) -> Iterator[Emulation]:
    """A virtual robot: on a pseudo-terminal once it `serve`s, or `in_process` on a clock that never sleeps.

    Its config and calibration are written into `folder`.
    """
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
                experiment.config, _opened(config, known).config(), experiment.model, home, quirks, in_process
            )
        emulation = stack.enter_context(closing(made))
        for fault in faults:
            emulation.inject(fault)
        yield emulation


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


def _announce(source: Source, calibration: str | None, operator: Operator) -> Json:
    found = calibration if calibration and Path(calibration).exists() else None
    read = {"config": str(source.file), "calibration": found}
    operator.say(describe_files(read))
    return read


def _opened(config: str | Path, overrides: Overrides) -> Source:
    source = Source.open(config)
    source.update(overrides)
    return source
