"""The config sections that backends read. docs/config.md describes each key."""

import math
import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    TypeAdapter,
    field_validator,
    model_validator,
)

from robotrl.errors import InputError, suggest
from robotrl.options import Options
from robotrl.robot.battery import Battery
from robotrl.robot.camera import Camera, SimulatedCamera
from robotrl.robot.engines import default_engine
from robotrl.robot.servo import KG_CM, LISTED
from robotrl.robot.terrain import Height, Kick, Pushes, Terrain

_Share = Annotated[float, Field(ge=0, le=0.9)]
_Offset = Annotated[float, Field(ge=-2, le=2)]
_JointNoise = Annotated[float, Field(ge=0, le=1)]
_BallNoise = Annotated[float, Field(ge=0, le=0.01)]


class ServoFigures(Options):
    """Figures that replace those of a Servo."""

    stall_torque_nm: PositiveFloat | None = None
    free_speed_rad_s: PositiveFloat | None = None
    armature_kg_m2: PositiveFloat | None = None
    coulomb_nm: NonNegativeFloat | None = None
    viscous_nm_s: NonNegativeFloat | None = None
    gain_per_rad: PositiveFloat | None = None
    backlash_rad: NonNegativeFloat | None = None
    acceleration_rad_s2: NonNegativeFloat | None = None
    gear_friction: NonNegativeFloat | None = None
    motor_friction: NonNegativeFloat | None = None
    load_friction: NonNegativeFloat | None = None
    stiction_nm: NonNegativeFloat | None = None
    stiction_rad_s: PositiveFloat | None = None
    motor_stiction: NonNegativeFloat | None = None
    load_stiction: NonNegativeFloat | None = None
    droop: NonNegativeFloat | None = None

    def figures(self) -> dict[str, float]:
        return self.model_dump(include=set(ServoFigures.model_fields), exclude_none=True)


# The unit that follows each of a listing's figures.
_LISTING = {"kg_cm": r"kg", "s_per_60": r"s(?:ec\w*)?\b", "volts": r"v(?:olts?|dc)?\b"}


class ServoSection(ServoFigures):
    """A catalogued servo, with any figure replaced; a hobby servo by its listing; or just a strength and a speed."""

    name: str | None = None
    kg_cm: Annotated[float, Field(ge=0.05, le=1000)] | None = None
    s_per_60: Annotated[float, Field(ge=0.02, le=3)] | None = None
    volts: Annotated[float, Field(ge=3, le=50)] | None = None

    def figures(self) -> dict[str, float]:
        if not (self.kg_cm and self.s_per_60 and self.volts):
            return super().figures()
        speed = math.radians(60) / self.s_per_60
        listed = {"stall_torque_nm": self.kg_cm * KG_CM, "free_speed_rad_s": speed, "nominal_v": self.volts}
        return listed | super().figures()

    @model_validator(mode="before")
    @classmethod
    def _whole_listing(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        missing = [key for key in _LISTING if value.get(key) is None]
        if len(missing) == len(_LISTING) and value.get("name") != LISTED:
            return value
        if missing:
            raise ValueError(f"a listing has {', '.join(_LISTING)}; add {' and '.join(missing)}")
        return value | {"name": value.get("name") or LISTED}


def _listing(text: str) -> dict[str, float]:
    """The figures in such text as `20 kg·cm, 0.16 s/60°, 6.8 V`."""
    figures = {}
    for key, unit in _LISTING.items():
        number = r"(?:\d{1,4}(?:[.,]\d{1,4})?|\.\d{1,4})"
        found = set(re.findall(rf"(?<![\w.])((?:{number} ?[-–~/] ?)?{number}) ?{unit}", text, re.IGNORECASE))
        if len(found) > 1 or any(re.search("[-–~/]", each) for each in found):
            raise ValueError(f"this gives more than one {key}; keep the figures for your supply's voltage")
        if found:
            figures[key] = float(found.pop().replace(",", "."))
    return figures


def _one_form(value: Any) -> Any:
    # Choosing the form here keeps the union's other half out of error messages.
    if isinstance(value, str) and not re.search(r"\d ?kg", value, re.IGNORECASE):
        return value
    return ServoSection.model_validate(_listing(value) if isinstance(value, str) else value)


_ServoChoice = Annotated[str | ServoSection, BeforeValidator(_one_form)]


_Way = Annotated[str, Field(pattern=r"^[+-]?[xyz]$")]
_Angle = Annotated[float, Field(ge=-1e4, le=1e4)]
_T = TypeVar("_T")
_FEW = Field(max_length=256)


def by_pattern(entries: Mapping[str, _T], names: Collection[str], key: str) -> dict[str, _T]:
    """Each name's last matching entry of `robot.KEY`. Every entry must match a name."""
    found: dict[str, _T] = {}
    for pattern, value in entries.items():
        if not (matched := [name for name in names if name == pattern or fnmatchcase(name, pattern)]):
            raise InputError(f"this matches nothing; {suggest(pattern, names)}", f"robot.{key}.{pattern}")
        found |= dict.fromkeys(matched, value)
    return found


class LinkageSection(Options):
    """A linkage that the file does not draw: servo angle = curve(joint angle) + coupling · the joint above's."""

    ratio: _Angle = 1.0
    offset_rad: _Angle = 0.0
    angles_rad: Annotated[tuple[tuple[_Angle, _Angle], ...], _FEW] = ()  # the joint's, then the servo's
    coupling: Annotated[float, Field(ge=-10, le=10)] = 0.0

    def curve(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The joint's angles, rising, and the servo's."""
        pairs = sorted(self.angles_rad or ((0.0, self.offset_rad), (1.0, self.offset_rad + self.ratio)))
        return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        joint, servo = self.curve()
        if self.angles_rad and (self.ratio, self.offset_rad) != (1, 0):
            raise ValueError("give either `angles_rad`, or `ratio` and `offset_rad`")
        if not 1 < len(joint) == len(set(joint)) == len(set(servo)) or sorted(servo) not in (
            list(servo),
            list(servo)[::-1],
        ):
            raise ValueError(
                "the servo must keep turning one way as the joint does, through two angles or more"
            )
        if max(map(abs, joint)) > 13:
            raise ValueError("write radians, not degrees")
        return self


class RobotSection(Options):
    model: str | None = None
    urdf: str | None = None  # or a xacro
    mjcf: str | None = None
    xacro_args: Annotated[dict[str, str], _FEW] = Field(default_factory=dict)
    forward: _Way | None = None  # these two are in the file's axes. None: guessed
    up: _Way | None = None
    home: Annotated[dict[str, _Angle], _FEW] | str = Field(default_factory=dict)  # or a keyframe's name
    masses_kg: Annotated[dict[str, Annotated[float, Field(gt=0, le=1000)]], _FEW] = Field(
        default_factory=dict
    )
    passive: Annotated[tuple[str, ...], _FEW] = ()
    linkages: Annotated[dict[str, LinkageSection], _FEW] = Field(default_factory=dict)
    servo: _ServoChoice | None = None
    servos: Annotated[dict[str, _ServoChoice], Field(max_length=256)] = Field(default_factory=dict)
    base: Literal["free", "fixed"] | None = None  # None: a shipped robot's own, or guessed
    control_hz: Annotated[float, Field(ge=5, le=500)] = 50.0
    camera: Camera | None = None

    @property
    def file(self) -> str | None:
        return self.urdf or self.mjcf

    def patterns(self, joint: str) -> list[str]:
        """The keys of `servos` that match this joint."""
        return [pattern for pattern in self.servos if pattern == joint or fnmatchcase(joint, pattern)]

    def choice(self, joint: str) -> tuple[ServoSection, str]:
        """The joint's servo, and the key that named it. Each matching entry replaces it, or amends it if nameless."""
        chosen, key = ServoSection(), "robot.servo"
        entries = [(f"robot.servos.{pattern}", self.servos[pattern]) for pattern in self.patterns(joint)]
        for at, entry in [(key, self.servo or chosen), *entries]:
            own = ServoSection(name=entry) if isinstance(entry, str) else entry
            chosen, key = (own, at) if own.name else (chosen.model_copy(update=own.figures()), key)
        return chosen, key

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.model, self.urdf, self.mjcf].count(None) < 2:
            raise ValueError(
                "give either `model` (a shipped robot), or `urdf` or `mjcf` (your own file), not both"
            )
        for key in ("xacro_args", "forward", "up", "masses_kg", "passive", "linkages"):
            if self.model and getattr(self, key):
                raise ValueError(f"`{key}` is for a robot from a file, and not for a shipped one")
        return self

    @field_validator("xacro_args", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {k: str(v).lower() if isinstance(v, int | float) else v for k, v in value.items()}

    @field_validator("passive", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("home", mode="before")
    @classmethod
    def _pose_or_name(cls, value: Any) -> Any:
        # As for a servo, this keeps the union's other half out of error messages.
        return value if isinstance(value, str) else TypeAdapter(dict[str, _Angle]).validate_python(value)


class SimulatedJoint(ServoFigures):
    strength: Annotated[float, Field(ge=0.01, le=10)] = 1.0
    offset_rad: Annotated[float, Field(ge=-0.5, le=0.5)] = 0.0


_Bend = Annotated[float, Field(ge=-0.5, le=0.5)]


class SimulatedLink(Options):
    friction: Annotated[float, Field(gt=0, le=10)] = 1.0  # as a factor
    bend_rad: tuple[_Bend, _Bend, _Bend] = (0.0, 0.0, 0.0)  # roll, pitch and yaw, about its joint


class Spreads(Options):
    """Half-widths. Those with no unit are shares."""

    mass: _Share = 0.1
    centre_m: Annotated[float, Field(ge=0, le=0.5)] = 0.01
    friction: _Share = 0.3
    strength: _Share = 0.15
    voltage: _Share = 0.05
    delay_s: Annotated[float, Field(ge=0, le=0.5)] = 0.01
    offset_rad: Annotated[float, Field(ge=0, le=0.3)] = 0.02
    backlash: _Share = 0.0
    imu_noise: _Share = 0.0
    gyro_bias_rad_s: Annotated[float, Field(ge=0, le=1)] = 0.0
    imu_tilt_rad: Annotated[float, Field(ge=0, le=0.3)] = 0.0
    # These three go from nothing up to so much, on top of `terrain` and `pushes`.
    roughness_m: Height = 0.0
    slope_deg: Annotated[float, Field(ge=0, le=30)] = 0.0
    push_m_s: Kick = 0.0


class SimulationSection(Options):
    engine: Literal["auto", "pybullet", "mujoco"] = Field(default_factory=default_engine)
    substeps: Annotated[int, Field(ge=1, le=16)] = 1
    supply_v: PositiveFloat | None = None
    supply_sag: Annotated[float, Field(ge=0, le=0.9)] = 0.1
    delay_s: Annotated[float, Field(ge=0, le=1)] = 0.01
    read_turns: Annotated[int, Field(ge=1, le=100)] = 1  # a policy sees each joint anew once in so many steps
    temperature_c: Annotated[float, Field(ge=-20, le=150)] = 25.0
    floor_friction: Annotated[float, Field(gt=0, le=10)] = 1.0
    start_noise: Annotated[float, Field(ge=0, le=5)] = 1.0
    ball_noise_m: tuple[_BallNoise, _BallNoise] = (0.005, 0.002)
    start_speed_rad_s: Annotated[float, Field(ge=0, le=1)] = 0.0
    joint_noise: tuple[_JointNoise, _JointNoise] = (0.0005, 0.02)
    sensor_noise: Annotated[float, Field(ge=0, le=5)] = 1.0
    servo: ServoFigures = ServoFigures()
    joints: dict[str, SimulatedJoint] = Field(default_factory=dict)
    links: dict[str, SimulatedLink] = Field(default_factory=dict)
    mass_scale: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    centre_shift_m: tuple[_Offset, _Offset, _Offset] = (0.0, 0.0, 0.0)
    payload_kg: Annotated[float, Field(ge=0, le=1000)] = 0.0
    payload_at_m: tuple[_Offset, _Offset, _Offset] = (0.0, 0.0, 0.0)
    gyro_bias_rad_s: Annotated[float, Field(ge=-1, le=1)] = 0.0
    camera: SimulatedCamera = SimulatedCamera()
    imu_noise: Annotated[float, Field(ge=0, le=20)] = 1.0  # as a factor
    imu_delay_s: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    terrain: Terrain | None = None
    pushes: Pushes | None = None
    randomise: Spreads | None = None

    @model_validator(mode="before")
    @classmethod
    def _auto_is_unset(cls, data: Any) -> Any:
        """So a config that is written from this one leaves the choice to the machine that reads it."""
        if isinstance(data, dict) and data.get("engine") == "auto":
            return {key: value for key, value in data.items() if key != "engine"}
        return data

    @field_validator("randomise", mode="before")
    @classmethod
    def _on_or_off(cls, value: Any) -> Any:
        if value is None or isinstance(value, dict | Spreads):
            return value
        return {} if TypeAdapter(bool).validate_python(value) else None


class SensorEntry(Options):
    """The sensor that it names checks its other keys."""

    model_config = ConfigDict(extra="allow")

    name: str


class PortSection(Options):
    """A further port, beside the one that `--port` names."""

    port: str
    joints: Annotated[tuple[str, ...], Field(min_length=1, max_length=256)]  # names or patterns
    bus: str | None = None
    baud: Annotated[int, Field(gt=0)] | None = None


class HardwareSection(Options):
    bus: str | None = None  # None: the servos' own, or the bridge
    ports: Annotated[tuple[PortSection, ...], Field(max_length=3)] = ()
    ids: dict[str, Annotated[int, Field(ge=0, le=252)]] = Field(default_factory=dict)
    baud: Annotated[int, Field(gt=0)] = 1_000_000
    calibration: str | None = None
    sensors: tuple[SensorEntry, ...] = ()
    reset: Literal["operator", "auto", "rig"] = "operator"
    waive: tuple[str, ...] = ()
    battery: Battery | None = None

    @field_validator("sensors", mode="before")
    @classmethod
    def _bare_names(cls, entries: Any) -> Any:
        entries = [entries] if isinstance(entries, str | dict) else entries
        return (
            [{"name": e} if isinstance(e, str) else e for e in entries]
            if isinstance(entries, list)
            else entries
        )
