"""Cutting demonstrations into skills, running and improving them, and their file."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import robotrl
from helpers import ROOT, behind_saferobot, experiment
from robotrl import Ending, InputError, Proposal
from robotrl.config.source import Source
from robotrl.experiment.rooms import Setting
from robotrl.experiment.target import ExecutionTarget
from robotrl.policies.demonstration import Demonstration
from robotrl.policies.skills.format import read_skills
from robotrl.robot.hand import Hand
from robotrl.robot.state import State
from robotrl.store.folder import write_trace
from robotrl_drivers.sensors.fields import Fields
from rooms import BARE, agreement, demonstrate, joint_strokes

SHIPPED = ROOT / "configs/arm-room.skills.json"
JOINTS = ["pan", "shoulder", "elbow", "wrist"]


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    return demonstrate(0, ("button drawer block", "lever lever home"), tmp_path_factory.mktemp("shown"))


def cut(config, paths, **more):
    return robotrl.learn_skills(config, list(paths), report=False, **more)


class InTurn:
    def __init__(self, choices):
        self._choices = iter(choices)

    def choose(self, now):
        return next(self._choices, None)


def played(config, known, names, overrides=None):
    setting = Setting.of(Source.open(config), overrides)
    skills = setting.skills(known)
    choices = [skills.names.index(name) for name in names]
    with setting.trials(skills, lambda _: InTurn(choices), ExecutionTarget(robotrl.Progress())) as (
        policy,
        run,
    ):
        ((episode, _),) = run([(0,)])
    return episode, policy.executions(episode, 0)


def test_cuts_and_frames_are_those_that_the_person_meant_and_serve_in_another_room(shown):
    found = cut("arm-room", shown, out="room")
    frames = [[each["frame"] for each in own] for own in found["segments"]]
    assert min(agreement(shown, found["cuts_s"], frames)) > 0.85
    assert found["skills"]["open_drawer"]["variables"][-1] == "drawer.travel"
    names = ["reach_button", "press_button", "reach_lever", "throw_lever", "reach_drawer", "open_drawer"]
    episode, executions = played("arm-room-2", read_skills(Path("room/skills.json")), names)
    assert all(each.succeeded for each in executions) and episode.trace["drawer.travel"][-1] > 0.05


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_a_locked_drawer_fails_its_skill_and_trips_no_limit(engine):
    names = ["open_drawer", "reach_drawer", "open_drawer"]
    episode, executions = played("arm-room", read_skills(SHIPPED), names, {"simulation.engine": engine})
    assert episode.ending is Ending.FINISHED and [each.succeeded for each in executions] == [
        False,
        True,
        False,
    ]
    assert ["open_drawer" in each.could_begin for each in executions] == [False, False, True]
    assert np.ptp(episode.trace["position"][:25], axis=0).max() < 0.01  # where it may not begin, it waits
    assert 0.25 < abs(episode.trace["load"][-50:]).max() < 0.5


def test_parking_lifts_the_hand_out_of_the_handle():
    skill = {
        "policy": {"name": "skill", "skills": str(SHIPPED), "skill": "open_drawer"},
        "task.duration_s": 8,
    }
    made = experiment("arm-room", BARE | skill | {"task.goal": "lever=on"})
    with behind_saferobot(made) as rollout:
        backend, states = rollout.robot._backend, []
        step = backend.step
        backend.step = lambda command: states.append(step(command)) or states[-1]
        episode = rollout.run(Proposal(made.policy.parameters.start), np.random.default_rng(0))
    parking = states[np.flatnonzero([state["drawer.travel"] > 0.05 for state in states])[0] + 30 :]
    places, parked = Hand(made.model).places(np.array([state["position"] for state in parking])), parking[-1]
    assert places[np.argmax(np.linalg.norm(places[:, :2] - places[0, :2], axis=1) > 0.012), 2] > 0.07
    assert episode.ending is Ending.FINISHED and parked["drawer.travel"] > 0.05
    assert parked["position"] == pytest.approx(made.model.rest, abs=0.1)


def test_a_spreadsheets_demonstration_gives_the_same_cuts(shown):
    clean = list(shown)[1]
    header, *rows = (line.split(",") for line in clean.read_text().splitlines())
    factors = [1000 if name.endswith("_m") else 1 for name in header]
    table = [[f"{float(cell) * factor:g}" for cell, factor in zip(row, factors, strict=True)] for row in rows]
    for row in table[3::7]:
        row[5:] = [""] * (len(row) - 5)
    lines = [[re.sub("_m$", " (mm)", name) for name in header], *table]
    Path("mine.csv").write_text("\r\n".join(";".join(line).replace(".", ",") for line in lines), "utf-8-sig")
    found = cut("arm-room", [clean, "mine.csv"])
    assert found["cuts_s"][1] == pytest.approx(found["cuts_s"][0], abs=0.05) and not found["notes"]
    assert {each["shown"] for each in found["skills"].values()} == {2}
    Path("unnamed.csv").write_text("\n".join(",".join(line) for line in [header, *table]))
    with pytest.raises(InputError, match="_mm"):
        cut("arm-room", ["unnamed.csv"])


@pytest.mark.parametrize("timing", ["cosine", "trapezoid", "steady"])
def test_a_robot_with_no_objects_is_cut_in_its_joints(timing):
    times, angles, cuts = joint_strokes(np.random.default_rng(0), timing, 0.005, strokes=4)
    Path("d.csv").write_bytes(Demonstration(times, angles).csv(JOINTS))
    found = cut("arm", ["d.csv"])
    assert found["cuts_s"] == [pytest.approx(cuts, abs=0.2)]
    ends = np.searchsorted(times, [0, *cuts, times[-1]])
    moved = [np.compress(abs(step) > 0.15, JOINTS).tolist() for step in np.diff(angles[ends], axis=0)]
    assert [each["variables"] for each in found["segments"][0]] == moved


def test_a_runs_trajectory_is_a_demonstration():
    episode, executions = played("arm-room", read_skills(SHIPPED), ["reach_lever", "throw_lever"])
    write_trace(Path("trial.npz"), episode.trace)
    assert list(cut("arm-room", ["trial.npz"])["skills"]) == [each.skill for each in executions]
    with pytest.raises(InputError, match="another robot"):
        cut("crawler", ["trial.npz"])


def test_the_real_arms_staircase_is_cut_where_its_goals_step(shared):
    logs = shared / "arm-logs"
    table = np.loadtxt(logs / "staircase_motion.csv", delimiter=",", skiprows=1)
    moving = abs(np.diff(table[:, 1:6], axis=0)).max(axis=1) > 0
    onsets = table[1:-1, 0][moving[1:] & ~moving[:-1]][1:]
    robot = {"robot.urdf": logs / "so101.urdf"}
    found = robotrl.learn_skills("arm", [logs / "staircase_motion.csv"], overrides=robot)
    assert found["cuts_s"] == [pytest.approx(onsets + 0.15, abs=0.35)]
    assert robotrl.report(found["folder"]).read_text().count("<img") == 1 and "gripper" in found["notes"][0]


def test_practice_mends_a_skill_that_misses(shown):
    cut("arm-room", list(shown)[:1], out="room")
    data = json.loads(Path("room/skills.json").read_text())
    data["policies"]["reach_button"]["params"]["goal_x_m"] = 0.028
    Path("room/skills.json").write_text(json.dumps(data))
    run = robotrl.practise("room", "reach_button", trials=40, overrides={"search.verdict_trials": 4})
    assert (run.verdict.baseline.success_rate, run.verdict.result.success_rate) == (0, 1)
    assert read_skills(Path("room/skills.json")).policies["reach_button"].params["goal_x_m"] < 0.016


def test_a_value_learner_chooses_only_skills_that_may_begin():
    made = experiment("arm-room", {"task.duration_s": 6, "task.goal": "block=in drawer"})
    with made.rollout() as rollout:
        trace = rollout.run(Proposal(made.policy.parameters.start, explore=1), np.random.default_rng(0)).trace
    choices, (first, *later) = made.policy.choices, trace.decisions[:-1]
    at_first = np.compress(choices.allowed(first[None, 2:])[0], choices.names)
    assert sorted(at_first) == ["move_hand", "reach_block", "reach_button", "reach_drawer", "reach_lever"]
    assert later and all(choices.allowed(row[None, 2:])[0, int(row[1])] for row in later)


def test_gaits_and_a_drivable_gaits_commands_share_one_file():
    made = experiment("quadruped-drive", {"policy.slowness": 1.5})
    policy, parameters = made.policy, made.policy.parameters
    stored = {"policy": made.resolved()["policy"], "files": made.policy_files, "joints": made.model.names}
    Path("p.json").write_text(
        json.dumps(stored | {"format": 1, "params": parameters.named(parameters.start)})
    )
    policies = {"go": "p.json", "spin": ROOT / "configs/quadruped-navigate.left.json"}
    found = cut("quadruped-navigate", [], policies=policies, out="dog")
    known = read_skills(Path("dog/skills.json"))
    assert list(known.policies) == ["go", "spin"] and len(known.skills) == 8
    assert (
        found["skills"]["go.backward"]["command"][0] < -0.5 * policy.envelope(parameters.start).backward_m_s
    )
    settings = {"policy.skills": "dog", "policy.bins": 2, "simulation.engine": "mujoco", "task.duration_s": 4}
    made = experiment("quadruped-navigate", settings)
    with made.rollout() as rollout:
        for name, channel, sign in (("go.backward", "location", -1), ("go.turn_left", "heading", 1)):
            params = np.where([n.startswith(f"{name}_") for n in made.policy.parameters.names], 1.0, 0.0)
            trace = rollout.run(
                Proposal(made.policy.parameters.start + params), np.random.default_rng(0)
            ).trace
            assert sign * trace[channel][-1, 0] > 0.04


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data.update(format=2), "upgrade robotrl"),
        (lambda data: data.update(joints=["a"]), "another robot"),
        (lambda data: data["skills"]["open_drawer"].update(policy="none"), "not there"),
        (lambda data: data["skills"]["open_drawer"]["initiation"].update(radius=[1]), "a radius for each"),
        (lambda data: data["skills"]["open_drawer"]["abstraction"].update(frame="door"), "no object door"),
        (lambda data: data["policies"]["open_drawer"]["policy"].update(goal=[0]), "do not fit"),
    ],
)
def test_a_damaged_file_of_skills_is_named(change, words):
    change(data := json.loads(SHIPPED.read_text()))
    Path("s.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=words):
        robotrl.check("arm-room", {"policy.skills": "s.json"})


def test_a_stroke_does_not_sink_under_a_load_that_never_eases():
    setting = Setting.of(Source.open("arm-room"), None)
    _, policy, params = setting.skills(read_skills(SHIPPED)).loaded[0]
    layout, commands = policy.spec.layout, {}
    for load in (0.0, 0.6):
        state, stroke = State(0.0, np.zeros(layout.size), layout), policy.controller(params)
        state["position"][:], state["load"][:] = policy.spec.model.home, load
        commands[load] = np.array([stroke.act(0.02 * step, state) for step in range(300)])
    assert (commands[0.6] < commands[0.0]).all()
    assert (commands[0.6] > np.minimum(commands[0.0].min(axis=0), stroke.start) - 0.1001).all()


def test_a_block_that_can_fall_must_be_measured_in_height():
    model = experiment("arm-room", BARE).model
    assert Fields(["block.x_mm", "block.y_mm", "block.z_mm"], model, "").channels == {"block.pose": 4}
    with pytest.raises(InputError, match="x, y, z"):
        Fields(["block.x_mm", "block.y_mm"], model, "")
