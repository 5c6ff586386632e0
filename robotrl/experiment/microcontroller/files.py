"""Screen a gait's table, and write it as C and as CSV."""

import csv
import io
import re
from dataclasses import replace
from importlib import resources

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from robotrl.episode import Proposal
from robotrl.errors import InputError
from robotrl.experiment.microcontroller.table import FRAMES, HALVES, MOST_STEER, SHARES, GaitTable, Looped
from robotrl.experiment.proving import simulated
from robotrl.experiment.robot_experiment import RobotExperiment
from robotrl.files import as_text
from robotrl.policies.base import RAMP_S
from robotrl.rollout.executors import Job, run_jobs
from robotrl.safety.limits import Limits
from robotrl.tasks.base import TaskOptions, Unscored
from robotrl_drivers.buses.board import PULSE_US
from robotrl_drivers.calibration import Scale

FORMAT = 1
_PER_RAD = 4096
_UNO_BYTES = 20_000  # of its 32,256, beside drive.c and a small sketch
_RISE_S = 2.0


def screen_table(experiment: RobotExperiment, table: GaitTable, limits: Limits) -> None:
    """Walk the nominal robot on a level floor, round the envelope's edge and steering as hard as drive.c may."""
    spec, edge = experiment.spec, SHARES[abs(SHARES).sum(axis=1) == 1]
    task = Unscored(spec, TaskOptions(duration_s=RAMP_S + 2 / float(table.rates_hz.min())))
    nominal = {"engine": "mujoco", "randomise": None, "terrain": None, "pushes": None}
    settings = experiment.config.simulation.model_copy(update=nominal)
    steered = [shares + np.array([0, 0, way * MOST_STEER]) for shares in edge for way in (-1, 1)]
    jobs = [Job(Proposal(shares), (0,)) for shares in steered]
    limits = replace(limits, watched=experiment.limits.watched - {"travel", "voltage"})
    with simulated(spec, settings, limits, task, Looped(spec, table)) as rollout:
        for episode in run_jobs(rollout, jobs):
            if episode.detail:
                command = ", ".join(f"{v:.2g}" for v in table.envelope.commands(episode.proposal.params))
                raise InputError(
                    f"the gait is not safe as a table, which has no reflexes: in simulation, at the command "
                    f"({command}), {episode.detail}. Train it longer, or for lower speeds"
                )


def table_files(
    experiment: RobotExperiment, table: GaitTable, limits: Limits, scale: Scale | None, hobby: bool
) -> tuple[dict[str, str], str]:
    """Each file's text by its name, and what a board needs for them."""
    model, period_s, low, high = experiment.model, experiment.spec.period_s, limits.low_rad, limits.high_rad
    if scale and hobby:
        ends = (np.array(PULSE_US)[:, None] - scale.zero) / scale.per_rad
        low, high = np.maximum(low, ends.min(axis=0)), np.minimum(high, ends.max(axis=0))
    low, high = np.maximum(low, -32767 / _PER_RAD), np.minimum(high, 32767 / _PER_RAD)
    angles, rest = np.clip(table.angles, low, high), np.clip(model.rest, low, high)
    figures = [low, high, limits.speed_rad_s * period_s, rest, table.standing]
    # An eased rise is half as fast again at its middle.
    rise_s = max(_RISE_S, 3 * float((abs(table.standing - rest) / limits.speed_rad_s).max()))
    rows = np.zeros((5, 5, 5), int)
    rows[*np.transpose(HALVES) + 2] = range(len(HALVES))
    shipped = resources.files(__package__)
    template = jinja2.Environment(
        keep_trailing_newline=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    template.filters["c"] = _initialiser
    header = template.from_string((shipped / "drive.h.jinja").read_text()).render(
        format=FORMAT,
        # Only plain characters of a name go in, so that none can end its comment.
        names=[re.sub(r"[^A-Za-z0-9_ .-]", "_", name)[:60] for name in model.names],
        period_s=period_s,
        rise_s=rise_s,
        most_steer=MOST_STEER,
        per_rad=_PER_RAD,
        envelope=table.envelope,
        joints=np.transpose(figures),
        scale=scale,
        rows=rows,
        rates_hz=table.rates_hz,
        angles=np.rint(angles * _PER_RAD).astype(int),
    )
    text = io.StringIO()
    writer, commands = csv.writer(text), table.envelope.commands(SHARES)
    names = [as_text(f"{name}_rad") for name in model.names]
    writer.writerow(["vx_m_s", "vy_m_s", "yaw_rad_s", "step_hz", "phase", *names])
    for command, rate_hz, frames in zip(commands, table.rates_hz, angles, strict=True):
        writer.writerows(np.round([*command, rate_hz, n / FRAMES, *own], 5) for n, own in enumerate(frames))
    size = 2 * angles.size
    board = "fits an Arduino Uno" if size <= _UNO_BYTES else "is too much for an Uno: use a 32-bit board"
    files = {"drive.csv": text.getvalue(), "drive.h": header, "drive.c": (shipped / "drive.c").read_text()}
    return files, f"The table takes {size / 1000:.1f} kB of flash, which {board}."


def _initialiser(values: ArrayLike) -> str:
    array = np.asarray(values)
    if array.ndim:
        return "{" + ", ".join(map(_initialiser, array)) + "}"
    return str(array) if array.dtype.kind == "i" else f"{array:#.7g}f"
