"""The file that holds skills of every kind. docs/formats.md describes it.

A skill is an option: a policy, where it may begin, and where it should end. A gait has neither condition: it may begin
anywhere, and goes on until another is chosen.
"""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, ValidationError, model_validator

from robotrl.errors import InputError
from robotrl.files import parse_json, read_limited
from robotrl.options import Options
from robotrl.types import Array, Json, Vec3

FORMAT = 1
POLICY_FORMAT = 1  # of a run's policy.json, which is a skill too
FILE = "skills.json"
MAX_BYTES = 20_000_000
MAX_SKILLS = 200


class Region(Options):
    """An ellipsoid in some of an abstraction's variables."""

    variables: Annotated[tuple[str, ...], Field(min_length=1)]
    centre: tuple[float, ...]
    radius: tuple[PositiveFloat, ...]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not len(self.variables) == len(self.centre) == len(self.radius):
            raise ValueError("give a centre and a radius for each variable")
        return self

    def distance(self, values: Array) -> Array:
        """From its centre: 1 at its edge."""
        return np.asarray(np.linalg.norm((values - self.centre) / self.radius, axis=-1))


class Abstraction(Options):
    """The few variables that matter to a skill."""

    frame: str | None = None  # the object in whose frame they are. None: the robot's base
    variables: tuple[str, ...] = ()


class StoredPolicy(Options):
    policy: Json  # as a config's section
    files: Json | None = None
    params: Annotated[dict[str, float], Field(fail_fast=True)]


class Skill(Options):
    policy: str  # a key of the set's `policies`
    command: Vec3 | None = None  # what it tells a drivable gait
    abstraction: Abstraction = Abstraction()
    initiation: Region | None = None
    termination: Region | None = None
    lead_in: tuple[str, ...] = ()  # the skills that brought a demonstration to its start

    @property
    def variables(self) -> set[str]:
        regions = filter(None, (self.initiation, self.termination))
        return {*self.abstraction.variables, *(name for region in regions for name in region.variables)}


class SkillSet(Options):
    format: int = FORMAT
    joints: tuple[str, ...]
    policies: Annotated[dict[str, StoredPolicy], Field(max_length=MAX_SKILLS)]
    skills: Annotated[dict[str, Skill], Field(min_length=1, max_length=MAX_SKILLS)]

    @model_validator(mode="before")
    @classmethod
    def _from_a_policy(cls, data: Any) -> Any:
        """A run's policy.json is a set of one skill."""
        if not isinstance(data, dict) or "params" not in data:
            return data
        policy = {key: data.get(key) for key in StoredPolicy.model_fields}
        return {"joints": data.get("joints"), "policies": {"": policy}, "skills": {"": {"policy": ""}}}

    @model_validator(mode="after")
    def _joined_up(self) -> Self:
        for name, skill in self.skills.items():
            if skill.policy not in self.policies or set(skill.lead_in) - self.skills.keys():
                raise ValueError(f"{name} names a policy or a skill that is not there")
        return self

    def named(self, name: str) -> "SkillSet":
        """As one of several sets. A lone skill takes the name, and each of several takes it as a prefix."""
        names = {own: f"{name}.{own}" if len(self.skills) > 1 else name for own in self.skills}
        keys = {own: f"{name}.{own}" if len(self.policies) > 1 else name for own in self.policies}
        skills = {
            names[own]: skill.model_copy(
                update={"policy": keys[skill.policy], "lead_in": tuple(map(names.get, skill.lead_in))}
            )
            for own, skill in self.skills.items()
        }
        policies = {keys[own]: policy for own, policy in self.policies.items()}
        return self.model_copy(update={"policies": policies, "skills": skills})

    def __or__(self, other: "SkillSet") -> "SkillSet":
        if twice := sorted(self.skills.keys() & other.skills | self.policies.keys() & other.policies):
            raise InputError(f"two skills are named {twice[0]}; rename one")
        if len(self.skills) + len(other.skills) > MAX_SKILLS:
            raise InputError(f"there are over {MAX_SKILLS} skills; name fewer")
        return self.model_copy(
            update={"policies": self.policies | other.policies, "skills": self.skills | other.skills}
        )


def skill_file(path: str | Path) -> Path:
    """A folder stands for its skills, or else for its policy."""
    if not (path := Path(path)).is_dir():
        return path
    return path / FILE if (path / FILE).exists() else path / "policy.json"


def read_skills(path: Path, key: str = "") -> SkillSet:
    try:
        data = parse_json(read_limited(path, MAX_BYTES).decode("utf-8-sig"))
        if data["format"] > (POLICY_FORMAT if "params" in data else FORMAT):
            raise InputError(f"{path} has format {data['format']}; upgrade robotrl")
        return SkillSet.model_validate(data)
    except InputError as error:
        raise InputError(error.message, key) from None
    except ValidationError as errors:
        first = errors.errors()[0]
        problem = f" ({'.'.join(map(str, first['loc']))[:100]}: {first['msg']})"
    except (ValueError, KeyError, TypeError):
        problem = ""
    raise InputError(
        f"{path} is no policy or skills that robotrl wrote{problem}; name a run's folder, or a policy.json or {FILE}",
        key,
    )
