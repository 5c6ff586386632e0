"""The planner's model against closed forms and the simulator, and its searcher's ways out."""

import math
from dataclasses import replace

import numpy as np
import pytest

import robotrl
from helpers import BreakAfter, experiment, journal, trial
from robotrl import Ending, Proposal
from robotrl.learn.ball_model import searcher as ball_model
from robotrl.learn.ball_model.flight import cup_path, swing
from robotrl.learn.ball_model.model import Swing, SwingModel
from robotrl.learn.ball_model.planner import planned_steps

MADE = experiment("ball-in-cup")
STEPS = planned_steps(MADE.policy, MADE.task.steps)


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(ball_model, "_WIDE", (0.15, 3))
    monkeypatch.setattr(ball_model, "_NARROW", (0.03, 2))


def test_the_planar_chain_is_the_robots():
    angles, model = np.random.default_rng(0).uniform(-2, 2, (20, 3)), MADE.model
    anchor, rim, opening = (
        part @ (1, 0, 1j) for part in model.toy.carried(model.body, model.hinge_angles(angles))
    )
    cup = cup_path(model, model.toy, angles)
    assert np.allclose([cup.anchor, cup.rim, 1j * cup.turn], [anchor, rim, opening])


def test_a_small_swing_is_harmonic_along_the_plane_and_across_it():
    ball, drift = swing(np.zeros((200, 1), complex), np.array([0.003 + 0.004j]), 0.2, 0.0, 0.01)
    turned = math.sqrt(9.81 / 0.2) * 0.01 * np.arange(200)
    assert ball[:, 0].real == pytest.approx(0.003 * np.cos(turned) + 0.004 * np.sin(turned), abs=3e-5)
    assert drift[:, 0] == pytest.approx(np.exp(1j * turned), abs=0.01)


def test_a_batch_of_motions_is_what_the_controllers_play():
    policy, times = MADE.policy, 0.02 * np.arange(150)
    rows = policy.parameters.from_cube(np.random.default_rng(0).random((2, len(policy.parameters))))
    each = [[policy.controller(row).act(time_s, None) for row in rows] for time_s in times]
    assert policy.played(rows, times) == pytest.approx(np.array(each))


def test_two_trials_give_the_string_and_predict_a_third():
    made = experiment("ball-in-cup", {"simulation.delay_s": 0.04})
    traces = [trial(made, n, duration_s=s).trace for n, s in enumerate((1.7, 1.9, 1.8))]
    *seen, unseen = (Swing.of(None, trace, STEPS, made.spec) for trace in traces)
    mistaken = replace(made.model, toy=replace(made.model.toy, string_m=0.215))
    model = SwingModel(replace(made.spec, model=mistaken), seen)
    assert model.string_m == pytest.approx(0.2, abs=0.002)
    ball = model.predict(unseen.commands[:, None], np.zeros(1, complex))[1][:160:2, 0, 0]
    assert np.ptp(ball.real) > 0.3 and abs(ball - unseen.ball[:80]).max() < 0.03


def test_a_stopped_swing_is_not_tried_again(hasty):
    searcher, rng = MADE.searcher(), np.random.default_rng(0)
    searcher.ask(rng)
    searcher.tell([shown := trial(MADE)])
    (stopped,) = searcher.ask(rng)
    searcher.tell([replace(shown, proposal=stopped, ending=Ending.STOPPED, score=-1.0, success=False)])
    before, after = (searcher.parameters.to_cube(params) for params in (stopped.params, searcher.recommend()))
    assert np.linalg.norm(after - before) > 0.4


def test_a_motion_that_keeps_catching_is_left_alone(hasty):
    searcher, rng, shown, params = MADE.searcher(), np.random.default_rng(0), trial(MADE), []
    for _ in range(9):
        searcher.ask(rng)
        searcher.tell([replace(shown, proposal=Proposal(searcher.recommend()), success=True)])
        params.append(searcher.recommend().tolist())
    assert params[0] != params[1] and params[6] == params[7] == params[8]


def test_resuming_repeats_no_planning_and_ends_alike(hasty):
    options = {
        "trials": 2,
        "overrides": {"search.verdict_trials": 2, "simulation.engine": "mujoco"},
        "report": False,
    }
    whole = robotrl.train("ball-in-cup", "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("ball-in-cup", "broken", progress=BreakAfter(2), **options)
    assert robotrl.resume("broken").verdict.params == whole.verdict.params
    assert [r["name"] for r in journal("broken") if r["type"] == "checkpoint"] == ["swing 1", "swing 2"]


def test_what_it_cannot_model_is_searched_by_power():
    changes = {"policy.weights": 40}
    made = [experiment("ball-in-cup", changes | {"search.method": name}) for name in ("ball-model", "power")]
    shown, asked = trial(made[0]), []
    for searcher in (each.searcher() for each in made):
        searcher.tell([shown])
        asked.append(searcher.ask(np.random.default_rng(0))[0].params.tolist())
    assert asked[0] == asked[1] != shown.proposal.params.tolist()


def test_a_robot_with_no_cup_is_refused():
    with pytest.raises(robotrl.InputError, match="use `power`"):
        robotrl.check("crawler", {"search.method": "ball-model"})
