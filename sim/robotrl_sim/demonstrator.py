"""A simulated person, who takes an arm by the hand and works the objects round it.

Each stroke is a Bézier curve, timed for least jerk. No two are alike: their ends, bows, speeds and pauses are drawn at
random, and the hand trembles.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from robotrl.errors import InputError, suggest
from robotrl.robot.hand import Hand
from robotrl.robot.objects import SceneObject, from_frame
from robotrl.robot.spec import RobotModel
from robotrl.robot.state import State
from robotrl.types import Array, Rng

HOME = "home"
MAX_WORDS = 40
PERIOD_S = 0.02
_PITCH_RAD = 1.4
_AIM_M, _BOW_M, _TREMOR_M, _TREMOR_S = (
    0.0015,
    0.006,
    0.001,
    0.15,
)  # standard deviations, and the tremor's time
_LONGEST_PAUSE_S = 0.2


class Began(NamedTuple):
    time_s: float
    frame: str | None  # the object that the stroke is aimed at


class Demonstrator:
    def __init__(self, model: RobotModel, words: Sequence[str], rng: Rng) -> None:
        """Each word is `home`, or an object: a button is pressed, a lever or drawer moved to its other end, and a
        block pushed along its x."""
        self._objects = {each.name: each for each in model.objects if each.moving}
        if not self._objects or model.mount_m is None:
            raise InputError("there is nothing to show: it takes an arm, and task.objects that move")
        if not 0 < len(words) <= MAX_WORDS:
            raise InputError(f"name from 1 to {MAX_WORDS} objects to work, such as {' '.join(self._objects)}")
        for word in set(words) - {*self._objects, HOME}:
            raise InputError(f"{word[:40]} cannot be worked; {suggest(word, [*self._objects, HOME])}")
        self._model, self._words, self._rng, self._hand = model, words, rng, Hand(model)
        self.strokes: list[Began] = []

    def poses(self, look: Callable[[], State]) -> Iterator[Array]:
        """Where it holds the joints in each period."""
        pose, tremor, keeps = look()["position"].copy(), np.zeros(4), np.exp(-PERIOD_S / _TREMOR_S)
        (self._place,), self._time_s = self._hand.places(pose[None]), 0.0
        for place in self._places(look):
            tremor[:3] = keeps * tremor[:3] + self._rng.normal(0, _TREMOR_M * np.sqrt(1 - keeps**2), 3)
            yield (pose := self._hand.toward(pose, place + tremor))
            self._place, self._time_s = place, self._time_s + PERIOD_S

    def _places(self, look: Callable[[], State]) -> Iterator[Array]:
        yield from [self._place] * 10
        for word in self._words:
            if word == HOME:
                yield from self._reach(self._hand.places(self._model.home[None])[0], None)
                continue
            each, state = self._objects[word], look()
            points = from_frame(state[each.pose_channel], self._plan(each, state))
            start, *way = np.column_stack([points, np.full(len(points), _PITCH_RAD)])
            yield from self._reach(start, word)
            yield from self._stroke(np.array([self._place, *way]), 1.0, word)
        yield from [self._place] * 15

    def _plan(self, each: SceneObject, state: State) -> Array:
        """In its frame: where to reach to, and the other control points of the stroke that works it."""
        over = each.stroke and not each.spring_n and state[f"{each.name}.travel"].item() > each.stroke / 2
        side = -1 if over else 1
        points: list[tuple[float, float, float]]
        if each.kind == "button":
            points = [(0, 0, 0.065), (0, 0, 0.022), (0, 0, 0.022), (0, 0, 0.065)]
        elif each.kind == "lever":
            points = [(0, -side * 0.05, 0.04), (0, side * 0.006, 0.04)]
        elif each.kind == "drawer":
            ends = (0.056 + each.stroke, 0.042) if over else (0.056, 0.069 + each.stroke)
            points = [(x, 0, 0.025) for x in ends]
        else:
            half_m = each.moving[0].size[0] / 2
            points = [(-half_m - 0.022, 0, 0.002), (0.033 - half_m, 0, 0.002)]
        return np.asarray(self._rng.normal(points, _AIM_M))

    def _reach(self, goal: Array, frame: str | None) -> Iterator[Array]:
        """Up, round the base and down."""
        points = np.array([self._place, self._place, goal, goal])
        points[1:3, 2] = np.maximum(points[1:3, 2], self._rng.uniform(0.14, 0.17))
        points[:, :2] = np.column_stack([np.hypot(*points.T[:2]), np.arctan2(points[:, 1], points[:, 0])])
        points[1, 0] += self._rng.normal(0, _BOW_M)
        for out, turn, *rest in self._stroke(points, 1.2 + 0.6 * np.ptp(points[:, 1]), frame):
            yield np.array([out * np.cos(turn), out * np.sin(turn), *rest])

    def _stroke(self, points: Array, usual_s: float, frame: str | None) -> Iterator[Array]:
        self.strokes.append(Began(self._time_s, frame))
        steps = round(usual_s * self._rng.uniform(0.8, 1.25) / PERIOD_S)
        phase = (np.arange(1, steps + 1) / steps) ** self._rng.uniform(0.9, 1.1)
        share = (phase**3 * (10 - 15 * phase + 6 * phase**2))[:, None, None]
        curve = points[None]
        while curve.shape[1] > 1:
            curve = curve[:, :-1] + share * np.diff(curve, axis=1)
        yield from curve[:, 0]
        yield from [points[-1]] * round(self._rng.uniform(0, _LONGEST_PAUSE_S) / PERIOD_S)
