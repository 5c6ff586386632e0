"""Bayesian optimisation's parts, `transfer` onto a virtual robot, and `export`."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import robotrl
from helpers import QUICK, BreakAfter, Script, cli, experiment, journal, results, virtual
from robotrl import Ending, Episode, InputError
from robotrl.learn.gaussian_process import Belief, GaussianProcess, cost
from robotrl.learn.sim2real.steered import Steered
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


def test_a_policy_that_is_too_much_for_the_robot_is_never_run_on_it_not_even_by_the_verdict():
    bold = {"policy.start.stride_m": 0.12, "policy.start.front_y_m": -0.01, "policy.start.rear_y_m": -0.01}
    bold |= {
        "task.duration_s": 2.4,
        "simulation.engine": "mujoco",
        "search.long_run_s": 0,
        "policy.slowness": 1.7,
    }
    source = robotrl.train("quadruped-gait", "sim", trials=1, overrides=QUICK | bold, report=False)
    with virtual(config="quadruped-gait", **{"limits.max_tilt_deg": 12}) as robot:
        options = {"yes": True, "config": robot.config, "progress": Script()}
        assert robotrl.play("sim", port=robot.port, **options).limit == "tilt"
        robot.robot.put_back()
        run = robotrl.transfer("sim", robot.port, "run", trials=1, overrides=FEW, **options)
    verdict = run.verdict
    assert (run.safety_stops, verdict.baseline.safety_stops, verdict.result.safety_stops) == (0, 0, 0)
    assert not np.allclose(verdict.start, source.values)
    assert tuple(run.values) == (verdict.start if verdict.rejected else verdict.params)
    assert "made gentler" in robotrl.report("run").read_text() and "gentler form" in run.warnings()[0]


@pytest.mark.usefixtures("simulated")
def test_a_limit_in_the_first_motion_leads_to_a_gentler_one():
    with virtual("feetech", "fall@1.5") as robot:
        options = {"config": robot.config, "overrides": FEW, "yes": True, "progress": Script()}
        run = robotrl.transfer("sim", robot.port, "run", trials=2, **options)
    first, second = results("run")[:2]
    assert (first["limit"], first["seconds"], second["ending"]) == ("tilt", 0, "finished")
    bold, gentle = (
        each["proposals"][0]["params"]
        for each in journal("run")
        if each.get("phase") == "search" and each["type"] == "proposals"
    )
    assert gentle[2] < 0.5 * bold[2] and run.verdict  # the shoulder's swing


def test_a_drivable_gait_is_cut_to_what_a_laden_robot_can_keep_up():
    brief = {"simulation.engine": "mujoco", "search.verdict_trials": 2, "task.duration_s": 3}
    source = robotrl.train("quadruped-drive", "sim", trials=1, overrides=brief, report=False).folder
    with virtual(
        config="quadruped-drive", **{"simulation.payload_kg": 1.0, "search.method": "drive-search"}
    ) as robot:
        few = {"search.rehearsals": 6, "search.verdict_trials": 2, "task.duration_s": 3}
        options = {"yes": True, "config": robot.config, "overrides": few, "progress": Script()}
        run = robotrl.transfer(source, robot.port, "run", trials=2, **options)
    first, second = (result["measures"] for result in results("run")[:2])
    assert first["vx_m_s"] > 0.03 and second["vx_m_s"] < -0.01
    assert run.verdict.start[2] < 0.9 * robotrl.open_run(source).params["sideways_m_s"]
    assert run.safety_stops == 0 and run.as_json()["envelope"]


@pytest.mark.parametrize("stalls", [False, True])
def test_a_stance_that_is_hard_to_stand_up_into_is_taken_back_and_the_command_is_not_blamed(stalls):
    problem = experiment("quadruped-drive", {"search.method": "transfer"}).searcher().problem
    search, rng = Steered(problem, 0.12), np.random.default_rng(0)
    start, crouch = search.parameters.start, search.parameters.names.index("trot_crouch_m")
    tall = np.where(np.arange(len(start)) == crouch, start - 0.01, start)
    for params, share in [(start, 0.5)] * 3 + [(tall, 1.0)]:
        (trial,) = problem.simulator.batch(search.ladder(params)[:1], [0], 0, 0.0)
        trial.trace["load"][0] = share * problem.envelope.stall_load
        search.trials.append(trial)
    if stalls:
        search.trials[-1] = Episode(trial.proposal, Ending.STOPPED, 0.0, limit="stall")
    search.compare(rng)
    # It aims at 0.7 of a stall, which is two fifths of the way from 0.5 to 1.
    assert search.improved(tall, [0.05], rng)[crouch] == pytest.approx(start[crouch] - 0.004)
    assert search.simulated([trial.proposal], [0], 0)[0].measures["strain"] < 0.4


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, overrides = tmp_path_factory.mktemp("trained") / "sim", QUICK | {"robot.servo": "sts3215"}
    return robotrl.train("crawler", folder, trials=9, overrides=overrides, report=False).folder


@pytest.fixture
def simulated(trained):
    return robotrl.open_run(shutil.copytree(trained, "sim"))


def test_transfer_finds_a_weak_joint_adapts_and_resumes(simulated, monkeypatch):
    operator, fits, fit = Script(), [], DigitalTwin.fit
    with virtual(**{"simulation.joints.elbow.strength": 0.4}) as robot:
        options = {"yes": True, "config": robot.config, "trials": 5}
        options["overrides"] = FEW | {"search.rehearsals": 128}  # with fewer, a gain is luck
        with pytest.raises(KeyboardInterrupt):
            robotrl.transfer("sim", robot.port, "run", progress=BreakAfter(3), **options)
        before = results("run")
        monkeypatch.setattr(DigitalTwin, "fit", lambda *given: fits.append(given) or fit(*given))
        run = robotrl.resume("run", port=robot.port, yes=True, progress=operator)
    ((joint, percent),) = re.findall(r"(\w+) acts as if it had (\d+)%", " ".join(operator.told))
    assert (joint, int(percent)) == ("elbow", pytest.approx(40, abs=10))
    assert len(fits) == 3  # the first two came from the journal
    assert (results("run")[:3], run.trials) == (before, 5)
    assert [item.start for item in run.header.parameters] == simulated.values.tolist()
    assert run.as_json()["simulated"]["mean"] == simulated.verdict.result.mean
    assert run.verdict.gain > 0.2 * abs(run.verdict.baseline.mean) and run.verdict.result.current_ratio < 1
    page = robotrl.report(run.folder).read_text()
    assert all(label in page for label in ("Simulated", "Zero-shot", "Adapted"))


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
