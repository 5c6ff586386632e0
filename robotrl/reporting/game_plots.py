"""What the learners of games show of themselves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from robotrl.reporting.history import History
from robotrl.reporting.plots import BLUE, GREY, RED, svg
from robotrl.store.folder import RunFolder
from robotrl.store.records import Checkpoint
from robotrl.types import Json


class Section(NamedTuple):
    title: str
    picture: bytes
    caption: str


def sections(run: RunFolder, history: History) -> Iterator[Section]:
    if draw := _BY_METHOD.get(run.header.config["search"]["method"]):
        yield from draw(history, {r.name: r.data for r in run.records() if isinstance(r, Checkpoint)})


def _features(history: History, kept: dict[str, Json]) -> Iterator[Section]:
    summary, table = history.summary, kept.get("table")
    figure = Figure((9, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    left.plot(*np.reshape(history.scores, (-1, 2)).T, ".", color=BLUE, label="features")
    said = []
    if summary.verdict:
        result = summary.verdict.result
        wins = round((result.success_rate or 0.0) * result.trials)
        said.append(
            f"The features won {wins} of {result.trials} fresh games, for {result.mean:.3g} points each."
        )
    if table:
        left.plot(np.arange(len(table["learning"])) + 1, table["learning"], ".", color=GREY, label="table")
        said.append(
            f"A table had {len(table['learning'])} games of its own to learn from, and met {table['states']:,} states. "
            f"It won {table['wins']} of {len(table['scores'])}, for {np.mean(table['scores']):.3g} points each."
        )
    left.set(xlabel="game", ylabel=f"score, {summary.unit}")
    figure.legend(loc="outside upper left", ncols=2)
    names, weights = zip(*list(summary.params.items())[::-1], strict=True)
    right.bar_label(right.barh(names, weights, color=[BLUE if w > 0 else RED for w in weights]), fmt=" %.2g ")
    right.margins(x=0.2)
    right.set(xlabel="weight")
    yield Section("Features beside a table" if table else "Features", svg(figure), " ".join(said))


_BY_METHOD = {"approximate-q": _features}
