"""The page that `compare` writes."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from robotrl.reporting.page import SVG, embed, template
from robotrl.reporting.plots import STYLE, svg
from robotrl.types import Json


def render_comparison(found: Json) -> str:
    with matplotlib.rc_context(STYLE):
        figure = Figure((9, 3.8), layout="constrained")
        labels = {"scores": f"result on fresh trials, {found['unit']}", "stops": "safety stops so far"}
        for axes, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
            for name, row in found["searchers"].items():
                mean, low, high = np.array([list(point.values()) for point in row["curves"][key]]).T
                # A leading _ would hide the name.
                (line,) = axes.plot(found["trials"], mean, ".-", label=f" {name}")
                axes.fill_between(found["trials"], low, high, color=line.get_color(), alpha=0.15, lw=0)
            axes.set(xlabel="search trials", ylabel=label)
        axes.set_ylim(bottom=0)
        figure.legend(handles=axes.lines, loc="outside upper center", ncols=5)
        return template("searchers.html").render(found=found, plot=embed(SVG, svg(figure)))
