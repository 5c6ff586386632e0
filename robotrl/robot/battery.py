"""The battery that feeds the servos directly: `hardware.battery`."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat, field_validator

from robotrl.options import Options

_CHARGES = (0.0, 0.05, 0.1, 0.2, 0.5, 0.8, 1.0)


class _Cell(NamedTuple):
    """Round figures that are typical of a chemistry, not those of any one cell."""

    low_v: float  # under load, when little is left
    empty_v: float  # and when going on would harm it
    resting_v: tuple[float, ...]  # at each of _CHARGES


_CELLS = {
    "lipo": _Cell(3.5, 3.3, (3.2, 3.55, 3.68, 3.73, 3.84, 4.02, 4.2)),
    "li-ion": _Cell(3.3, 3.0, (2.8, 3.2, 3.35, 3.5, 3.72, 4.0, 4.2)),
    "lifepo4": _Cell(3.05, 2.8, (2.6, 3.0, 3.15, 3.22, 3.27, 3.32, 3.4)),
    "nimh": _Cell(1.12, 1.0, (0.95, 1.12, 1.18, 1.22, 1.26, 1.3, 1.4)),
}


class Battery(Options):
    cells: Annotated[int, Field(ge=1, le=40)]  # in series
    chemistry: Literal["lipo", "li-ion", "lifepo4", "nimh"]
    capacity_ah: PositiveFloat | None = None  # with this, a simulated drive drains it

    @field_validator("chemistry", mode="before")
    @classmethod
    def _as_on_its_label(cls, value: Any) -> Any:
        plain = {name.replace("-", ""): name for name in _CELLS}
        return plain.get(str(value).lower().replace("-", ""), value)

    @property
    def low_v(self) -> float:
        return self.cells * _CELLS[self.chemistry].low_v

    @property
    def empty_v(self) -> float:
        return self.cells * _CELLS[self.chemistry].empty_v

    def charge(self, volts: float) -> float:
        """From 0 to 1. Under load it comes out low."""
        return float(np.interp(volts / self.cells, _CELLS[self.chemistry].resting_v, _CHARGES))

    def resting_v(self, charge: float) -> float:
        return self.cells * float(np.interp(charge, _CHARGES, _CELLS[self.chemistry].resting_v))
