"""The shape of a config. A task, policy or searcher checks its own keys when it is built."""

from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from robotrl.errors import InputError, suggest
from robotrl.options import Options
from robotrl.robot.sections import HardwareSection, RobotSection, SimulationSection
from robotrl.safety.limits import LimitsSection

Model = TypeVar("Model", bound=BaseModel)


class Part(Options):
    model_config = ConfigDict(extra="allow")

    name: str


class PolicySection(Part):
    name: str = ""  # the usual one for the searcher


class SearchSection(Options):
    model_config = ConfigDict(extra="allow")

    method: str = "cma-es"
    trials: Annotated[int, Field(ge=1, le=10_000_000)] = 100
    seed: Annotated[int, Field(ge=0)] = 0
    long_run_s: Annotated[float, Field(ge=0, le=3600)] = 60.0
    verdict_trials: Annotated[int, Field(ge=2, le=10_000)] | None = None


class Config(Options):
    version: Annotated[int, Field(ge=1, le=1)] = 1
    imports: str | None = None
    robot: RobotSection = RobotSection()
    task: Part
    policy: PolicySection = PolicySection()
    limits: LimitsSection = LimitsSection()
    search: SearchSection = SearchSection()
    simulation: SimulationSection = Field(default_factory=SimulationSection)
    hardware: HardwareSection = HardwareSection()

    @property
    def folder(self) -> Path:
        """Where the user's own classes are looked for."""
        return Path(self.imports or ".")

    def updated(self, section: str, **values: Any) -> "Config":
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})


def validate(model: type[Model], data: Any, section: str = "", beside: tuple[str, ...] = ()) -> Model:
    """Type the data, or raise an InputError that names the first bad key. `beside` are keys read elsewhere."""
    try:
        return model.model_validate(data)
    except ValidationError as errors:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        error = min(errors.errors(), key=lambda item: item["type"] != "extra_forbidden")
    path = [str(part) for part in error["loc"]]
    value = error["input"]
    if path and path[-1].isdigit() and (error["type"] == "extra_forbidden" or value is None):
        message = "unknown key; if it is part of a number, write a decimal point, not a comma"
    elif error["type"] == "extra_forbidden":
        known = [*_keys(model, path[:-1]), *beside]
        message = f"unknown key; {suggest(path[-1], known)}"
    elif error["type"] == "too_long" and "Tuple" in error["msg"] and error["ctx"]["max_length"] <= 3:
        message = f"give {error['ctx']['max_length']} numbers, with decimal points and not commas"
    elif error["type"] == "missing":
        message = "this is missing; add it"
    elif error["type"] in ("model_type", "dict_type"):
        message = f"expected `key: value` pairs here, not {value!r:.60}"
    else:
        message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not isinstance(value, dict):
            message = f"{'an empty value' if value is None else repr(value)[:60]} is refused: {message}"
        if error["type"] == "float_parsing":
            message += " (use a decimal point, and no unit)"
    raise InputError(message, ".".join(filter(None, (section, *path))))


def _keys(model: type[BaseModel], path: list[str]) -> list[str]:
    for name in path:
        kinds: list[Any] = [model.model_fields[name].annotation] if name in model.model_fields else []
        for kind in kinds:
            kinds += get_args(kind)
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                model = kind
    return list(model.model_fields)
