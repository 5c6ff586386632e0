"""Find, set up, calibrate and stop a real robot, or start a virtual one."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from robotrl.errors import InputError
from robotrl.experiment.commissioning import (
    commissioning,
    scan_ports,
    stop_port,
    write_markers,
)
from robotrl.experiment.emulation import Emulation, virtual_robot
from robotrl.experiment.hardware import Port
from robotrl.experiment.preparation import Overrides
from robotrl.files import write_whole
from robotrl.operator import Operator
from robotrl.policies.demonstration import MAX_S
from robotrl.rollout.hardware_executor import Consent
from robotrl.types import Json

_TERMINAL = Operator()


def scan(port: Port | None = None, *, bus: str | None = None) -> Json:
    """Find servos and boards without moving any. Returns `servos`, `links` and `diagnoses`."""
    return scan_ports(port, bus)


def stop(port: Port, *, bus: str | None = None) -> Json:
    """Release every servo now. A run that has the port ends, and can be resumed."""
    return stop_port(port, bus)


def setup(
    config: str | Path,
    port: Port,
    *,
    joints: Collection[str] = (),
    overrides: Overrides = None,
    operator: Operator = _TERMINAL,
) -> list[Json]:
    """Give the servos of these joints, or of all, their ID, baud rate and all that their model assumes."""
    with commissioning(config, overrides, port, joints) as robot:
        return robot.setup(operator)


def calibrate(
    config: str | Path,
    port: Port | None = None,
    *,
    lerobot: str | Path | None = None,
    joints: Collection[str] = (),
    yes: bool = False,
    overrides: Overrides = None,
    operator: Operator = _TERMINAL,
) -> Json:
    """Guide the operator through each joint's zero, direction and range, and write the calibration file.

    Given `lerobot`, a calibration file of LeRobot's, it converts that and needs no port.
    """
    with commissioning(config, overrides, port, joints) as robot:
        return robot.calibrate(Consent(operator, yes), Path(lerobot) if lerobot else None)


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
    path = Path(out)
    if path.exists() or not path.parent.is_dir():
        raise InputError(f"--out {path}: name a new file, in a folder that exists; none is overwritten")
    if not 0.5 <= seconds <= MAX_S:
        raise InputError(f"--seconds must be from 0.5 to {MAX_S:g}")
    with commissioning(config, overrides, port, ()) as robot:
        read = robot.announce(operator)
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
    write_markers(path, side_m)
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
    with virtual_robot(config, overrides, folder, quirks, in_process) as emulation:
        for fault in faults:
            emulation.inject(fault)
        yield emulation
