"""What the numbers that a policy gives mean. A run stores the kind as its text."""

from enum import StrEnum
from typing import Self

from robotrl.types import Array


class Command(StrEnum):
    sets_pose: bool  # the servo's own loop goes to a goal, and holds the joint there
    sets_torque: bool  # nothing holds the joint: it moves on until it is braked
    discrete: bool  # only the greatest of the numbers counts

    POSITION = "position", True, False, False  # rad
    EFFORT = "effort", False, True, False  # N·m at standstill
    # An external environment's: an action in a box, or a preference for each of its choices.
    ACTION = "action", False, False, False
    CHOICE = "choice", False, False, True

    def __new__(cls, text: str, *traits: bool) -> Self:
        kind = str.__new__(cls, text)
        kind._value_, (kind.sets_pose, kind.sets_torque, kind.discrete) = text, traits
        return kind

    def neutral(self, pose: Array) -> Array:
        """The command that asks for no motion of joints in this pose."""
        return pose * self.sets_pose
