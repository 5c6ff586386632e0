"""The plots of a robot with a camera."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from robotrl.episode import MOST_FRAMES, Trace
from robotrl.reporting.history import History
from robotrl.reporting.plots import BLUE, new_figure, svg
from robotrl.store.folder import RunFolder
from robotrl.store.records import Checkpoint
from robotrl.types import Json

_LESSON = {"trials", "kl", "place_error_m"}


def sections(run: RunFolder, history: History) -> Iterator[tuple[str, bytes, str]]:
    """Each one's title, picture and caption."""
    if (trace := history.traces.get("Result")) and trace.frames:
        yield "What the camera saw", _frames(trace), "The result's median trial, pixel for pixel."
    records = run.records() if run.header.model.camera else ()
    if lessons := [r.data for r in records if isinstance(r, Checkpoint) and r.data.keys() >= _LESSON]:
        caption = "The median over each round's trials, before the network was taught on them."
        yield "How well the convolutions find the goal", _errors(lessons), caption


def _frames(trace: Trace) -> bytes:
    figure = Figure((9, 1.8), layout="constrained")
    for number, (step, frame) in enumerate(list(trace.frames.items())[:MOST_FRAMES], 1):
        axes = figure.add_subplot(1, MOST_FRAMES, number, title=f"{trace.times[step]:.1f} s")
        axes.imshow(frame, interpolation="none")
        axes.set_axis_off()
    return svg(figure)


def _errors(lessons: list[Json]) -> bytes:
    figure, axes = new_figure(2.2)
    axes.plot(
        *zip(*((each["trials"], 1000 * each["place_error_m"]) for each in lessons), strict=True),
        ".-",
        color=BLUE,
    )
    axes.set(xlabel="search trial", ylabel="error in its place, mm", ylim=(0, None))
    return svg(figure)
