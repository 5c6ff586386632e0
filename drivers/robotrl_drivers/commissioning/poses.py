"""Put a calibration's poses and directions into words that the operator can follow."""

import math

import numpy as np

from robotrl.robot.legs import tip
from robotrl.robot.spec import RobotModel
from robotrl.types import Array

_WORDS = (("forward", "backward"), ("to the robot's left", "to the robot's right"), ("up", "down"))


def reference_pose(model: RobotModel) -> Array:
    """Each joint at the right angle nearest to its working one, since the eye judges those best."""
    hinges = np.rint(model.driven_angles(model.home) / (math.pi / 2)) * (math.pi / 2)
    square = model.servo_angles(dict(zip(model.driven, hinges, strict=True)))
    low, high = model.ranges
    return np.where((low <= square) & (square <= high), square, model.home) + 0.0


def describe_joint(model: RobotModel, index: int) -> tuple[str, str, str]:
    """In the reference pose: how its link lies, and which way its far end goes as the angle rises and falls."""
    body, name = model.body, model.driven[index]
    frames = body.frames(model.angles(reference_pose(model)))
    link, hinge = next((link, hinge) for link, hinge in body.hinges.items() if hinge.name == name)

    def placed(owner: int, point: Array) -> Array:
        return np.asarray(frames[owner][0] @ point + frames[owner][1])

    pivot, axis = placed(link, np.array(hinge.pivot)), frames[link][0] @ hinge.axis
    axis = axis * np.sign(model.ratios(model.driven_angles(model.home))[index, index])
    if hinge.slides:
        return f"{body.links[link].name} is slid to {model.angles(reference_pose(model))[name]:.3g} m", *_way(
            axis
        )
    # Follow the limb outward to the first point that this joint really moves.
    end, arm = link, np.zeros(3)
    while np.linalg.norm(np.cross(axis, arm)) < 0.2 * model.reach_m:
        child = next((child for child, other in body.hinges.items() if other.parent == end), None)
        arm = (
            placed(end, tip(body.links[end]) if child is None else np.array(body.hinges[child].pivot)) - pivot
        )
        if child is None:
            break
        end = child
    lying, motion = _way(arm - axis * (axis @ arm)), _way(np.cross(axis, arm))
    return f"{body.links[end].name if end == link else 'the limb'} points {lying[0]}", *motion


def _way(vector: Array) -> tuple[str, str]:
    largest = int(abs(vector).argmax())
    one, other = _WORDS[largest]
    return (one, other) if vector[largest] > 0 else (other, one)
