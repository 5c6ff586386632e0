"""One servo on a test stand, in either engine."""

import numpy as np

from robotrl.robot.body import Body, Hinge, Shape
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.command import Command
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import Joint, RobotModel
from robotrl.robot.state import States
from robotrl.types import ALL
from robotrl_sim.plant import Plant, physics_step_s
from robotrl_sim.solids import solid

STS = CATALOGUE["sts3215"]
# The same servo with Coulomb's friction alone, for which there are closed forms.
PLAIN = STS.given(
    dict.fromkeys(
        ("motor_friction", "load_friction", "stiction_nm", "motor_stiction", "load_stiction", "droop"), 0.0
    )
)
IDEAL = {"start_noise": 0, "sensor_noise": 0, "supply_sag": 0, "delay_s": 0}
ENGINES = ["pybullet", "mujoco"]


def stand(servo, mass_kg=1e-3, length_m=0.01, span=None, command="position"):
    """A weight that hangs from a servo on a fixed base."""
    base = solid("base", None, 1.0, Shape("box", (0.01, 0.01, 0.01), (0, 0, 0)))
    bob = Shape("sphere", (0.004,) * 3, (0, 0, -length_m))
    arm = solid("bob", Hinge("pivot", 0, (0, 0, 0), (0, 1, 0), span), mass_kg, bob)
    joints = (Joint("pivot", servo, span, 0.0, 0.0),)
    return RobotModel("stand", Body((base, arm)), joints, (), length_m, Command(command), mount_m=1.0)


def run(model, goal, seconds, cap=1.0, start=0.0, speed=1e9, **settings):
    """Each channel every 10 ms, at the engine's own step."""
    settings = SimulationSection(**IDEAL | settings)
    plant = Plant(model, settings, physics_step_s(model, settings, 0.01))
    plant.place([0], np.array([[start]]), [np.random.default_rng(0)])
    plant.switch(ALL, cap, speed)
    rows = []
    for _ in range(round(seconds / 0.01)):
        plant.advance(np.array([goal]), round(0.01 / plant.dt))
        rows.append(plant.read()[0])
    plant.close()
    states = States(None, np.array(rows), plant.layout)
    return {channel: states[channel][:, 0] for channel in plant.layout.sizes}
