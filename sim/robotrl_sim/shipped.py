"""The robots that come with robotrl."""

import itertools
import math
from collections.abc import Callable

from robotrl.robot.ball_and_cup import BallAndCup
from robotrl.robot.body import Body, Hinge, Link, Shape, rotation
from robotrl.robot.spec import Joint, RobotModel, ServoOf
from robotrl.types import Vec3, mat3, vec3
from robotrl_sim.pendulums import cart_pole, pendulum
from robotrl_sim.solids import solid
from robotrl_sim.stance import as_drawn, stand_up

_X: Vec3 = (1.0, 0.0, 0.0)
_Y: Vec3 = (0.0, 1.0, 0.0)
_Z: Vec3 = (0.0, 0.0, 1.0)
_SIDES = {"l": 1, "r": -1}


def _ball(diameter: float, centre: Vec3) -> Shape:
    return Shape("sphere", (diameter, diameter, diameter), centre)


def quadruped(servo_of: ServoOf) -> RobotModel:
    """1.5 kg, with hips at ±0.10 m and ±0.055 m, and legs of 0.09 + 0.09 m that hang straight at zero."""
    links = [solid("trunk", None, 0.9, Shape("box", (0.24, 0.09, 0.05), (0.0, 0.0, 0.0)))]
    corners = {"fl": (0.1, 0.055), "fr": (0.1, -0.055), "rl": (-0.1, 0.055), "rr": (-0.1, -0.055)}
    for leg, (x, y) in corners.items():
        roll = Hinge(f"{leg}_roll", 0, (x, y, 0.0), _X, (-0.6, 0.6))
        hip = Hinge(f"{leg}_hip", len(links), (x, y, 0.0), _Y, (-0.8, 1.9))
        knee = Hinge(f"{leg}_knee", len(links) + 1, (x, y, -0.09), _Y, (-2.75, -0.2))
        shank = Shape("box", (0.012, 0.012, 0.08), (x, y, -0.13))
        links += [
            solid(f"{leg}_shoulder", roll, 0.06, Shape("box", (0.045, 0.025, 0.035), (x, y, 0.0))),
            solid(f"{leg}_thigh", hip, 0.06, Shape("box", (0.022, 0.02, 0.09), (x, y, -0.045))),
            solid(f"{leg}_shank", knee, 0.03, shank, _ball(0.02, (x, y, -0.18))),
        ]
    return _standing("quadruped", links, servo_of)


def hexapod(servo_of: ServoOf) -> RobotModel:
    """1.7 kg. At zero each leg reaches straight out for 0.04 + 0.06 m, and then 0.11 m down."""
    links = [solid("trunk", None, 0.8, Shape("box", (0.2, 0.09, 0.04), (0.0, 0.0, 0.0)))]
    ranks = {
        "f": (0.1, 0.05, math.pi / 4),
        "m": (0.0, 0.075, math.pi / 2),
        "r": (-0.1, 0.05, 3 * math.pi / 4),
    }
    for (rank, (x, y, bearing)), (side, sign) in itertools.product(ranks.items(), _SIDES.items()):
        leg, turn = rank + side, rotation(_Z, sign * bearing)
        hip, coxa, knee_at, femur, tibia, foot = (
            vec3(turn @ (out, 0, up) + (x, sign * y, 0))
            for out, up in ((0, 0), (0.025, 0), (0.1, 0), (0.07, 0), (0.1, -0.05), (0.1, -0.11))
        )
        across = vec3(turn[:, 1])
        swing = Hinge(f"{leg}_swing", 0, hip, _Z, (-0.8, 0.8))
        lift = Hinge(f"{leg}_lift", len(links), vec3(turn[:, 0] * 0.04 + hip), across, (-1.5, 1.3))
        knee = Hinge(f"{leg}_knee", len(links) + 1, knee_at, across, (-1.4, 1.1))
        shank = Shape("box", (0.012, 0.012, 0.1), tibia, mat3(turn))
        links += [
            solid(f"{leg}_coxa", swing, 0.065, Shape("box", (0.045, 0.025, 0.035), coxa, mat3(turn))),
            solid(f"{leg}_femur", lift, 0.065, Shape("box", (0.06, 0.025, 0.02), femur, mat3(turn))),
            solid(f"{leg}_tibia", knee, 0.02, shank, _ball(0.02, foot)),
        ]
    return _standing("hexapod", links, servo_of)


def biped(servo_of: ServoOf) -> RobotModel:
    """1.1 kg and 0.3 m tall, on soles of 0.11 × 0.06 m. Its legs of 0.075 + 0.075 m hang straight at zero."""
    links = [solid("trunk", None, 0.4, Shape("box", (0.07, 0.12, 0.06), (0.0, 0.0, 0.085)))]
    for side, sign in _SIDES.items():
        y, splay = sign * 0.045, (-0.45, 0.6) if sign > 0 else (-0.6, 0.45)
        # Each joint's height, axis and range; then its link's mass, size and height.
        chain = {
            ("hip_yaw", "hip"): (0.05, _Z, (-0.7, 0.7), 0.065, (0.045, 0.025, 0.025), 0.035),
            ("hip_roll", "hip_cross"): (0.0, _X, splay, 0.065, (0.035, 0.03, 0.03), 0.0),
            ("hip_pitch", "thigh"): (0.0, _Y, (-1.5, 0.7), 0.07, (0.025, 0.03, 0.06), -0.045),
            ("knee", "shin"): (-0.075, _Y, (0.0, 2.2), 0.02, (0.02, 0.03, 0.06), -0.11),
            ("ankle_pitch", "ankle"): (-0.15, _Y, (-1.3, 0.7), 0.11, (0.045, 0.03, 0.03), -0.15),
            ("ankle_roll", "foot"): (-0.15, _X, (-0.6, 0.6), 0.03, (0.11, 0.06, 0.006), -0.182),
        }
        for number, ((joint, link), (z, axis, span, mass_kg, size, middle)) in enumerate(chain.items()):
            hinge = Hinge(f"{side}_{joint}", len(links) - 1 if number else 0, (0.0, y, z), axis, span)
            links.append(solid(f"{side}_{link}", hinge, mass_kg, Shape("box", size, (0.0, y, middle))))
    return _standing("biped", links, servo_of)


def _standing(name: str, links: list[Link], servo_of: ServoOf) -> RobotModel:
    body = Body(tuple(links))
    joints = [Joint(h.name, servo_of(h.name), h.range_rad, 0.0, 0.0) for h in body.hinges.values()]
    return stand_up(as_drawn(name, body, joints), [])


def crawler(servo_of: ServoOf) -> RobotModel:
    """A 0.16 m cart on two free wheels and a skid, dragged by an arm that points straight ahead at zero."""
    shoulder = Hinge("shoulder", 0, (0.08, 0.0, 0.03), _Y, (-1.3, 0.5))
    elbow = Hinge("elbow", 1, (0.16, 0.0, 0.03), _Y, (0.0, 2.4))
    chassis = Shape("box", (0.16, 0.09, 0.04), (0.0, 0.0, 0.01))
    forearm = Shape("box", (0.09, 0.015, 0.012), (0.205, 0.0, 0.03))
    links = [
        solid("chassis", None, 0.35, chassis, _ball(0.02, (0.06, 0.0, -0.02)), friction=0.3),
        solid("upper_arm", shoulder, 0.07, Shape("box", (0.08, 0.025, 0.02), (0.12, 0.0, 0.03))),
        solid("forearm", elbow, 0.02, forearm, _ball(0.016, (0.255, 0.0, 0.03))),
        _wheel("left_wheel", 0.055),
        _wheel("right_wheel", -0.055),
    ]
    joints = (
        Joint("shoulder", servo_of("shoulder"), shoulder.range_rad, home_rad=-0.5, rest_rad=-0.35),
        Joint("elbow", servo_of("elbow"), elbow.range_rad, home_rad=1.3, rest_rad=1.3),
    )
    return RobotModel("crawler", Body(tuple(links)), joints, feet=(2,), reach_m=0.175)


def _wheel(name: str, y: float) -> Link:
    centre = (-0.05, y, 0.0)
    tyre = Shape("cylinder", (0.06, 0.06, 0.01), centre, mat3(rotation(_X, math.pi / 2)))
    return solid(name, Hinge(name, 0, centre, _Y, None, friction_nm=0.002), 0.02, tyre)


def ball_in_cup(servo_of: ServoOf) -> RobotModel:
    """A planar arm of 0.15, 0.15 and 0.08 m that hangs from a stand. At zero it is straight down, its hand forward."""
    toy = BallAndCup(
        link=3,
        anchor=(0.08, 0.0, -0.31),
        rim=(0.08, 0.0, -0.255),
        cup_radius_m=0.035,
        cup_depth_m=0.05,
        string_m=0.2,
        ball_radius_m=0.02,
        ball_kg=0.01,
        drag_per_s=0.1,
        restitution=0.2,
    )
    turns = [rotation((0, 0, 1), math.tau * n / 10) for n in range(10)]
    walls = [
        Shape("box", (0.003, 0.025, 0.05), vec3(t[:, 0] * 0.0365 + (0.08, 0, -0.28)), mat3(t)) for t in turns
    ]
    floor = Shape("cylinder", (0.076, 0.076, 0.005), (0.08, 0.0, -0.3075))
    shoulder = Hinge("shoulder", 0, (0.0, 0.0, 0.0), _Y, (-1.0, 1.9))
    elbow = Hinge("elbow", 1, (0.0, 0.0, -0.15), _Y, (-2.5, 0.2))
    wrist = Hinge("wrist", 2, (0.0, 0.0, -0.3), _Y, (-0.8, 1.9))
    beam = Shape("box", (0.04, 0.2, 0.04), (0.0, 0.12, 0.0))
    links = (
        solid("stand", None, 2.0, beam, Shape("box", (0.04, 0.04, 0.66), (0.0, 0.24, -0.31))),
        solid("upper_arm", shoulder, 0.09, Shape("box", (0.025, 0.03, 0.15), (0.0, 0.0, -0.075))),
        solid("forearm", elbow, 0.08, Shape("box", (0.025, 0.03, 0.15), (0.0, 0.0, -0.225))),
        solid("cup", wrist, 0.03, Shape("box", (0.045, 0.02, 0.012), (0.02, 0.0, -0.3)), floor, *walls),
    )
    # From rest to work the cup rises straight up, which leaves the ball hanging still.
    poses = {shoulder: 0.7, elbow: -1.4, wrist: 0.7}
    joints = tuple(
        Joint(hinge.name, servo_of(hinge.name), hinge.range_rad, home, 0.0) for hinge, home in poses.items()
    )
    return RobotModel("ball-in-cup", Body(links), joints, (), 0.38, mount_m=0.64, toy=toy)


def arm(servo_of: ServoOf) -> RobotModel:
    """A turret on a table, with links of 0.12, 0.12 and 0.06 m. At zero the first is upright and the rest level."""
    pan = Hinge("pan", 0, (0.0, 0.0, 0.05), (0.0, 0.0, 1.0), (-1.9, 1.9))
    shoulder = Hinge("shoulder", 1, (0.0, 0.0, 0.09), _Y, (-1.5, 1.5))
    elbow = Hinge("elbow", 2, (0.0, 0.0, 0.21), _Y, (-1.6, 1.4))
    wrist = Hinge("wrist", 3, (0.12, 0.0, 0.21), _Y, (-1.6, 1.6))
    hand = Shape("box", (0.05, 0.02, 0.015), (0.145, 0.0, 0.21))
    links = (
        solid("base", None, 0.2, Shape("box", (0.08, 0.08, 0.05), (0.0, 0.0, 0.025))),
        solid("turret", pan, 0.08, Shape("box", (0.045, 0.035, 0.05), (0.0, 0.0, 0.08))),
        solid("upper_arm", shoulder, 0.1, Shape("box", (0.025, 0.03, 0.12), (0.0, 0.0, 0.15))),
        solid("forearm", elbow, 0.09, Shape("box", (0.12, 0.03, 0.025), (0.06, 0.0, 0.21))),
        solid("hand", wrist, 0.03, hand, _ball(0.016, (0.18, 0.0, 0.21))),
    )
    # It rests with its tip just above the table.
    rests = {pan: 0.0, shoulder: 0.45, elbow: 0.75, wrist: 0.35}
    joints = tuple(
        Joint(hinge.name, servo_of(hinge.name), hinge.range_rad, 0.0, rest) for hinge, rest in rests.items()
    )
    return RobotModel("arm", Body(links), joints, (), 0.34, mount_m=0.0)


# Each robot, with the servo that it has unless the config names another. None: a linear motor.
SHIPPED: dict[str, tuple[Callable[[ServoOf], RobotModel], str | None]] = {
    "quadruped": (quadruped, "sts3215"),
    "hexapod": (hexapod, "sts3215"),
    "biped": (biped, "sts3215"),
    "crawler": (crawler, "mg996r"),
    "ball-in-cup": (ball_in_cup, "sts3215"),
    "arm": (arm, "sts3215"),
    "cart-pole": (cart_pole, None),
    "pendulum": (pendulum, "xl330"),
}
