"""The drivable gait on simulated robots, and its training."""

import json

import numpy as np
import pytest

import robotrl
from helpers import experiment
from robotrl import Ending, InputError, Progress, Proposal
from robotrl.episode import Scenario
from robotrl.experiment import first_guess
from robotrl.learn.driving.objective import achieved
from robotrl.robot.state import States
from robotrl.robot.terrain import Terrain
from robotrl.rollout.executors import Job, run_jobs
from robotrl_sim.plant import Plant

SMALL = {"search.population": 4, "search.verdict_trials": 2, "task.duration_s": 3, "policy.slowness": 1}
SMALL |= {"policy.stance": "wide"}


def told(made, commands, seconds=4.5, terrain=None, **changes):
    parameters = made.policy.parameters
    params = np.array(list((parameters.named(parameters.start) | changes).values()))
    jobs = [Job(Proposal(params, scenario=Scenario(0, tuple(c), seconds, terrain)), (1,)) for c in commands]
    with made.rollout(staged=False) as rollout:
        return list(run_jobs(rollout, jobs))


def simulated(name="quadruped-drive", engine="mujoco", **overrides):
    return experiment(name, {"simulation.engine": engine} | overrides)


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("quadruped-drive", "pybullet"),
        ("quadruped-drive", "mujoco"),
        ("hexapod-drive", "mujoco"),
        ("biped-drive", "mujoco"),
    ],
)
def test_the_untrained_gait_goes_each_way_that_it_is_told(name, engine):
    made = simulated(name, engine)
    envelope = made.policy.envelope(made.policy.parameters.start)
    commands = np.array([*envelope.ways(), envelope.commands(np.array([0.5, 0.0, -0.5]))])
    got = np.array([achieved(episode) for episode in told(made, commands)])
    assert abs(envelope.errors(commands, got)).max() < 0.2


def test_it_stands_still_at_zero_and_comes_to_rest_after_walking():
    made = simulated()
    driver, layout = made.policy.driver(made.policy.parameters.start[None]), made.task.spec.layout
    states = States(np.zeros(1), np.zeros((1, layout.size)), layout)
    states["gravity"][:], goals = (0, 0, -1), [driver.starts]
    for step in range(400):
        states["command"][:], states["position"][:] = (0.1 * (50 <= step < 200), 0, 0), goals[-1]
        driver.crawls[:] = 100 <= step < 150
        goals.append(driver.act(states))
    moves = abs(np.diff(goals, axis=0)).max(axis=(1, 2))
    assert moves[:50].max() < 1e-4 and moves[60:200].min() > 1e-3 and moves[-50:].max() < 1e-4
    assert driver.standing[0] and goals[-1] == pytest.approx(driver.starts, abs=1e-3)
    # Neither a sudden command nor a change of gait asks a servo for more than its speed.
    assert moves.max() < made.limits.speed_rad_s.min() * made.spec.period_s


def test_stuck_at_a_sill_it_crawls_over_by_itself():
    made, sills = simulated(**{"task.duration_s": 12}), Terrain(sills_m=0.01)
    (free,), (blind,) = (told(made, [(0.1, 0, 0)], 12, sills, **own) for own in ({}, {"stuck_m": 0.18}))
    assert blind.trace["location"][-1, 0] < 0.33 < 0.55 < free.trace["location"][-1, 0]
    assert free.ending is Ending.FINISHED


def test_the_gyro_holds_the_heading_of_a_crooked_robot_and_its_loss_is_told():
    crooked = {"simulation.joints": {"fl_hip": {"offset_rad": 0.15}, "rl_knee": {"offset_rad": 0.15}}}
    turned = {}
    for reads in (["gyro", "gravity", "position"], []):
        made = simulated(**crooked, **{"policy.reads": reads})
        (episode,) = told(made, [(0.1, 0, 0)], 10)
        assert episode.ending is Ending.FINISHED and episode.measures["vx_m_s"] > 0.07
        turned[bool(reads)] = abs(episode.measures["yaw_rad_s"])
        assert any("cannot hold its heading" in note for note in made.notes) != bool(reads)
    assert turned[True] < 0.012 and turned[False] > 2 * turned[True]


def test_energy_is_scored_in_metres_for_each_joule():
    speed, energy = (simulated(**{"task.objective": objective}) for objective in ("speed", "energy"))
    (plain,), (thrifty,) = (told(made, [(0.1, 0, 0)]) for made in (speed, energy))
    trace, model = plain.trace, speed.model
    # The windings' heat, by Ohm's law, is most of the power of so slow a gait.
    copper_w = (trace["current"][50:] ** 2 * model.figure("nominal_v") / model.figure("stall_current_a")).sum(
        axis=1
    )
    assert copper_w.mean() < plain.measures["power_w"] < 2.5 * copper_w.mean()
    assert energy.task.unit == "m/J" and thrifty.score == pytest.approx(
        plain.score / plain.measures["power_w"]
    )


class Interrupting(Progress):
    def __init__(self, after):
        self.left = after

    def trial(self, result):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


def test_training_searches_in_mujoco_judges_in_pybullet_and_resumes_exactly(monkeypatch):
    placed, place = [], Plant.place

    def watched(plant, rows, *rest, **more):
        placed.extend([plant._settings.engine] * len(rows))
        return place(plant, rows, *rest, **more)

    monkeypatch.setattr(Plant, "place", watched)
    whole = robotrl.train("quadruped-drive", "whole", trials=90, overrides=SMALL)
    assert placed == ["mujoco"] * (12 + 90) + ["pybullet"] * (4 + 4)  # its start, search, verdict and corners
    forward, backward, _, turn = list(whole.params.values())[:4]
    assert whole.as_json()["envelope"]["vx_m_s"] == [-backward, forward]
    assert whole.as_json()["envelope"]["yaw_rad_s"] == [-turn, turn]
    assert json.loads((whole.folder / "policy.json").read_text())["files"]["ranges_rad"]
    # Start and result are told the same in each pair of the verdict's trials, as shares of their envelopes.
    signs = [
        np.sign(np.load(path)["observations"][-1, -3:])
        for path in sorted(whole.folder.glob("trajectories/verdict*"))
    ]
    assert np.array_equal(signs[0], signs[1]) and np.array_equal(signs[2], signs[3])
    old, new = whole.verdict.baseline, whole.verdict.result
    assert whole.verdict.gain == pytest.approx(new.mean - old.mean)
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("quadruped-drive", "cut", trials=90, overrides=SMALL, progress=Interrupting(60))
    assert robotrl.resume("cut").verdict == whole.verdict


def test_the_search_is_refused_on_a_port_and_the_gait_on_a_robot_with_no_legs():
    with (
        robotrl.emulate("quadruped-drive", in_process=True) as virtual,
        pytest.raises(InputError, match="without --port"),
    ):
        robotrl.train(virtual.config, port=virtual.port, yes=True)
    with pytest.raises(InputError, match="legs come in pairs"):
        robotrl.check("quadruped-drive", {"robot.model": "crawler"})


def test_a_leg_that_takes_the_weight_pushes_further_by_what_its_servos_give():
    """Standing, each of four legs bears a quarter, and the simulated servos give way by that much of `sag`."""
    straight = dict.fromkeys(("trot_width_m", "trot_spread_m", "trot_shift_m"), 0.0)
    made = simulated(
        **{
            "simulation.servo": {"coulomb_nm": 0, "gear_friction": 0, "backlash_rad": 0},
            "simulation.floor_friction": 0.01,
        }
    )
    (episode,), legs = told(made, [(0, 0, 0)], 3, **straight), made.policy.kinematics
    goals, read = (
        legs.angles(each[-50:].mean(axis=0)[None])
        for each in (episode.trace.applied, episode.trace["position"])
    )
    expected = legs.sag(legs.posed(read)) / 4
    assert abs(expected[..., 2]).min() > 0.015
    assert (goals - read)[..., 2] == pytest.approx(expected[..., 2], rel=0.25)


def test_weak_servos_get_an_endurance_and_a_tall_stance_gets_gentler_ground():
    changes = {}, {"robot.servo": "mg996r", "policy.slowness": 2}, {"policy.stance": "tall"}
    checks = [robotrl.check("quadruped-drive", overrides) for overrides in changes]
    usual, weak, tall = (check["config"] for check in checks)
    (advice,) = (note.split("need no rest:")[1] for note in checks[1]["notes"] if "gentle gait" in note)
    assert "xm430" in advice and "mg996r" not in advice and "sg90" not in advice
    assert (usual["policy"]["stance"], usual["task"]["endurance_s"]) == ("wide", None)
    assert weak["task"]["endurance_s"] == 330
    assert [each["simulation"]["randomise"]["slope_deg"] for each in (usual, tall)] == [10, 2.5]


def test_the_first_guess_keeps_within_the_users_bounds_and_needs_a_free_base(monkeypatch):
    monkeypatch.setattr(first_guess, "followed", lambda *_: 0.5)  # feet that skid
    given = {"policy.slowness": 1, "policy.stance": "wide"}
    bounds = {gain: [0.95, 1.05] for gain in ("forward_gain", "backward_gain", "sideways_gain", "turn_gain")}
    start = robotrl.check("quadruped-drive", given | {"policy.bounds": bounds})["config"]["policy"]["start"]
    assert {start[gain] for gain in bounds.keys() & start.keys()} == {1.05}
    with pytest.raises(InputError, match="bolted down"):
        robotrl.check("quadruped-drive", {"robot.base": "fixed"})
