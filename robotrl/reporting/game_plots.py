"""What the learners of games show of themselves."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy.special import betaincinv

from robotrl.games.pacman import PLANES
from robotrl.reporting.history import History
from robotrl.reporting.plots import BLUE, GREY, RED, new_figure, svg
from robotrl.store.folder import RunFolder
from robotrl.store.records import Checkpoint
from robotrl.types import Array, Json, clip

_COLOURS = {"wall": "#24304a", "dot": "#b3cff0", "ghost_before": "#f0b9b2", "pacman": "#f2c200", "ghost": RED}
_PACMAN = [(PLANES.index(name), colour) for name, colour in _COLOURS.items()]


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


def _strength(history: History, kept: dict[str, Json]) -> Iterator[Section]:
    if not (rounds := [each for each in history.rounds if each.score is not None]):
        return
    figure, axes = new_figure(3.2)
    games, shares, counts = np.array([(r.figures["games"], r.score, r.trials) for r in rounds], float).T
    wins = np.rint(shares * counts)
    low, high = betaincinv(wins + 0.5, counts - wins + 0.5, [[0.025], [0.975]])  # Jeffreys' interval
    axes.fill_between(games, 100 * low, 100 * high, color=BLUE, alpha=0.2, lw=0)
    axes.plot(games, 100 * shares, ".-", color=BLUE)
    axes.axhline(50, color=GREY, ls="--", lw=1)
    axes.set(xlabel="games of self-play", ylabel="won, %", xlim=(0, None), ylim=(0, 100))
    caption = f"Each point is {counts[0]:g} games against the task's opponent, with its 95 % interval."
    yield Section("Strength against games played", svg(figure), caption)


def _imagined(history: History, kept: dict[str, Json]) -> Iterator[Section]:
    if not ((shown := kept.get("imagined")) and history.rounds):
        return
    depth, count = len(shown["choices"][0]), len(shown["choices"])
    colours = _PACMAN if history.summary.header.model.name == "pacman" else ()
    figure = Figure((9, 0.7 + 1.3 * (depth + 1)), layout="constrained")
    panels = figure.subplots(depth + 1, 2 * count, subplot_kw={"xticks": [], "yticks": [], "frame_on": False})
    for number, choices in enumerate(shown["choices"]):
        for column, side in enumerate(("real", "imagined"), 2 * number):
            frames = [shown["real"]["frames"][number][0], *shown[side]["frames"][number][-depth:]]
            steps = zip(choices, shown[side]["rewards"][number], strict=True)
            titles = [side, *(f"{shown['names'][int(choice)]}: {reward:+.1f}" for choice, reward in steps)]
            for axes, frame, title in zip(panels[:, column], frames, titles, strict=True):
                axes.imshow(_painted(np.reshape(frame, shown["image"]), colours), interpolation="none")
                axes.set_title(title, fontsize=9)
    caption = (
        "From each top frame the model is given only the moves that were really made. Above each later frame are "
        "its move and reward. A faint cell is one that the model is unsure of."
        + " Pacman is yellow, dots are blue, and a ghost is red with a pink trail."
        * bool(colours)
    )
    if (errors := history.rounds[-1].figures).keys() >= {"frame_error", "reward_error"}:
        caption += (
            f" After {depth} steps {errors['frame_error']:.3g} pixels are wrong, on average. "
            f"The next reward's RMS error is {errors['reward_error']:.2g}."
        )
    yield Section("Imagined frames beside real ones", svg(figure), caption)


def _painted(planes: Array, colours: Sequence[tuple[int, str]]) -> Array:
    """Each plane is as opaque as it is likely."""
    picture = np.full((*planes.shape[:2], 3), 0.95)
    for plane, colour in colours or [(n, f"C{n}") for n in range(planes.shape[2])]:
        picture += planes[..., plane, None] * (to_rgb(colour) - picture)
    return clip(picture, 0, 1)


_BY_METHOD = {"approximate-q": _features, "td-lambda": _strength, "i2a": _imagined}
