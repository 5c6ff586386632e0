"""The base of every config section."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator


class Options(BaseModel):
    """Typed settings that refuse unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_thousands(cls, value: Any, info: ValidationInfo) -> Any:
        """Pydantic reads a count of 1.000 as one."""
        field = cls.model_fields.get(info.field_name or "")
        if field and field.annotation is int and isinstance(value, str) and value.endswith(".000"):
            raise ValueError("write a whole number with no separator")
        return value


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("write [low, high], with low below high")
    return pair


Interval = Annotated[tuple[float, float], AfterValidator(_ordered)]
