import numpy as np
import pytest

import robotrl
from helpers import experiment
from robotrl.errors import InputError
from robotrl.learn.games import i2a_losses
from robotrl.learn.neural.modules import Module
from robotrl.rollout import streams

# With no ghost, the game is its own known answer.
RING = {
    "task.maps.ring": ["P..", ".#.", "..."],
    "task.map": "ring",
    "task.steps": 12,
    "task.points.cleared": 0,
}


def frames_of(game, states):
    return game.frames(states).reshape(len(states), -1)


def drawn(policy):
    rng = np.random.default_rng(0)
    return {name: Module.drawn(network, rng) for name, network in policy.networks.items()}


def test_it_learns_the_true_model_of_a_ring_resumes_and_shows_what_it_imagines(monkeypatch):
    class Break(robotrl.Progress):
        def stepped(self, steps, score):
            if steps > 12_000:
                raise KeyboardInterrupt

    settings = RING | {
        "search.steps": 16_000,
        "search.rounds": 2,
        "policy.depth": 2,
        "policy.convolutions": [],
    }
    settings |= {"search.entropy": 0.2, "search.model_updates": 32, "search.verdict_trials": 10}
    made = experiment("pacman-i2a", settings)
    policy, game, rng = made.policy, made.task.view.game, np.random.default_rng(0)
    # Compiled once for the three learners.
    update, fit = i2a_losses.agent_update(policy, made.searcher().options), i2a_losses.ModelFit(policy)
    monkeypatch.setattr(i2a_losses, "agent_update", lambda *_: update)
    monkeypatch.setattr(i2a_losses, "ModelFit", lambda _: fit)
    monkeypatch.setattr(streams, "_SHOW_EVERY_S", 0)
    whole = robotrl.train("pacman-i2a", "whole", overrides=settings)
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("pacman-i2a", "run", overrides=settings, progress=Break())
    run = robotrl.resume("run")
    assert run.verdict.outcome == "gain" and np.array_equal(run.values, whole.values)
    assert "Imagined frames beside real ones" in robotrl.report("run").read_text()

    networks, states = policy.bound(policy.weights(run.values)), game.start(20, rng)
    imagined = policy.imagined(networks, frames_of(game, states))[:, policy.pixels :].reshape(20, 2, 4, -1)
    for first in range(4):
        moves, reached = np.full(20, first), states
        for step in imagined[:, :, first].swapaxes(0, 1):
            reached, rewards, _ = game.step(reached, moves, rng)
            assert (step[:, :-1].round() == frames_of(game, reached)).all()
            assert step[:, -1] == pytest.approx(rewards, abs=0.15)
            moves = networks["rollout"](step[:, :-1]).argmax(axis=1)


def test_the_copy_model_gives_back_its_input_and_the_model_free_agent_imagines_nothing():
    copy, none = (experiment("pacman-i2a", {"policy.model": model}) for model in ("copy", "none"))
    game = copy.task.view.game
    frames = frames_of(game, game.start(2, np.random.default_rng(0)))
    steps = copy.policy.imagined({}, frames)[:, frames.shape[1] :].reshape(2, 12, -1)
    assert (steps[..., :-1] == frames[:, None]).all() and not steps[..., -1].any()
    assert np.array_equal(none.policy.imagined({}, frames), frames)
    assert none.policy.networks["model_free"] == copy.policy.networks["model_free"]


def test_a_trajectory_counts_for_its_own_first_choice():
    policy = experiment("pacman-i2a").policy
    weights = {name: module.flat() for name, module in drawn(policy).items()}
    networks, seen = policy.bound(weights | {"policy": 0 * weights["policy"]}), np.zeros((2, 245 + 12 * 246))
    seen[1, 245:].reshape(3, 4, 246)[2, 1, -1] = 1  # the last reward, after the second choice
    logits, _ = policy.outputs(networks, seen)
    assert (abs(logits[0] - logits[1]) > 1e-5).tolist() == [False, True, False, False]


def test_a_plain_network_sees_pacman_as_an_image_too():
    settings = {"search.method": "ppo", "policy.name": "network", "task.steps": 5}
    made = experiment("pacman", settings | {"search.trials": 100})
    assert made.stream(3).reset(np.random.default_rng(0)).shape == (3, 11 * 20 * 5)


def test_a_task_with_no_small_image_is_refused():
    with pytest.raises(InputError, match="planes of 0 and 1"):
        robotrl.check("gridworld", {"search.method": "i2a", "policy.name": "imagination"})
