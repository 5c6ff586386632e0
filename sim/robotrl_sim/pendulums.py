"""The shipped robots that take efforts, not positions, and must swing a weight up."""

import numpy as np

from robotrl.robot.body import Body, Hinge, Link, Shape
from robotrl.robot.command import Command
from robotrl.robot.servo import describe_servo
from robotrl.robot.spec import Joint, RobotModel, ServoOf
from robotrl.types import mat3
from robotrl_sim.solids import solid, weld

# No product: the paper's ideal force source, given ratings. Its viscous friction is the paper's, of the cart.
LINEAR_MOTOR = describe_servo(
    "linear-motor",
    None,
    {
        "given": {
            "armature_kg_m2": 0,
            "coulomb_nm": 0,
            "viscous_nm_s": 0.1,
            "backlash_rad": 0,
            "step_rad": 1e-6,
        },
        "estimated": {"stall_torque_nm": 25.0, "free_speed_rad_s": 6.0},
    },
)


def cart_pole(servo_of: ServoOf) -> RobotModel:
    """Deisenroth and Rasmussen's: a cart and a uniform pole of 0.5 kg each, the pole 0.5 m. At zero it hangs."""
    cart = Hinge("cart", 0, (0.0, 0.0, 0.0), (1.0, 0.0, 0.0), (-3.0, 3.0), slides=True)
    pole = Hinge("pole", 1, (0.0, 0.0, 0.0), (0.0, 1.0, 0.0), None)
    rod = Shape("box", (0.025, 0.025, 0.5), (0.0, -0.07, -0.25))
    links = (
        solid("rail", None, 10.0, Shape("box", (6.2, 0.02, 0.02), (0.0, 0.06, 0.0))),
        solid("cart", cart, 0.5, Shape("box", (0.18, 0.1, 0.08), (0.0, 0.0, 0.0))),
        Link("pole", pole, 0.5, rod.centre, mat3(np.diag([1, 1, 0.01]) * 0.5 * 0.5**2 / 12), (rod,)),
    )
    joints = (Joint("cart", servo_of("cart"), cart.range_rad, 0.0, 0.0),)
    return RobotModel(
        "cart-pole", Body(links), joints, (), 0.5, Command.EFFORT, mount_m=0.6, passive=("pole",)
    )


def pendulum(servo_of: ServoOf) -> RobotModel:
    """One servo clamped at a desk's edge, and a weight on a rod of 0.3 m. At zero it hangs.

    Held level, the weight takes a tenth more than the servo's stall torque.
    """
    servo = servo_of("pivot")
    pivot = Hinge("pivot", 0, (0.0, 0.0, 0.0), (0.0, 1.0, 0.0), None)
    rod = solid("arm", pivot, 0.02, Shape("box", (0.012, 0.006, 0.3), (0.0, -0.03, -0.15)))
    weight_kg = round(1.1 * servo.stall_torque_nm / (9.81 * 0.3) - 0.01, 2)
    weight = solid("weight", None, weight_kg, Shape("sphere", (0.036, 0.036, 0.036), (0.0, -0.03, -0.3)))
    desk = Shape("box", (0.3, 0.2, 0.02), (0.0, 0.1, -0.03))
    links = (
        solid("desk", None, 5.0, desk, Shape("box", (0.034, 0.04, 0.03), (0.0, 0.0, 0.0))),
        weld([rod, weight]),
    )
    return RobotModel(
        "pendulum",
        Body(links),
        (Joint("pivot", servo, None, 0.0, 0.0),),
        (),
        0.3,
        Command.EFFORT,
        mount_m=0.4,
    )
