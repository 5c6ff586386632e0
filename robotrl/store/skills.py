"""A folder of skills, with the symbols and plans that were made of them. docs/formats.md describes it."""

import itertools
from collections.abc import Collection
from pathlib import Path
from statistics import fmean
from typing import Annotated, Self, TypeVar

from pydantic import BaseModel, Field, model_validator

from robotrl.errors import InputError
from robotrl.files import read_stored, write_whole
from robotrl.policies.skills.format import FILE, SkillSet, read_skills
from robotrl.robot.spec import RobotModel
from robotrl.store.records import Stored
from robotrl.types import Json

FORMAT = 1
_MAX_BYTES = 50_000_000
_Chance = Annotated[float, Field(ge=0, le=1)]
_Kind = TypeVar("_Kind", bound=BaseModel)


class Cut(Stored):
    start_s: float
    end_s: float
    frame: str | None
    variables: tuple[str, ...]
    skill: str | None  # None: too few demonstrations have its like


class Shown(Stored):
    name: str
    times_s: tuple[float, ...]  # of the curves, which are for the report
    curves: dict[str, tuple[float, ...]]
    segments: tuple[Cut, ...]

    @property
    def cuts_s(self) -> list[float]:
        return [each.start_s for each in self.segments[1:]]


class Origin(Stored):
    """Where the skills are used, and what they came from."""

    format: int = FORMAT
    config_file: str
    config_from_run: str
    overrides: Json
    config: Json  # for when the file is gone
    model: RobotModel
    demonstrations: tuple[Shown, ...] = ()
    notes: tuple[str, ...] = ()


class Execution(Stored):
    trial: int
    skill: str
    before: tuple[float, ...]
    after: tuple[float, ...] | None  # None: a limit stopped the trial
    could_begin: tuple[str, ...]  # the skills whose initiation sets held before it
    succeeded: bool  # whether its termination condition held after it
    reward: float
    seconds: float
    outdated: bool = False  # its skill has been practised since


class Executions(Stored):
    format: int = FORMAT
    ran_on: str
    variables: tuple[str, ...]
    executions: tuple[Execution, ...]

    @property
    def current(self) -> list[Execution]:
        return [each for each in self.executions if not each.outdated]


class Symbol(Stored):
    """A density over one factor of the state: a Gaussian kernel on each sample."""

    name: str
    factor: str
    variables: tuple[str, ...]
    samples: Annotated[tuple[tuple[float, ...], ...], Field(min_length=1)]


class Effect(Stored):
    chance: _Chance
    adds: tuple[str, ...]  # each replaces the symbol that held of its factor
    reward: float
    seconds: float


class Operator(Stored):
    """What is left of its effects' chances is a safety stop."""

    name: str
    skill: str
    needs: tuple[str, ...]
    effects: tuple[Effect, ...]
    executions: float  # that it rests on


class Domain(Stored):
    format: int = FORMAT
    symbols: tuple[Symbol, ...]
    start: tuple[str, ...]
    operators: tuple[Operator, ...]

    @model_validator(mode="after")
    def _joined_up(self) -> Self:
        used = {
            name
            for each in self.operators
            for part in (each.needs, *(e.adds for e in each.effects))
            for name in part
        }
        factors = {each.name: each.factor for each in self.symbols}
        if (used | set(self.start)) - factors.keys() or set(map(factors.get, self.start)) != set(
            factors.values()
        ):
            raise ValueError("a symbol is missing")
        if any(len(sample) != len(each.variables) for each in self.symbols for sample in each.samples):
            raise ValueError("a sample does not fit its symbol")
        return self


class Attempt(Stored):
    success: bool
    skills: tuple[str, ...]
    replans: int
    reward: float
    detail: str  # why it failed


class Planned(Stored):
    format: int = FORMAT
    goal: str
    plan: tuple[str, ...]
    success_chance: _Chance  # with planning again where a skill goes astray
    straight_chance: _Chance  # that the plan works as it stands
    expected_reward: float
    ran_on: str | None = None
    attempts: tuple[Attempt, ...] = ()

    def describe(self, unit: str) -> str:
        return (
            f"Plan: {', '.join(self.plan) or 'nothing, as the goal holds at the start'}\n"
            f"Chance of success {self.success_chance:.0%} ({self.straight_chance:.0%} without planning again), "
            f"expected reward {self.expected_reward:.3g} {unit}"
        )

    def outcome(self) -> str:
        count, reward = len(self.attempts), fmean(each.reward for each in self.attempts)
        return (
            f"Reached in {sum(each.success for each in self.attempts)} of {count} on {self.ran_on}, "
            f"with {sum(each.replans for each in self.attempts)} new plans; mean reward {reward:.3g}"
        )


class SkillFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def exists(self) -> bool:
        return (self.path / "origin.json").is_file()

    def origin(self) -> Origin:
        return self._read("origin.json", Origin, "no skills; give a folder that `robotrl skills` wrote")

    def skills(self) -> SkillSet:
        return read_skills(self.path / FILE)

    def has_symbols(self) -> bool:
        return (self.path / "symbols.json").is_file()

    def domain(self) -> Domain:
        return self._read("symbols.json", Domain, "no symbols; learn them with `robotrl symbols`")

    def executions(self) -> Executions | None:
        found = (self.path / "executions.json").exists()
        return self._read("executions.json", Executions, "") if found else None

    def plans(self) -> list[Planned]:
        numbered = [path for path in self.path.glob("plans/*.json") if path.stem.isdecimal()]
        return [
            self._read(f"plans/{p.name}", Planned, "") for p in sorted(numbered, key=lambda p: int(p.stem))
        ]

    def save(self, name: str, record: BaseModel) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        write_whole(self.path / name, record.model_dump_json().encode() + b"\n")

    def outdate(self, skills: Collection[str]) -> None:
        """These skills are about to change, and the symbols with them."""
        for name in ("symbols.json", "domain.ppddl", "domain.pddl"):
            (self.path / name).unlink(missing_ok=True)
        if log := self.executions():
            marked = (
                e.model_copy(update={"outdated": e.outdated or e.skill in skills}) for e in log.executions
            )
            self.save("executions.json", log.model_copy(update={"executions": tuple(marked)}))

    def add_plan(self, planned: Planned) -> None:
        (self.path / "plans").mkdir(exist_ok=True)
        names = (f"plans/{number}.json" for number in itertools.count(1))
        self.save(next(name for name in names if not (self.path / name).exists()), planned)

    def _read(self, name: str, kind: type[_Kind], lack: str) -> _Kind:
        if not (path := self.path / name).is_file():
            raise InputError(f"{self.path} holds {lack}")
        return read_stored(path, _MAX_BYTES, kind, FORMAT)
