"""A gait that the robot can keep up: heat, veering, touching itself, and what a run may recommend."""

import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import robotrl
from helpers import QUICK, Script, experiment, results, trial, virtual
from robotrl import Controller, Ending, Episode, Proposal, Trace
from robotrl.cli.bar import progress_bar
from robotrl.learn.audition import Audition
from robotrl.policies.base import Controllers
from robotrl.policies.parameters import Parameter, Parameters
from robotrl.safety.heat import allowed_ratio, discounted, endurance_s
from robotrl.store.records import LongRun
from stands import ENGINES

MUJOCO = {"simulation.engine": "mujoco"}
STOP_C = np.full(12, 65.0)


def test_the_endurance_that_is_stated_is_when_the_heat_limit_trips():
    """The servos warm sixty times faster here, so that ten minutes take ten seconds."""
    made = experiment("quadruped-gait", MUJOCO | {"task.duration_s": 20, "limits.max_travel_m": 99})
    joints = tuple(replace(j, servo=replace(j.servo, heat_time_s=10.0)) for j in made.model.joints)
    hot = replace(made, spec=replace(made.spec, model=replace(made.model, joints=joints)))
    stated_s = endurance_s(hot.model, STOP_C, trial(made).measures["current_ratio"])
    with hot.rollout() as rollout:
        episode = rollout.run(Proposal(made.policy.parameters.start), np.random.default_rng(0))
        lasted_s = 0.02 * rollout.environment(1).recorder.steps(0)
    assert episode.ending is Ending.FAULT and "temperature" in episode.detail
    # Its ramp is cool and the limit takes 0.3 s to trip, while a reading misses the ripple within a period.
    assert 0.9 * stated_s < lasted_s < stated_s + 2


def test_the_ratio_allowed_is_the_rating_or_what_lasts_as_long_as_was_asked():
    model = experiment("quadruped-gait").model
    assert allowed_ratio(model, STOP_C, None) == 1 and endurance_s(model, STOP_C, 1.0) == math.inf
    assert allowed_ratio(model, STOP_C, 600) == pytest.approx(0.88 * math.sqrt(40 / 30 / (1 - 1 / math.e)))
    # A robot that draws an eighth more than the mean still lasts.
    assert 45 < endurance_s(model, STOP_C, 1.125 * allowed_ratio(model, STOP_C, 45)) < 47
    assert allowed_ratio(model, STOP_C - 20, None) == pytest.approx(math.sqrt(20 / 30))


def test_the_peak_supply_current_is_what_sags_the_supply():
    made = experiment("quadruped-gait", {"simulation.sensor_noise": 0, "task.duration_s": 2})
    episode = trial(made)
    sagged_a = (1 - episode.trace["voltage"].min() / 7.4) / 0.1 * 12 * 2.5
    assert episode.measures["peak_supply_a"] == pytest.approx(sagged_a, rel=0.15)


def test_too_much_current_never_pays_and_never_helps_a_bad_score():
    def worth(score, ratio):
        episode = Episode(Proposal(np.zeros(1)), Ending.FINISHED, score, measures={"current_ratio": ratio})
        return discounted(episode, 1.0).score

    assert worth(0.2, 0.9) == 0.2 and worth(-0.2, 3) == -0.2
    assert 0 < worth(0.2 * 1.6**2, 0.95 * 1.6) < worth(0.2 * 1.1**2, 0.95 * 1.1) < 0.2


@pytest.mark.parametrize("travel", [{}, {"task.direction": "backward"}, {"task.name": "turn"}])
def test_a_default_run_starts_and_ends_within_the_rating_and_goes_its_way(travel):
    settings = MUJOCO | travel | {"search.verdict_trials": 4, "search.long_run_s": 8}
    run = robotrl.train("quadruped-gait", searcher="cma-es", trials=33, overrides=settings)
    found, least = run.as_json(), 0.5 if "task.name" in travel else 0.08
    assert run.header.config["simulation"]["randomise"]["strength"] == 0.15
    assert found["baseline"]["current_ratio"] <= 1 and found["result"]["current_ratio"] <= 1
    assert found["result"]["mean"] >= found["baseline"]["mean"] > least
    assert found["result"]["endurance_s"] is None and "without end" in run.lasting()[0]
    assert found["result"]["long_run"]["kept"] > 0.8 and found["warnings"] == []
    trace = robotrl.play(run.folder).trace
    went = np.unwrap(trace["heading"][:, 0]) if "task.name" in travel else trace["location"][:, 0]
    assert (went[-1] - went[0]) * (-1 if travel.get("task.direction") else 1) > 3 * least


def test_a_turn_to_the_right_is_one_and_standing_still_gains_nothing():
    turning = {"task.name": "turn", "task.direction": "right", "policy.slowness": 2.2}
    made = experiment("quadruped-gait", MUJOCO | turning)
    episode = trial(made)
    assert episode.score > 0.5 and np.unwrap(episode.trace["heading"][:, 0])[-1] < -1.5
    # A gait that only walks off scores what standing does, so that a search cannot gain by stopping.
    assert abs(trial(made, spin_rad=0.0, stride_m=0.06).score) < 0.02


@pytest.mark.parametrize("rate", [0.0, 0.05, -0.1, 0.2])
def test_a_veering_walk_scores_the_mean_speed_along_its_heading_over_twenty_seconds(rate):
    made = experiment("crawler", {"task.duration_s": 4})
    times, layout = 0.02 * np.arange(201), made.spec.layout
    trace = Trace(layout, times, np.zeros((201, layout.size)), *np.zeros((3, 200, 2)), np.zeros(200))
    trace["heading"][:, 0] = rate * times
    trace["location"][:] = np.cumsum(
        0.002 * np.column_stack([np.cos(rate * times), np.sin(rate * times)]), axis=0
    )
    along = 0.1 * np.cos(rate * np.linspace(0, 20, 1000)).mean()
    assert made.task.outcome(trace, {}).score == pytest.approx(max(along, 0), abs=0.003)


def test_servos_that_cannot_even_stand_within_their_rating_get_a_stated_endurance():
    heavy = {"simulation.mass_scale": 2.6, "robot.servo": "xl430"}
    checked = robotrl.check("quadruped-gait", heavy)
    (note,) = [note for note in checked["notes"] if "continuous current" in note]
    assert note.startswith("even standing") and f"{checked['config']['task']['endurance_s']:g} s" in note
    assert robotrl.check("quadruped-gait")["config"]["task"]["endurance_s"] is None


@pytest.mark.parametrize("engine", ENGINES)
def test_legs_that_cross_are_stopped_by_a_limit_of_their_own(engine):
    made = experiment("quadruped-gait", {"simulation.engine": engine, "limits.max_tilt_deg": 90})
    home = made.model.home
    inward = home + np.tile([1.0, 0, 0], 4) * np.repeat([-0.5, 0.5, 0, 0], 3)
    crossing = Controller(home, lambda time_s, _: home + min(time_s, 1) * (inward - home))
    made.policy.controllers = lambda *_: Controllers.of([crossing], 0.02)
    episode = trial(made)
    assert episode.limit == "self_contact" and "mm into each other" in episode.detail
    # The thigh's inner face passes 4 mm into the trunk, 25 mm below the hip, at about this roll.
    assert 0.12 < abs(episode.trace["position"][-1, 0] - home[0]) < 0.45


FOLDED = {
    "shoulder_centre_rad": 0.4,
    "elbow_centre_rad": 2.35,
    "shoulder_swing_rad": 0.06,
    "elbow_swing_rad": 0.0,
}
WIDE = {"policy.bounds": {"shoulder_centre_rad": [-1, 0.45], "elbow_centre_rad": [0.5, 2.4]}}


def test_a_policy_that_hits_the_robot_never_reaches_it(monkeypatch):
    with virtual("bridge") as robot:
        with pytest.raises(robotrl.InputError, match=r"hit itself.*chassis and forearm"):
            robotrl.train(robot.config, port=robot.port, yes=True, overrides=WIDE | {"policy.start": FOLDED})
        assert robot.robot.powered_s == 0

        def ask(self, rng):
            named = self.parameters.named(self.parameters.start)
            return [Proposal(np.array([*(named | own).values()])) for own in (FOLDED, {})]

        monkeypatch.setattr("robotrl.learn.policy_search.cma_es.CmaEs.ask", ask)
        monkeypatch.setattr("robotrl.learn.policy_search.cma_es.CmaEs.tell", lambda *_: None)
        elbows = []
        robot.robot.watcher = lambda: elbows.append(robot.robot.sense()["position"][1])
        run = robotrl.train(
            robot.config, "run", trials=2, port=robot.port, yes=True, overrides=WIDE, progress=Script()
        )
    assert [each["limit"] for each in results("run")] == ["self_contact", None] and max(elbows) < 1.8
    # Hobby servos report no current, so the simulator's stands for it.
    assert run.verdict.baseline.current_ratio == pytest.approx(
        trial(experiment("crawler", QUICK)).measures["current_ratio"], rel=0.1
    )


class Ground:
    """A gait that veers by its skew, draws current by its pace, and falls in one engine if its stride is long."""

    engines = ("quick", "other")

    def trials(self, engine, params, number):
        period_s, skew, stride = params
        measures = {"current_ratio": 0.3 + 0.9 / period_s, "strain": 0.3}
        ending = Ending.STOPPED if engine == "other" and stride > 0.8 else Ending.FINISHED
        return [
            Episode(
                Proposal(params),
                ending,
                stride / period_s,
                measures=measures | {"veer_rad_s": skew - 0.03 + own},
            )
            for own in np.random.default_rng(number).normal(0, 0.002, 30)
        ]

    def long_run(self, engine, params, pace, current_ratio):
        return LongRun(
            seconds=60, rate=pace, kept=float(np.sinc(60 * (params[1] - 0.03) / math.pi)), detail=""
        )


@pytest.mark.parametrize(("stride", "kept"), [(0.7, 0.7), (1.0, 0.7)])
def test_an_audition_trims_slows_and_retreats_no_more_than_it_must(stride, kept):
    items = (
        Parameter("period_s", "", 2, 0.5, 3),
        Parameter("skew", "", 0, -0.2, 0.2),
        Parameter("stride", "", 0, 0, 1),
    )
    period_s, skew, found = Audition(Ground(), Parameters(items), 1.0, lambda *_: None).passed(
        np.array([1.1, -0.1, stride])
    )
    assert 0.88 < 0.3 + 0.9 / period_s < 0.97 and skew == pytest.approx(0.03, abs=0.004)
    assert found == pytest.approx(kept)


def test_a_run_that_keeps_its_start_says_so_and_hands_that_start_on(monkeypatch):
    monkeypatch.setattr(Audition, "passed", lambda self, result: result)
    slower = SimpleNamespace(params=None)

    def recommend(self):
        slower.params = self.parameters.start * np.r_[1, 1, 0.2, 1, 0.2, 1]
        return slower.params

    monkeypatch.setattr("robotrl.learn.policy_search.cma_es.CmaEs.recommend", recommend)
    run = robotrl.train("crawler", "run", trials=2, overrides=QUICK | {"search.verdict_trials": 4})
    found, start = run.as_json(), {item.name: item.start for item in run.header.parameters}
    assert found["params"] == start == robotrl.open_run("run").params
    assert f'"elbow_swing_rad": {start["elbow_swing_rad"]}' in Path("run/policy.json").read_text()
    assert found["result"]["mean"] == found["baseline"]["mean"] > found["rejected"]["mean"]
    assert [
        *found["rejected"]["params"].values()
    ] == slower.params.tolist() and "keeps its start" in run.headline()


@pytest.mark.parametrize("name", ["period_s", "gain"])
def test_a_result_that_falls_in_the_other_engine_is_not_passed_though_its_start_fails_too(name):
    items = (
        Parameter(name, "", 2, 0.5, 3),
        Parameter("skew", "", 0.03, -1, 1),
        Parameter("stride", "", 0.79, 0, 1),
    )
    # No form of it is within this current.
    audition = Audition(Ground(), Parameters(items), 0.2, lambda *_: None)
    assert audition.passed(np.array([2, 0.03, 1.0])) is None
    assert audition.passed(np.array([2, 0.03, 0.5])).tolist() == [2, 0.03, 0.5]


def test_a_run_whose_result_fails_its_audition_keeps_its_start(monkeypatch):
    monkeypatch.setattr(Audition, "passed", lambda *_: None)
    run = robotrl.train("crawler", "run", trials=9, overrides=QUICK)
    assert "did not hold" in run.headline()
    assert run.params == {item.name: item.start for item in run.header.parameters}
    assert any("keeps its start" in note for note in robotrl.export("run")["notes"])


@pytest.mark.parametrize("cut", ["audition", "verdict"])
def test_a_run_cut_after_its_search_says_that_it_is_unfinished_and_resumes(cut, monkeypatch):
    # As in the first release, whose verdict is of the search's own result.
    monkeypatch.setattr(Audition, "passed", lambda self, result: result)
    robotrl.train("crawler", "run", trials=9, overrides=QUICK)
    path = Path("run/journal.jsonl")
    lines = [line for line in path.read_text().splitlines(True) if '"audition"' not in line]
    end = next(n for n, line in enumerate(lines) if '"phase":"verdict"' in line)
    path.write_text("".join(lines[: end + 2 * (cut == "verdict")]))
    assert "unfinished" in robotrl.open_run("run").warnings()[0]
    monkeypatch.setattr(Audition, "passed", lambda self, result: self._show("Trying", 0.5) or 0.99 * result)
    with progress_bar() as bar:
        assert robotrl.resume("run", progress=bar).verdict


def test_a_policy_that_hits_the_robot_is_not_exported():
    robotrl.train("crawler", "run", trials=1, overrides=QUICK | WIDE | {"policy.start": FOLDED})
    with pytest.raises(robotrl.InputError, match="hit itself"):
        robotrl.export("run")


@pytest.mark.parametrize("searcher", ["reinforce", "pi2"])
def test_a_searcher_that_reads_trajectories_survives_a_trial_that_never_ran(searcher):
    made = experiment("crawler", QUICK | {"search.method": searcher})
    learner, rng = made.searcher(), np.random.default_rng(0)
    first, *others = learner.ask(rng)[:3]
    with made.rollout() as rollout:
        ran = [rollout.run(proposal, rng) for proposal in others]
    learner.tell([Episode(first, Ending.STOPPED, made.task.stopped_score(0), limit="self_contact"), *ran])
    assert (
        np.isfinite(learner.recommend()).all() and (learner.recommend() != made.policy.parameters.start).any()
    )
