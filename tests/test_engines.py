"""MuJoCo beside PyBullet, and the ways in which a simulated robot can differ from its model."""

import math
from dataclasses import replace

import numpy as np
import pytest

from helpers import experiment, trial
from robotrl import Controller, Ending, InputError, Proposal
from robotrl.policies.base import Controllers
from robotrl.robot.sections import SimulationSection, Spreads
from robotrl_sim import backend
from robotrl_sim.plant import Plant
from robotrl_sim.variation import as_built, drawn
from stands import ENGINES
from urdfs import quadruped

MUJOCO = {"simulation.engine": "mujoco"}


@pytest.mark.parametrize("config", ["quadruped-gait", "crawler", "urdf"])
def test_the_engines_agree_on_a_starting_gait(config, tmp_path):
    own = {"robot.urdf": "dog.urdf", "robot.servo": None} if config == "urdf" else {}
    (tmp_path / "dog.urdf").write_text(quadruped())
    bullet, mujoco = (
        trial(experiment("quadruped-gait" if own else config, own | more)) for more in ({}, MUJOCO)
    )
    # The ground covered, since the veering of a quick trot is chaotic.
    assert mujoco.trace.rewards.sum() == pytest.approx(bullet.trace.rewards.sum(), rel=0.25)
    assert abs(mujoco.trace["position"] - bullet.trace["position"]).mean() < 0.03
    assert abs(mujoco.trace["contact"] - bullet.trace["contact"]).mean() < 0.25
    assert [path.name for path in tmp_path.iterdir()] == ["dog.urdf"]


def test_a_tendon_swings_the_ball_as_the_string_does():
    bullet, mujoco = (
        trial(experiment("ball-in-cup", {"simulation.start_noise": 0} | more)) for more in ({}, MUJOCO)
    )
    assert abs(mujoco.trace["ball"] - bullet.trace["ball"])[:75].max() < 0.04


def test_a_payload_moves_the_centre_of_mass_by_the_lever_rule():
    model = experiment("quadruped-gait").model
    built, _ = as_built(model, SimulationSection(payload_kg=0.5, payload_at_m=(0.1, 0, 0), mass_scale=2))
    assert built.body.mass_kg == pytest.approx(3.5)
    assert built.body.com({})[0] == pytest.approx(0.5 * 0.1 / 3.5, abs=1e-5)


def test_an_offset_turns_the_joint_and_not_its_reading():
    made = experiment("ball-in-cup", {"simulation.joints.wrist.offset_rad": 0.2})
    plain, turned = trial(experiment("ball-in-cup")).trace, trial(made).trace
    assert turned["position"][0] == pytest.approx(plain["position"][0], abs=0.02)
    assert turned["ball"][0, 2] - plain["ball"][0, 2] == pytest.approx(-0.08 * math.sin(0.2), abs=0.007)
    with pytest.raises(InputError, match="did you mean wrist"):
        experiment("ball-in-cup", {"simulation.joints.wirst.strength": 0.5})


def test_randomised_figures_fill_their_spreads_and_keep_the_supply_rated():
    model, rng = experiment("quadruped-gait").model, np.random.default_rng(0)
    draws = [drawn(model, SimulationSection(randomise={"voltage": 0.5}), rng) for _ in range(200)]
    for values, ends in (
        ([d.mass_scale for d in draws], (0.9, 1.1)),
        ([d.friction for d in draws], (1 / 1.3, 1.3)),
        ([d.strength[2] for d in draws], (0.85, 1.15)),
        ([100 * d.delay_s for d in draws], (0, 2)),
        ([100 * d.offset_rad[0] for d in draws], (-2, 2)),
        ([100 * d.centre_shift_m[1] for d in draws], (-1, 1)),
        ([d.supply_v for d in draws], (4 / 0.9, 7.4)),
    ):
        assert (min(values), max(values)) == pytest.approx(ends, abs=0.06)


# Each way in which a trial's robot may differ, and the settings that build the same robot.
VARIED = {
    "mass_scale": (1.4, {"mass_scale": 1.4}),
    "friction": (0.1, {"floor_friction": 0.1}),
    "centre_shift_m": (np.array([0.03, -0.015, 0]), {"centre_shift_m": [0.03, -0.015, 0]}),
    "strength": (0.6, {"servo.stall_torque_nm": 0.6 * 1.9123}),
    "offset_rad": (np.r_[0.3, np.zeros(11)], {"joints.fl_roll.offset_rad": 0.3}),
    "supply_v": (5.5, {"supply_v": 5.5}),
    "delay_s": (0.02, {"delay_s": 0.02}),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("figure", VARIED)
def test_a_number_set_in_a_loaded_model_acts_as_a_robot_built_with_it(figure, engine, monkeypatch):
    def swayed(settings):
        quiet = {"engine": engine, "sensor_noise": 0, "start_noise": 0, "delay_s": 0} | settings
        # Where a loaded gear sticks turns on the least difference.
        quiet |= {"servo.gear_friction": 0, "servo.coulomb_nm": 0.02}
        short = {"task.duration_s": 2, "limits.max_load": 1}
        made = experiment(
            "quadruped-gait", short | {f"simulation.{key}": value for key, value in quiet.items()}
        )
        home = made.model.home
        # It crouches, and its feet push outward.
        sway = Controller(
            home, lambda t, _: home + np.array([*[0.1, 0.2, -0.4], *[-0.1, 0.2, -0.4]] * 2) * math.sin(3 * t)
        )
        made.policy.controllers = lambda *_: Controllers.of([sway], 0.02)
        trace = trial(made).trace
        return np.hstack([trace["position"], trace["tilt"]])[25:]

    value, settings = VARIED[figure]
    nominal, built = swayed({}), swayed(settings)
    monkeypatch.setattr(backend, "drawn", lambda *given: replace(drawn(*given), **{figure: value}))
    still = dict.fromkeys(Spreads.model_fields, 0) | {"delay_s": 0.02 * (figure == "delay_s")}
    assert abs(swayed({"randomise": still}) - built).mean() < 0.4 * abs(nominal - built).mean()


def test_randomising_never_loads_the_world_again(monkeypatch):
    loads, load = [], Plant.__init__
    monkeypatch.setattr(Plant, "__init__", lambda *given: loads.append(load(*given)))
    spreads = {}
    for switch in ("false", "true"):
        made = experiment(
            "crawler",
            {
                "simulation.randomise": switch,
                "task.duration_s": 4,
                "simulation.start_noise": 0,
                "simulation.sensor_noise": 0,
            },
        )
        with made.rollout() as rollout:
            episodes = [
                rollout.run(Proposal(made.policy.parameters.start), np.random.default_rng(n))
                for n in range(4)
            ]
        assert {episode.ending for episode in episodes} == {Ending.FINISHED}
        spreads[switch] = np.std([episode.score for episode in episodes])
    assert len(loads) == 2 and spreads["false"] < 1e-9 and spreads["true"] > 2e-4
