"""Bayesian optimisation's parts, `transfer` onto a virtual robot, and `export`."""

import csv
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import robotrl
from helpers import QUICK, BreakAfter, Script, cli, experiment, results, virtual
from robotrl import Ending, Episode, InputError, Proposal
from robotrl.learn.gaussian_process import Belief, GaussianProcess, cost
from robotrl.learn.sim2real.transfer import Transfer
from robotrl.sysid.twin import DigitalTwin

FEW = {"search.rehearsals": 14, "search.screens": 1, "search.verdict_trials": 3}


def test_the_gaussian_processes_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    x, y, logs = rng.random((20, 3)), rng.standard_normal(20), rng.normal(-0.5, 0.3, 5)
    slopes = approx_fprime(logs, lambda at: cost(at, x, y, Belief(0.4))[0], 1e-7)
    assert cost(logs, x, y, Belief(0.4))[1] == pytest.approx(slopes, abs=1e-3)


def test_it_learns_the_noise_and_which_axis_matters():
    rng = np.random.default_rng(0)
    x = rng.random((120, 2))
    model = GaussianProcess(x, np.sin(8 * x[:, 0]) + rng.normal(0, 0.1, 120), Belief(0.4), 1e-9)
    assert model.noise_std == pytest.approx(0.1, rel=0.25)
    assert model.lengths[1] > 3 * model.lengths[0]
    assert model.predict(x)[0] == pytest.approx(np.sin(8 * x[:, 0]), abs=0.12)


def test_bayes_turns_back_before_a_limit_that_it_is_drawn_to():
    stops = {}
    for method in ("bayes", "cma-es"):
        searcher, rng = experiment("crawler", {"search.method": method}).searcher(), np.random.default_rng(0)
        start, stops[method], trials = searcher.centre.copy(), 0, 0
        while trials < 60:
            proposals = searcher.ask(rng)
            leans = [4 * (searcher.parameters.to_cube(p.params) - start)[0] for p in proposals]
            searcher.tell(
                [
                    Episode(p, Ending.STOPPED, -9.0)
                    if lean > 1
                    else Episode(p, Ending.FINISHED, lean, measures={"strain": lean})
                    for p, lean in zip(proposals, leans, strict=True)
                ]
            )
            stops[method], trials = stops[method] + sum(lean > 1 for lean in leans), trials + len(leans)
        if method == "bayes":
            assert 0.5 < 4 * (searcher.parameters.to_cube(searcher.recommend()) - start)[0] < 1
    assert 4 * stops["bayes"] <= stops["cma-es"]


def test_transfer_falls_back_toward_the_untrained_policy_when_the_trained_one_stops():
    first = next(iter(experiment("crawler").searcher().parameters))
    far = max(first.low, first.high, key=lambda end: abs(end - first.start))

    class Weak:
        """Everything within reach of the trained policy is too much for it."""

        def fit(self, episode):
            return {}

        def given(self, settings):
            return self

        def run(self, proposal, rng):
            strain = 5 * abs((proposal.params[0] - first.start) / (far - first.start))
            if strain > 1:
                return Episode(proposal, Ending.STOPPED, -9.0)
            return Episode(proposal, Ending.FINISHED, 1.0, measures={"strain": strain})

    problem = experiment("crawler", {f"policy.start.{first.name}": far}).searcher().problem
    searcher = Transfer(replace(problem, simulator=Weak()), Transfer.Options(rehearsals=10))
    rng, endings = np.random.default_rng(0), []
    for _ in range(3):
        searcher.tell(episodes := [Weak().run(p, rng) for p in searcher.ask(rng)])
        endings += [episode.ending for episode in episodes]
    assert endings == [Ending.STOPPED, Ending.FINISHED, Ending.FINISHED]


def test_one_trial_in_another_engine_shows_which_knee_is_weak():
    short = {"task.duration_s": 2}
    hidden = {"simulation.engine": "mujoco", "simulation.joints.rl_knee.strength": 0.3}
    rollout = experiment("quadruped-gait", short | hidden).rollout()
    with rollout:
        trial = rollout.run(Proposal(rollout.policy.parameters.start), np.random.default_rng(0))
    fitted = experiment("quadruped-gait", short).twin(Script()).fit(trial)
    strengths = {name: joint["strength"] for name, joint in fitted["joints"].items()}
    assert strengths.pop("rl_knee") == pytest.approx(0.3, abs=0.12)
    assert list(strengths.values()) == pytest.approx([1] * 11, abs=0.2)


@pytest.fixture
def simulated():
    return robotrl.train("crawler", "sim", trials=9, overrides=QUICK | {"robot.servo": "sts3215"})


def test_transfer_finds_a_weak_joint_adapts_and_resumes(simulated, monkeypatch):
    hidden = {"simulation.engine": "mujoco", "simulation.joints.elbow.strength": 0.4}
    operator = Script()
    with virtual(**hidden) as robot:
        options = {"yes": True, "config": robot.config, "trials": 6}
        options["overrides"] = FEW | {"search.rehearsals": 60}  # with fewer, a gain is luck
        with pytest.raises(KeyboardInterrupt):
            robotrl.transfer("sim", robot.port, "run", progress=BreakAfter(3), **options)
        before, screened, run_in_twin = results("run"), [], DigitalTwin.run
        monkeypatch.setattr(DigitalTwin, "run", lambda *given: screened.append(given) or run_in_twin(*given))
        run = robotrl.resume("run", port=robot.port, yes=True, progress=operator)
    told = re.findall(r"(\w+) acts as if it had (\d+)%", " ".join(operator.told))
    rehearsed = screened[0][0].settings.joints["elbow"].strength
    assert told == [("elbow", f"{100 * rehearsed:.0f}")]
    assert len(screened) == 3  # one for each trial that was left: the rest came from the journal
    assert (results("run")[:3], run.trials) == (before, 6)
    assert [item.start for item in run.header.parameters] == simulated.values.tolist()
    assert run.as_json()["simulated"]["mean"] == simulated.verdict.result.mean
    assert run.verdict.gain_low > 0.2 * abs(run.verdict.baseline.mean)
    page = robotrl.report(run.folder).read_text()
    assert all(label in page for label in ("Simulated", "Zero-shot", "Adapted"))
    assert rehearsed == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"robot.servo": "xl430"}, "other servos"),
        ({"config": "ball-in-cup"}, "another robot"),
        ({"policy.name": "linear"}, "another policy"),
    ],
)
@pytest.mark.usefixtures("simulated")
def test_a_run_from_another_robot_servo_or_policy_is_refused_before_motion(options, words):
    with virtual(**options) as robot:
        with pytest.raises(InputError, match=words):
            robotrl.transfer("sim", robot.port, "run", yes=True, config=robot.config)
        assert robot.robot.powered_s == 0
    assert not Path("run").exists()


def test_export_writes_what_the_robot_is_sent_from_rest_to_rest():
    limited = {"limits.max_speed_rad_s": 1.0, "limits.position_rad.elbow": [1.2, 2.0]}
    with virtual("bridge", **limited) as robot:
        robotrl.train(robot.config, "run", trials=1)
        applied = robotrl.play("run").trace.applied
    done, _ = cli("export", "run")
    header, *rows = csv.reader(Path(done["csv"]).read_text().splitlines())
    rows, rest = np.array(rows, dtype=float), robot.robot.model.rest
    assert header == ["time_s", "shoulder_rad", "elbow_rad", "shoulder_us", "elbow_us"]
    assert rows[[0, -1], 1:3] == pytest.approx(np.array([rest, rest]))
    assert (abs(np.diff(rows[:, 1:3], axis=0)).max(), rows[:, 2].min()) == pytest.approx(
        (0.02, 1.2), abs=1e-4
    )
    assert min(abs(rows[at : at + 100, 1:3] - applied).max() for at in range(len(rows) - 100)) < 1e-4
    assert rows[:, 4] == pytest.approx(
        [robot.robot.calibration.joints["elbow"].count(a) for a in rows[:, 2]], abs=0.51
    )
    assert f"#define GAIT_FRAMES {len(rows)}" in Path(done["header"]).read_text()
    with pytest.raises(InputError, match="max_trial_s"):
        robotrl.export("run", seconds=31)


def test_a_project_that_has_moved_exports_the_same():
    with robotrl.emulate("crawler", folder="before", in_process=True) as robot:
        robotrl.train(robot.config, "before/run", trials=1, overrides=QUICK)
    header = Path(robotrl.export("before/run")["header"]).read_text()
    Path("before").rename("after")
    done = robotrl.export("after/run", "elsewhere")
    assert Path(done["header"]).read_text() == header
    assert (Path(shlex.split(done["flash"])[2]) / "bridge.c").exists()


def test_export_refuses_feedback_and_writes_no_header_without_a_calibration():
    robotrl.train("crawler", "open", trials=1, overrides=QUICK)
    assert robotrl.export("open")["header"] is None
    robotrl.train("crawler", "closed", trials=1, overrides=QUICK | {"policy.name": "linear"})
    with pytest.raises(InputError, match="feedback policy"):
        robotrl.export("closed")
