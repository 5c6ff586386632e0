"""Servos behind rods, gears and racks, and joints that mimic others: read from files, simulated, and on the wire."""

import json
import math
from pathlib import Path

import mujoco
import numpy as np
import pytest

import bodies
import robotrl
from bodies import Part, X, Y, Z, held, load, mjcf, urdf
from helpers import QUICK, Script, experiment, trial
from robotrl import InputError
from robotrl.experiment.sameness import difference
from robotrl.robot.legs import find_legs
from robotrl.store.folder import RunFolder

LEGS = ("front_left", "front_right", "rear_left", "rear_right")
ENGINES = pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
THIGH_M = 0.08


def rodded(crank_m=0.02, lever_m=0.02, on_trunk=False, off_axis_m=0.0):
    """A dog whose knees are pins. Each has a crank at the hip, pointing ahead, and a rod to a lever on the shin."""
    parts = bodies.dog(joints=2)
    for leg in LEGS:
        hip, knee = (next(part for part in parts if part.name == f"{leg}_{n}") for n in (0, 1))
        knee.span, shaft = None, hip.pivot + Z * off_axis_m
        eye, end = shaft + X * crank_m, knee.pivot + X * lever_m
        parts += [
            Part(
                f"{leg}_crank", "trunk" if on_trunk else hip.name, shaft, Y, shaft, 0.01, 0.002, (-1.5, 0.9)
            ),
            Part(
                f"{leg}_rod",
                f"{leg}_crank",
                eye,
                Y,
                (eye + end) / 2,
                np.array([0.004, 0.004, 0.08]),
                0.002,
                None,
            ),
        ]
    return parts


def connected(parts):
    """As MJCF, which can close the loops."""
    rods = [part for part in parts if part.name.endswith("_rod")]
    anchors = {
        rod.name.removesuffix("_rod"): " ".join(map(str, 2 * (rod.centre - rod.pivot))) for rod in rods
    }
    loops = "".join(
        f'<connect body1="{leg}_rod" body2="{leg}_1" anchor="{at}"/>' for leg, at in anchors.items()
    )
    return mjcf(parts, extra=f"<equality>{loops}</equality>")


def rod_length_m(crank_rad, hip_rad, knee_rad, crank_m, lever_m):
    """In the leg's plane, as complex numbers x + iz. Angles are the crank's in space, and the joints' own."""
    lever = np.exp(-1j * hip_rad) * (-1j * THIGH_M + lever_m * np.exp(-1j * knee_rad))
    return abs(crank_m * np.exp(-1j * crank_rad) - lever)


@pytest.mark.parametrize("form", [urdf, connected])
@pytest.mark.parametrize("on_trunk", [False, True])
@pytest.mark.parametrize("lever_m", [0.02, 0.016])
def test_a_rod_keeps_its_length_and_its_pins_are_no_servos(lever_m, on_trunk, form):
    parts = rodded(0.02, lever_m, on_trunk)
    model = load(form(parts))
    assert model.names == [f"{leg}_{servo}" for leg in LEGS for servo in ("0", "crank")]
    assert model.body.mass_kg == pytest.approx(sum(part.kg for part in parts))
    poses = model.home + np.random.default_rng(0).uniform(-0.1, 0.2, (50, 8))
    poses[:, 1::2] = np.maximum(poses[:, 1::2], model.home[1::2] + on_trunk * (poses - model.home)[:, ::2])
    hinges = model.hinge_angles(poses)
    crank = poses[:, 1] + poses[:, 0] * (not on_trunk)
    lengths = rod_length_m(crank, hinges["front_left_0"], hinges["front_left_1"], 0.02, lever_m)
    assert lengths == pytest.approx(rod_length_m(0, 0, 0, 0.02, lever_m), abs=2e-5)
    assert model.servo_angles(hinges) == pytest.approx(poses)


def test_frames_that_an_exporter_leaves_at_a_cut_close_the_loop():
    parts = rodded(0.02, 0.016)
    exact = load(connected(parts))
    for rod in [part for part in parts if part.name.endswith("_rod")]:
        end, leg, rod.span = 2 * rod.centre - rod.pivot, rod.name.removesuffix("_rod"), (-3, 3)
        rod.centre = rod.pivot
        for side, link in ((1, rod.name), (2, f"{leg}_1")):
            parts.append(Part(f"closing_{leg}_{side}", link, end, None, end, 0.001, 0))
    with pytest.raises(InputError, match=r"robot\.passive"):
        load(urdf(parts))
    assert difference(exact, load(urdf(parts), passive="*_rod")) is None


def test_a_five_bar_linkage_is_refused_by_name():
    with pytest.raises(
        InputError, match=r"front_left_crank drives front_left_1 across front_left_0.* 10 mm off"
    ):
        load(connected(rodded(on_trunk=True, off_axis_m=0.01)))


def mimicking(text, follower, mimic):
    return text.replace(f'<child link="{follower}"/>', f'<child link="{follower}"/><mimic {mimic}/>')


def test_a_knee_that_mimics_a_crank_is_driven_by_it():
    text = urdf([part for part in rodded() if not part.name.endswith("_rod")])
    for leg in LEGS:
        text = mimicking(text, f"{leg}_1", f'joint="{leg}_crank" multiplier="-2" offset="-0.5"')
    model = load(text)
    assert model.names[:2] == ["front_left_0", "front_left_crank"]
    assert abs(model.angles(model.home)["front_left_1"]) == pytest.approx(2 * math.acos(0.8), abs=1e-3)
    assert model.angles(model.home)["front_left_1"] == pytest.approx(-2 * model.home[1] - 0.5)
    with pytest.raises(InputError, match="mimics front_left_crunk, which is no moving joint; did you mean"):
        load(text.replace('joint="front_left_crank"', 'joint="front_left_crunk"'))
    with pytest.raises(InputError, match="mimics itself"):
        load(mimicking(text, "front_left_crank", 'joint="front_left_1"'))


def lever(kg=0.3):
    """A level bar of 0.2 m on a bolted base."""
    parts = [bodies.trunk(0.02), *bodies.chain("bar", X * 0.02, [(Y, X * 0.2)])]
    parts[1].kg, parts[2].kg, parts[1].span = kg, 0, (-3, 3)
    return parts


FRICTIONLESS = {"name": "sts3215", "coulomb_nm": 0, "gear_friction": 0}
CURVED = {"angles_rad": [[at, 1.5 * at + 0.3 * at * at] for at in np.linspace(-1.5, 1.5, 31).tolist()]}


@ENGINES
@pytest.mark.parametrize(
    ("linkage", "at_rad", "ratio"),
    [({"ratio": -2}, 0, -2), ({"ratio": 0.5}, 0, 0.5), (CURVED, -0.8, 1.02), (CURVED, 0.8, 1.98)],
)
def test_the_servo_carries_the_hinges_torque_over_the_ratio(linkage, at_rad, ratio, engine):
    model = load(urdf(lever()), base="fixed", servo=FRICTIONLESS, linkages={"bar_0": linkage})
    seen = held(model, engine, np.tile(model.servo_angles({"bar_0": at_rad}), (60, 1)))
    angle = model.angles(seen["position"][-1])["bar_0"]
    assert angle == pytest.approx(at_rad, abs=0.15)
    stall_nm = model.joints[0].servo.stall_torque_nm
    assert seen["load"][-10:].mean() * stall_nm == pytest.approx(
        -0.3 * 9.81 * 0.1 * math.cos(angle) / ratio, rel=0.03
    )


@ENGINES
@pytest.mark.parametrize("linkage", [{"ratio": 2}, CURVED])
def test_an_unloaded_servo_moves_alike_with_and_without_a_linkage(linkage, engine):
    parts = lever(0.002)
    poses = np.where(np.arange(40) < 2, -1.2, 1.5)[:, None]
    plain, linked = (
        held(load(urdf(parts), base="fixed", linkages=linkages), engine, poses)
        for linkages in ({}, {"bar_0": linkage})
    )
    assert linked["position"] == pytest.approx(plain["position"], abs=0.015)
    assert linked["velocity"][10:22] == pytest.approx(plain["velocity"][10:22], abs=0.25)
    assert linked["load"][10:22].mean() == pytest.approx(plain["load"][10:22].mean(), abs=0.015)


@ENGINES
def test_across_a_coupling_the_servo_above_is_spared_the_torque_of_the_link_below(engine):
    parts = [bodies.trunk(0.02), *bodies.chain("arm", X * 0.02, [(Y, X * 0.1), (Y, X * 0.2)])]
    parts[1].kg, parts[2].kg, parts[3].kg = 0.1, 0.3, 0
    model = load(urdf(parts), base="fixed", servo=FRICTIONLESS, linkages={"arm_1": {"coupling": 1}})
    seen = held(model, engine, np.zeros((60, 2)))
    torques = -seen["load"][-10:].mean(axis=0) * model.joints[0].servo.stall_torque_nm
    assert torques == pytest.approx(9.81 * np.array([0.1 * 0.05 + 0.3 * 0.1, 0.3 * 0.1]), rel=0.03)


def lift(text):
    return text.replace('type="revolute"', 'type="prismatic"')


@ENGINES
@pytest.mark.parametrize(("linkages", "radius_m"), [({}, 0.08 / math.pi), ({"bar_0": {"ratio": 100}}, 0.01)])
def test_a_slide_is_driven_by_a_pinion(linkages, radius_m, engine):
    parts = lever(1.0)
    parts[1].axis, parts[1].span = Z, (-0.02, 0.06)
    model = load(lift(urdf(parts)), base="fixed", servo=FRICTIONLESS, linkages=linkages)
    assert (model.unit("bar_0"), model.ranges[:, 0]) == (
        "rad",
        pytest.approx(np.array([-0.02, 0.06]) / radius_m),
    )
    seen = held(model, engine, np.minimum(np.arange(70) * 0.08, 1.5)[:, None])
    assert seen["position"][-1] == pytest.approx(1.5, abs=0.04)
    assert seen["load"][-10:].mean() * model.joints[0].servo.stall_torque_nm == pytest.approx(
        9.81 * radius_m, rel=0.04
    )


@ENGINES
def test_a_mimic_joint_follows_its_leader_and_loads_it(engine):
    """The second bar stays level, so its weight acts as if at the end of the first."""
    parts = [bodies.trunk(0.02), *bodies.chain("arm", X * 0.02, [(Y, X * 0.1), (Y, X * 0.2)])]
    parts[1].kg, parts[2].kg, parts[3].kg = 0.1, 0.3, 0
    text = mimicking(urdf(parts), "arm_1", 'joint="arm_0" multiplier="-1" offset="0.2"')
    model = load(text, base="fixed", servo=FRICTIONLESS)
    assert (model.names, model.angles(np.array([0.5]))) == (
        ["arm_0"],
        {"arm_0": 0.5, "arm_1": pytest.approx(-0.3)},
    )
    seen = held(model, engine, np.minimum(np.arange(70) * 0.05, 0.7)[:, None])
    torque_nm = -seen["load"][-10:].mean() * model.joints[0].servo.stall_torque_nm
    assert torque_nm == pytest.approx(
        9.81 * (0.1 * 0.05 + 0.3 * 0.1) * math.cos(seen["position"][-1, 0]), rel=0.03
    )


@ENGINES
def test_a_loaded_knee_sags_as_in_mujocos_own_model_of_the_loop(engine):
    """There the rods are bodies, the loops are constraints, and each servo is a spring."""
    parts = rodded(0.02, 0.016, on_trunk=True)
    parts[0].kg = 2.0
    text = connected(parts)
    model = load(text, servo=FRICTIONLESS | {"backlash_rad": 0})
    servo = model.joints[0].servo
    defaults = (
        f'<option timestep="0.0005"/><default><position kp="{servo.gain_per_rad * servo.stall_torque_nm}"/>'
        '<joint damping="0.05" armature="0.002"/><geom conaffinity="0" solref="0.004"/>'
        '<equality solref="0.002" solimp="0.999 0.9999"/></default>'
        '<worldbody><geom type="plane" size="1 1 1" pos="0 0 -0.17" conaffinity="1"/>'
    )
    own = mujoco.MjModel.from_xml_string(text.replace("<worldbody>", defaults))
    data, order = mujoco.MjData(own), [own.joint(name).id for name in model.names]
    for share in np.minimum(np.arange(300) / 100, 1):
        data.ctrl = (share * model.home)[[order.index(joint) for joint in own.actuator_trnid[:, 0]]]
        # On ice, the feet settle where the springs put them, whatever way they came.
        own.geom_condim[:] = 1
        mujoco.mj_step(own, data, 20)
    sag = data.qpos[own.jnt_qposadr[order]] - model.home
    seen = held(model, engine, np.tile(model.home, (100, 1)), floor_friction=1e-4, supply_sag=0)
    assert abs(sag).max() > 0.02
    assert seen["position"][-1] - model.home == pytest.approx(sag, abs=0.004)


def test_legs_with_a_mimic_ankle_or_a_telescope_stand_and_step():
    tied = urdf(bodies.dog(joints=4))
    for leg in LEGS:
        tied = mimicking(tied, f"{leg}_3", f'joint="{leg}_2" multiplier="-1"')
    parts = bodies.dog(joints=2)
    for knee in (part for part in parts if part.name.endswith("_1")):
        knee.axis, knee.span = Z, (-0.01, 0.07)
    sliding = urdf(parts).replace('_1" type="revolute"', '_1" type="prismatic"')
    for text in (tied, sliding):
        model = load(text)
        leg, angles = find_legs(model.body)[0], model.angles(model.home)
        stance = np.array([angles[name] for name in leg.names])
        target = leg.locate(stance[None])[0] + (0.02, 0, 0.015)
        solved = leg.solve(target, stance, model.hinge_ranges(leg.names))[0]
        turn, shift = model.body.frames(
            model.angles(model.servo_angles(dict(zip(leg.names, solved, strict=True))))
        )[leg.links[-1]]
        assert turn @ leg.foot + shift == pytest.approx(target[0], abs=1e-4)
        assert (
            trial(
                experiment("quadruped-gait", {"robot.urdf": "robot.urdf", "simulation.engine": "mujoco"})
            ).score
            > 0.03
        )


@pytest.mark.parametrize(
    ("linkage", "words"),
    [
        ({"ratio": 0}, "keep turning one way"),
        ({"angles_rad": [[0, 0], [1, 1], [2, 0.5]]}, "keep turning one way"),
        ({"angles_rad": [[0, 0], [90, 90]]}, "radians"),
        ({"angles_rad": [[0, 0], [1, 1]], "ratio": 2}, "either"),
        ({"coupling": 1}, "needs a driven joint above it"),
        ({"angles_rad": [[4, 0], [5, 1], [6, 3]]}, "no angle within"),
    ],
)
def test_a_linkage_that_cannot_be_is_named(linkage, words):
    with pytest.raises(InputError, match=words):
        load(urdf(lever()), base="fixed", linkages={"bar_0": linkage})


def test_a_linked_robot_trains_is_stored_whole_and_sends_servo_angles_on_the_wire():
    Path("dog.xml").write_text(connected(rodded(0.02, 0.016, on_trunk=True)))
    robotrl.init("quadruped-gait", "dog.yaml", mjcf="dog.xml", servo="sts3215")
    quick = QUICK | {"task.endurance_s": 30, "policy.slowness": 1.7}
    with robotrl.emulate("dog.yaml", overrides=quick, folder="virtual", in_process=True) as robot:
        joints = json.loads(robot.config.with_name("virtual.calibration.json").read_text())["joints"]
        assert list(joints)[:2] == ["front_left_0", "front_left_crank"]
        robotrl.train(robot.config, "run", port=robot.port, yes=True, trials=1, progress=Script())
        episode = robotrl.play("run", port=robot.port, yes=True, progress=Script())
        assert (episode.ending, episode.score > 0.02) == ("finished", True)
        stored = RunFolder(Path("run")).header.model
        assert stored == experiment("dog.yaml").model
    assert "another linkage" in difference(stored, load(connected(rodded(0.02, 0.018, on_trunk=True))))
