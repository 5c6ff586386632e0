"""Identification, on a virtual robot whose figures are known and on a real servo's logs."""

import json
from pathlib import Path

import numpy as np
import pytest

import robotrl
from helpers import Script, cli, virtual
from pendulum_rig import disagreement_rad
from robotrl import InputError
from robotrl.config.source import Source
from robotrl.robot.sections import Spreads
from robotrl.sysid.bench_logs import read_log


def test_identify_recovers_hidden_figures_and_writes_a_config_that_uses_them():
    hidden = {"engine": "mujoco", "delay_s": 0.03, "supply_v": 7.0, "joints.elbow.strength": 0.55}
    with virtual(
        config="ball-in-cup", **{f"simulation.{key}": value for key, value in hidden.items()}
    ) as robot:
        assert "simulation" not in robot.config.read_text()
        found = robotrl.identify(robot.config, robot.port, yes=True, operator=Script())
        assert robot.robot.powered_s < 120
        with pytest.raises(InputError, match="none is overwritten"):
            robotrl.identify(robot.config, robot.port, yes=True)
    fitted = Source.open(found["config"]).config().simulation
    assert fitted.delay_s == pytest.approx(0.032, abs=0.005)
    assert fitted.supply_v == pytest.approx(7.0, abs=0.05)
    assert [fitted.joints[name].strength for name in ("shoulder", "elbow")] == pytest.approx(
        [1, 0.55], rel=0.15
    )
    assert fitted.randomise.delay_s < 0.01
    assert fitted.randomise.strength < Spreads().strength
    assert found["test_mae_rad"] < min(0.005, found["unfitted_mae_rad"] / 3)
    assert "floor_friction" in found["unidentified"]
    assert "elbow.strength" not in found["unidentified"]


def test_a_few_steps_show_mass_balance_and_grip_and_the_operator_may_decline_them():
    hidden = {"engine": "mujoco", "mass_scale": 1.35, "centre_shift_m": [0.015, 0, 0], "floor_friction": 0.2}
    short = {"limits.max_trial_s": 3, "task.duration_s": 3, "simulation.engine": "mujoco"}
    with virtual(
        config="quadruped-gait", **{f"simulation.{key}": value for key, value in hidden.items()}
    ) as robot:
        found = robotrl.identify(robot.config, robot.port, yes=True, overrides=short, operator=Script())
    fitted = found["simulation"]
    assert fitted["mass_scale"] == pytest.approx(1.35, abs=0.12)
    assert fitted["centre_shift_m"][:2] == pytest.approx([0.015, 0], abs=0.006)
    assert fitted["floor_friction"] == pytest.approx(0.2, abs=0.1)
    assert not {"mass_scale", "centre_shift_m", "floor_friction"} & set(found["unidentified"])
    with virtual() as robot:
        operator = Script(then=lambda question: "n" if "steps" in question else "y")
        found = robotrl.identify(robot.config, robot.port, "other.yaml", operator=operator)
    assert "mass_scale" in found["unidentified"]


def test_feet_that_hold_neither_raise_the_grip_nor_narrow_the_spread_of_strengths():
    own = {"simulation.engine": "mujoco"}
    with virtual(config="quadruped-gait", **own, **{"simulation.mass_scale": 1.25}) as robot:
        found = robotrl.identify(robot.config, robot.port, yes=True, overrides=own, operator=Script())
    fitted = Source.open(found["config"]).config().simulation
    assert fitted.floor_friction == 1
    assert "floor_friction" in found["unidentified"]
    assert fitted.randomise.strength == Spreads().strength


def test_hobby_servos_cannot_be_identified():
    with virtual("bridge") as robot:
        with pytest.raises(InputError, match="no position"):
            robotrl.identify(robot.config, robot.port, yes=True)
        assert robot.robot.powered_s == 0


def test_a_real_servos_logs_are_replayed_by_the_fit_and_by_pybullet(shared):
    paths = sorted((shared / "servo-logs").glob("*.json"))
    held = paths[2::3]
    found, _ = cli(
        "identify", *(p for p in paths if p not in held), *(word for p in held for word in ("--test", p))
    )
    assert found["test_mae_rad"] < 0.025  # one fold; the best published model scores 0.062
    assert np.mean([disagreement_rad(path, found) for path in held]) < 0.01
    robotrl.check("crawler", {"robot.servo": "xl330", "simulation": found["simulation"]})


def log(seconds=3.0, swing=0.5, **changes):
    times = np.arange(0, seconds, 0.005).tolist()
    entries = [
        {"timestamp": t, "position": swing * np.sin(3 * t), "goal_position": np.sin(3 * t)} for t in times
    ]
    return {"motor": "xl330", "mass": 0.5, "length": 0.1, "kp": 200, "vin": 5.0, "entries": entries} | changes


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (log(0.5), "too short"),
        (log(entries=[]), "too short"),
        (log(swing=0.004), "too still"),
        (log(swing=90), "entries.6.position"),
        (log(mass=490), "mass"),
        (log(motor="mx64"), "one of sts3215"),
        (log(entries=log()["entries"][::-1]), "backwards"),
        ([1, 2], "BAM's format"),
    ],
)
def test_a_log_that_cannot_be_fitted_says_why(content, words):
    Path("log.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=words):
        robotrl.identify_servo(["log.json"])


@pytest.mark.parametrize("key", ["arm-mass", "arm_mass"])
def test_the_arms_own_mass_is_that_of_a_rod(key):
    Path("log.json").write_text(json.dumps(log(**{key: 0.3})))
    read = read_log(Path("log.json"))
    assert (read.weight_kg_m, read.inertia_kg_m2) == pytest.approx((0.065, 0.006))


@pytest.mark.parametrize(
    ("volts", "used"), [([7.3, 6.0, 8.8], 7.3), ([5.1, 4.0, 6.3], 5.0), ([0], 5.0), ([None], 5.0)]
)
def test_a_vin_that_most_readings_contradict_is_named_and_not_used(volts, used, monkeypatch):
    entries = [e | {"input_volts": volts[n % len(volts)]} for n, e in enumerate(log()["entries"])]
    Path("log.json").write_text(json.dumps(log(entries=entries)))
    assert read_log(Path("log.json")).supply_v == used
    monkeypatch.setattr("robotrl.sysid.servo_fit._GENERATIONS", 1)
    named = ["log.json has a vin of 5 V, but its servo read 7.3 V, which is used"]
    assert robotrl.identify_servo(["log.json"])["notes"] == named * (used != 5)


def test_a_log_cannot_test_its_own_fit():
    with pytest.raises(InputError, match="both fitted and tested"):
        robotrl.identify_servo(["a.json", "b.json"], ["./b.json"])
