"""Choose a starting gait that this robot can keep up, by trying slower and slower ones in simulation."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from robotrl.config.schema import Config
from robotrl.episode import Episode, Proposal
from robotrl.errors import InputError
from robotrl.experiment.proving import simulated
from robotrl.policies.base import Controller, Controllers, Policy
from robotrl.robot.spec import RobotSpec
from robotrl.rollout.loop import drive
from robotrl.safety.heat import MARGIN, allowed_ratio, endurance_s
from robotrl.safety.limits import Limits
from robotrl.tasks.base import TaskOptions, Unscored
from robotrl.tasks.gait import GaitTask
from robotrl.types import Json
from robotrl_sim.scene.sensors import full_layout

_SLOWNESS = (1.0, 1.3, 1.7, 2.2, 2.8)
_ROOM = 0.88  # of the ratio allowed: a randomised robot draws more than the nominal one, and the search needs room
_MOST_STRAIN = 0.6
_TRIAL_S = 4.0


def pace(
    config: Config,
    task: GaitTask,
    policy: Policy,
    slowed: Callable[[float], Policy],
    limits: Limits,
    notes: list[str],
) -> tuple[Json, Json]:
    """Options to add to the task's and to the policy's."""
    if policy.needs:
        return {}, {}
    gaits: dict[float | None, Policy] = {None: policy}
    if getattr(policy.options, "slowness", 1.0) is None:
        gaits = {slowness: gait for slowness in _SLOWNESS if (gait := _if_it_fits(slowed, slowness))}
    model = task.spec.model
    *episodes, standing = _tried(config, task.spec, [*gaits.values()], limits)
    ratios = {
        each: e.measures.get("current_ratio", math.inf) for each, e in zip(gaits, episodes, strict=True)
    }
    calm = [
        each for each, e in zip(gaits, episodes, strict=True) if e.measures.get("strain", 1) < _MOST_STRAIN
    ]
    sound = {each: ratios[each] for each in calm or gaits}
    endurance, changes = task.options.endurance_s, {}
    allowed, least = allowed_ratio(model, limits.stop_c, endurance), min(sound.values())
    if endurance is None and calm and least > allowed and not (policy.options.start or policy.options.bounds):
        stands = standing.measures.get("current_ratio", math.inf)
        what, ratio = (
            ("even standing", stands) if stands > allowed else ("even the gentlest starting gait", least)
        )
        # The rating is a little short of what would overheat a servo in the end.
        endurance = float(
            f"{max(endurance_s(model, limits.stop_c, max(least / _ROOM / MARGIN, 1.25)), 10):.2g}"
        )
        allowed, changes = allowed_ratio(model, limits.stop_c, endurance), {"endurance_s": endurance}
        notes.append(
            f"{what} draws {ratio:.2f} times a servo's continuous current, so the search is for a gait that lasts "
            f"{endurance:g} s from cold (task.endurance_s). Stronger servos or less weight would last longer"
        )
    slowness = next((each for each, ratio in sound.items() if ratio <= max(_ROOM * allowed, least)))
    return changes, {} if slowness is None else {"slowness": slowness}


def _if_it_fits(slowed: Callable[[float], Policy], slowness: float) -> Policy | None:
    """The user's own start, or a short trial, may rule a slower gait out."""
    try:
        return slowed(slowness)
    except InputError:
        return None


def _tried(config: Config, spec: RobotSpec, gaits: list[Policy], limits: Limits) -> list[Episode]:
    """Each gait's start and then standing still, on the nominal robot, as one batch."""
    spec, home = replace(spec, layout=full_layout(spec.model)), spec.model.home
    task = Unscored(spec, TaskOptions(duration_s=_TRIAL_S))
    task.steady_after_s = GaitTask.steady_after_s
    controllers = [gait.controller(gait.parameters.start) for gait in gaits] + [
        Controller(home, lambda *_: home)
    ]
    settings = config.simulation.model_copy(update={"engine": "mujoco", "randomise": None})
    with simulated(spec, settings, limits.in_simulation(spec), task, gaits[0]) as rollout:
        environment = rollout.environment(len(controllers))
        drive(
            environment,
            Controllers.of(controllers, spec.period_s),
            np.random.default_rng(0).spawn(len(controllers)),
        )
        return [environment.episode(row, Proposal(np.zeros(0))) for row in range(len(controllers))]
