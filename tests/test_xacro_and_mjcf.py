"""Robots as xacro templates and as MJCF, good and bad."""

import re
import shutil
import time
from pathlib import Path

import mujoco
import numpy as np
import pytest
import trimesh

import bodies
import robotrl
from bodies import load, mjcf, urdf
from helpers import QUICK, cli
from robotrl import InputError
from robotrl.experiment.sameness import difference
from robotrl_sim.importers.urdf import xacro

NAMESPACE = '<robot xmlns:xacro="http://www.ros.org/wiki/xacro"'
DOG = urdf(bodies.dog())


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def templated(*lines, old='value="0.6"', new='value="0.6"'):
    text = DOG.replace("<robot", NAMESPACE).replace('name="made">', 'name="made">' + "".join(lines))
    return text.replace(old, new)


def include(name):
    return f'<xacro:include filename="{name}"/>'


@pytest.mark.parametrize("package", ["download-main", "parts-master", "download-main/parts"])
def test_packages_are_found_by_their_manifests_beside_the_file(package):
    write(f"{package}/package.xml", "<package><name>dog_parts</name></package>")
    write(f"{package}/urdf/masses.xacro", f'{NAMESPACE}><xacro:property name="kg" value="0.3"/></robot>')
    text = templated(include("$(find dog_parts)/urdf/masses.xacro"), new='value="${2 * kg}"')
    assert load(text, name="download-main/urdf/dog.urdf.xacro") == load(DOG)


def test_what_only_ros_needs_may_be_missing_and_nothing_else():
    for_ros = (
        include("$(find gazebo_ros)/dog.gazebo")
        + "<gazebo><parameters>$(find control)/a.yaml</parameters></gazebo>"
    )
    assert load(templated(for_ros), notes := [], name="dog.xacro") == load(DOG)
    assert "not found, and not needed: dog.gazebo" in notes[0]
    with pytest.raises(InputError, match=r"'kg' is not defined.*Not found either: dog.gazebo"):
        load(templated(for_ros, new='value="${kg}"'), name="dog.xacro")
    with pytest.raises(InputError, match="put the package lidar beside this one"):
        load(templated(include("$(find lidar)/urdf/lidar.xacro")), name="dog.xacro")


def test_arguments_come_from_the_config_and_a_fault_is_placed_by_name():
    text = templated(new='value="$(arg kg)"')
    with pytest.raises(InputError, match=r"kg.*robot\.xacro_args"):
        load(text, name="dog.xacro")
    with pytest.raises(InputError, match=r"dog.xacro, link trunk: trunk has a negative mass"):
        load(text, name="dog.xacro", xacro_args={"kg": -1})


def test_a_file_that_is_not_called_a_xacro_is_never_run():
    with pytest.raises(InputError, match=r"only from a file with \.xacro in its name"):
        load(templated('<xacro:property name="kg" value="0.6"/>', new='value="${kg}"'))


def test_a_xacro_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(xacro, "MAX_S", 8)
    macros = [
        f'<xacro:macro name="m{n}">{f"<xacro:m{n + 1}/>" * 10 * (n < 9)}</xacro:macro>' for n in range(10)
    ]
    with pytest.raises(InputError, match="does not expand within 2 s"):
        load(templated(*macros, "<xacro:m0/>"), name="dog.xacro")


ARM = """<mujoco model="arm">
<compiler angle="degree" meshdir="meshes"/>
<include file="parts/defaults.xml"/>
<asset><mesh file="block.stl" scale="0.001 0.001 0.001"/>
<mesh file="gone.stl"/><texture type="2d" file="gone.png"/></asset>
<worldbody>
  <geom type="plane" size="1 1 1"/>
  <body name="ball" pos="1 0 1"><freejoint/><geom size="0.1"/></body>
  <body name="base" pos="0 0 0.3" euler="0 0 30" childclass="limb">
    <geom type="mesh" mesh="block"/><geom type="mesh" mesh="gone" contype="0" conaffinity="0" mass="0"/>
    <frame pos="0 0 0.05" euler="10 0 0"><body name="upper">
      <joint name="pan" axis="0 0 1" ref="20"/><joint name="lift" axis="0 1 0" pos="0.01 0 0"/>
      <geom fromto="0 0 0 0.1 0 0.05"/>
      <body name="lower" pos="0.1 0 0.05">
        <joint name="elbow" axis="0 1 1" range="-30 120"/><joint name="play" axis="0 1 1" range="-0.5 0.5"/>
        <geom type="ellipsoid" size="0.05 0.01 0.02" pos="0.05 0 0"/>
        <body name="finger" pos="0.1 0 0"><joint name="grip" axis="0 0 1"/><geom fromto="0 0 0 0.03 0.01 0"/></body>
        <body name="thumb" pos="0.1 0 0"><joint name="thumb" axis="0 0 1"/><geom fromto="0 0 0 0.03 -0.01 0"/></body>
      </body>
    </body></frame>
  </body>
</worldbody>
<equality><joint joint1="grip" joint2="thumb" polycoef="0.1 -2 0 0 0"/></equality>
<actuator>
  <position joint="pan"/><position joint="lift"/>
  <motor joint="elbow" gear="3" ctrlrange="-1 1"/><position joint="grip"/>
</actuator>
<keyframe>
  <key name="up" qpos="1 0 1 1 0 0 0  0 -0.5 0 0 0.1 0"/><key name="home" qpos="1 0 1 1 0 0 0  0.1 0.2 0.3 0 0.1 0"/>
</keyframe>
</mujoco>"""
DEFAULTS = """<mujoco><default>
<position forcerange="-2 2"/><default class="limb"><joint range="-90 90"/><geom type="capsule" size="0.01"/></default>
</default></mujoco>"""


def arm(text=ARM, notes=None, **robot):
    write("arm/parts/defaults.xml", DEFAULTS)
    Path("arm/meshes").mkdir(exist_ok=True)
    trimesh.creation.box((60, 40, 20)).export("arm/meshes/block.stl")
    return load(text, notes, "arm/arm.xml", **robot)


def test_an_mjcf_robot_moves_and_weighs_as_it_does_in_mujoco():
    model = arm(notes=(notes := []), servo={"free_speed_rad_s": 5})
    assert (model.names, model.mount_m is not None) == (["pan", "lift", "elbow", "grip"], True)
    assert model.figure("stall_torque_nm").tolist() == [2, 2, 3, 2]
    assert np.degrees(model.ranges[:, 2]) == pytest.approx([-30, 120])
    assert (model.home.tolist(), arm(home="up").home[1]) == ([0.1, 0.2, 0.3, 0.1], -0.5)
    assert "so locked: play" in " ".join(notes)
    Path("arm/whole.xml").write_text(re.sub(r"<[^<]*gone[^>]*>", "", ARM))
    own = mujoco.MjModel.from_xml_path("arm/whole.xml")
    data, angles = mujoco.MjData(own), model.angles(np.array([0.4, -0.7, 1.1, 0.5]))
    assert angles["grip"] == pytest.approx(0.1 - 2 * angles["thumb"])
    for name, angle in angles.items():
        data.joint(name).qpos = angle
    mujoco.mj_forward(own, data)
    base = own.body("base")
    assert model.body.mass_kg == pytest.approx(base.subtreemass[0], rel=1e-5)
    assert model.body.com(angles) + base.pos == pytest.approx(data.subtree_com[base.id], abs=1e-6)
    pan, felt = own.joint("pan").dofadr[0], np.zeros(own.nv)
    mujoco.mj_mulM(own, data, felt, np.eye(own.nv)[pan])
    assert model.body.mass_matrix(angles, {})[6, 6] == pytest.approx(felt[pan], rel=1e-3)
    capsule = model.body.links[2].shapes[0]
    assert (capsule.kind, capsule.size) == (
        "capsule",
        pytest.approx((0.02, 0.02, 0.02 + np.hypot(0.1, 0.05))),
    )


def test_a_motor_on_a_tendon_is_a_linkage():
    tendon = '<tendon><fixed name="t"><joint joint="lift" coef="-1"/><joint joint="elbow" coef="2"/></fixed></tendon>'
    model = arm(
        ARM.replace('motor joint="elbow"', 'motor tendon="t"').replace("<actuator>", f"{tendon}<actuator>")
    )
    assert model.servo_angles({"lift": 0.3, "elbow": 0.5})[2] == pytest.approx(0.7)


@pytest.mark.parametrize(("knee", "kept"), [(-1.0, True), (-0.1, False)])
def test_a_keyframe_is_the_stance_if_the_robot_can_step_from_it(knee, kept):
    key = f'<keyframe><key name="home" qpos="0 0 0.2 1 0 0 0 {f"{-knee / 2} {knee} " * 4}"/></keyframe>'
    model = load(mjcf(bodies.dog(joints=2), extra=key))
    assert model.home[1] == pytest.approx(knee if kept else -2 * np.arccos(0.8), abs=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("</mujoco>", "", "no element found"),
        ('mujoco model="arm"', 'mujoco model="arm" colour="red"', "unrecognized attribute: 'colour'"),
        ("parts/defaults.xml", "parts/none.xml", "none.xml"),
        ("parts/defaults.xml", "arm.xml", "does one include itself?"),
        ("block.stl", "lost/block.stl", "block.stl"),
        ('angle="degree"', 'angle="radian"', 'is <compiler angle="radian"> meant?'),
        ("0.001 0.001 0.001", "1 1 1", "millimetres"),
        (
            "<frame ",
            '<replicate count="9999"><replicate count="9999"><geom/></replicate></replicate><frame ',
            "more than",
        ),
        ("<frame ", '<flexcomp name="f" count="999 999 999"/><frame ', "line 11: <flexcomp> is not read"),
        ("<equality>", '<equality><weld body1="finger" body2="thumb"/>', "only <connect> and <joint>"),
        ("0.1 -2 0 0 0", "0.1 -2 1 0 0", "in proportion"),
    ],
)
def test_a_fault_in_an_mjcf_file_is_named_quickly(old, new, words):
    began = time.process_time()
    with pytest.raises(InputError, match=re.escape(words)):
        arm(ARM.replace(old, new))
    assert time.process_time() - began < 3


@pytest.mark.parametrize("name", ["dog.mjcf", "DOG.XML"])
def test_an_mjcf_file_may_have_any_ending_and_still_finds_its_includes(name):
    write("one/dog.xml", mjcf(bodies.dog(joints=2)))
    scene = bodies.load('<mujoco><include file="dog.xml"/></mujoco>', name=f"one/my-{name}")
    assert (len(scene.joints), len(scene.feet)) == (8, 4)


@pytest.mark.parametrize("form", [urdf, mjcf])
def test_a_ruled_comment_may_come_before_the_declaration(form):
    clean = form(bodies.dog(joints=2)).removeprefix('<?xml version="1.0"?>')
    edited = '\n<!-- ---- A licence\n---- -->\n<?xml version="1.0"?>' + clean
    assert bodies.load(edited) == bodies.load(clean)
    with pytest.raises(InputError, match="line 4, column"):
        bodies.load(edited.replace("?>", "?><", 1))


def test_each_format_is_sent_to_its_own_key():
    write("dog.xml", mjcf(bodies.dog()))
    write("dog.urdf", DOG)
    assert "as `mjcf`" in cli("init", "crawler", "a.yaml", "--urdf", "dog.xml", expect=2)[1]
    with pytest.raises(InputError, match="as `urdf`"):
        robotrl.init("crawler", "a.yaml", mjcf="dog.urdf")


def test_an_mjcf_project_is_copied_whole_and_knows_its_robot_was_edited():
    write("one/dog.xml", mjcf(bodies.dog(joints=2)))
    assert "Name a servo" in robotrl.init("quadruped-gait", "one/todo.yaml", mjcf="one/dog.xml")["todo"]
    robotrl.init("quadruped-gait", "one/dog.yaml", mjcf="one/dog.xml", servo="sts3215")
    assert "mjcf: dog.xml" in Path("one/dog.yaml").read_text()
    quick = QUICK | {"simulation.engine": "mujoco", "task.endurance_s": 30, "policy.slowness": 1}
    robotrl.train("one/dog.yaml", "one/run", trials=1, overrides=quick)
    shutil.copytree("one", "two")
    write("two/dog.xml", mjcf(bodies.dog(joints=2, length=0.1)))
    Path("one/dog.yaml").unlink()
    Path("two/dog.yaml").unlink()
    robotrl.export("one/run")
    with pytest.raises(InputError, match="another robot"):
        robotrl.export("two/run")


@pytest.mark.parametrize("form", [urdf, mjcf])
def test_a_cad_assemblys_many_meshes_become_few_and_one_may_be_missing(form):
    sound, parts = load(form(bodies.dog())), []
    for number in range(12):
        trimesh.creation.box((0.02, 0.08, 0.03)).apply_translation((0.02 * number - 0.11, 0, 0)).export(
            f"m{number}.stl"
        )
        parts.append(
            f'<collision><geometry><mesh filename="m{number}.stl"/></geometry></collision>'
            if form is urdf
            else f'<geom type="mesh" mesh="m{number}"/>'
        )
    assets = "".join(f'<mesh file="m{number}.stl"/>' for number in range(12))
    text = form(bodies.dog()).replace("<worldbody>", f"<asset>{assets}</asset><worldbody>")
    text = re.sub(r"<collision>.*?</collision>|<geom pos[^>]*>", "".join(parts), text, count=1)
    Path("m5.stl").unlink()
    model = load(text, notes := [])
    points = np.vstack([shape.points() for shape in model.body.links[0].shapes])
    assert (len(model.body.links[0].shapes), np.ptp(points, axis=0)) == (
        4,
        pytest.approx((0.24, 0.08, 0.03), abs=1e-6),
    )
    assert "left out of links that have others: m5.stl" in " ".join(notes)
    assert difference(sound, model) is None
