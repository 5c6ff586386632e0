"""What a new run of a drivable gait works out about its robot, and the check of its envelope at the end."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from robotrl.config.schema import Config
from robotrl.episode import Ending, Episode, Proposal, Scenario
from robotrl.experiment.proving import simulated
from robotrl.learn.driving.calibration import way
from robotrl.learn.driving.objective import achieved, asked, followed
from robotrl.learn.driving.searcher import CALM, LEVEL
from robotrl.policies.base import Policy
from robotrl.policies.drivable.policy import BIPED, Drivable
from robotrl.policies.drivable.start import CAUTION
from robotrl.policies.drivable.stride import GAINS
from robotrl.policies.steerable import Steerable
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.legs import find_legs
from robotrl.robot.sections import SimulationSection, Spreads
from robotrl.robot.servo import Servo
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.rollout.executors import Job, run_jobs
from robotrl.rollout.loop import Rollout
from robotrl.safety.heat import MARGIN, allowed_ratio, endurance_s
from robotrl.safety.limits import Limits
from robotrl.store.records import Corner, Driving
from robotrl.tasks.base import Task
from robotrl.types import GRAVITY_M_S2, Array, Json, clip, vec3
from robotrl_sim.scene.sensors import full_layout

_SLOWNESS = (1.0, 1.4, 2.0, 3.0)
_SAVED = 0.85  # of a first guess's current, that a search for the least comes to
_ROOM = 0.8  # of the ratio allowed: a randomised robot draws more than the nominal one
_WEAK_S = 330.0  # that a gait on weak servos lasts: five minutes, and a little
_SWEEP_RAD, _CLEARANCES = 0.02, 16
_SAG_RAD = 0.09  # by which a joint that is shoved may pass its goal
_STOP, _OFF = 0.25, 0.2
_SEED = 11


def with_surroundings(config: Config, model: RobotModel, policy: Policy) -> Config:
    """Bumps and pushes in proportion to the robot, and an IMU's errors, for each spread that the config leaves out."""
    given = config.simulation.randomise
    if given or "randomise" not in config.simulation.model_fields_set:
        share = policy.sturdiness if isinstance(policy, Drivable) else BIPED if len(model.feet) == 2 else 1.0
        usual = Spreads(
            backlash=0.5,
            imu_noise=0.5,
            gyro_bias_rad_s=0.02,
            imu_tilt_rad=0.02,
            centre_m=round(min(model.reach_m / 18, 0.01), 4),
            roughness_m=round(share * min(model.reach_m / 9, 0.05), 4),
            slope_deg=10 * share,
            push_m_s=round(share * 0.376 * (GRAVITY_M_S2 * model.reach_m) ** 0.5, 2),
        )
        config = config.updated(
            "simulation",
            randomise=usual.model_copy(update=given.model_dump(exclude_unset=True) if given else {}),
        )
    # The search lays sills of its own, so the scene must be ready for terrain.
    return config.updated("simulation", terrain=config.simulation.terrain or LEVEL)


def clearances(model: RobotModel, limits: Limits) -> Json:
    """How far each leg's joints can turn from the working pose before its links meet the trunk, or one another."""
    from robotrl_sim.self_contact import SelfContact  # MuJoCo is slow to import

    contact, legs = SelfContact(model), find_legs(model.body)
    # Where one leg meets another depends on how both move, which the search sees for itself.
    pairs = itertools.permutations((leg.links for leg in legs), 2)
    apart = {pair for one, other in pairs for pair in itertools.product(one, other)}

    def clear(pose: Array, joint: int) -> list[float]:
        ends = [float(limits.low_rad[joint]), float(limits.high_rad[joint])]
        for side, sign in enumerate((-1, 1)):
            turned = pose.copy()
            while sign * (ends[side] - turned[joint]) > 0 and abs(turned[joint] - pose[joint]) < math.pi / 2:
                turned[joint] += sign * _SWEEP_RAD
                if contact.deepest_but(turned, apart) > limits.overlap_m:
                    ends[side] = pose[joint] + sign * max(abs(turned[joint] - pose[joint]) - _SAG_RAD, 0.0)
        return [round(float(end), 3) for end in ends]

    ranges, firsts = [clear(model.home, joint) for joint in range(len(model.joints))], []
    for leg in legs:
        # Most contact is of a thigh with the trunk, so the first joint's range depends on the second's angle.
        first, second = [model.driven.index(name) for name in leg.names if name in model.driven][:2]
        poses = np.tile(model.home, (_CLEARANCES, 1))
        poses[:, second] = np.linspace(ranges[second][0], ranges[second][1], _CLEARANCES)
        firsts.append([clear(pose, first) for pose in poses])
    return {"ranges_rad": ranges, "first_joints_rad": firsts}


def paced(
    config: Config, task: Task, made: Callable[[Json], Drivable], limits: Limits, notes: list[str]
) -> tuple[Json, Json]:
    """Options to add to the task's and to the policy's: the quickest first guess that the servos can keep up."""
    model = task.spec.model
    settings = config.simulation.model_copy(
        update={"engine": "mujoco", "randomise": None, "terrain": None, "pushes": None}
    )
    choices = _choices(made({}))
    gaits = {key: made({"slowness": key[0], "stance": key[1]}) for key in {each[:2] for each in choices}}
    rows = [_bold(gaits[each[:2]], each.crouch * model.reach_m) for each in choices]
    usual = gaits[choices[0][:2]]
    with simulated(replace(task.spec, layout=full_layout(model)), settings, limits, task, usual) as rollout:
        tried = _at_corners(rollout, usual, rows, 1, task.options.duration_s / 2.5)
    ratios = [float(np.mean([_ratio(episode) for episode in own])) for own in tried]
    endurance, of_task = task.options.endurance_s, {}
    allowed, least = allowed_ratio(model, limits.stop_c, endurance), min(ratios)
    brisk = min(
        ratio for ratio, each in zip(ratios, choices, strict=True) if each.brisk or each == choices[0]
    )
    if endurance is None and _ROOM * allowed < brisk < np.inf:
        lasts_s = endurance_s(model, limits.stop_c, _SAVED * least / MARGIN)
        endurance = min(_WEAK_S, float(f"{max(lasts_s, 10):.2g}"))
        allowed, of_task = allowed_ratio(model, limits.stop_c, endurance), {"endurance_s": endurance}
        notes.append(
            f"a gentle gait draws {brisk:.2f} times a servo's continuous current, so the search is for one that lasts "
            f"{endurance:g} s from cold (task.endurance_s). "
            + (
                _stronger(model, limits, brisk)
                if endurance < _WEAK_S
                else "Stronger servos or less weight would last longer"
            )
        )
    best = next(n for n, ratio in enumerate(ratios) if ratio <= max(_ROOM * allowed, least))
    named = usual.parameters.named(rows[best])
    start = {name: named[name] for name in ("trot_crouch_m", "crawl_crouch_m") if choices[best].crouch}
    for episode in tried[best] * (len(usual.strides.arms) > 2):  # a biped's first guess only shuffles
        # Feet that skid or roll do not carry the body as far as they go.
        if abs((kept := followed(episode, usual.envelope(rows[best]))) - 1) > _OFF and kept > _OFF:
            gain = GAINS[way(asked(episode))]
            start[gain] = named[gain] / min(max(kept, 0.4), 2.0)
    start = {name: round(value, 4) for name, value in start.items()} | usual.options.start
    return of_task, {"slowness": choices[best].slowness, "stance": choices[best].stance, "start": start}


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


def _stronger(model: RobotModel, limits: Limits, ratio: float) -> str:
    """The catalogue's servos that would bear a gait which draws this much of these servos' rating."""

    def rated_nm(servo: Servo) -> float:
        return servo.stall_torque_nm * servo.continuous_current_a / servo.stall_current_a

    needed_nm = ratio * min(rated_nm(joint.servo) for joint in model.joints)
    needed_nm /= _ROOM * allowed_ratio(model, limits.stop_c, _WEAK_S)
    enough = [
        servo.name for servo in sorted(CATALOGUE.values(), key=rated_nm) if rated_nm(servo) >= needed_nm
    ]
    return (
        f"These servos would last five minutes or more: {', '.join(enough)}" if enough else "Make it lighter"
    )


def _at_corners(
    rollout: Rollout, gait: Steerable, rows: Sequence[Array], robots: int, seconds: float
) -> list[list[Episode]]:
    """For each row of parameters: forward, backward, left and anticlockwise on a level floor, robot by robot."""
    jobs = [
        Job(
            Proposal(params, scenario=Scenario(0, vec3(corner), seconds, LEVEL, CALM)), (_SEED, number, robot)
        )
        for params in rows
        for number, corner in enumerate(gait.envelope(params).ways())
        for robot in range(robots)
    ]
    episodes = list(run_jobs(rollout, jobs))
    size = len(episodes) // len(rows)
    return [episodes[n : n + size] for n in range(0, len(episodes), size)]


def checked_envelope(
    spec: RobotSpec,
    settings: SimulationSection,
    limits: Limits,
    task: Task,
    gait: Steerable,
    robots: int,
    params: Array,
) -> Driving:
    """Each top speed on fresh robots, in the verdict's engine."""
    with simulated(spec, settings, limits, task, gait) as rollout:
        (episodes,) = _at_corners(rollout, gait, [params], robots, min(task.options.duration_s, 4.4))
    corners = []
    for first in range(0, len(episodes), robots):
        own = episodes[first : first + robots]
        done: list[Any] = [episode for episode in own if episode.ending is Ending.FINISHED]
        assert own[0].proposal.scenario and own[0].proposal.scenario.command
        corners.append(
            Corner(
                command=own[0].proposal.scenario.command,
                achieved=vec3(np.mean([achieved(episode) for episode in done], axis=0)) if done else None,
                current_ratio=max(
                    (episode.measures["stride_current_ratio"] for episode in done), default=None
                ),
                trials=robots,
                safety_stops=robots - len(done),
            )
        )
    return Driving(envelope=gait.envelope(params), corners=tuple(corners))
