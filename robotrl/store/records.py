"""The records of a journal. docs/formats.md describes them; a change that old ones fail needs a migration."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_validator, model_validator

from robotrl.episode import Ending, Episode, Proposal, Scenario, Trace
from robotrl.policies.parameters import Parameter, Parameters
from robotrl.robot.engines import ENGINE_NAMES, EngineName
from robotrl.robot.spec import RobotModel
from robotrl.robot.steering import CommandEnvelope
from robotrl.types import Array, Json, Vec3

FORMAT = 2
Phase = Literal["search", "verdict", "eval"]
_LONG = Field(fail_fast=True)  # an error for every item would take gigabytes
_LOOKED_UP: dict[str, set[str]] = {
    "robot": {"urdf"},
    "task": {"name"},
    "policy": {"name"},
    "limits": set(),
    "search": {"method", "trials", "seed"},
    "simulation": set(),
    "hardware": {"calibration"},
}


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Measurement(Stored):
    """A mean over fresh trials, with its 95 % interval."""

    mean: float
    low: float
    high: float
    trials: int
    safety_stops: int
    success_rate: float | None
    rms_current_a: float | None
    current_ratio: float | None = None  # the highest of any servo's RMS current over its rating, as a mean
    peak_supply_a: float | None = None

    def describe(self, unit: str) -> str:
        text = f"{self.mean:.3g} {unit} ({self.low:.3g} to {self.high:.3g}, {self.trials} trials)"
        if self.success_rate is not None:
            text += f", {self.success_rate:.0%} success"
        return text + (f", {self.safety_stops} stopped" if self.safety_stops else "")


class Origin(Stored):
    """The simulated run that a run on the robot started from."""

    folder: str
    ran_on: str
    simulated: Measurement


class Header(Stored):
    type: Literal["run"] = "run"
    format: int = FORMAT
    name: str
    config: Json
    config_file: str  # where the robot's hardware and limits are read afresh
    config_from_run: str = ""  # the same file from the run's folder, for when the two are moved together
    files_from_run: dict[str, str] = Field(default_factory=dict)  # likewise the calibration and the URDF
    overridden: tuple[str, ...]  # the keys that were set on top of that file
    model: RobotModel
    policy_files: Json | None  # what the policy read, such as its demonstration
    twin_limits: Json  # the limits of any simulator that the searcher uses, with the calibrated ranges
    parameters: Annotated[tuple[Parameter, ...], _LONG]
    unit: str
    ran_on: str
    on_port: bool
    supply_v: float | None  # as measured before the first trial, or as simulated
    notes: tuple[str, ...]
    versions: dict[str, str]
    engines: tuple[EngineName, ...] = ENGINE_NAMES  # those that were installed when it began
    origin: Origin | None = None
    weights: Annotated[int, Field(ge=0, le=10**8)] = 0  # of networks. They are kept beside the journal

    @property
    def searched(self) -> bool:
        return bool(self.parameters or self.weights)

    @property
    def space(self) -> Parameters:
        return Parameters(self.parameters, self.weights)

    def named(self, params: Array) -> tuple[float, ...]:
        """The part of a vector that the journal holds."""
        return tuple(params[: len(self.parameters)].tolist())

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, data: Any) -> Any:
        """Format 1 knew no heat: its gaits were searched for bursts of one trial's greatest length."""
        if data.get("format") == 1 and (task := data["config"]["task"])["name"] in (
            "walk",
            "turn",
            "navigate",
        ):
            return data | {"config": data["config"] | {"task": {"endurance_s": 30.0} | task}}
        return data

    @field_validator("config")
    @classmethod
    def _whole(cls, config: Json) -> Json:
        """Opening a run looks these up without building it."""
        for section, keys in _LOOKED_UP.items():
            if not isinstance(config.get(section), dict) or keys - config[section].keys():
                raise ValueError(f"{section} is incomplete")
        return config


class Proposed(Stored):
    params: Annotated[tuple[float, ...], _LONG]
    noise_std: float = 0.0
    smooth_s: float = 0.0
    explore: float = 0.0
    scenario: Scenario | None = None

    @classmethod
    def of(cls, proposal: Proposal, header: Header) -> "Proposed":
        return cls.model_validate(vars(proposal) | {"params": header.named(proposal.params)})

    def proposal(self, again: Proposal) -> Proposal:
        """Any weights come from the proposal as it has been made `again`."""
        params = np.append(self.params, again.params[len(self.params) :])
        return Proposal(params, self.noise_std, self.smooth_s, self.explore, self.scenario)


class Asked(Stored):
    """A round's proposals, written before the robot moves."""

    type: Literal["proposals"] = "proposals"
    phase: Phase
    round: int
    proposals: Annotated[tuple[Proposed, ...], _LONG]


class Tried(Stored):
    """One rollout, written after the robot has stopped."""

    type: Literal["result"] = "result"
    phase: Phase
    round: int
    slot: int
    attempt: int
    ending: Ending
    score: float | None
    success: bool | None
    limit: str | None
    detail: str
    measures: dict[str, float]
    rms_current_a: float | None  # of the servo that worked hardest
    terminal: bool = False
    seconds: float  # from the start of the trial to its end
    traced: bool  # whether its trajectory is stored

    @property
    def file_name(self) -> str:
        return f"{self.phase}-{self.round:05d}-{self.slot:03d}-{self.attempt}.npz"

    def episode(self, proposal: Proposal, trace: Trace | None = None) -> Episode:
        return Episode(
            proposal,
            self.ending,
            self.score,
            self.success,
            self.limit,
            self.detail,
            self.measures,
            trace,
            self.terminal,
        )


class Estimate(Stored):
    """The searcher's recommendation after a round."""

    type: Literal["estimate"] = "estimate"
    round: int
    trials: int
    params: Annotated[tuple[float, ...], _LONG]


class Round(Stored):
    """Many steps of an online learner, whose trials have no records of their own."""

    type: Literal["round"] = "round"
    round: int
    steps: int  # since the run began
    trials: int  # that ended in this round
    safety_stops: int
    score: float | None  # their mean, exploration and all
    checked: float | None  # the mean of a few trials of what the learner now recommends
    kept: bool  # whether that became the run's policy
    figures: dict[str, float]
    seconds: float  # of experience
    cpu_s: float


class Checkpoint(Stored):
    """The result of a searcher's expensive work."""

    type: Literal["checkpoint"] = "checkpoint"
    name: str
    version: int
    data: Json


class LongRun(Stored):
    """A gait on the nominal simulated robot, for far longer than a trial."""

    seconds: float
    rate: float  # along the starting heading, or of turning, in the task's unit
    kept: float | None  # that, as a share of its score
    detail: str  # why it ended early, if it did


class Corner(Stored):
    """One of a drivable gait's top speeds, on a level floor."""

    command: Vec3
    achieved: Vec3 | None  # the mean of the trials that finished
    current_ratio: float | None  # the highest among them
    trials: int
    safety_stops: int


class Driving(Stored):
    envelope: CommandEnvelope
    corners: tuple[Corner, ...] = ()


class Verdict(Stored):
    type: Literal["verdict"] = "verdict"
    outcome: Literal["gain", "no clear gain", "loss", "measured"]  # the last, where nothing was searched
    baseline: Measurement
    result: Measurement
    gain: float
    gain_low: float
    gain_high: float
    params: tuple[float, ...] | None = None  # of the result, if not the last estimate
    start: tuple[float, ...] | None = None  # of the baseline, if the run's start was too much for the robot
    rejected: str | None = None  # why the run keeps its start, if it does
    long_run: LongRun | None = None  # of what it recommends
    driving: Driving | None = None  # likewise

    @property
    def recommended(self) -> Measurement:
        return self.baseline if self.rejected else self.result


class Evaluation(Stored):
    type: Literal["evaluation"] = "evaluation"
    round: int
    ran_on: str
    changes: dict[str, str]
    unit: str | None = None  # of the task as changed; the first release left it out
    result: Measurement


Record = Header | Asked | Tried | Estimate | Round | Checkpoint | Verdict | Evaluation
RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="type")])
