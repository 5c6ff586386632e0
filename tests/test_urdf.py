"""A user's own URDF, good and bad."""

import re
import struct
from pathlib import Path

import numpy as np
import pybullet
import pybullet_data
import pytest

import robotrl
from helpers import QUICK, experiment, trial
from robotrl import Ending, InputError
from urdfs import inertial, quadruped

DATA = Path(pybullet_data.getDataPath())
BOX = '<box size="0.26 0.1 0.04"/>'


def load(text, path="dog.urdf", name="quadruped-gait", encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode(encoding))
    return experiment(name, {"robot.urdf": path, "robot.servo": None})


@pytest.mark.parametrize("sprawl", [False, True])
@pytest.mark.parametrize("joints", [2, 3])
def test_names_order_and_axis_signs_change_nothing(joints, sprawl):
    speeds = [trial(load(quadruped(joints, seed, sprawl=sprawl))).score for seed in (None, 1, 2)]
    assert min(speeds) > 0.05
    assert np.ptp(speeds) < 0.15 * max(speeds)


@pytest.mark.parametrize("rpy", ["0 0 1.5707963", "-1.5707963 0 0", "3.1415927 0 0"])
def test_a_robot_drawn_on_other_axes_is_stood_upright(rpy):
    made = load(quadruped(rpy=rpy))
    assert trial(made).score == pytest.approx(trial(load(quadruped())).score, rel=0.15)
    assert any("forward is" in note for note in made.notes)


@pytest.mark.parametrize("count", [1, 2])
def test_a_neck_is_not_a_leg(count):
    neck = "".join(
        f'<link name="n{i}">{inertial(0.02, "0 0 0.02")}</link><joint name="neck{i}" type="continuous">'
        f'<parent link="{"n0" if i else "trunk"}"/><child link="n{i}"/><origin xyz="{0 if i else 0.14} 0 0.03"/>'
        '<axis xyz="0 1 0"/><limit effort="2.5" velocity="6"/></joint>'
        for i in range(count)
    )
    made = load(quadruped(extra=neck))
    assert any("held still: neck0" in note for note in made.notes)
    assert trial(made).ending is Ending.FINISHED


@pytest.mark.parametrize("kind", ["fixed", "continuous"])
def test_a_link_without_inertial_data_weighs_nothing(kind):
    made = load(
        f'<robot name="r"><link name="a">{inertial(0.2)}</link><link name="b"/><link name="c"/>'
        + "".join(
            f'<joint name="{link}" type="{joint}"><parent link="a"/><child link="{link}"/>'
            '<limit effort="1" velocity="5"/></joint>'
            for link, joint in (("b", kind), ("c", "continuous"))
        )
        + "</robot>",
        name="crawler",
    )
    assert made.model.body.mass_kg == pytest.approx(0.2, abs=1e-6)
    assert any("no mass: b, c" in note for note in made.notes)


@pytest.mark.parametrize("moment", [0, 1, 100, -0.004, 1e-9])
def test_placeholder_inertia_is_replaced_and_reported(moment):
    made = load(quadruped().replace(inertial(1.0, moment=0.004), inertial(1.0, moment=moment)))
    assert np.diag(made.model.body.links[0].inertia) == pytest.approx(np.array([0.0116, 0.0692, 0.0776]) / 12)
    assert any("placeholder" in note and "trunk" in note for note in made.notes)


def write_box_stl(path):
    corners = np.array([(x, y, z) for x in (-130, 130) for y in (-50, 50) for z in (-20, 20)], dtype="<f4")
    faces = [corners[[i, (i + 1) % 8, (i + 2) % 8]] for i in range(8)]
    path.parent.mkdir(parents=True)
    path.write_bytes(
        bytes(80) + struct.pack("<I", 8) + b"".join(bytes(12) + f.tobytes() + bytes(2) for f in faces)
    )


@pytest.mark.parametrize(
    "name",
    [
        "package://dog_description/meshes/é b.STL",
        "../meshes/é b.STL",
        r"..\meshes\é b.STL",
        "file:///home/x/meshes/é%20b.STL",
    ],
)
def test_meshes_are_found_from_another_folder(name):
    write_box_stl(Path("download-main/meshes/é b.STL"))
    text = quadruped().replace(BOX, f'<mesh filename="{name}" scale="0.001 0.001 0.001"/>')
    made = load(text, "download-main/urdf/dog.urdf")
    assert made.model.body.links[0].shapes[0].size == pytest.approx((0.26, 0.1, 0.04), abs=1e-6)
    with pytest.raises(InputError, match="millimetres"):
        load(text.replace("0.001 0.001 0.001", "1 1 1"), "download-main/urdf/dog.urdf")


def test_every_missing_mesh_is_listed():
    text = quadruped().replace(BOX, '<mesh filename="package://p/a.stl"/>')
    with pytest.raises(
        InputError, match=r"dog.urdf, line 6: mesh files not found: package://p/a.stl, toe.obj"
    ):
        load(text.replace('<sphere radius="0.01"/>', '<mesh filename="toe.obj"/>'))


@pytest.mark.parametrize("suffix", ["stl", "obj", "dae", "step"])
def test_a_broken_mesh_is_named(suffix):
    Path(f"bad.{suffix}").write_text("version https://git-lfs.github.com/spec/v1\n" * 5)
    with pytest.raises(InputError, match=f"bad.{suffix} cannot be read"):
        load(quadruped().replace(BOX, f'<mesh filename="bad.{suffix}"/>'))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("</robot>", "", "no element found: line"),
        ('value="1.0"', 'value="1,0"', 'line 5: value="1,0": write 1 finite number'),
        ('value="1.0"', 'value="nan"', "line 5"),
        ('value="1.0"', 'value="-1"', "negative mass"),
        ('value="1.0"', 'value="1000"', "write kg, not g"),
        ('value="1.0"', 'value="${m}"', "xacro"),
        ('lower="-2.6" upper="2.6"', 'lower="-90" upper="90"', "radians"),
        (
            'rpy="0 0 0"',
            'rpy="0 45 0"',
            'line 4: rpy="0 45 0" looks like degrees; write radians: rpy="0 0.7854 0"',
        ),
        ('rpy="0 0 0"', 'rpy="-5 0 0"', "looks like degrees"),
        ('<origin xyz="0 0 0"/><mass', '<origin rpy="0 0 22.5"/><mass', "looks like degrees"),
        ("<collision>", '<collision><origin rpy="90.0 0 0"/>', "looks like degrees"),
        ('lower="-2.6" upper="2.6"', 'lower="1" upper="-1"', "lower must be"),
        ('effort="2.5"', 'effort="0"', "Name a servo"),
        ('velocity="6"', 'velocity="1000"', "placeholders"),
        ('<parent link="trunk"/>', '<parent link="trunc"/>', "did you mean trunk?"),
        ('name="j1"', 'name="j0"', "a second joint"),
        ('type="revolute"', 'type="planar"', "must be revolute"),
        ('xyz="0 1 0"', 'xyz="0 0 0"', "zero length"),
        ('xyz="0 1 0"', 'xyz="0 0 1"', "cannot stand"),
        ('xyz="0.12 0.07 0"', 'xyz="120 70 0"', "not mm"),
        ("</robot>", '<link name="stray"/></robot>', "exactly one link"),
        ("<robot ", '<!DOCTYPE r [<!ENTITY a "b">]><robot ', "entities"),
        ("</robot>", "<a>" * 99, "nested"),
        pytest.param("</link>", "<collision/>" * 1001 + "</link>", "more than 1000 <collision>", id="shapes"),
    ],
)
def test_a_fault_is_named_with_its_cure(old, new, words):
    with pytest.raises(InputError, match=re.escape(words)):
        load(quadruped().replace(old, new))


@pytest.mark.parametrize(
    ("yaw", "noted"), [("3.14", False), ("-4.712", False), ("7.854", False), ("3", True)]
)
def test_radians_are_read_and_a_whole_number_of_them_is_noted(yaw, noted):
    made = load(quadruped().replace("<collision>", f'<collision><origin rpy="0 0 {yaw}"/>', 1))
    assert made.model.body.links[0].shapes[0].turn[0][0] == pytest.approx(np.cos(float(yaw)))
    assert any("not degrees: line 6" in note for note in made.notes) == noted


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_give_the_clean_robot(encoding):
    assert load(quadruped().replace("\n", "\r\n"), encoding=encoding).model == load(quadruped()).model


def test_kinematics_and_mass_agree_with_pybullets_own_reading_of_the_file():
    model = experiment("quadruped-gait", {"robot.urdf": DATA / "a1/a1.urdf", "robot.servo": None}).model
    angles = model.angles(np.random.default_rng(0).uniform(*model.ranges))
    bullet, world = pybullet, pybullet.connect(pybullet.DIRECT)
    robot = bullet.loadURDF(str(DATA / "a1/a1.urdf"), physicsClientId=world)
    joints = range(bullet.getNumJoints(robot, world))
    for joint in joints:
        angle = angles.get(bullet.getJointInfo(robot, joint, world)[1].decode(), 0)
        bullet.resetJointState(robot, joint, angle, physicsClientId=world)
    masses = [bullet.getDynamicsInfo(robot, link, world)[0] for link in (-1, *joints)]
    centres = [bullet.getBasePositionAndOrientation(robot, world)[0]]
    centres += [bullet.getLinkState(robot, link, physicsClientId=world)[0] for link in joints]
    bullet.disconnect(world)
    assert model.body.mass_kg == pytest.approx(sum(masses))
    assert model.body.com(angles) == pytest.approx(np.average(centres, axis=0, weights=masses), abs=1e-6)
    assert set(model.figure("stall_torque_nm")) == {20, 55}


def test_mini_cheetah_asks_for_a_servo_then_walks():
    done = robotrl.init("quadruped-gait", "c.yaml", urdf=DATA / "mini_cheetah/mini_cheetah.urdf")
    assert "robot.servo" in done["todo"]
    with pytest.raises(InputError, match=r"c.yaml, line \d+: robot.servo: .* Name a servo"):
        robotrl.check("c.yaml")
    own = {"robot.servo": {"stall_torque_nm": 17, "free_speed_rad_s": 40}}
    paced = {"policy.slowness": robotrl.check("c.yaml", own)["config"]["policy"]["slowness"]}
    assert trial(experiment("c.yaml", own | paced)).score > 0.1


def test_a_config_finds_its_urdf_from_anywhere_and_a_run_outlives_the_file(monkeypatch):
    Path("robots").mkdir()
    Path("robots/my: dog.urdf").write_text(quadruped(2).replace('name="j0"', 'name="a: #b&#10;c"'))
    robotrl.init("quadruped-gait", "configs/dog.yaml", urdf="robots/my: dog.urdf")
    monkeypatch.chdir("robots")
    run = robotrl.train("../configs/dog.yaml", trials=1, overrides=QUICK)
    Path("my: dog.urdf").unlink()
    assert robotrl.evaluate(run.folder).mean == pytest.approx(run.verdict.result.mean, rel=0.3)
