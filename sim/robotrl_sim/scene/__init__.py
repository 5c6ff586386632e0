"""All that is simulated besides the robot: the ground, a cup's ball, a task's objects, and the sensors that watch."""

from dataclasses import dataclass

from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl_sim.scene.ball import Ball
from robotrl_sim.scene.ground import Uneven
from robotrl_sim.scene.sensors import Sensors


@dataclass(frozen=True)
class Scene:
    floor_friction: float  # multiplies each surface's own
    balls: tuple[Ball, ...]
    sensors: Sensors
    uneven: Uneven | None = None  # None: a level floor


def scene_of(model: RobotModel, settings: SimulationSection) -> Scene:
    balls = (Ball(model, model.toy, settings.ball_noise_m),) if model.toy else ()
    return Scene(settings.floor_friction, balls, Sensors(model, settings), Uneven.of(model, settings))
