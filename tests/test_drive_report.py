"""The training report of a drivable gait, and its ground in a trajectory and in a picture."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

import robotrl
from helpers import experiment, trial
from robotrl.cli.runs import give_verdict
from robotrl.reporting.animation import animate
from robotrl.store.folder import read_trace, write_trace

SMALL = {"search.population": 4, "search.verdict_trials": 2, "task.duration_s": 3, "policy.slowness": 1}


class Printed:
    def give(self, _, *lines):
        self.lines = lines


def test_training_ends_with_the_drive_command_and_a_report_over_rough_ground():
    summary, output = robotrl.train("quadruped-drive", "my run", trials=10, overrides=SMALL), Printed()
    give_verdict(output, summary)
    assert output.lines[-1] == "Drive it: robotrl drive 'my run'"
    page = robotrl.report("my run").read_text()
    titles = "Driven", "Envelope", "Commanded and achieved velocity", "Footfalls", "Current for each servo"
    assert all(f"<h2>{title}</h2>" in page for title in titles) and page.count("image/gif") == 1
    grounds = [read_trace(path).ground for path in summary.folder.glob("trajectories/verdict*")]
    assert any(f"roughest ground: {100 * own.terrain.roughness_m:.2g} cm bumps" in page for own in grounds)
    assert f"{summary.verdict.driving.corners[0].achieved[0]:.3g} m/s" in page


def test_a_trajectory_keeps_its_ground_and_the_animation_draws_it(tmp_path):
    rough = {"simulation.engine": "mujoco", "task.duration_s": 3, "simulation.terrain": {"sills_m": 0.02}}
    made = experiment("quadruped-drive", rough)
    write_trace(tmp_path / "trial.npz", trial(made).trace)
    trace = read_trace(tmp_path / "trial.npz")
    assert trace.ground.terrain.sills_m == 0.02
    brief = replace(
        trace, times=trace.times[:3], observations=trace.observations[:3], applied=trace.applied[:2]
    )
    flat = replace(trace.ground, terrain=trace.ground.terrain.model_copy(update={"sills_m": 0.0}))
    silled, plain = (
        np.array(Image.open(io.BytesIO(animate(made.model, own))).convert("L"), float)
        for own in (brief, replace(brief, ground=flat))
    )
    assert 0.005 < (silled < plain - 40).mean() < 0.2  # the sills' faces, which are in shade
