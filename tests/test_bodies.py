"""Any legged body: its legs, its forward and its stance follow from the robot, and not from how its file is written."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import bodies
import robotrl
from bodies import X, Y, Z, held, joints_and_feet, load, mjcf, urdf
from helpers import cli, experiment
from robotrl import InputError
from robotrl.experiment.sameness import difference
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.legs import find_legs
from robotrl.robot.sections import RobotSection
from robotrl.robot.state import State
from robotrl_sim.models import load_model
from robotrl_sim.self_contact import SelfContact


@pytest.mark.parametrize("seed", range(24))
def test_a_relabelled_and_turned_copy_is_the_same_robot(seed):
    parts, text = bodies.generated(seed)
    plain, copy = load(urdf(parts)), load(text)
    assert len(plain.feet) == sum(part.name.endswith("_end") and "arm" not in part.name for part in parts)
    assert [(leg.place, leg.sprawls) for leg in find_legs(copy.body)] == [
        (leg.place, leg.sprawls) for leg in find_legs(plain.body)
    ]
    # The rest's height is taken from outlines, whose points lie otherwise on a ball that is turned.
    for pose, within_m in (("home", 1e-5), ("rest", 5e-4)):
        both = [(model, getattr(model, pose)) for model in (plain, copy)]
        assert joints_and_feet(*both[1]) == pytest.approx(joints_and_feet(*both[0]), abs=within_m)
        centres = [model.body.com(model.angles(angles)) for model, angles in both]
        assert centres[1] == pytest.approx(centres[0], abs=within_m)
    assert sorted(copy.inertia) == pytest.approx(sorted(plain.inertia))


def shipped(name, **robot):
    return load_model(RobotSection(model=name, **robot), [])


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
@pytest.mark.parametrize("name", ["hexapod", "biped", "dog", "spider", "humanoid", "star"])
def test_it_stands_and_lies_down_level_with_no_link_through_another(name, engine):
    made = {
        "dog": bodies.dog(3, 4),
        "spider": bodies.spider(2, 2),
        "humanoid": bodies.biped(5, arms=True),
        "star": bodies.star(5),
    }
    model = load(mjcf(made[name])) if name in made else shipped(name)
    down = np.clip(np.linspace(-1, 1.2, 110), 0, 1)[:, None]
    seen = held(model, engine, model.home + down * (model.rest - model.home))
    assert abs(seen["tilt"]).max() < 0.06
    assert seen["overlap"][:, 0].max() < model.reach_m / 50
    assert seen["height"][40, 0] == pytest.approx(
        -model.body.points(model.angles(model.home))[:, 2].min(), abs=0.004
    )
    assert seen["height"][-1, 0] < seen["height"][40, 0] - 0.1 * model.reach_m


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
@pytest.mark.parametrize("joints", [2, 3])
def test_a_released_robot_whose_joints_have_no_stops_lies_within_their_ranges(joints, engine):
    trunk, *limbs = bodies.dog(2, joints, 0.13)
    model = load(urdf([replace(trunk, kg=1.5), *(replace(part, span=None) for part in limbs)]))
    lying = held(model, engine, np.tile(model.rest, (150, 1)), drive=0.0)["position"][-1]
    assert abs(lying - model.home).max() > math.pi / 2
    low, high = model.ranges
    assert (low < lying).all()
    assert (lying < high).all()
    # Only the joint that folds gains range, and only on that side.
    assert (abs(model.ranges - model.home) > math.pi / 2 + 1e-9).sum() == len(model.feet)


def test_a_biped_stands_on_level_soles_under_its_centre_of_mass_and_holds_its_arms():
    model = load(urdf(bodies.biped(arms=True)), notes := [])
    assert "held still: left_arm_0, left_arm_1, left_arm_2, right_arm_0" in " ".join(notes)
    for pose in (model.home, model.rest):
        outline = model.body.points(model.angles(pose))
        soles = outline[outline[:, 2] < outline[:, 2].min() + 1e-4]
        assert len(soles) == 8
        assert soles.mean(axis=0)[:2] == pytest.approx(model.body.com(model.angles(pose))[:2], abs=1e-3)
    assert any("may fall once released" in note for note in notes)


def test_the_shipped_biped_can_stand_on_one_leg_within_its_continuous_current():
    model, servo = shipped("biped"), CATALOGUE["sts3215"]
    angles = model.angles(model.home)
    assert np.ptp(model.body.points(angles)[:, 2]) == pytest.approx(0.3, abs=0.03)
    # The stance hip's roll servo holds up all but its own leg. Gear friction is counted against it.
    hip, frames = find_legs(model.body)[0], model.body.frames(angles)
    moment_nm = 9.81 * sum(
        link.mass_kg * (hip.pivots[1, 1] - (turn @ link.com + shift)[1])
        for index, (link, (turn, shift)) in enumerate(zip(model.body.links, frames, strict=True))
        if index not in hip.links
    )
    assert 0.3 < moment_nm < servo.stall_torque_nm * servo.continuous_current_a / servo.stall_current_a


@pytest.mark.parametrize("count", [3, 5, 7])
def test_an_odd_number_of_legs_has_one_on_the_midline(count):
    legs = find_legs(load(urdf(bodies.star(count))).body)
    assert sorted(leg.side for leg in legs) == [-1] * (count // 2) + [0] + [1] * (count // 2)


@pytest.mark.parametrize("limbs", [["a"], ["a", "b"]])
def test_a_neck_and_a_tail_built_like_the_legs_are_held(limbs):
    parts = bodies.dog(joints=2)
    for name, way in zip(limbs, (1, -1), strict=False):
        parts += bodies.chain(name, (0.15 * way, 0, 0), [(Y, X * 0.08 * way)] * 2)
    model = load(urdf(parts), notes := [])
    assert len(model.feet) == 4
    assert "held still: a_0, a_1" in " ".join(notes)


def nose_x(model):
    return model.body.hinges[
        model.body.index(next(n for n in model.names if "front" in n or "aa" in n))
    ].pivot[0]


@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize(
    "style", ["front_left front_right rear_left rear_right", "LF RF LH RH", "fl fr bl br"]
)
def test_names_say_which_end_is_the_nose(style, quarters):
    text = urdf(bodies.dog(), whole=Rotation.from_rotvec(Z * quarters * math.pi / 2))
    for old, new in zip(("front_left", "front_right", "rear_left", "rear_right"), style.split(), strict=True):
        text = text.replace(old, new)
    model = load(text, notes := [])
    assert [leg.names[0] for leg in find_legs(model.body)] == [f"{name}_0" for name in style.split()]
    assert f"forward is the file's {('+x', '+y', '-x', '-y')[quarters]} (by its links' names)" in " ".join(
        notes
    )


def test_a_named_link_counts_where_its_mass_is_and_not_where_its_frame_is():
    parts = bodies.dog(joints=2)
    parts.append(bodies.Part("head", "trunk", 0 * X, None, 0.15 * X, 0.04, 0.05))
    text = mjcf(parts, whole=Rotation.from_rotvec(Z * math.pi))
    for old, new in {"front": "aa", "rear": "bb", "left": "c", "right": "d"}.items():
        text = text.replace(old, new)
    assert nose_x(load(text)) == pytest.approx(0.1)


def test_with_no_names_forward_is_a_guess_that_the_config_overrules():
    text = urdf(bodies.dog(), whole=Rotation.from_rotvec(-Z * math.pi / 2))
    for old, new in {"front": "aa", "rear": "bb", "left": "c", "right": "d"}.items():
        text = text.replace(old, new)
    guessed, told = load(text, notes := []), load(text, forward="-y")
    assert "+y (by a guess" in " ".join(notes)
    assert (nose_x(guessed), nose_x(told)) == pytest.approx((-0.1, 0.1))
    assert "robot.forward" in difference(guessed, told)
    with pytest.raises(InputError, match=r"robot.forward: .*\+z is up or down"):
        load(text, forward="z")


def test_a_biped_with_no_names_faces_the_way_of_its_toes():
    text = (
        urdf(bodies.biped(), whole=Rotation.from_rotvec(Z * math.pi))
        .replace("left", "a")
        .replace("right", "b")
    )
    assert [leg.names[0] for leg in find_legs(load(text).body)] == ["a_0", "b_0"]


def test_a_run_from_before_its_robot_was_stood_up_is_of_the_same_robot():
    text = urdf(bodies.spider(), seed=3)
    unstood = load(text, base="fixed")
    assert difference(replace(unstood, mount_m=None), load(text)) is None


def test_home_can_be_given_in_whole_or_in_part():
    text = urdf(bodies.dog(joints=2) + bodies.chain("neck", (0.15, 0, 0), [(Y, X * 0.05)]))
    model = load(text, home={"*t_0": 0.5, "*t_1": -1.0, "neck_0": -0.3})
    assert model.home.tolist() == [0.5, -1.0] * 4 + [-0.3]
    assert load(text, home={"neck_0": -0.3}).home[:8] == pytest.approx(load(text).home[:8])
    assert shipped("quadruped", home={"*_hip": 0.5, "*_knee": -1.0}).home[:3] == pytest.approx(
        [0, 0.5, -1], abs=1e-6
    )
    assert shipped("arm", home={"pan": 0.2}).home[0] == 0.2
    for home, words in [
        ({"*t_1": 60}, "turns from -2.4 to -0.1 rad, and not to 60"),
        ({"front_left_1": -2.3}, "feet are not level"),
        ({"neck0": 0}, "did you mean neck_0"),
        ("crouch", "no such keyframe"),
    ]:
        with pytest.raises(InputError, match=f"robot.home.*{words}"):
            load(text, home=home)


def test_the_base_is_bolted_down_if_the_file_says_so_and_has_no_legs():
    world = (
        '<link name="world"/><joint name="w" type="fixed">'
        '<parent link="world"/><child link="trunk"/></joint></robot>'
    )
    arm = [bodies.trunk(), *bodies.chain("arm", Z * 0.02, [(Z, Z * 0.05), (Y, Z * 0.1), (Y, X * 0.1)])]
    assert load(urdf(arm)).mount_m is None
    assert load(urdf(arm).replace("</robot>", world)).mount_m is not None
    assert load(urdf(arm).replace("</robot>", world), base="free").mount_m is None
    assert load(mjcf(arm).replace("<freejoint/>", "")).mount_m is not None
    assert load(urdf(bodies.dog()).replace("</robot>", world)).mount_m is None


@pytest.mark.parametrize(
    "figures", [(10, 10), (100, 100), (1, 20), (1000, 0.7), (20, 1.5), (1.5, 0.5), (1.5, 1000)]
)
def test_a_placeholder_is_named_and_the_servo_asked_for(figures):
    Path("dog.urdf").write_text(urdf(bodies.dog(), rating='effort="{}" velocity="{}"'.format(*figures)))
    todo = robotrl.init("quadruped-gait", "dog.yaml", urdf="dog.urdf")["todo"]
    assert (
        "effort of {:g} N·m and a velocity of {:g} rad/s, and such figures are placeholders".format(*figures)
        in todo
    )
    with pytest.raises(InputError, match=r"robot\.servo: .*Name a servo"):
        experiment("dog.yaml", {"robot.servo": {"stall_torque_nm": 1.5}})
    assert experiment("dog.yaml", {"robot.servo": "xl430"}).model.joints[0].servo.stall_torque_nm == 1.4


@pytest.mark.parametrize("form", [urdf, mjcf])
@pytest.mark.parametrize("kg", [0, 1e-9])
def test_a_weightless_trunk_is_named_and_its_mass_asked_for(kg, form):
    parts = bodies.dog()
    sound, parts[0].kg = load(form(parts)), kg
    with pytest.raises(InputError, match=r"robot.masses_kg: .*the trunk, trunk, weighs nothing"):
        load(form(parts))
    trunk = load(form(parts), masses_kg={"trunk": 0.6}).body.links[0]
    assert (trunk.mass_kg, np.array(trunk.inertia)) == (
        pytest.approx(0.6),
        pytest.approx(np.array(sound.body.links[0].inertia)),
    )


def test_a_robot_lighter_than_its_servos_is_not_believed():
    parts = bodies.dog()
    for part in parts:
        part.kg = 1e-5
    with pytest.raises(InputError, match="less than any 12 servos"):
        load(urdf(parts))
    assert load(urdf(parts), masses_kg={"*": 0.03, "trunk": 0.5}).body.mass_kg == pytest.approx(0.98)
    for servo, named in (("sts3215", True), ("sg90", False)):
        load(urdf(parts), notes := [], masses_kg={"*": 0.005}, servo=servo)
        assert any("leave them out" in note for note in notes) == named


def test_servos_too_weak_are_refused_with_those_that_would_do():
    text, heavy = urdf(bodies.dog()), {"masses_kg": {"trunk": 6}}
    with pytest.raises(InputError, match="so the servo would stall") as refusal:
        load(text, servo="sg90", **heavy)
    named = str(refusal.value).split("these have: ")[1].split(". ")[0].split(", ")
    assert 0 < len(named) < len(CATALOGUE) - 3
    strongest_left_out = max(CATALOGUE.keys() - named, key=lambda name: CATALOGUE[name].stall_torque_nm)
    for servo, weak in ((named[0], False), (strongest_left_out, True)):
        load(text, notes := [], servo=servo, **heavy)
        assert any("servos are weak" in note and named[0] in note for note in notes) == weak


def test_it_lies_down_only_as_far_as_its_links_stay_apart():
    parts = bodies.dog(joints=2)
    free = load(urdf(parts))
    # Thick shins under a wide trunk meet it before the legs are folded.
    parts[0].size[1] = 0.2
    for shin in (part for part in parts if part.name.endswith("_1")):
        shin.size[0] = 0.05
    barred = load(urdf(parts))
    assert barred.home == pytest.approx(free.home)
    contact = SelfContact(
        replace(barred, joints=tuple(replace(j, rest_rad=j.home_rad) for j in barred.joints))
    )
    assert contact.deepest(barred.rest)[0] < 0.002 < contact.deepest(free.rest)[0]


def test_check_draws_the_robot():
    Path("dog.urdf").write_text(urdf(bodies.dog()).replace("front_left", "$前_{front"))
    Path("dog.yaml").write_text("{robot: {urdf: dog.urdf}, task: {name: walk}, policy: {name: periodic}}")
    done, said = cli("check", "dog.yaml", "--show", "--set", "task.endurance_s=30")
    colours = {colour[:3] for _, colour in Image.open(done["picture"]).getcolors(10**6)}
    # The arrow, and a colour for each leg.
    assert {(192, 57, 43), (31, 119, 180), (255, 127, 14), (44, 160, 44), (214, 39, 40)} <= colours
    assert "Warning" not in said


@pytest.mark.parametrize("seed", range(100, 109))
def test_a_relabelled_and_turned_copy_gets_the_same_gait(seed):
    parts, text = bodies.generated(seed)
    paths = []
    for written in (urdf(parts), text):
        model, key = load(written), ("mjcf", "xml") if "<mujoco" in written else ("urdf", "urdf")
        made = experiment(
            "quadruped-drive", {f"robot.{key[0]}": f"robot.{key[1]}", "simulation.engine": "mujoco"}
        )
        controller = made.policy.controller(made.policy.parameters.start)
        state, poses = (
            State(0.0, np.zeros(made.policy.spec.layout.size), made.policy.spec.layout),
            [model.home],
        )
        for step in range(60):
            # The servos do as they are told, and the trunk stays level.
            state = State(0.02 * step, state.values, state.layout)
            state["position"][:], state["command"][:], state["gravity"][:] = (
                poses[-1],
                (0.06, 0.02, 0.3),
                (0, 0, -1),
            )
            poses.append(controller.act(state.time_s, state))
        paths.append(joints_and_feet(model, np.array(poses)))
    assert np.ptp(paths[0][20:], axis=0).max() > 0.01
    assert paths[1] == pytest.approx(paths[0], abs=2e-4)


def test_the_field_cases_load_or_name_what_they_lack(shared):
    def started(file, servo=None):
        return robotrl.init(
            "crawler", f"{Path(file).stem}.yaml", urdf=shared / "field-cases" / file, servo=servo
        )

    for file in ("limits-10.urdf", "limits-100.urdf"):
        assert "placeholders" in started(f"placeholder-effort-and-velocity/{file}")["todo"]
    assert "the trunk, trunk," in started("weightless-trunk/trunk-1e-9.urdf")["todo"]
    assert "forward is the file's -y" in " ".join(started("nose-along-minus-y/pup.urdf")["notes"])
    for file in (
        "linkage-knees/mimic.urdf",
        "linkage-knees/passive-pins.urdf",
        "xacro-with-package-includes/pup_description/urdf/pup.xacro",
    ):
        model = load_model(RobotSection(urdf=str(shared / "field-cases" / file)), [])
        assert (len(model.joints), len(model.feet)) == (8, 4)
        assert model.home[:2] == pytest.approx(np.arccos(0.8) * np.array([1, -2]), abs=1e-3)
