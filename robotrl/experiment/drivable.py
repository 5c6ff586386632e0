"""What a new run of a drivable gait works out about its robot, and the check of its envelope at the end."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robotrl.config.schema import Config
from robotrl.episode import Ending, Episode, Proposal, Scenario
from robotrl.experiment.proving import simulated
from robotrl.learn.driving.calibration import CALM, LEVEL
from robotrl.learn.driving.objective import achieved
from robotrl.learn.driving.searcher import SLOPE_DEG
from robotrl.policies.base import Policy
from robotrl.policies.drivable.policy import BIPED, Drivable
from robotrl.policies.steerable import Steerable
from robotrl.robot.legs import find_legs
from robotrl.robot.sections import SimulationSection, Spreads
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.rollout.executors import Job, run_jobs
from robotrl.rollout.loop import Rollout
from robotrl.safety.limits import Limits
from robotrl.store.records import Corner, Driving
from robotrl.tasks.base import Task
from robotrl.types import GRAVITY_M_S2, Array, Json, vec3

_SWEEP_RAD, _CLEARANCES = 0.02, 16
_SAG_RAD = 0.09  # by which a joint that is shoved may pass its goal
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
            slope_deg=SLOPE_DEG * share,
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


def at_corners(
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
        (episodes,) = at_corners(rollout, gait, [params], robots, min(task.options.duration_s, 4.4))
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
