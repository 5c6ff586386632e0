"""Plots of a steered trial or a drive, as SVG. Draw them inside `matplotlib.rc_context(plots.STYLE)`."""

import math
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from robotrl.episode import Trace
from robotrl.reporting import plots
from robotrl.reporting.plots import BLUE, GREY, RED, new_figure, svg
from robotrl.robot.spec import RobotModel
from robotrl.safety.estimates import best, marked
from robotrl.types import Array

_AXES = ("forward, m/s", "left, m/s", "turn, rad/s")
_STRIDE_S, _FOOTFALLS_S = 1.0, 10.0


def velocities(trace: Trace) -> bytes:
    """The channel `command`, against the velocity over a stride or else a drive's own channel `achieved`."""
    figure = Figure((9, 4.2), layout="constrained")
    achieved = trace["achieved"] if "achieved" in trace.layout else body_velocity(trace, _STRIDE_S)
    panels = figure.subplots(3, sharex=True)
    for index, (axes, label) in enumerate(zip(panels, _AXES, strict=True)):
        if "asked" in trace.layout:
            axes.plot(trace.times, trace["asked"][:, index], color=RED, lw=0.8, ls=":", label="asked")
        axes.plot(trace.times, trace["command"][:, index], color=GREY, lw=1.2, label="commanded")
        axes.plot(trace.times, achieved[:, index], color=BLUE, lw=1.2, label="achieved")
        # A speed that is never asked for must not fill its panel with noise.
        least, (low, high) = 0.2 if index == 2 else 0.05, axes.get_ylim()
        axes.set(ylabel=label, ylim=(min(low, -least), max(high, least)))
    panels[-1].set(xlabel="time, s")
    figure.legend(handles=panels[0].lines, loc="outside upper center", ncols=3)
    return svg(figure)


def body_velocity(trace: Trace, stride_s: float) -> Array:
    """(times, 3): the mean over the stride about each time, in the body's frame. NaN if nothing follows the robot."""
    times = trace.times
    if not trace.layout.has_pose:
        return np.full((len(times), 3), math.nan)
    held = replace(trace, observations=trace.held())
    heading = np.unwrap(held["heading"][:, 0])
    moves = np.diff(trace.resampled("location", times) @ (1, 1j)) * np.exp(
        -0.5j * (heading[1:] + heading[:-1])
    )
    path = np.append(0, moves.cumsum())
    early, late = (np.clip(times + shift, times[0], times[-1]) for shift in (-stride_s / 2, stride_s / 2))
    gone = [
        np.interp(late, times, each) - np.interp(early, times, each)
        for each in (path.real, path.imag, heading)
    ]
    return np.asarray(np.transpose(gone) / np.maximum(late - early, 1e-9)[:, None])


def footfalls(model: RobotModel, trace: Trace) -> bytes:
    """The last seconds in which it was told to move. It needs the channel `contact`."""
    moving = trace["command"].any(axis=1)
    end_s = trace.times[moving][-1] if moving.any() else trace.times[-1]
    shown = (end_s - _FOOTFALLS_S <= trace.times) & (trace.times <= end_s)
    part = replace(trace, times=trace.times[shown], observations=trace.observations[shown])
    return plots.footfalls(model, {"Feet on the ground": part})


def currents(model: RobotModel, trace: Trace) -> bytes:
    """Each servo's RMS current, against its continuous rating. It needs the channel `current`, or its estimate."""
    figure, axes = new_figure(1.0 + 0.18 * len(model.joints))
    rms_a = np.sqrt((trace.resampled(best(trace.layout, "current") or "", trace.times) ** 2).mean(axis=0))
    rating_a, rows = model.figure("continuous_current_a"), -np.arange(len(model.joints))
    axes.barh(rows, rms_a, color=np.where(rms_a > rating_a, RED, BLUE))
    axes.vlines(rating_a, rows - 0.5, rows + 0.5, color=GREY, label="continuous rating")
    axes.set_yticks(rows, model.names)
    axes.set(xlabel="RMS current, A")
    figure.legend(loc="outside upper center")
    return svg(figure)


def reserves(trace: Trace) -> bytes:
    """The hottest servo and the lowest supply, as far as they are measured, and the pace that they allow."""
    heat = best(trace.layout, "temperature") or ""
    lines = [
        (label, reduce.reduce(trace[channel], axis=1))
        for channel, label, reduce in (
            (heat, "hottest, °C" + marked(heat).replace(" ", "\n", 1), np.fmax),
            ("voltage", "supply, V", np.fmin),
            ("pace", "pace", np.fmin),
        )
        if channel in trace.layout
    ]
    figure = Figure((9, 0.5 + 1.1 * len(lines)), layout="constrained")
    for axes, (label, values) in zip(
        figure.subplots(len(lines), sharex=True, squeeze=False).flat, lines, strict=True
    ):
        axes.plot(trace.times, values, color=BLUE, lw=1)
        axes.set(ylabel=label)
    axes.set(xlabel="time, s", ylim=(0, 1.05))
    return svg(figure)


def path(trace: Trace) -> bytes:
    """From above. It needs the channel `location`."""
    figure, axes = new_figure(3.6)
    x, y = trace["location"].T
    axes.plot(x, y, color=BLUE)
    axes.plot(x[:1], y[:1], "o", color=GREY, label="start")
    axes.set(xlabel="x, m", ylabel="y, m")
    axes.set_aspect("equal", "datalim")
    axes.legend()
    return svg(figure)
