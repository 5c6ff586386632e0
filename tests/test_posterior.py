"""The posterior over a simulator, the search through a response surface, and the flaws of a stand-in robot."""

from dataclasses import replace

import numpy as np
import pytest

from helpers import Script, experiment
from robotrl import Ending, Episode, InputError, Proposal
from robotrl.learn.sim2real.discrepancy import Discrepancy
from robotrl.learn.sim2real.response_surface import searched
from robotrl.robot.sections import SimulationSection
from robotrl.sysid.evidence import Signal
from robotrl.sysid.posterior import Posterior
from robotrl_sim.variation import as_built

SHORT = {"task.duration_s": 2, "simulation.randomise": False}


def trial_of(config, **hidden):
    with experiment(config, SHORT | {f"simulation.{k}": v for k, v in hidden.items()}).rollout() as rollout:
        return rollout.run(Proposal(rollout.policy.parameters.start), np.random.default_rng(0))


def test_on_a_linear_model_the_posterior_is_bayess():
    rng = np.random.default_rng(0)
    slopes, truth, error = rng.normal(size=(3, 5)), np.array([0.5, -0.8, 0.3]), 0.7
    prior = Posterior.prior(3)
    points = prior.design(12, rng)
    seen = np.vstack([truth, points]) @ slopes
    found = prior.given(points, [Signal(seen[:, None], error, 1.0)])
    covariance = np.linalg.inv(slopes @ slopes.T / error**2 + np.eye(3))
    assert found.covariance == pytest.approx(covariance, abs=0.005)
    assert found.mean == pytest.approx(covariance @ slopes @ seen[0] / error**2, abs=0.005)
    assert Posterior.of(found.as_json()).mean == pytest.approx(found.mean, abs=1e-3)


def test_signals_that_are_all_chance_teach_it_little():
    rng, prior = np.random.default_rng(0), Posterior.prior(30)
    found = prior.given(prior.design(52, rng), [Signal(rng.normal(size=(53, 100, 24)), 0.01, 8.0)])
    assert np.sqrt(np.diag(found.covariance)).min() > 0.7 and abs(found.mean).max() < 1


def test_one_trial_in_another_engine_shows_which_knee_is_weak():
    twin = experiment("quadruped-gait", SHORT).twin(Script())
    trial = trial_of("quadruped-gait", **{"joints.rl_knee.strength": 0.4})
    twin.adopt(twin.fit(trial, np.random.default_rng(0)))
    strengths = {n: joint.strength for n, joint in twin.unknowns.settings(twin.posterior.mean).joints.items()}
    assert strengths.pop("rl_knee") == pytest.approx(0.4, abs=0.12)
    assert list(strengths.values()) == pytest.approx([1] * 11, abs=0.25)


def test_the_response_surface_finds_a_constrained_optimum_and_keeps_out_of_stops():
    def measure(points):
        rows = np.column_stack([points[:, :4].sum(axis=1), ((points - 0.3) ** 2).sum(axis=1)])
        return np.where(points[:, 5:] > 0.6, np.nan, rows)

    def worth(rows):
        return rows[:, 0] - 30 * np.maximum(rows[:, 1] - 0.16, 0)

    found = searched(measure, worth, np.full(6, 0.45), np.geomspace(0.12, 0.03, 12), np.random.default_rng(0))
    assert found == pytest.approx([0.5] * 4 + [0.3] * 2, abs=0.05)


def test_a_simulated_trial_is_corrected_by_how_the_robot_differed():
    simulated = trial_of("quadruped-gait", engine="mujoco")
    observations = simulated.trace.observations.copy()
    observations[:, simulated.trace.layout.slices["current"]] *= 1.2
    known = simulated.measures
    measures = known | {"veer_rad_s": known["veer_rad_s"] + 0.05, "speed_m_s": 0.8 * known["speed_m_s"]}
    real = replace(simulated, measures=measures, trace=replace(simulated.trace, observations=observations))
    model = experiment("quadruped-gait", SHORT).model
    corrected = Discrepancy(model, lambda _: np.zeros(1), [(real, [simulated])] * 20).corrected(simulated)
    assert corrected.measures["current_ratio"] == pytest.approx(1.2 * known["current_ratio"], rel=0.01)
    veer = measures["veer_rad_s"] * 20
    assert corrected.score == pytest.approx(measures["speed_m_s"] * np.sin(veer) / veer, rel=0.02)
    stopped = Episode(simulated.proposal, Ending.STOPPED, -9.0, limit="tilt")
    wary = Discrepancy(model, lambda _: np.zeros(1), [(stopped, [simulated])]).corrected(simulated)
    assert wary.measures["strain"] > 0.9


def test_a_bent_link_carries_the_rest_of_its_leg_and_a_slippery_one_only_itself():
    model = experiment("quadruped-gait", SHORT).model
    flaws = SimulationSection(links={"fl_thigh": {"bend_rad": (0.1, 0, 0), "friction": 0.5}})
    _, _, thigh, shank, *others = as_built(model, flaws)[0].body.links
    assert shank.hinge.pivot == pytest.approx((0.1, 0.055 + 0.09 * np.sin(0.1), -0.09 * np.cos(0.1)))
    assert shank.hinge.axis == pytest.approx((0, np.cos(0.1), np.sin(0.1)))
    assert (thigh.hinge, thigh.friction, shank.friction) == (model.body.links[2].hinge, 0.4, 0.8)
    assert tuple(others) == model.body.links[4:]
    with pytest.raises(InputError, match="fl_thigh"):
        as_built(model, SimulationSection(links={"fl_tigh": {}}))


def test_a_late_imu_gives_the_same_readings_later():
    prompt, late = (
        trial_of("quadruped-gait", engine="mujoco", sensor_noise=0, imu_delay_s=s).trace for s in (0, 0.06)
    )
    assert late["gyro"][3:] == pytest.approx(prompt["gyro"][:-3], abs=1e-9)
    assert late["tilt"][3:] == pytest.approx(prompt["tilt"][:-3], abs=1e-9)
    assert np.array_equal(late["position"], prompt["position"]) and abs(prompt["gyro"]).max() > 0.1
