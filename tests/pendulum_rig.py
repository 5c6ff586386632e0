"""A bench log's pendulum in the full simulator."""

from dataclasses import replace

import numpy as np

from robotrl.robot.body import Body, Hinge, Shape
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import Joint, RobotModel
from robotrl.sysid.bench_logs import STEP_S, read_log
from robotrl.sysid.servo_fit import replay
from robotrl_sim.one_plant import OnePlant
from robotrl_sim.solids import solid


def swung(log, section, offset_rad):
    """The angle at each of the log's steps, for a `simulation` section."""
    servo = CATALOGUE[log.motor]
    servo = replace(servo, gain_per_rad=log.firmware_gain * servo.duty_per_gain)
    length_m = log.inertia_kg_m2 / log.weight_kg_m
    base = solid("base", None, 1.0, Shape("box", (0.01,) * 3, (0, 0, 0)))
    bob = Shape("sphere", (0.002,) * 3, (0, 0, -length_m))
    arm = solid("bob", Hinge("pivot", 0, (0, 0, 0), (0, 1, 0), None), log.weight_kg_m / length_m, bob)
    model = RobotModel(
        "bench", Body((base, arm)), (Joint("pivot", servo, None, 0.0, 0.0),), (), length_m, mount_m=1.0
    )
    quiet = {"start_noise": 0, "sensor_noise": 0, "supply_sag": 0, "supply_v": log.supply_v}
    quiet["joints"] = {"pivot": {"offset_rad": offset_rad}}
    plant, angles, was = OnePlant(model, SimulationSection(**quiet | section), STEP_S), [], None
    plant.place(log.positions[:1] + offset_rad, np.random.default_rng(0))
    for goal, powered in zip(log.goals, log.powered, strict=True):
        if powered != was:
            plant.switch(np.array([powered]), np.array([1e9]))
        angles.append(plant.read()[0])
        plant.advance(np.array([goal]), round(STEP_S / plant.dt))
        was = powered
    plant.close()
    return np.array(angles)


def disagreement_rad(path, found):
    section, offset_rad = found["simulation"], found["offset_rad"]
    log, figures = (
        read_log(path),
        section["servo"] | {"delay_s": section["delay_s"], "offset_rad": offset_rad},
    )
    fitted = replay([log], {name: np.array([value]) for name, value in figures.items()}, CATALOGUE[log.motor])
    return float(abs(swung(log, section, offset_rad) - fitted[: len(log.goals), 0, 0]).mean())
