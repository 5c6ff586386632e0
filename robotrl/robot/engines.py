"""Which physics engines this installation has. MuJoCo always comes with it; PyBullet only where it has a wheel."""

from importlib.util import find_spec
from typing import Literal

from robotrl.errors import InputError

EngineName = Literal["mujoco", "pybullet"]
ENGINE_NAMES: tuple[EngineName, ...] = ("mujoco", "pybullet")  # the quickest first
ADD_PYBULLET = (
    "`pip install pybullet`, which needs a C++ compiler, or `conda install -c conda-forge pybullet`"
)


def installed_engines() -> tuple[EngineName, ...]:
    return ENGINE_NAMES if find_spec("pybullet") else ("mujoco",)


def default_engine() -> EngineName:
    """Searches run in MuJoCo, so another engine is the better judge."""
    return installed_engines()[-1]


def require_engine(name: str) -> None:
    if name not in installed_engines():
        raise InputError(
            f"PyBullet is not installed. Use `mujoco` or `auto`, or add it with {ADD_PYBULLET}",
            "simulation.engine",
        )
