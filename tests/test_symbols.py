"""Symbols, PDDL and plans, on executions of a made-up room whose chances are known. And Taxi's hierarchy."""

import sys
from pathlib import Path

import jupyddl
import networkx
import numpy as np
import pddl
import plado.parser
import pytest

import robotrl
from helpers import ROOT, experiment
from robotrl import InputError
from robotrl.learn.hierarchy import pddl as writing
from robotrl.learn.hierarchy.partitions import partition
from robotrl.learn.hierarchy.planner import MAX_REPLANS, Follower, Planner
from robotrl.learn.hierarchy.sequencing import Situation
from robotrl.learn.hierarchy.symbols import learn_domain
from robotrl.policies.skills.goals import parse_goal
from robotrl.policies.skills.workspace import Workspace
from robotrl.store.skills import Execution, SkillFolder
from rooms import BARE

sys.path.append(str(ROOT / "examples"))
import taxi_hierarchy as taxi

SKILLS = ("to button", "press", "to drawer", "pull", "flick")
FRAMES = dict(zip(SKILLS, ("button", "button", "drawer", "drawer", "lever"), strict=True))
PULLS, JAMS = 0.4, 0.2  # the chance that an unlocked drawer opens, and that a flick ends in a safety stop
HOME, BUTTON, DRAWER = (0.18, 0.0, 0.2), (0.06, 0.17, 0.06), (0.05, -0.16, 0.03)


def seen(hand, on, lever, travel, rng):
    return np.array([*hand, on, lever, travel, 0.012, -0.172, 0.056]) + rng.normal(0, 0.001, 9)


@pytest.fixture(scope="module")
def room():
    """Opening the drawer throws the lever back, and only the hand at home can flick that."""
    made, rng, executions = experiment("arm-room", BARE), np.random.default_rng(0), []
    for trial in range(90):
        hand, on, lever, travel = HOME, 0, 0, 0
        for _ in range(12):
            could = [
                name
                for name, may in zip(
                    SKILLS, (1, hand == BUTTON, 1, hand == DRAWER, hand == HOME), strict=True
                )
                if may
            ]
            before, skill = seen(hand, on, lever, travel, rng), str(rng.choice(could + could[2:]))
            hand, on = {"to button": BUTTON, "to drawer": DRAWER}.get(skill, hand), on ^ (skill == "press")
            if skill == "pull" and on and rng.random() < PULLS:
                lever, travel = 0, 0.055
            lever, stopped = lever or skill == "flick", skill == "flick" and rng.random() < JAMS
            after = None if stopped else seen(hand, on, lever, travel, rng).tolist()
            seconds = 2 if skill.startswith("to") else 1
            facts = {"before": before.tolist(), "after": after, "reward": -seconds, "seconds": seconds}
            executions.append(Execution(trial=trial, skill=skill, could_begin=could, succeeded=True, **facts))
            if stopped:
                break
    space = Workspace(made.model, made.spec.layout)
    return learn_domain(space, executions), space


def planner(room, goal):
    return Planner(*room, parse_goal(goal, room[1]))


def test_operators_have_the_true_preconditions_masks_and_chances(room):
    operators = {(each.skill, *sorted(each.needs)): each.effects for each in room[0].operators}
    assert operators["press", "button_off", "hand_after_to_button"][0].adds == ("button_on",)
    assert operators["press", "button_on", "hand_after_to_button"][0].adds == ("button_off",)
    assert [key for key in operators if key[0].startswith("to")] in (
        [("to button",), ("to drawer",)],
        [("to drawer",), ("to button",)],
    )
    pulls = {
        key: effects for key, effects in operators.items() if key[0] == "pull" and "drawer_open" not in key
    }
    assert pulls and all({"button_on", "hand_after_to_drawer"} <= set(key) for key in pulls)
    for effects in pulls.values():
        assert sum(e.chance for e in effects if "drawer_open" in e.adds) == pytest.approx(PULLS, abs=0.12)


def test_the_chance_and_reward_of_a_plan_are_as_in_closed_form(room):
    made = planner(room, "Drawer: open")
    plan, (chance, reward) = made.plan(made.start), made.prospect(made.start)
    assert [action.operator.skill for action in plan.actions] == ["to button", "press", "to drawer", "pull"]
    misses = (1 - plan.chance) ** np.arange(MAX_REPLANS + 2)
    assert chance == pytest.approx(1 - misses[-1], abs=0.01) and reward == pytest.approx(
        -5 - misses[:-1].sum(), abs=0.05
    )
    risky = planner(room, "lever=on")
    assert risky.prospect(risky.start)[0] == pytest.approx(1 - JAMS, abs=0.1)


def test_it_plans_again_when_a_skill_fails_and_gives_up_in_the_end(room):
    made, space, rng = planner(room, "drawer=open"), room[1], np.random.default_rng(0)
    follower, hand, on, ran = Follower(made, SKILLS), HOME, 0, []
    reading = np.zeros(space.layout.size)
    while (choice := follower.choose(Situation(reading, seen(hand, on, 0, 0, rng), np.ones(5)))) is not None:
        ran.append(skill := SKILLS[choice])
        # The first press does nothing, and no pull does.
        hand, on = {"to button": BUTTON, "to drawer": DRAWER}.get(skill, hand), int(ran.count("press") == 2)
    assert (
        ran == ["to button", "press", "press", "to drawer", *["pull"] * MAX_REPLANS] and not follower.success
    )


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        ("block=in drawer", r"bring about block=in drawer \(none works block"),
        ("lever=on, drawer=open", "leaves both lever=on and drawer=open"),
        ("drawer.travel>0.2", "to drawer, pull never did"),
    ],
)
def test_a_goal_out_of_reach_says_what_is_missing(room, goal, words):
    made = planner(room, goal)
    assert made.plan(made.start) is None
    with pytest.raises(InputError, match=words):
        raise made.refusal(FRAMES)


@pytest.mark.parametrize(
    ("goal", "words"), [("drawer=opn", "drawer=open"), ("door.x>1", "no such"), (" ", "from 1")]
)
def test_a_misspelt_goal_is_named(room, goal, words):
    with pytest.raises(InputError, match=words):
        parse_goal(goal, room[1])


def test_independent_parsers_read_the_domains_and_the_files_give_the_same_plan(room):
    domain, made = room[0], planner(room, "drawer=open, button=off")
    plan = made.plan(made.start)
    texts = {"d.pddl": writing.pddl(domain), "d.ppddl": writing.ppddl(domain)}
    for name, text in (texts | {"p.pddl": writing.problem(domain, plan.last)}).items():
        Path(name).write_text(text)
    parsed, problem = pddl.parse_domain("d.pddl"), pddl.parse_problem("p.pddl")
    assert {each.name for each in parsed.actions} == {each.name for each in writing.determinised(domain)}
    assert {each.name for each in problem.goal.operands} == {"drawer_open", "button_off"}
    assert jupyddl.solve("d.pddl", "p.pddl").cost == sum(action.cost for action in plan.actions)
    Path("p.ppddl").write_text(
        "(define (problem p) (:domain skills) (:init (running)) (:goal (drawer_open)))"
    )
    assert len(plado.parser.parse("d.ppddl", "p.ppddl")[0].actions) == len(domain.operators)


def test_symbols_belong_to_their_room_and_exploring_resumes():
    times = np.arange(0, 2, 0.02)
    angles = np.outer((1 - np.cos(times * np.pi / 2)) / 2, (0.5, 0, 0, 0))
    np.savetxt("d.csv", np.column_stack([times, angles]), delimiter=",", header="t,pan,shoulder,elbow,wrist")
    short = {"limits.max_trial_s": 4, "task.duration_s": 4}
    for folder, counts in (("whole", [2]), ("broken", [1, 2])):
        robotrl.learn_skills("arm-room", "d.csv", folder, overrides=short, report=False)
        for count in counts:
            robotrl.learn_symbols(folder, executions=count, report=False)
    assert Path("whole/executions.json").read_text() == Path("broken/executions.json").read_text()
    for count in (1, 2):
        robotrl.learn_symbols("whole", "elsewhere", executions=count, report=False)
    assert Path("whole/executions.json").read_text() == Path("elsewhere/executions.json").read_text()
    folder = SkillFolder(Path("elsewhere"))
    folder.outdate(folder.skills().skills)
    with pytest.raises(InputError, match="no symbols"):
        robotrl.plan("elsewhere", "hand.y>0.05")
    assert robotrl.learn_symbols("elsewhere", executions=2, report=False)["executions"] == 2
    assert [each.outdated for each in folder.executions().executions] == [True, True, False, False]
    with pytest.raises(InputError, match="another room"):
        robotrl.learn_symbols("whole", config="arm-room-2")
    with pytest.raises(InputError, match="other objects"):
        robotrl.plan("whole", config="arm-room-2")
    with pytest.raises(InputError, match="nothing has moved"):
        robotrl.plan("whole", "drawer=open")


def test_taxis_queries_are_answered_at_their_levels_by_shortest_plans():
    levels, cells = taxi.hierarchy(), taxi.TAXI.locs
    assert [len(level.groundings) for level in levels.levels] == [125, 20, 4]
    moves = taxi.TAXI.P
    graph = networkx.DiGraph(
        [(taxi.numbered(s), taxi.numbered(o[0][1])) for s in moves for o in moves[s].values()]
    )
    queries = [
        (taxi.where(cells, 3), taxi.where(passenger=0), 2),
        (taxi.where(cells, 3), taxi.where(cells[2:3], 0), 1),
    ]
    queries += [
        (taxi.where(cells, 3), taxi.where([(2, 2)], 4), 0),
        (taxi.where([(2, 2)], 3), taxi.where(passenger=0), 0),
    ]
    for starts, goals, level in queries:
        answer = levels.plan(starts, goals)
        assert answer.number == level
        for start in starts:
            end, rewards = taxi.carry_out(answer, start, destination=1)
            assert end in goals and set(rewards) == {-1}
            assert len(rewards) == min(networkx.shortest_path_length(graph, start, goal) for goal in goals)
    assert levels.plan([0], []) is None
    assert taxi.carry_out(levels.plan(7, np.int64(12)), 7, destination=1)[0] == 12


def test_a_rare_outcome_moves_an_object_only_from_where_it_was_seen_to():
    before = np.column_stack([np.zeros(60), np.repeat([0.0, 10.0, 20.0], 20)])
    after = before + np.array([5.0, 0.0])
    after[25, 1] = 13.0
    split = partition(before, after, [[0], [1]], before, np.ones(60, bool))
    (rare,) = (at for at, outcome in enumerate(split.outcomes) if outcome.members == [25])
    there, *elsewhere = (split.chances(before[[row]])[1][rare] for row in (25, 0, 59))
    assert there > 0.01 and max(elsewhere) < 1e-6
