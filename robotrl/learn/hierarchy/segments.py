"""A demonstration as a chain of segments, each in the abstraction that explains it best (Konidaris et al. 2012)."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from robotrl.learn.hierarchy.changepoints import PERIOD_S, changepoints
from robotrl.policies.skills.format import Abstraction
from robotrl.policies.skills.workspace import HAND, PITCH, Workspace, own_variables
from robotrl.robot.objects import SceneObject, from_frame
from robotrl.robot.state import States
from robotrl.types import Array

_LAG = 4  # samples by which an object may come to rest after the hand
_AIM_M = 0.04  # the spread of a reach's end about the handle that it aims at
_ELSEWHERE, _LEADS_TO = (
    3.0,
    2.0,
)  # log odds: against a reach that aims at nothing, and for what is worked next


@dataclass(frozen=True)
class Segment:
    values: Array  # readings from its start, PERIOD_S apart
    first: int  # its start's place in the demonstration
    settled: Array  # the reading once the objects have come to rest
    abstraction: Abstraction
    works: bool  # whether it changes its object

    @property
    def start_s(self) -> float:
        return self.first * PERIOD_S

    @property
    def duration_s(self) -> float:
        return (len(self.values) - 1) * PERIOD_S


def evenly(shown: States) -> Array:
    """Its readings, PERIOD_S apart. A median drops wild samples, and a button's reading stays 0 or 1."""
    times = np.arange(0, shown.times_s[-1] + 1e-9, PERIOD_S)
    values = median_filter(shown.values, (3, 1), mode="nearest")
    for name, where in shown.layout.slices.items():
        if name.endswith(".pose"):
            values[:, where.stop - 1] = np.unwrap(values[:, where.stop - 1])
    even = np.column_stack([np.interp(times, shown.times_s, column) for column in values.T])
    for name, where in shown.layout.slices.items():
        even[:, where] = even[:, where].round() if name.endswith(".on") else even[:, where]
    return even


def segments(space: Workspace, values: Array) -> list[Segment]:
    """Stillness belongs to no segment."""
    names = HAND if space.has_room else space.model.names
    signal = space.read(names, values) / space.scales(names)
    values = values.copy()
    for each in space.objects.values():
        if not each.loose:
            where = space.layout.slices[each.pose_channel]
            values[:, where] = np.median(values[:, where], axis=0)
    found: list[Segment] = []
    # From the end, since a skill is chosen for where it lets the next begin.
    for first, last in reversed(changepoints(signal)):
        spans = np.ptp(median_filter(signal[first : last + 1], (5, 1), mode="nearest"), axis=0)
        if spans.max() < 1:
            continue
        own, (early, settled) = (
            values[first : last + 1],
            values[np.minimum([first + _LAG, last + _LAG], len(values) - 1)],
        )
        if space.has_room:
            abstraction, works = _about_an_object(
                space, own, np.array([early, settled]), found[-1] if found else None
            )
        else:
            abstraction, works = Abstraction(variables=tuple(np.array(names)[spans >= 1].tolist())), False
        # A press goes in and straight back out, and the turn between them is no cut.
        if works and found and (back := found[-1]).first == last and not back.works:
            end = back.first + len(back.values) - 1
            if np.linalg.norm(signal[end] - signal[first]) < 1:
                own, settled = values[first : end + 1], found.pop().settled
        found.append(Segment(own, first, settled, abstraction, works))
    return found[::-1]


def _about_an_object(
    space: Workspace, values: Array, ends: Array, then: Segment | None
) -> tuple[Abstraction, bool]:
    """An object explains a segment by changing under the hand, or else by being where the hand arrives."""
    hand = space.read(HAND, values)
    away_m = {
        name: np.linalg.norm(hand - _handle(space, each, values), axis=1)
        for name, each in space.objects.items()
    }
    changed = [
        name
        for name, each in space.objects.items()
        if (own := own_variables(each))
        and np.linalg.norm(np.diff(space.read(own, ends), axis=0) / space.scales(own)) > 1
    ]
    frame: str | None
    if changed:
        frame = min(changed, key=lambda name: away_m[name].mean())
    else:
        worked_next = then.abstraction.frame if then and then.works else None
        odds: dict[str | None, float] = {
            name: _LEADS_TO * (name == worked_next) - (away[-1] / _AIM_M) ** 2 / 2
            for name, away in away_m.items()
        }
        frame = max(odds := odds | {None: -_ELSEWHERE}, key=odds.__getitem__)
    own = own_variables(space.objects[frame]) if frame else ()
    if frame and space.objects[frame].spring_n:
        own = (f"{frame}.switched",) * bool(changed)
    return Abstraction(frame=frame, variables=(*HAND, PITCH, *own)), bool(changed)


def _handle(space: Workspace, each: SceneObject, values: Array) -> Array:
    travels = space.read([f"{each.name}.travel"], values)[:, 0] if each.joint and not each.spring_n else [0.0]
    points = np.array([each.carried(travel, np.array(each.handle)) for travel in travels])
    return from_frame(space.pose(each.name, values[0]), points)
