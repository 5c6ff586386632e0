"""The values and the greedy policy over a state of two dimensions."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from robotrl.reporting.plots import svg
from robotrl.types import Json

_ARROWS = {"up": "↑", "right": "→", "down": "↓", "left": "←"}
_MOST_LABELS = 200


def values_and_policy(picture: Json) -> bytes:
    figure = Figure((9, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    (across, up), names = picture["axes"], picture["choices"]
    greedy = np.ma.masked_less(picture["greedy"], 0)
    values, colours = np.ma.array(picture["values"], mask=greedy.mask), colormaps["tab20"]
    figure.colorbar(left.pcolormesh(across["at"], up["at"], values, shading="nearest"), ax=left)
    right.pcolormesh(
        across["at"], up["at"], greedy % 20, shading="nearest", cmap=colours, vmin=-0.5, vmax=19.5
    )
    for row, column in np.argwhere(greedy.filled(-1) >= 0) if greedy.count() <= _MOST_LABELS else ():
        arrow = _ARROWS.get(names[greedy[row, column]], "")
        right.text(across["at"][column], up["at"][row], arrow, ha="center", va="center")
    left.set(title="Value", xlabel=across["name"], ylabel=up["name"])
    right.set(title="Greedy choice", xlabel=across["name"])
    handles = [
        Patch(color=colours(choice % 20), label=f" {names[choice]}")
        for choice in np.unique(greedy.compressed())[:20]
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=4)
    return svg(figure)
