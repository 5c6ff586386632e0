"""One skill as a policy that any searcher can improve. The skills that lead to its start are played first."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from robotrl.errors import InputError, suggest
from robotrl.policies.base import Controller, Policy, PolicyOptions
from robotrl.policies.parameters import Parameter
from robotrl.policies.skills.format import SkillSet, read_skills, skill_file
from robotrl.policies.skills.movement import Movement
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array, Json

_KEY = "policy.skills"


class PracticeOptions(PolicyOptions):
    skills: str
    skill: str


class Practice(Policy):
    Options = PracticeOptions
    side_by_side = True

    def __init__(self, spec: RobotSpec, options: Any, stored: Json) -> None:
        try:
            self._chain = [Movement(spec, Movement.Options(**each)) for each in stored["chain"]]
        except ValidationError as error:
            raise InputError(f"a movement is damaged: {error.errors()[0]['msg']}", _KEY) from None
        self.needs = frozenset().union(*(each.needs for each in self._chain))
        super().__init__(spec, options)

    @classmethod
    def read_files(cls, spec: RobotSpec, options: Any) -> Json:
        known = read_skills(skill_file(options.skills), _KEY)
        if list(known.joints) != spec.model.names:
            raise InputError(
                f"these were learnt on another robot, whose joints are {', '.join(known.joints)}", _KEY
            )
        return {"chain": movements(known, options.skill)}

    def declare(self) -> Iterator[Parameter]:
        return iter(self._chain[-1].parameters)

    def controller(self, params: Array) -> Controller:
        strokes = [each.controller(each.parameters.start) for each in self._chain[:-1]]
        strokes.append(self._chain[-1].controller(params))
        began_s = 0.0

        def act(time_s: float, state: State) -> Array:
            nonlocal began_s
            if strokes[1:] and time_s - began_s >= strokes[0].lasts_s():
                began_s = time_s
                del strokes[0]
            return strokes[0].act(time_s - began_s, state)

        return Controller(self.spec.model.home, act)


def movements(known: SkillSet, name: str) -> list[Json]:
    """The options of a skill's lead-in and then its own, each starting at its stored parameters."""
    if name not in known.skills:
        raise InputError(f"there is no skill {name}; {suggest(name, known.skills)}", "policy.skill")
    stored = [known.policies[known.skills[each].policy] for each in (*known.skills[name].lead_in, name)]
    if any(each.policy.get("name") != "movement" for each in stored):
        raise InputError(
            f"{name} came from a run, not a demonstration; improve it with `train`", "policy.skill"
        )
    return [{k: v for k, v in each.policy.items() if k != "name"} | {"start": each.params} for each in stored]
