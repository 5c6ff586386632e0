"""MuJoCo does all the work where PyBullet is not installed."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import robotrl
from drives import script, untrained_run
from helpers import QUICK, ROOT, Script, experiment, virtual
from robotrl import InputError
from robotrl.config.source import Source, shipped_configs

ALONE = "no second engine"
CURE = "PyBullet.* not installed.*conda-forge"
SMALL = {"search.population": 4, "search.verdict_trials": 2, "task.duration_s": 3}
SMALL |= {"policy.slowness": 1, "policy.stance": "wide"}
STORED = ROOT / "tests/stored/format-1"


@pytest.fixture
def remove(monkeypatch):
    """Python then neither finds nor imports it, and the engine that was built on it is gone too."""

    def removed():
        monkeypatch.setitem(sys.modules, "pybullet", None)
        monkeypatch.setitem(sys.modules, "robotrl_sim.engines.bullet", None)

    return removed


def test_every_shipped_config_takes_pybullet_only_where_it_is_installed(remove):
    def engines():
        return {name: Source.open(name).config().simulation.engine for name in shipped_configs()}

    assert engines()["quadruped-drive"] == engines()["crawler"] == "pybullet"
    remove()
    assert set(engines().values()) == {"mujoco"}


def test_a_drivable_gait_is_trained_and_exported_and_its_verdict_says_what_it_lacked(remove):
    remove()
    run = robotrl.train("quadruped-drive", "run", trials=20, overrides=SMALL)
    assert run.where() == "simulation (mujoco)"
    assert ALONE in " ".join(run.as_json()["warnings"])
    assert ALONE in " ".join(robotrl.export("run")["notes"])


def test_a_gait_is_auditioned_in_mujoco_alone_and_its_report_says_so_on_any_machine(remove, monkeypatch):
    assert ALONE not in " ".join(robotrl.train("crawler", "both", trials=8, overrides=QUICK).warnings())
    remove()
    robotrl.train("crawler", "run", trials=8, overrides=QUICK)
    monkeypatch.delitem(sys.modules, "pybullet")
    assert ALONE in robotrl.report("run").read_text()


def test_a_task_that_never_has_two_engines_is_not_warned(remove):
    remove()
    assert not robotrl.train("arm", trials=2, overrides=QUICK).warnings()
    assert experiment("pacman").ran_on == "simulation (pacman)"


def test_a_run_that_was_made_with_pybullet_is_driven_in_simulation_and_on_a_port(remove):
    run = untrained_run(Path("run"), {})
    assert robotrl.open_run(run).header.ran_on == "simulation (pybullet)"
    remove()
    ahead, said = script((0, 0.08, 0, 0), (2, 0, 0, 0)), Script()
    driven = robotrl.drive_script(run, ahead, report=False, progress=said)
    assert driven.ending == "finished" and driven.track[-1][1] > 0.08
    assert "MuJoCo stands in" in " ".join(said.told)
    with robotrl.emulate("quadruped-drive", folder="virtual", in_process=True) as robot:
        options = {"port": robot.port, "config": robot.config, "yes": True, "progress": Script()}
        driven = robotrl.drive_script(run, ahead, report=False, **options)
    assert driven.ending == "finished" and driven.current_ratio > 0.1


def test_a_stored_run_is_evaluated_and_transferred_and_its_robot_identified(remove):
    remove()
    shutil.copytree(STORED / "run", "run")
    again = robotrl.evaluate("run", progress=Script())
    assert again.ran_on == "simulation (mujoco)"
    assert again.mean == pytest.approx(robotrl.open_run("run").verdict.result.mean, abs=0.02)
    robotrl.train("crawler", "sim", trials=2, overrides=QUICK | {"robot.servo": "sts3215"})
    with virtual(**{"limits.max_trial_s": 2}) as robot:
        found = robotrl.identify(robot.config, robot.port, standing=True, yes=True, operator=Script())
        options = {"yes": True, "progress": Script(), "overrides": {"search.verdict_trials": 2}}
        moved = robotrl.transfer("sim", robot.port, "robot", trials=2, config=found["config"], **options)
    assert found["test_mae_rad"] < 0.02
    assert "engine" not in yaml.safe_load(Path(found["config"]).read_text())["simulation"]
    assert moved.verdict and np.isfinite(moved.verdict.result.mean)


@pytest.mark.parametrize(("named", "written"), [("auto", None), ("mujoco", "mujoco")])
def test_a_log_is_fitted_in_mujoco_alone_and_the_new_config_names_only_a_named_engine(remove, named, written):
    remove()
    times = np.arange(0, 1.2, 0.04)
    rows = np.column_stack([times, 0.2 * np.sin(4 * times), 0.2 * np.sin(4 * times - 0.2)])
    joint = experiment("arm").model.names[0]
    np.savetxt(
        "log.csv", rows, "%.4f", ",", header=f"time_s,{joint}.goal_rad,{joint}.position_rad", comments=""
    )
    found = robotrl.identify("arm", logs=["log.csv"], overrides={"simulation.engine": named})
    assert list(found["engines_mae_rad"]) == ["mujoco"]
    assert yaml.safe_load(Path(found["config"]).read_text())["simulation"].get("engine") == written


def test_asking_for_pybullet_names_the_cure_before_anything_is_made_or_moved(remove):
    remove()
    with pytest.raises(InputError, match=CURE):
        robotrl.train("crawler", "new", engine="pybullet")
    assert not Path("new").exists()
    shutil.copytree(STORED / "run", "run")
    with pytest.raises(InputError, match=CURE):
        robotrl.evaluate("run", engine="pybullet")
    with virtual() as robot, pytest.raises(InputError, match=CURE):
        robotrl.identify(robot.config, robot.port, overrides={"simulation.engine": "pybullet"})


class Interrupts(Script):
    def trial(self, result):
        raise KeyboardInterrupt


@pytest.mark.parametrize("engine", ["pybullet", "mujoco"])  # in the second, its audition is to use both
def test_a_run_that_began_with_pybullet_is_not_finished_without_it(remove, engine):
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("crawler", "run", trials=4, engine=engine, overrides=QUICK, progress=Interrupts())
    remove()
    with pytest.raises(InputError, match=CURE):
        robotrl.resume("run")
