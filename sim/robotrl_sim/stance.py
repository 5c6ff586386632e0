"""Choose how a legged robot stands and how it lies down, from its legs alone."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.body import Body
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.legs import Leg, find_legs, limb_chains, tip
from robotrl.robot.sections import by_pattern
from robotrl.robot.spec import Joint, RobotModel
from robotrl.types import GRAVITY_M_S2, Array

_CLEARANCE_RAD = 0.08  # between a chosen pose and the end of a joint's range
_EXTENSIONS = (0.8, 0.85, 0.9, 0.93, 0.96)  # standing heights to try, as shares of the leg's length
_EASY_LOAD = 0.25  # of stall torque on all feet; walking on half of them doubles it
_MOST_LOAD = 0.5
_STEP_HEIGHT = 0.1  # of the leg's length: a stance must leave room to lift a foot so far
_LEVEL = 0.04  # of the leg's length between the feet's heights, and in radians for a sole
_NUDGE = 1e-5


class CannotStand(InputError):
    """The limbs have no pose that carries the body, however strong the servos are."""


def as_drawn(name: str, body: Body, joints: Sequence[Joint]) -> RobotModel:
    """A model that works and rests at the angles nearest to its joints' own."""
    angles = [float(np.clip(joint.home_rad, *joint.range_rad or (None, None))) for joint in joints]
    chains = limb_chains(body)
    spans = [np.diff([*(body.hinges[i].pivot for i in c), tip(body.links[c[-1]])], axis=0) for c in chains]
    reach = max(float(np.linalg.norm(span, axis=1).sum()) for span in spans)
    posed = tuple(replace(j, home_rad=a, rest_rad=a) for j, a in zip(joints, angles, strict=True))
    return RobotModel(name, body, posed, tuple(chain[-1] for chain in chains), max(reach, 0.02))


def given_home(model: RobotModel, home: Mapping[str, float]) -> RobotModel:
    """The model at work in `robot.home`. A joint that rested where it worked still does."""
    angles, joints = by_pattern(home, model.names, "home"), []
    for joint in model.joints:
        at, (low, high) = angles.get(joint.name, joint.home_rad), joint.range_rad or (-math.tau, math.tau)
        if not low <= at <= high and joint.name in angles:
            raise InputError(
                f"{joint.name} turns from {low:.3g} to {high:.3g} rad, and not to {at:g}", "robot.home"
            )
        joints.append(
            replace(joint, home_rad=at, rest_rad=at if joint.rest_rad == joint.home_rad else joint.rest_rad)
        )
    return replace(model, joints=tuple(joints))


def stand_up(
    model: RobotModel,
    notes: list[str],
    given: Mapping[str, float] | None = None,
    posed: bool = False,
    careful: bool = False,
) -> RobotModel:
    """The model on its legs, adding to `notes` what was assumed.

    `given` is `robot.home`. If `posed`, the model's home is its makers', and is kept if the robot stands so.
    If `careful`, it lies down only as far as its links stay apart.
    """
    given_home(model, given or {})
    stances = _Stances(model, by_pattern(given or {}, model.names, "home"))
    legs, home = stances.legs, stances.choose(posed, notes)
    load, weakest = stances.load(home)
    if load > _MOST_LOAD:
        raise InputError(
            f"standing still takes {load:.0%} of the stall torque of {weakest}, so the servo would stall. "
            f"{stances.strong_enough(home)}. Name a stronger servo, "
            f"or check the robot's mass ({model.body.mass_kg:.3g} kg)",
            "robot.servo",
        )
    notes += [f"{leg.place} leg, {leg.reach_m:.3f} m: {', '.join(leg.names)}" for leg in legs]
    notes.append(f"standing takes {load:.0%} of the stall torque of {weakest}")
    if load > _EASY_LOAD:
        notes.append(
            f"the servos are weak for this robot: expect a slow gait and safety stops. "
            f"{stances.strong_enough(home)}"
        )
    if others := [name for name, walks in zip(model.names, stances.walking, strict=True) if not walks]:
        notes.append(f"not part of a leg, so held still: {', '.join(others)}")
    endless, sunk = [joint.range_rad is None for joint in model.joints], home
    if any(endless):
        sunk = stances.sunk(home)
        notes.append(
            f"{sum(endless)} joints have no range: each is kept within 90° of its standing angle, "
            "or as far as it folds when the robot is released"
        )
    joints = tuple(
        replace(
            joint, range_rad=joint.range_rad or (at - math.pi / 2, at + math.pi / 2), home_rad=at, rest_rad=at
        )
        for joint, at in zip(model.joints, home.tolist(), strict=True)
    )
    feet, reach = tuple(leg.links[-1] for leg in legs), float(np.mean([leg.reach_m for leg in legs]))
    stances.model = model = replace(model, joints=joints, feet=feet, reach_m=reach)
    rest = stances.lying(careful)
    if (drop_m := stances.clearance_m(rest)) > 0.4 * reach and not stances.friction_holds(rest):
        notes.append(
            f"it rests with its trunk {drop_m:.2f} m above the floor, and may fall once released: "
            "hold it, or hang it from a cord"
        )
    # With no stop to hold it, a released leg folds on, and a robot that lies out of range cannot be armed.
    # The rest pose is chosen first, so that it stays within a stored calibration of the 90° range.
    lows = np.minimum(model.ranges[0], sunk - _CLEARANCE_RAD).tolist()
    highs = np.maximum(model.ranges[1], sunk + _CLEARANCE_RAD).tolist()
    joints = tuple(
        replace(joint, range_rad=(low, high) if free else joint.range_rad, rest_rad=at)
        for joint, free, low, high, at in zip(joints, endless, lows, highs, rest.tolist(), strict=True)
    )
    return replace(model, joints=joints)


class _Stances:
    """Poses are the servos' angles, and the trunk is level in each."""

    def __init__(self, model: RobotModel, given: Mapping[str, float]) -> None:
        self.model, self._given = model, [given.get(name, math.nan) for name in model.names]
        try:
            self.legs = legs = find_legs(model.body)
        except InputError as error:
            raise CannotStand(error.message) from None
        self.walking = np.array([any(name in leg.names for leg in legs) for name in model.driven])
        self._reach_m = min(leg.reach_m for leg in legs)
        if stub := next((leg for leg in legs if leg.reach_m < 1e-3), None):
            raise _cannot_stand(stub)
        if len(legs) == 2 and any(leg.sole is None for leg in legs):
            raise CannotStand("two legs need flat feet to stand on, and these have none")

    def choose(self, posed: bool, notes: list[str]) -> Array:
        drawn = self._with_given(self.model.home)
        if np.isfinite(self._given)[self.walking].all():
            pose = drawn
        elif posed and self._stands(drawn) and self._steps(drawn) and self.load(drawn)[0] <= _MOST_LOAD:
            notes.append("it stands as in the file's keyframe")
            pose = drawn
        else:
            notes += [
                "it cannot stand level and step from the file's keyframe, which is only a guide"
            ] * posed
            poses = []
            for pose in self._ever_taller(posed):
                poses.append(pose)
                if self.load(pose)[0] <= _EASY_LOAD and self._steps(pose):
                    break
            else:
                pose = min(
                    poses,
                    key=lambda each: (round(max(self.load(each)[0], _EASY_LOAD), 3), not self._steps(each)),
                )
            pose = self._with_given(pose)
        if np.isfinite(self._given).any() and not self._stands(pose):
            raise InputError(
                "in this pose the feet are not level below the trunk, with the centre of mass over them",
                "robot.home",
            )
        return pose

    def load(self, pose: Array) -> tuple[float, str]:
        """The highest share of a leg servo's stall torque that standing takes, and whose it is."""
        shares = self._torques(pose) * self.walking / self.model.figure("stall_torque_nm")
        return float(shares.max()), self.model.names[int(shares.round(6).argmax())]

    def strong_enough(self, pose: Array) -> str:
        needed_nm = (self._torques(pose) * self.walking).max() / _EASY_LOAD
        able = sorted(
            (s.stall_torque_nm, name) for name, s in CATALOGUE.items() if s.stall_torque_nm >= needed_nm
        )
        named = ", ".join(name for _, name in able)
        which = f"these have: {named}" if able else "no catalogued servo has"
        return f"It needs {needed_nm:.2g} N·m to walk with ease, which {which}"

    def friction_holds(self, pose: Array) -> bool:
        """Whether the released servos' friction is twice what the pose needs."""
        slipping_nm = self._torques(pose) * np.maximum(1 - self.model.figure("gear_friction"), 0)
        return bool((2 * slipping_nm <= self.model.figure("coulomb_nm"))[self.walking].all())

    def lying(self, careful: bool) -> Array:
        """Draw the feet straight up until the belly is almost down, the legs fold no further, or they would stall."""
        model, pose = self.model, self.model.home
        if careful:
            from robotrl_sim.self_contact import SelfContact  # MuJoCo is slow to import

            contact = SelfContact(model)
        for folded in self._ever_lower(pose, min(0.9 * self.clearance_m(pose), 0.6 * self._reach_m)):
            if not self._stands(folded) or self.load(folded)[0] > _MOST_LOAD:
                break
            if careful and contact.deepest(folded)[0] > self._reach_m / 100:
                break
            pose = folded
        return pose

    def sunk(self, home: Array) -> Array:
        """The pose with the belly on the floor, or the legs folded no further. A biped falls over instead."""
        return home if len(self.legs) == 2 else [home, *self._ever_lower(home, self.clearance_m(home))][-1]

    def _ever_lower(self, pose: Array, drop_m: float) -> Iterator[Array]:
        """Poses with the feet drawn straight up, for as long as the legs follow."""
        feet = self._feet(pose)
        for rise in np.linspace(0, max(drop_m, 0.0), 12):
            pose, miss = self._reached(feet + np.array([0, 0, rise]), pose)
            if miss > 0.05:
                return
            yield pose

    def _ever_taller(self, posed: bool) -> Iterator[Array]:
        """Straighter legs need less torque. A biped begins tall, as one leg must carry it."""
        failure, found = _cannot_stand(self.legs[0]), False
        for extension in _EXTENSIONS[2 * (len(self.legs) == 2) :]:
            targets = np.array([_target(leg, extension) for leg in self.legs])
            targets[:, 2] = targets[:, 2].max()
            angles = dict[str, float]()
            try:
                for leg, target in zip(self.legs, targets, strict=True):
                    angles |= zip(leg.names, self._folded(leg, target, posed).tolist(), strict=True)
            except CannotStand as error:
                failure = error
                continue
            pose = np.clip(self.model.servo_angles(angles), *self.model.ranges)
            if len(self.legs) == 2:
                pose = self._reached(targets, self._with_given(pose))[0]
            if len(self.legs) > 2 or self._stands(pose):
                found = True
                yield pose
        if not found:
            # Legs of some other build may stand well enough as they were drawn.
            if not (self._stands(self.model.home) and (len(self.legs) == 2 or self._steps(self.model.home))):
                raise failure
            yield self.model.home

    def _folded(self, leg: Leg, target: Array, posed: bool) -> Array:
        room, drawn = self._room(leg), self._of(leg, self.model.home)
        trials = [
            (-2.0, -0.7, 0.7, 2.0) if len(drawn) <= 3 or n in leg.bending[:3] else (0.0,)
            for n in range(len(drawn))
        ]
        guesses = np.clip(list(itertools.product(*trials)), *room)
        poses = _solver(leg)(np.tile(target, (len(guesses), 1)), guesses, room, 60)
        feet, jacobians = leg.locate(poses)
        miss = np.linalg.norm((feet - target)[:, :: 1 if leg.freedoms > 2 else 2], axis=1) / leg.reach_m
        knee = leg.bending[1]
        knee_forward = jacobians[:, 2, knee] * leg.axes[knee, 1] > 0
        # Of the poses that reach, take the nearest to the drawn one; between mirror images, a dog's knee
        # points back. A biped's points forward, unless its ranges favour a bird's.
        if posed or leg.sole is None:
            oddness = np.linalg.norm(poses - drawn * posed, axis=1) + 0.3 * knee_forward * (not posed)
        else:
            oddness = np.linalg.norm(poses - room.mean(axis=0), axis=1) - 0.1 * knee_forward
        best = int(np.argmin(50 * miss + oddness))
        stride, lift = np.linalg.svd(jacobians[best, ::2], compute_uv=False) / leg.reach_m
        if miss[best] > 0.25 or min(stride, lift) < 0.02:
            raise _cannot_stand(leg)
        return np.asarray(poses[best])

    def _reached(self, targets: Array, pose: Array) -> tuple[Array, float]:
        """The pose that is near this one and has its feet there, and the worst miss in legs' lengths.

        A biped's feet go under its centre of mass instead.
        """
        model, targets = self.model, targets.copy()
        for _ in range(5 if len(self.legs) == 2 else 1):
            if len(self.legs) == 2:
                targets[:, 0] = model.body.com(model.angles(pose))[0]
            angles = model.angles(pose)
            for leg, target in zip(self.legs, targets, strict=True):
                solved = _solver(leg)(target[None], self._of(leg, pose), self._room(leg), 12)
                angles |= zip(leg.names, solved[0].tolist(), strict=True)
            pose = np.clip(model.servo_angles(angles), *model.ranges)
        return pose, float(np.linalg.norm((self._feet(pose) - targets)[:, ::2], axis=1).max() / self._reach_m)

    def _steps(self, pose: Array) -> bool:
        """Whether each foot can be lifted and pressed down."""
        for leg, foot in zip(self.legs, self._feet(pose), strict=True):
            targets = foot + np.outer((_STEP_HEIGHT, -0.01), (0, 0, leg.reach_m))
            reached = leg.locate(_solver(leg)(targets, self._of(leg, pose), self._room(leg), 20))[0]
            if (abs(reached - targets)[:, 2] > np.array([0.02, 0.007]) * leg.reach_m).any():
                return False
        return True

    def _stands(self, pose: Array) -> bool:
        feet, body, angles = self._feet(pose), self.model.body, self.model.angles(pose)
        if np.ptp(feet[:, 2]) > _LEVEL * self._reach_m or self.clearance_m(pose) < 0:
            return False
        for leg in self.legs:
            turn = leg.orient(self._of(leg, pose)[None])[0][0]
            if leg.sole is not None and -(turn @ leg.sole)[2] < math.cos(_LEVEL):
                return False
        if len(self.legs) == 2:
            outline = body.points(angles)
            feet = outline[outline[:, 2] < feet[:, 2].max() + 0.02 * self._reach_m]
        # The centre of mass is within the feet if no half of the view from it is empty of them.
        x, y, _ = (feet - body.com(angles)).T
        bearings = np.sort(np.arctan2(y, x))
        return bool(np.diff(bearings, append=bearings[0] + math.tau).max() < math.pi)

    def _torques(self, pose: Array) -> Array:
        """By virtual work, with the weight shared evenly by the feet."""
        body, poses = self.model.body, pose + _NUDGE * np.eye(len(pose) + 1, len(pose))
        frames, share_kg = body.frames(self.model.hinge_angles(poses)), body.mass_kg / len(self.legs)
        weights = [(index, link.com, link.mass_kg) for index, link in enumerate(body.links)]
        weights += [(leg.links[-1], tuple(leg.foot), -share_kg) for leg in self.legs]
        work = np.zeros(len(poses))
        for index, at, kg in weights:
            work += kg * (frames[index][0] @ at + frames[index][1])[..., 2]
        return np.asarray(abs(work[:-1] - work[-1]) * GRAVITY_M_S2 / _NUDGE)

    def clearance_m(self, pose: Array) -> float:
        belly = min((shape.points()[:, 2].min() for shape in self.model.body.links[0].shapes), default=0.0)
        return float(belly - self.model.body.points(self.model.angles(pose))[:, 2].min()) or -1.0

    def _with_given(self, pose: Array) -> Array:
        return np.where(np.isnan(self._given), pose, self._given)

    def _of(self, leg: Leg, pose: Array) -> Array:
        angles = self.model.hinge_angles(pose)
        return np.array([angles[name] for name in leg.names])

    def _feet(self, pose: Array) -> Array:
        return np.array([leg.locate(self._of(leg, pose)[None])[0][0] for leg in self.legs])

    def _room(self, leg: Leg) -> Array:
        low, high = np.nan_to_num(self.model.hinge_ranges(leg.names), posinf=math.pi, neginf=-math.pi)
        clearance = np.minimum(np.where(leg.slides, 0.03 * (high - low), _CLEARANCE_RAD), (high - low) / 4)
        return np.array([low + clearance, high - clearance])


def _solver(leg: Leg) -> Callable[[Array, Array, Array, int], Array]:
    return leg.solve if leg.sole is None else leg.solve_flat


def _target(leg: Leg, extension: float) -> Array:
    """Where the foot should stand."""
    upper, lower = leg.segments[0], leg.segments[1:].sum()
    if leg.sprawls:
        # The leg folds in its foot's plane, wherever along the axis the file has put the pivot.
        across = leg.axes[1]
        lift = leg.pivots[1] + across * (across @ (leg.foot - leg.pivots[1]))
        outward = (leg.foot - leg.pivots[0] - across * (across @ (leg.foot - leg.pivots[0]))) * (1, 1, 0)
        outward /= max(float(np.linalg.norm(outward)), 1e-9)
        # A spider spares its servos by drawing its feet in.
        taller = extension - _EXTENSIONS[0]
        if len(leg.links) >= 3:
            droop = 6 * taller
            return np.asarray(
                lift + outward * upper * math.cos(droop) - (0, 0, extension * lower + upper * math.sin(droop))
            )
        drop = max(lift[2] - leg.foot[2], (0.6 + 2 * taller) * lower)
        return np.asarray(lift + outward * math.sqrt(max(lower**2 - drop**2, 0)) - (0, 0, drop))
    hip = leg.pivots[int(np.argmax(abs(leg.axes[:, 1]) > 0.7))]
    drop = extension * leg.reach_m
    if leg.sole is not None:
        drop = extension * leg.segments[:-1].sum() + (leg.foot - leg.pivots[leg.bending[-1]]) @ leg.sole
    return np.array([hip[0], leg.foot[1], hip[2] - drop])


def _cannot_stand(leg: Leg) -> CannotStand:
    return CannotStand(
        f"the leg {' > '.join(leg.names)} cannot stand below its hip and step forward and up. "
        "Check these joints' axes, and that their limits are in radians; or give the stance as robot.home"
    )
