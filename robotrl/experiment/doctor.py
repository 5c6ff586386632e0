"""Check this installation and this computer, and name the fix for whatever is wrong."""

import platform
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib import metadata

from packaging.requirements import Requirement

from robotrl.robot.engines import ADD_PYBULLET, ENGINE_NAMES, EngineName, installed_engines
from robotrl.robot.sections import SimulationSection
from robotrl.types import Json
from robotrl_drivers.host import Finding, Host
from robotrl_drivers.port import usb_ports
from robotrl_sim.plant import engine_class

_NOT_FEATURES = ("dev", "pybullet")
# Each of these is the module cv2, and installing a second breaks the first.
_OPENCV = (
    "opencv-python-headless",
    "opencv-python",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
)


def diagnose(ports: Sequence[str]) -> Json:
    findings = [*map(_of_engine, ENGINE_NAMES), *_of_extras(), *Host().findings(ports or usb_ports())]
    return {
        "version": metadata.version("robotrl"),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "ok": all(finding.status != "problem" for finding in findings),
        "checks": list(map(asdict, findings)),
    }


def _of_engine(name: EngineName) -> Finding:
    if name not in installed_engines():
        detail = "not installed, so MuJoCo does all the work and a verdict has no second engine"
        return Finding(name, "absent", detail, f"add it with {ADD_PYBULLET}")
    try:
        engine_class(SimulationSection(engine=name))
    except Exception as error:  # a compiled module may fail in any way
        return Finding(name, "problem", f"it does not load: {error}", f"pip install --force-reinstall {name}")
    return Finding(name, "ok", metadata.version(name))


def _of_extras() -> Iterator[Finding]:
    """The package's own metadata says what each extra needs."""
    requirements = list(map(Requirement, metadata.requires("robotrl") or ()))
    for extra in metadata.metadata("robotrl").get_all("Provides-Extra") or ():
        if extra not in _NOT_FEATURES:
            yield _of_extra(extra, [each for each in requirements if _only_for(extra, each)])


def _only_for(extra: str, requirement: Requirement) -> bool:
    marker = requirement.marker
    return bool(marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}))


def _of_extra(extra: str, requirements: list[Requirement]) -> Finding:
    name, found, missing, old = f"extra {extra}", [], [], []
    for each in requirements:
        package, version = _installed(each.name)
        wanted = package + f"[{','.join(each.extras)}]" * bool(each.extras) + str(each.specifier)
        if version is None:
            missing.append(wanted)
        elif not each.specifier.contains(version, prereleases=True):
            old.append(wanted)
        found.append(f"{package} {version}")
    fix = shlex.join(["pip", "install", *missing, *old])
    if missing:
        return Finding(name, "absent", "not installed", fix)
    if old:
        return Finding(name, "problem", f"too old: {', '.join(found)}", fix)
    return Finding(name, "ok", ", ".join(found))


def _installed(package: str) -> tuple[str, str | None]:
    for name in _OPENCV if package in _OPENCV else (package,):
        for distribution in metadata.distributions(name=name):
            return name, distribution.version
    return package, None
