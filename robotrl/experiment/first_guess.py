"""Choose a drivable gait's first guess, and its endurance, by trying the robot in simulation."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robotrl.config.schema import Config
from robotrl.episode import Ending, Episode
from robotrl.experiment.drivable import at_corners
from robotrl.experiment.proving import simulated
from robotrl.learn.driving.calibration import way
from robotrl.learn.driving.objective import asked, followed
from robotrl.policies.drivable.policy import Drivable
from robotrl.policies.drivable.start import CAUTION
from robotrl.policies.drivable.stride import GAINS
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.servo import Servo
from robotrl.robot.spec import RobotModel
from robotrl.safety.heat import MARGIN, allowed_ratio, endurance_s
from robotrl.safety.limits import Limits
from robotrl.tasks.base import Task
from robotrl.types import Array, Json, clip
from robotrl_sim.scene.sensors import full_layout

_SLOWNESS = (1.0, 1.4, 2.0, 3.0)
_SAVED = 0.85  # of a first guess's current, that a search for the least comes to
_ROOM = 0.85  # of the ratio allowed: a randomised robot draws more than the nominal one
_WEAK_S = 330.0  # that a gait on weak servos lasts: five minutes, and a little
_STOP, _OFF = 0.25, 0.2


def paced(
    config: Config, task: Task, made: Callable[[Json], Drivable], limits: Limits, notes: list[str]
) -> tuple[Json, Json]:
    """Options to add to the task's and to the policy's: the quickest first guess that the servos can keep up."""
    model = task.spec.model
    settings = config.simulation.model_copy(
        update={"engine": "mujoco", "randomise": None, "terrain": None, "pushes": None}
    )
    usual, endurance, of_task = made({}), task.options.endurance_s, {}
    choices, allowed = _choices(usual), allowed_ratio(model, limits.stop_c, endurance)
    rows, tried, ratios = list[Array](), list[list[Episode]](), list[float]()
    with simulated(replace(task.spec, layout=full_layout(model)), settings, limits, task, usual) as rollout:
        for (slowness, stance), alike in itertools.groupby(choices, lambda each: each[:2]):
            gait = made({"slowness": slowness, "stance": stance})
            rows += [_bold(gait, each.crouch * model.reach_m) for each in alike]
            tried += at_corners(rollout, usual, rows[len(tried) :], 1, min(task.options.duration_s, 4.0))
            ratios = [float(np.mean([_ratio(episode) for episode in own])) for own in tried]
            if (least := min(ratios)) <= _ROOM * allowed:
                break
    brisk = min(
        ratio for ratio, each in zip(ratios, choices, strict=False) if each.brisk or each == choices[0]
    )
    if endurance is None and _ROOM * allowed < brisk < np.inf:
        lasts_s = endurance_s(model, limits.stop_c, _SAVED * least / MARGIN)
        endurance = min(_WEAK_S, float(f"{max(lasts_s, 10):.2g}"))
        allowed, of_task = allowed_ratio(model, limits.stop_c, endurance), {"endurance_s": endurance}
        notes.append(
            f"a gentle gait draws {brisk:.2f} times a servo's continuous current, so the search is for one that lasts "
            f"{endurance:g} s from cold (task.endurance_s). "
            + _stronger(model, limits, brisk, _WEAK_S if endurance < _WEAK_S else None)
        )
    best = next(n for n, ratio in enumerate(ratios) if ratio <= max(_ROOM * allowed, least))
    named = usual.parameters.named(rows[best])
    start = {name: named[name] for name in ("trot_crouch_m", "crawl_crouch_m") if choices[best].crouch}
    for episode in tried[best] * (len(usual.strides.arms) > 2):  # a biped's first guess only shuffles
        # Feet that skid or roll do not carry the body as far as they go.
        if abs((kept := followed(episode, usual.envelope(rows[best]))) - 1) > _OFF and kept > _OFF:
            gain = GAINS[way(asked(episode))]
            start[gain] = named[gain] / min(max(kept, 0.4), 2.0)
    chosen = {"slowness": choices[best].slowness, "stance": choices[best].stance}
    start = {
        own.name: min(max(round(start[own.name], 4), own.low), own.high)
        for own in made(chosen).parameters
        if own.name in start
    }
    return of_task, chosen | {"start": start | usual.options.start}


class _Choice(NamedTuple):
    slowness: float
    stance: str
    crouch: float  # of a leg's length, on top of the first guess: straighter legs bear more

    @property
    def brisk(self) -> bool:
        """A crawl at a third of the pace is no gait to drive."""
        return self.slowness <= 2


def _choices(gait: Drivable) -> list[_Choice]:
    """First guesses, the most welcome first."""
    given, biped = gait.options, len(gait.strides.arms) == 2
    slownesses = [given.slowness] if given.slowness else _SLOWNESS[: 1 if biped else None]
    postures = [("wide", crouch) for crouch in (0.0, -0.1, -0.2)[: 1 if biped else None]]
    postures += [("tall", crouch) for crouch in (0.03, 0.0, -0.04)] * gait.strides.upright
    postures = [each for each in postures if given.stance in (None, each[0])] or postures
    choices = [_Choice(slowness, *each) for slowness in slownesses for each in postures]
    return sorted(choices, key=lambda each: (not each.brisk, each.stance == "tall"))


def _bold(gait: Drivable, crouch_m: float) -> Array:
    """As the search will begin."""
    params, names = gait.parameters.start.copy(), gait.parameters.names
    params[:4] /= CAUTION
    params[[names.index("trot_crouch_m"), names.index("crawl_crouch_m")]] += crouch_m
    params[names.index("stuck_m")] = np.inf
    return clip(params, gait.parameters.low, gait.parameters.high)


def _ratio(episode: Episode) -> float:
    """A gait that is stopped is held to draw more, so that one which keeps its footing is preferred."""
    if episode.ending is Ending.FINISHED:
        return episode.measures["stride_current_ratio"]
    return episode.measures.get("current_ratio", math.inf) + _STOP


def _stronger(model: RobotModel, limits: Limits, ratio: float, lasting_s: float | None) -> str:
    """The catalogue's servos that would bear a gait which draws this much of these servos' rating."""

    def rated_nm(servo: Servo) -> float:
        return servo.stall_torque_nm * servo.continuous_current_a / servo.stall_current_a

    needed_nm = ratio * min(rated_nm(joint.servo) for joint in model.joints)
    needed_nm /= _ROOM * allowed_ratio(model, limits.stop_c, lasting_s)
    enough = [
        servo.name for servo in sorted(CATALOGUE.values(), key=rated_nm) if rated_nm(servo) >= needed_nm
    ]
    lasting = "last five minutes or more" if lasting_s else "need no rest"
    return f"These servos would {lasting}: {', '.join(enough)}" if enough else "Make it lighter"
