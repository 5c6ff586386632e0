"""Terrain and pushes, held to closed forms and to the other engine."""

import math
from contextlib import closing

import numpy as np
import pytest

from robotrl.robot.sections import RobotSection, SimulationSection
from robotrl.robot.state import States
from robotrl.robot.terrain import TILE_M, Ground, Terrain, bump_patch
from robotrl.types import ALL
from robotrl_sim.models import load_model
from robotrl_sim.plant import Plant, physics_step_s
from robotrl_sim.variation import drawn

MODEL = load_model(RobotSection(model="quadruped"), [])
ENGINES = pytest.mark.parametrize("engine", ["mujoco", "pybullet"])


class Stand:
    def __init__(self, engine, seed=0, **section):
        settings = SimulationSection(engine=engine, start_noise=0, sensor_noise=0, **section)
        self.plant = plant = Plant(MODEL, settings, physics_step_s(MODEL, settings, 0.02))
        rng = np.random.default_rng(seed)
        plant.place([0], MODEL.home[None], [rng], [drawn(MODEL, settings, rng)])
        plant.switch(ALL, 1.0, 5.0)
        self.close = plant.close

    def wait(self, seconds):
        for _ in range(round(seconds / 0.02)):
            self.plant.advance(MODEL.home, round(0.02 / self.plant.dt))
        return States(np.zeros(1), self.plant.read(), self.plant.layout).row(0)


def clearances_m(state, ground):
    """Of the ball feet, by the robot's own kinematics and the terrain's formula."""
    from robotrl.robot.body import from_rpy

    frames = MODEL.body.frames(MODEL.angles(state["position"]))
    feet = np.array([frames[n][0] @ MODEL.body.links[n].shapes[-1].centre + frames[n][1] for n in MODEL.feet])
    world = feet @ from_rpy(*state["tilt"], *state["heading"]).T + (*state["location"], *state["height"])
    x, y, z = (world @ ground.turn).T
    return z - 0.01 - ground.heights(x, y)


def test_bumps_span_their_roughness_and_repeat():
    patch, ground = bump_patch(2), Ground(Terrain(roughness_m=0.02))
    assert (patch.min(), patch.max()) == pytest.approx((0, 1))
    assert patch.std() > 0.2  # most of the ground is bumpy, and not one corner
    x, y = np.random.default_rng(0).uniform(-5, 5, (2, 50))
    assert ground.heights(x + TILE_M, y - TILE_M) == pytest.approx(ground.heights(x, y))


def test_sills_and_steps_lie_where_the_manual_says():
    x = np.array([0.0, 0.14, 0.16, 0.24, 0.26, 0.6, 1.0, 1.3, 1.7, 2.4, -0.21])
    sills, steps = (Ground(Terrain(**{kind: 0.01})).heights(x, 0 * x) for kind in ("sills_m", "steps_m"))
    assert (100 * sills).round().tolist() == [0, 0, 1, 1, 0, 1, 1, 0, 0, 0, 1]
    assert (100 * steps).round()[[0, 2, 3, 7, 8, 9, 10]].tolist() == [0, 0, 1, 3, 2, 0, 1]
    with pytest.raises(ValueError, match="not both"):
        Terrain(sills_m=0.01, steps_m=0.01)


@ENGINES
def test_a_robot_on_a_slope_leans_as_the_slope_does(engine):
    with closing(Stand(engine, terrain={"slope_deg": 10})) as stand:
        state = stand.wait(0.6)
    assert math.degrees(state["tilt"][1]) == pytest.approx(-10.5, abs=1.2)  # nose up
    assert state["contact"].all()


@ENGINES
@pytest.mark.parametrize("terrain", [{"roughness_m": 0.03}, {"sills_m": 0.01}, {"steps_m": 0.01}])
def test_feet_rest_on_the_terrain_however_far_the_robot_goes(engine, terrain):
    with closing(Stand(engine, 3, terrain=terrain, randomise={"slope_deg": 4, "offset_rad": 0})) as stand:
        engine, highest = stand.plant._engine, 0.0
        for x, y in [(0, 0), (7.3, -4.45), (-11.9, 9.1)]:
            place = stand.plant.grounds[0].turn @ (x, y, 0.2)
            if hasattr(engine, "_qpos"):
                engine._qpos[0, :3] = place
            else:
                import pybullet

                world = engine._worlds[0]
                turn = pybullet.getBasePositionAndOrientation(world.robot, world.id)[1]
                pybullet.resetBasePositionAndOrientation(world.robot, place, turn, world.id)
            state = stand.wait(0.8)
            clear = clearances_m(state, stand.plant.grounds[0])
            assert clear.min() > -0.0015 and np.sort(clear)[1] < 0.003
            assert state["contact"].sum() >= 2
            level = Ground(
                Terrain(slope_deg=(own := stand.plant.grounds[0]).terrain.slope_deg), own.uphill_rad
            )
            highest = max(highest, clearances_m(state, level).max())
    assert highest > 0.008


@ENGINES
def test_a_kick_on_ice_adds_its_speed(engine):
    with closing(Stand(engine, floor_friction=1e-4, pushes={"speed_m_s": 0.3, "every_s": 2})) as stand:
        assert abs(stand.wait(0.95)["location"]).max() < 0.01
        before, after = stand.wait(1.1)["location"], stand.wait(0.5)["location"]
    assert math.dist(before, after) / 0.5 == pytest.approx(0.3, rel=0.05)


def test_the_gyro_is_biased_as_asked():
    with closing(Stand("mujoco", gyro_bias_rad_s=0.02)) as stand:
        assert stand.wait(1.0)["gyro"] == pytest.approx([0.02] * 3, abs=0.003)
