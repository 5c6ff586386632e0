"""The robot at work, from three sides, with what was guessed of it: forward, legs, feet and the centre of mass."""

import io
import warnings
from contextlib import suppress

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull

from robotrl.errors import InputError
from robotrl.reporting.plots import GREY, RED, STYLE
from robotrl.robot.legs import Leg, find_legs
from robotrl.robot.spec import RobotModel
from robotrl.types import Array, Json

# Each view's axes across and up the page.
_VIEWS = {"From the right": (0, 2), "From the front": (1, 2), "From above": (0, 1)}
_AXES = ("forward, m", "left, m", "up, m")


def standing_picture(model: RobotModel) -> bytes:
    """As a PNG."""
    legs, frames = list[Leg](), model.body.frames(model.angles(model.home))
    with suppress(InputError):
        legs = [leg for leg in find_legs(model.body) if model.mount_m is None and leg.links[-1] in model.feet]

    def placed(link: int, points: Array) -> Array:
        return np.asarray(points @ frames[link][0].T + frames[link][1])

    colours = {link: f"C{number}" for number, leg in enumerate(legs) for link in leg.links}
    solids = [
        (placed(index, shape.points()), colours.get(index, GREY))
        for index, link in enumerate(model.body.links)
        for shape in link.shapes
    ]
    bones = [np.array([*map(placed, leg.links, leg.pivots), placed(leg.links[-1], leg.foot)]) for leg in legs]
    outline, com = np.vstack([points for points, _ in solids]), model.body.com(model.angles(model.home))
    arrow = np.array([com, (outline[:, 0].max() + 0.3 * model.reach_m, *com[1:])])
    floor_m = outline[:, 2].min() if model.mount_m is None else -model.mount_m
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # a name may lack its glyphs
        figure = Figure((13, 5.5), layout="constrained")
        for axes, (title, view) in zip(figure.subplots(1, 3), _VIEWS.items(), strict=True):
            axes.set(title=title, xlabel=_AXES[view[0]], ylabel=_AXES[view[1]])
            _view(axes, list(view), solids, list(zip(legs, bones, strict=True)), arrow)
            if view[1] == 2:
                axes.axhline(floor_m, color="black", lw=1)
            elif len(legs) > 2:
                axes.fill(*_rim(np.array([each[-1, :2] for each in bones])), fill=False, ls=":", ec="black")
        figure.suptitle(
            f"{model.name}, {model.body.mass_kg:.3g} kg. Stars are feet, and grey links are in no leg"
        )
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        figure.savefig(data := io.BytesIO(), format="png", dpi=100)
    return data.getvalue()


def _view(
    axes: Axes, view: list[int], solids: list[tuple[Array, str]], legs: list[tuple[Leg, Array]], arrow: Array
) -> None:
    for points, colour in solids:
        axes.fill(*_rim(points[:, view]), color=colour, alpha=0.25, lw=0.5)
    towards = np.cross(*np.eye(3)[view])
    for number, (leg, bones) in enumerate(legs):
        # The nearer leg hides the further.
        style: Json = {"color": f"C{number}", "zorder": 2.5 + np.tanh(bones[0] @ towards) / 4}
        axes.plot(*bones[:, view].T, "o-", ms=4, label=f"{leg.place}: {', '.join(leg.names)}", **style)
        axes.plot(*bones[-1, view], "*", ms=14, mec="black", mew=0.5, **style)
    start, end = arrow[:, view]
    axes.plot(*start, "P", color="black", ms=11, mec="white", label="centre of mass", zorder=3)
    axes.locator_params(nbins=6)
    if 0 in view:
        axes.annotate("", tuple(end), tuple(start), arrowprops={"color": RED, "width": 2})
        axes.annotate("forward", tuple(end), (0, 10), textcoords="offset points", ha="right", color=RED)
        axes.update_datalim([end])
    axes.set_aspect("equal", "datalim")


def _rim(points: Array) -> Array:
    return np.asarray(points[ConvexHull(points, qhull_options="QJ").vertices].T)
