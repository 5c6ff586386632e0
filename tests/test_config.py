"""Configs as people really write them."""

import re
from dataclasses import FrozenInstanceError, fields
from pathlib import Path

import pytest

import robotrl
from helpers import experiment
from robotrl import InputError

CLEAN = """\
robot: {model: quadruped, servo: sts3215}
task: {name: walk, duration_s: 4}
policy: {name: half-ellipse}
limits:
  max_speed_rad_s: 4.0  # café
search: {method: cma-es, trials: 100}
"""


def check(text, encoding="utf-8"):
    Path("my é.yaml").write_bytes(text.encode(encoding))
    return robotrl.check("my é.yaml")["config"]


@pytest.mark.parametrize(
    ("typed", "value"), [("1e-3", 0.001), ("010", 10), ("5", 5), ("'2.5'", 2.5), ("+.5", 0.5)]
)
def test_numbers_mean_what_they_say(typed, value):
    assert check(CLEAN.replace("4.0", typed))["limits"]["max_speed_rad_s"] == value


def test_a_count_with_a_leading_zero_is_decimal():
    assert check(CLEAN.replace("100", "010"))["search"]["trials"] == 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files_give_the_clean_result(encoding):
    assert check("---\r\n" + CLEAN.replace("\n", " \r\n") + "simulation:\r\n", encoding) == check(CLEAN)


@pytest.mark.parametrize("value", [".nan", "NaN", "inf", "-5", "0", "fast", "4,5", "[1]", "true"])
def test_a_senseless_limit_is_refused_with_its_line(value):
    with pytest.raises(InputError, match=r"my é.yaml, line 5: limits.max_speed_rad_s: "):
        check(CLEAN.replace("4.0", value))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "max_speed_rad_s",
            "max_sped_rad_s",
            "line 5: limits.max_sped_rad_s: unknown key; did you mean max_speed_rad_s?",
        ),
        ("search:", "limits:", "line 6: limits is repeated from line 4"),
        ("trials: 100", "trials: 100, trials: 5", "line 6: search.trials is repeated"),
        ("trials:", "trails:", "line 6: search.trails: unknown key; did you mean trials?"),
        ("task:", "tsak:", "line 2: tsak: unknown key; did you mean task?"),
        ("duration_s: 4", "duration_s: 4,5", "decimal point"),
        ("trials: 100", "trials: 1.000", "no separator"),
        ("half-ellipse", "half-ellipse, start: {period_s: 1,5}", "decimal point"),
        ("half-ellipse", "half-ellipse, bounds: {period_s: [0,8, 2,0]}", "decimal points"),
        ("  max_speed", "\xa0\xa0max_speed", "line 5: there is a non-breaking space"),
        ("model: quadruped", r'urdf: "C:\Users\x.urdf"', "Write a path with /"),
        ("model: quadruped", "urdf: ~robot.urdf", "~robot.urdf: No such file"),
        ("duration_s: 4", "duration_s: 400", "limits.max_trial_s"),
        ("duration_s: 4", "duration_s: 1", "line 2: task.duration_s"),
        ("sts3215", "sst3215", "line 1: robot.servo: no such servo; did you mean sts3215?"),
        (
            "sts3215",
            "{stall_torque: 2}",
            "robot.servo.stall_torque: unknown key; did you mean stall_torque_nm?",
        ),
        ("sts3215", "{stall_torque_nm: 0.1}", "stronger servo"),
        ("cma-es", "cmaes", "did you mean cma-es?"),
        ("cma-es", "'nowhere:Thing'", "search.method: cannot import"),
        ("cma-es", "'os:system'", "must be a subclass"),
        ("quadruped,", "crawler,", "line 3: policy.name: half-ellipse does not suit crawler"),
        ("model: quadruped", "model: quadruped, urdf: a.urdf", "not both"),
        ("half-ellipse", "half-ellipse, start: {period_s: 9}", "policy.start.period_s: 9 is outside"),
        ("half-ellipse", "half-ellipse, bounds: {period_s: [0, 1]}", "policy.bounds.period_s"),
        ("half-ellipse", "half-ellipse, bounds: {skew: [1, -1]}", "low below high"),
        ("max_speed_rad_s: 4.0", "position_rad: {fl_knee: [-90, -10]}", "not degrees"),
        ("max_speed_rad_s: 4.0", "position_rad: {fl_nee: [-2, -1]}", "did you mean fl_knee?"),
        ("  max_speed", "\tmax_speed", "line 5: "),
        ("max_speed_rad_s: 4.0", "max_speed_rad_s:4.0", "line 4: limits: expected `key: value`"),
        ("search:", "simulation: {supply_v: 12}\nsearch:", "line 6: simulation.supply_v: 12 V is outside"),
        ("task: {name: walk", "tusk: {name: walk", "tusk: unknown key"),
    ],
)
def test_a_mistake_is_named_with_its_cure(old, new, words):
    with pytest.raises(InputError, match=re.escape(words)):
        check(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "robotrl init"),
        ("- a list", "robotrl init"),
        ("a: " + "[" * 5000, "nested 20 deep"),
        ("a: &a [*a]", "nested 20 deep"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)),
            "20000 values",
        ),
        ("#" * 1_000_001, "larger than the limit"),
    ],
    ids=["empty", "list", "deep", "loop", "bomb", "huge"],
)
def test_files_that_are_no_config_are_refused(text, words):
    with pytest.raises(InputError, match=words):
        check(text)


def test_a_legacy_encoding_is_named():
    with pytest.raises(InputError, match="Save the file as UTF-8"):
        check(CLEAN, "cp1252")


def test_another_searcher_drops_only_the_old_ones_options():
    Path("c.yaml").write_text(CLEAN.replace("trials: 100", "trials: 7, population: 30"))
    search = robotrl.check("c.yaml", {"search.step": 0.05, "search.method": "random"})["config"]["search"]
    assert (search["trials"], search["step"], "population" in search) == (7, 0.05, False)


@pytest.mark.parametrize("name", robotrl.catalogue()["configs"])
def test_init_writes_the_shipped_experiment_with_a_hardware_section_and_never_overwrites(name):
    robotrl.init(name, "mine.yaml")
    mine, shipped = robotrl.check("mine.yaml"), robotrl.check(name)
    assert list(mine["config"].pop("hardware")["ids"]) == [
        joint["name"] for joint in mine["joints"] if joint["servo"] != "linear-motor"
    ]
    del shipped["config"]["hardware"]
    for config in (mine["config"], shipped["config"]):
        del config["imports"]
        config["policy"].pop("demonstration", None)
        config["policy"].pop("skills", None)
    assert mine == shipped
    with pytest.raises(InputError, match="never overwritten"):
        robotrl.init(name, "mine.yaml")


@pytest.mark.parametrize("name", ["cart-pole", "gridworld"])
def test_init_refuses_a_servo_that_the_config_has_no_place_for(name):
    with pytest.raises(InputError, match="has no servos"):
        robotrl.init(name, "my.yaml", servo="xl330")


def test_linear_feedback_sees_passive_joints():
    policy = experiment("cart-pole", {"policy": {"name": "linear"}, "search": {"method": "cma-es"}}).policy
    assert {"cart_from_pole_position", "cart_from_pole_velocity"} <= set(policy.parameters.names)


@pytest.mark.parametrize("name", ["crawler", "gridworld"])
def test_an_experiment_cannot_be_changed_once_built(name):
    made = experiment(name)
    for field in fields(made):
        with pytest.raises(FrozenInstanceError):
            setattr(made, field.name, None)
    assert isinstance(made.notes, tuple)
    assert made.config_file.stem == name
    assert made.config.policy.name
