"""Files as format 1 wrote them. They must open in every later release: never write them again.

`project` was at /project, and holds three unfinished runs of the crawler, less some trajectories that resuming does
not need: `hobby/simulated` (MG996R, evaluated once at turning), `bus/on-port` (STS3215, on the virtual robot) and
`bus/transfer` (likewise, with trajectories and checkpoints). The gait files are the release's own exports.
"""

import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import robotrl
from helpers import ROOT, Script, journal
from robotrl.store.folder import read_trace
from robotrl_drivers.calibration import read_calibration

STORED = ROOT / "tests/stored/format-1"
QUIET = {"yes": True, "progress": Script()}


def test_a_stored_run_opens_reports_and_plays():
    shutil.copytree(STORED / "run", "run")
    run = robotrl.open_run("run")
    assert (run.trials, run.verdict.result.trials, len(run.params)) == (2, 2, 6)
    assert "Result, median trial" in robotrl.report("run").read_text()
    assert abs(robotrl.play("run").score - run.verdict.result.mean) < 0.02
    assert read_trace(min(Path("run/trajectories").iterdir()))["position"].shape == (11, 2)


def test_a_stored_policy_is_a_skill_and_a_stored_calibration_is_read():
    assert robotrl.check("crawler-q", {"policy.skills": {"crawl": STORED / "run"}, "policy.bins": 2})[
        "parameters"
    ]
    assert list(read_calibration(STORED / "calibration.json").joints) == ["shoulder", "elbow"]


@contextmanager
def stored_robot(name, *faults):
    """A copy of the project, and a virtual robot with today's servos that its stored calibration fits."""
    shutil.copytree(STORED / "project", ".", dirs_exist_ok=True)
    with robotrl.emulate(f"{name}/virtual.yaml", faults=faults, folder="today", in_process=True) as robot:
        robot.robot.board.channels.remove("gyro")  # the stored configs list a board that has none
        yield robot


def table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)


@pytest.mark.parametrize(
    ("folder", "done", "wanted"), [("hobby/simulated", 5, 7), ("bus/on-port", 5, 7), ("bus/transfer", 3, 4)]
)
def test_an_unfinished_run_does_all_that_it_did(folder, done, wanted):
    project = Path(folder).parent
    with stored_robot(project) as robot:
        before, run = journal(folder), robotrl.open_run(folder)
        assert (run.trials, run.verdict) == (done, None)
        assert f"Unfinished after {done} trials" in robotrl.report(folder).read_text()
        assert robotrl.evaluate(folder).trials == 2
        run = robotrl.resume(folder, port=robot.port if run.header.on_port else None, **QUIET)
        assert (run.trials, run.verdict.result.trials) == (wanted, 2)
        assert journal(folder)[: len(before)] == before
        assert robotrl.evaluate(folder, port=robot.port, **QUIET).trials == 2
        played = robotrl.play(folder, port=robot.port, **QUIET)
    assert played.ending == "finished"
    exported = robotrl.export(folder)
    assert (
        played.read
        == exported["read"]
        == {
            "config": str(project.resolve() / "virtual.yaml"),
            "calibration": str(project.resolve() / "virtual.calibration.json"),
        }
    )
    assert (table(exported["csv"]).shape[1], bool(exported["header"])) == (5, project.name == "hobby")


@pytest.mark.parametrize("folder", ["hobby/simulated", "bus/on-port"])
def test_a_stored_policy_exports_and_moves_a_robot_as_it_did_before_its_servo_was_corrected(folder):
    released = table(STORED / "project" / folder / "gait.csv")
    with stored_robot(Path(folder).parent) as robot:
        stored = robotrl.open_run(folder).header.model.joints[0].servo
        assert robot.robot.model.joints[0].servo.free_speed_rad_s > 1.2 * stored.free_speed_rad_s
        applied = robotrl.play(folder, port=robot.port, **QUIET).trace.applied
    assert table(robotrl.export(folder)["csv"]) == pytest.approx(released, abs=1e-5)
    assert min(abs(released[at : at + 20, 1:3] - applied).max() for at in range(len(released) - 20)) < 1e-4


@pytest.mark.parametrize("config_is_gone", [False, True])
@pytest.mark.parametrize("folder", ["bus/on-port", "bus/transfer"])
def test_a_stored_run_takes_the_5_volts_that_the_corrected_entry_allows(folder, config_is_gone):
    with stored_robot("bus", "supply=5") as robot:
        assert robotrl.open_run(folder).header.config["limits"]["min_voltage_v"] == 6
        if config_is_gone:
            Path("bus/virtual.yaml").unlink()
        assert robotrl.resume(folder, port=robot.port, **QUIET).verdict
        with pytest.raises(robotrl.RobotFault, match="V"):
            robotrl.play(folder, port=robot.port, overrides={"limits.min_voltage_v": 6}, **QUIET)


def test_a_stored_simulated_run_is_transferred_and_its_early_evaluation_stays_apart():
    with stored_robot("hobby") as robot:
        run = robotrl.resume("hobby/simulated")
        few = {"search.rehearsals": 6, "search.screens": 1, "search.verdict_trials": 2}
        moved = robotrl.transfer(run.folder, robot.port, "moved", trials=2, overrides=few, **QUIET)
    assert moved.verdict
    assert [item.start for item in moved.header.parameters] == run.values.tolist()
    # It measured turning, and the release stored no unit for that.
    assert [e.unit for e in [*run.evaluations, *(e for _, e in run.outdated)]] == [""]
