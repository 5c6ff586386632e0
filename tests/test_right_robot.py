"""A run meets the files of its own project and the robot that it was learnt on, and its figures keep their meaning."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import robotrl
from helpers import QUICK, BreakAfter, Script, cli, experiment, journal, trial, virtual
from robotrl import InputError
from robotrl.config.source import Source
from robotrl.robot.catalogue import CATALOGUE
from robotrl_sim.variation import as_built
from urdfs import quadruped

QUIET = {"yes": True, "progress": Script()}


def rewrite(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def shift_zero(path):
    data = json.loads(Path(path).read_text())
    data["joints"]["elbow"]["zero"] += 10
    Path(path).write_text(json.dumps(data))


def elbow_counts(exported):
    return np.loadtxt(exported["csv"], delimiter=",", skiprows=1)[:, -1]


@pytest.mark.parametrize("case", ["in the file", "set", "set on a shipped config", "config gone"])
def test_a_copied_project_uses_its_own_calibration(case):
    with virtual("bridge") as robot:
        changes = (
            QUICK | {"hardware.calibration": "virtual/virtual.calibration.json"} if "set" in case else {}
        )
        robotrl.train(
            "crawler" if "shipped" in case else robot.config, "virtual/run", trials=1, overrides=changes
        )
    shutil.copytree("virtual", "copy")
    shift_zero("copy/virtual.calibration.json")
    if case == "config gone":
        Path("copy/virtual.yaml").unlink()
    original, copy = robotrl.export("virtual/run"), robotrl.export("copy/run")
    assert set(elbow_counts(copy) - elbow_counts(original)) == {10}
    assert copy["read"]["calibration"] == str(Path("copy/virtual.calibration.json").resolve())


def test_a_copy_has_its_own_limits_and_a_run_copied_alone_has_the_originals():
    with virtual() as robot:
        robotrl.train(robot.config, "virtual/run", trials=1)
        shutil.copytree("virtual", "copy")
        shutil.copytree("virtual/run", "alone")
        rewrite("copy/virtual.yaml", "limits:\n", "limits:\n  max_speed_rad_s: 0.3\n")
        copy, alone = (robotrl.play(run, port=robot.port, **QUIET) for run in ("copy/run", "alone"))
    assert abs(np.diff(copy.trace.applied, axis=0)).max() == pytest.approx(0.3 / 50)
    assert alone.read["config"] == str(robot.config)


def test_a_copied_project_imports_its_own_modules():
    Path("a").mkdir()
    Path("a/c.yaml").write_text("{robot: {model: crawler}, task: {name: 'own_walk:Mine'}}")
    Path("a/own_walk.py").write_text(
        "from robotrl.tasks.walk import Walk\nclass Mine(Walk):\n    unit = 'a'\n"
    )
    robotrl.train("a/c.yaml", "a/run", trials=1, overrides=QUICK)
    shutil.copytree("a", "b", ignore=shutil.ignore_patterns("__pycache__"))
    rewrite("b/own_walk.py", "'a'", "'b'")
    assert cli("eval", "b/run")[0]["unit"] == "b"


def test_a_config_written_into_another_folder_keeps_relative_paths_relative(tmp_path):
    Path("c.yaml").write_text(
        f"{{robot: {{urdf: {tmp_path}/d.urdf}}, task: {{name: walk}}, hardware: {{calibration: c.json}}}}"
    )
    data = Source.open("c.yaml").moved_to(tmp_path / "fits")
    assert (data["hardware"]["calibration"], data["robot"]["urdf"]) == ("../c.json", f"{tmp_path}/d.urdf")


def test_commands_name_their_files_before_consent_and_in_their_results():
    with virtual() as robot:
        read = {
            "config": str(robot.config),
            "calibration": str(robot.config.with_suffix(".calibration.json")),
        }
        robotrl.train(robot.config, "sim", trials=1)
        with pytest.raises(KeyboardInterrupt):
            robotrl.train(robot.config, "run", trials=2, port=robot.port, yes=True, progress=BreakAfter(1))
        for command, first in [
            (robotrl.train, robot.config),
            (robotrl.resume, "run"),
            (robotrl.evaluate, "sim"),
            (robotrl.play, "sim"),
            (robotrl.transfer, "sim"),
            (robotrl.identify, robot.config),
        ]:
            operator = Script("n")
            with pytest.raises(InputError, match="not confirmed"):
                command(
                    first,
                    port=robot.port,
                    **{"operator" if command is robotrl.identify else "progress": operator},
                )
            assert any(read["config"] in line and read["calibration"] in line for line in operator.told)
        assert robotrl.resume("run", port=robot.port, **QUIET).as_json()["read"] == read
    assert cli("export", "sim")[0]["read"] == read


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('lower="-2.6"', 'lower="-2.0"', "j0 free from -2.6 to 2.6 rad, and not -2 to 2.6"),
        ('axis xyz="0 1 0"', 'axis xyz="0 -1 0"', "j0 turns about another axis, or the other way"),
        ('xyz="-0.12 0.07 0"', 'xyz="-0.15 0.07 0"', "j4 lies 0.03 m from"),
        ('"0 0 -0.1"/><axis', '"0 0 -0.1" rpy="0 0.3 0"/><axis', "j1_link ends 0.0299 m from"),
        ('effort="2.5"', 'effort="2"', "stall_torque_nm was 2.5, not 2"),
        ('upper="2.6"', 'upper="2.8"', None),
        ('value="1.0"', 'value="1.1"', None),
        ("\n", "\n<!-- tidied -->\n", None),
    ],
)
def test_an_edited_urdf_is_another_robot_if_the_policy_would_move_it_otherwise(old, new, words):
    Path("dog.urdf").write_text(quadruped(2))
    Path("dog.yaml").write_text("{robot: {urdf: dog.urdf}, task: {name: walk}, policy: {name: half-ellipse}}")
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("dog.yaml", "run", overrides=QUICK, progress=BreakAfter(1))
    before = Path(robotrl.export("run")["csv"]).read_text()
    rewrite("dog.urdf", old, new)
    if not words:
        assert Path(robotrl.export("run")["csv"]).read_text() == before
        return
    with pytest.raises(InputError, match=words):
        robotrl.export("run")
    Path("dog.yaml").unlink()
    with pytest.raises(InputError, match=words):
        robotrl.export("run")


def test_a_run_resumes_on_its_own_robot_recalibrated_and_on_no_other():
    with virtual() as robot:
        with pytest.raises(KeyboardInterrupt):
            robotrl.train(
                robot.config, "virtual/run", trials=2, port=robot.port, yes=True, progress=BreakAfter(1)
            )
        before, powered_s = journal("virtual/run"), robot.robot.powered_s
        for name in ("renamed", "twin"):
            shutil.copytree("virtual", name)
        rewrite("renamed/virtual.calibration.json", "virtual robot", "bob")
        shift_zero("twin/virtual.calibration.json")
        for run, config in [
            ("virtual/run", "renamed/virtual.yaml"),
            ("virtual/run", "twin/virtual.yaml"),
            ("twin/run", None),
        ]:
            with pytest.raises(InputError, match="two robots' scores cannot be mixed"):
                robotrl.resume(run, port=robot.port, config=config, **QUIET)
        assert (journal("virtual/run"), robot.robot.powered_s) == (before, powered_s)
        assert (
            robotrl.evaluate("virtual/run", port=robot.port, config="renamed/virtual.yaml", **QUIET).ran_on
            == "bob over serial"
        )
        shift_zero("virtual/virtual.calibration.json")
        assert robotrl.resume("virtual/run", port=robot.port, **QUIET).verdict


@pytest.mark.parametrize("policy", ["rbf", "linear", "half-ellipse"])
def test_a_corrected_servo_changes_the_limits_on_a_port_and_not_the_policy(policy, monkeypatch):
    """These policies are scaled by their servos' speed."""
    from robotrl.experiment.target import ExecutionTarget
    from robotrl.store.folder import RunFolder

    config = "quadruped-gait" if policy == "half-ellipse" else "crawler"
    with virtual(config=config, **{"policy.name": policy}) as robot:
        with pytest.raises(KeyboardInterrupt):
            robotrl.train(
                robot.config, "run", overrides={"limits.max_voltage_v": 7.4}, progress=BreakAfter(1)
            )
        target, old = ExecutionTarget(Script(), port=robot.port), CATALOGUE["sts3215"]
        before = target.rebuild(RunFolder(Path("run")), None)
        for speed in (3.0, 9.0):
            new = replace(old, free_speed_rad_s=speed, stall_current_a=1.0, min_v=3.0, max_v=8.4)
            monkeypatch.setitem(CATALOGUE, "sts3215", new)
            after = target.rebuild(RunFolder(Path("run")), None)
            assert after.hardware.spec.model.joints[0].servo == new
            assert after.limits.voltage_v == (3.0, 7.4)
            assert set(after.limits.speed_rad_s) == {min(speed, old.free_speed_rad_s)}
            assert list(after.policy.parameters) == list(before.policy.parameters)
            assert after.policy.spec.model == before.policy.spec.model


def test_an_evaluation_keeps_its_own_policy_and_unit():
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("crawler", "run", trials=9, overrides=QUICK, progress=BreakAfter(1))
    assert "unfinished" in robotrl.evaluate("run").notes[0]
    run = robotrl.resume("run")
    assert (run.evaluations, [trials for trials, _ in run.outdated]) == ([], [1])
    turning = {"task.name": "turn", "task.direction": "left"}
    assert (
        robotrl.evaluate("run", overrides=turning).unit
        == robotrl.play("run", overrides=turning).unit
        == "rad/s"
    )
    rows = [
        row for row in robotrl.report("run").read_text().split("<tr>") if "on simulation (pybullet) " in row
    ]
    assert [("Again" in row, "after 1 trials" in row, " rad/s<" in row) for row in rows] == [
        (True, False, True),
        (False, True, False),
    ]


def test_a_named_servo_of_another_strength_is_scaled_whole():
    big = CATALOGUE["mg996r"]
    named = experiment("crawler", {"robot.servo": {"name": "mg996r", "stall_torque_nm": 0.2}})
    small, share = named.model.joints[0].servo, 0.2 / big.stall_torque_nm
    for figure in ("armature_kg_m2", "coulomb_nm", "viscous_nm_s", "stall_current_a", "continuous_current_a"):
        assert (getattr(small, figure), small.basis[figure]) == (
            pytest.approx(share * getattr(big, figure)),
            "estimated",
        )
    # Its rotor is as quick as the big servo's, so it follows a gait that is no load to it as well.
    gentle = {"period_s": 0.5, "elbow_swing_rad": 0.3, "shoulder_swing_rad": 0.0, "shoulder_centre_rad": -0.9}
    swings = [
        np.ptp(trial(made, **gentle).trace["position"][-50:, 1]) for made in (named, experiment("crawler"))
    ]
    assert swings[0] == pytest.approx(swings[1], rel=0.1)


def test_given_and_fitted_figures_are_not_scaled_and_a_bus_servos_current_is_not_raised():
    usual = CATALOGUE["sts3215"]
    given = {"name": "sts3215", "stall_torque_nm": 2 * usual.stall_torque_nm, "coulomb_nm": 0.01}
    servo = experiment("crawler", {"robot.servo": given}).model.joints[0].servo
    assert (servo.coulomb_nm, servo.stall_current_a) == (0.01, usual.stall_current_a)
    assert servo.armature_kg_m2 == pytest.approx(2 * usual.armature_kg_m2)
    fit = yaml.safe_load("{servo: {stall_torque_nm: 1}, joints: {elbow: {free_speed_rad_s: 3}}}")
    made = experiment("crawler", {"robot.servo": "sts3215", "simulation": fit})
    assert set(as_built(made.model, made.config.simulation)[0].figure("armature_kg_m2")) == {
        usual.armature_kg_m2
    }
