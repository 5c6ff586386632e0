"""A demonstration's cuts, and symbols as samples of the states that they stand for."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull

from robotrl.policies.skills.workspace import HAND, Workspace, own_variables
from robotrl.reporting.plots import BLUE, GREY, RED, new_figure, svg
from robotrl.robot.body import Shape, from_rpy
from robotrl.store.skills import Shown, Symbol
from robotrl.types import Array

_COLUMNS, _SAMPLES, _CURVES = 4, 12, 12
_SCREEN = from_rpy(0.0, -0.7, 0.25)[:, 1:]  # from in front of the robot, and above


def cuts(shown: Shown, space: Workspace) -> bytes:
    """In a room, each variable is drawn in units of resolution. A name stands where each skill begins."""
    figure, axes = new_figure(3.4)
    scales = {name: space.resolution.get(name, 1.0) if space.has_room else 1.0 for name in shown.curves}
    for name in sorted(scales, key=lambda name: -np.ptp(shown.curves[name]) / scales[name])[:_CURVES]:
        curve = np.array(shown.curves[name])
        axes.plot(shown.times_s, (curve - curve[0] * space.has_room) / scales[name], lw=1.2, label=f" {name}")
    for number, each in enumerate(shown.segments):
        axes.axvspan(each.start_s, each.end_s, color=GREY, alpha=0.06 + 0.08 * (number % 2), lw=0)
        if number:
            axes.axvline(each.start_s, color=RED, lw=0.8)
        where = {"transform": axes.get_xaxis_transform(), "rotation": 90, "va": "top", "fontsize": 7}
        axes.text(each.start_s + shown.times_s[-1] / 300, 0.99, each.skill or "left out", **where)  # type: ignore[arg-type]
    axes.set(xlabel="time, s", ylabel="change ÷ resolution" if space.has_room else "angle, rad")
    figure.legend(loc="outside upper center", ncols=6)
    return svg(figure)


def symbols(space: Workspace, some: Sequence[Symbol]) -> bytes:
    """The room is grey, as it starts. Blue is the symbol's factor, in states drawn from its density."""
    rows = -(-len(some) // _COLUMNS)
    figure = Figure((9, 1.55 * rows))
    figure.subplots_adjust(0, 0, 1, 1 - 0.14 / rows, 0.02, 0.2)
    room = [
        _outline(shape)
        for name, each in space.objects.items()
        for shape in each.solids(space.usual_poses[name])
    ]
    base = [_outline(shape) for shape in space.model.body.links[0].shapes]
    hands = [np.array(each.samples)[:, :3] @ _SCREEN for each in some if each.variables[:3] == HAND]
    low, high = np.sort(np.vstack([*room, *base, *hands]), axis=0)[[0, -1]] + [[-0.02], [0.02]]
    for number, symbol in enumerate(some, 1):
        axes = figure.add_subplot(
            rows, _COLUMNS, number, aspect="equal", xlim=(low[0], high[0]), ylim=(low[1], high[1])
        )
        axes.set_axis_off()
        axes.set_title(symbol.name, fontsize=8, pad=1)
        axes.add_collection(PolyCollection([*base, *room], fc="#eceef1", ec="#c3c8cf", lw=0.4))
        samples = np.array(symbol.samples)
        _draw(
            axes, space, dict(zip(symbol.variables, samples[:: -(-len(samples) // _SAMPLES)].T, strict=True))
        )
    return svg(figure)


def _draw(axes: Axes, space: Workspace, known: dict[str, Array]) -> None:
    if HAND[0] in known:
        places = np.column_stack([known[name] for name in HAND])
        plumb = places.mean(axis=0) * [(1, 1, 0), (1, 1, 1)]
        axes.plot(*(plumb @ _SCREEN).T, color=GREY, lw=0.5)
        axes.plot(*(places @ _SCREEN).T, "o", color=BLUE, alpha=0.4, ms=3, mew=0)
    for name, each in space.objects.items():
        if not (own := own_variables(each)) or own[0] not in known:
            continue
        pose, solids = space.usual_poses[name], list[Shape]()
        for values in zip(*(known[variable] for variable in own), strict=True):
            # A button that is on is drawn lit.
            travel = 0.0 if each.loose or each.spring_n else values[0]
            solids += each.solids(np.append(values, pose[3]) if each.loose else pose, travel)[
                len(each.fixed) :
            ]
        colour = RED if each.spring_n and known[own[0]].mean() > 0.5 else BLUE
        fill = 0.6 / len(known[own[0]])
        axes.add_collection(
            PolyCollection(list(map(_outline, solids)), fc=(colour, fill), ec=(colour, 0.3), lw=0.4)
        )


def _outline(shape: Shape) -> Array:
    points = shape.points() @ _SCREEN
    return np.asarray(points[ConvexHull(points, qhull_options="QJ").vertices].round(4))
