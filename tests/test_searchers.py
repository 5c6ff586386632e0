"""Searchers on functions whose best point is known."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from robotrl import Ending, Episode, Parameter, Searcher
from robotrl.experiment.registry import SEARCHERS, find_class
from robotrl.learn.base import Problem
from robotrl.policies.parameters import Parameters

SCALES = np.array([1e-3, 1.0, 50.0, 2.0])
BEST = np.array([0.7, 0.3, 0.65, 0.25])
BLACK_BOX = ["random", "hill-climb", "finite-difference", "kohl-stone", "cma-es"]


def make(name, size=4, **options):
    parameters = Parameters(Parameter(f"p{i}", "", s / 2, 0.0, s) for i, s in enumerate(SCALES[:size]))
    kind = find_class(SEARCHERS[name], {}, Searcher, "", ".")
    return kind(Problem(None, SimpleNamespace(parameters=parameters), 300), kind.Options(**options))


def search(searcher, score, trials, seed=0):
    rng, spent = np.random.default_rng(seed), 0
    scales = SCALES[: len(searcher.parameters)]
    while spent < trials:
        proposals = searcher.ask(rng)[: trials - spent]
        assert all(np.all((p.params >= 0) & (p.params <= scales)) for p in proposals)
        values = [score(p.params / scales, rng) for p in proposals]
        searcher.tell(
            [
                Episode(p, Ending.STOPPED if v < -5 else Ending.FINISHED, v)
                for p, v in zip(proposals, values, strict=True)
            ]
        )
        spent += len(proposals)
    return searcher.recommend() / scales


def bowl(x, rng):
    return 1 - np.sum((x - BEST[: len(x)]) ** 2) + rng.normal(0, 0.005)


@pytest.mark.parametrize("name", BLACK_BOX)
@pytest.mark.parametrize("size", [1, 4])
def test_it_climbs_a_noisy_bowl_whatever_the_units(name, size):
    misses = [np.linalg.norm(search(make(name, size), bowl, 300, seed) - BEST[:size]) for seed in range(5)]
    assert np.median(misses) < (0.2 if name == "random" else 0.1)


@pytest.mark.parametrize("name", BLACK_BOX)
def test_one_lucky_trial_is_not_recommended(name):
    lucky = []

    def score(x, rng):
        if not lucky and x[0] < 0.45:
            lucky.append(x)
            return 1.15
        return bowl(x, rng)

    result = search(make(name), score, 300)
    assert np.linalg.norm(result - BEST) < np.linalg.norm(lucky[0] - BEST) - 0.05


@pytest.mark.parametrize("name", BLACK_BOX)
def test_it_follows_a_slope_to_the_bound_and_backs_off_from_stops(name):
    results = np.array(
        [search(make(name), lambda x, _: -9.0 if x[1] > 0.7 else x[0] + 0.2 * x[1], 300, s) for s in range(5)]
    )
    assert np.median(results[:, 0]) > 0.8
    assert np.median(results[:, 1]) <= 0.7


@pytest.mark.parametrize("name", BLACK_BOX)
@pytest.mark.parametrize("value", [0.0, -9.0])
def test_flat_scores_and_short_rounds_are_harmless(name, value):
    for trials in (1, 2, 9, 100):
        assert np.isfinite(search(make(name), lambda *_: value, trials)).all()


@pytest.mark.parametrize("name", BLACK_BOX)
def test_its_state_does_not_grow(name):
    sizes = []
    for trials in (300, 3000):
        search(searcher := make(name), bowl, trials)
        sizes.append(len(pickle.dumps(searcher)))
    assert sizes[1] < 1.2 * sizes[0]


def test_finite_differences_step_along_the_exact_gradient():
    slope = np.array([3.0, -1.0, 0.0, 2.0])
    moved = search(make("finite-difference", pairs=20, rate=0.1), lambda x, _: slope @ x, 40) - 0.5
    assert moved == pytest.approx(0.1 * slope / np.linalg.norm(slope), abs=1e-9)


def test_kohl_stone_leaves_a_parameter_whose_unshifted_group_is_best():
    moved = (
        search(make("kohl-stone", 2, policies=90, rate=0.1), lambda x, _: x[0] - 9 * abs(x[1] - 0.51), 90)
        - 0.5
    )
    assert moved == pytest.approx([0.1, 0.0])


@pytest.mark.parametrize("size", [1, 4])
def test_bayes_climbs_the_bowl_in_few_trials(size):
    assert search(make("bayes", size), bowl, 50) == pytest.approx(BEST[:size], abs=0.1)


@pytest.mark.parametrize("value", [0.0, -9.0])
def test_bayes_survives_a_flat_score_and_nothing_but_stops(value):
    assert np.isfinite(search(make("bayes"), lambda x, rng: value, 20)).all()
