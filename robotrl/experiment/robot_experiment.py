"""An experiment on a robot, simulated or on a port."""

import math
from dataclasses import dataclass, replace

from robotrl.errors import InputError
from robotrl.experiment.base import Experiment, searcher_class
from robotrl.experiment.drivable import checked_envelope
from robotrl.experiment.hardware import Hardware, Port, sensed_channels
from robotrl.experiment.proving import SimulatedGround, simulated
from robotrl.experiment.screening import screen
from robotrl.learn.base import Problem
from robotrl.operator import Operator
from robotrl.policies.steerable import Steerable
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.rollout.loop import RobotRollout, Rollout, TwoEngines
from robotrl.rollout.streams import RobotStream, Stream
from robotrl.safety.heat import allowed_ratio
from robotrl.safety.limits import Limits, LimitsSection, derive_limits
from robotrl.safety.merging import ANY_SUPPLY
from robotrl.safety.robot import SafeRobot
from robotrl.store.records import Driving
from robotrl.sysid.twin import DigitalTwin
from robotrl.tasks.base import Task
from robotrl.tasks.drive import Drive
from robotrl.tasks.gait import GaitTask
from robotrl.types import Array, Json
from robotrl_sim.scene.sensors import full_layout


@dataclass(frozen=True, kw_only=True)
class RobotExperiment(Experiment):
    limits: Limits
    hardware: Hardware | None

    @property
    def model(self) -> RobotModel:
        return self.spec.model

    def _problem(self, operator: Operator) -> Problem:
        twin = self.twin(operator) if searcher_class(self.config).simulates else None
        problem = replace(
            super()._problem(operator), simulator=twin, envelope=self.limits.envelope(self.spec)
        )
        if isinstance(self.task, GaitTask):
            heat = self.model, self.limits.stop_c, self.task.options.endurance_s
            return replace(
                problem, current_ratio=allowed_ratio(*heat), one_robots_ratio=allowed_ratio(*heat, margin=1.0)
            )
        return problem

    def twin(self, operator: Operator, task: Task | None = None) -> DigitalTwin:
        """This experiment in simulation, on the robot's supply and within its ranges."""
        spec, task = RobotSpec(self.model, self.spec.period_s, full_layout(self.model)), task or self.task
        task = type(task)(steered(spec, type(task)), task.options).weighed()
        if missing := sorted(task.needs - task.spec.sensors):
            raise InputError(
                f"this needs a simulator, which cannot measure {', '.join(missing)}", "search.method"
            )
        # The real supply is watched on the robot. How the simulated one sags says nothing about a policy.
        limits = derive_limits(LimitsSection.model_validate(self.twin_limits | ANY_SUPPLY), spec)
        limits = replace(limits, watched=limits.watched - {"voltage"})
        supply = {"supply_v": self.supply_v} if self.supply_v else {}
        return DigitalTwin(
            task, self.policy, limits, self.config.simulation.model_copy(update=supply), operator
        )

    def rollout(self, staged: bool = True) -> Rollout:
        """Trials that a searcher has `staged` run in MuJoCo, whatever engine the others do."""
        settings, parts = self.config.simulation, (self.limits, self.task, self.policy)
        own = simulated(self.spec, settings, *parts)
        if settings.engine == "mujoco" or not (staged and searcher_class(self.config).stages_trials):
            return own
        return TwoEngines(simulated(self.spec, settings.model_copy(update={"engine": "mujoco"}), *parts), own)

    def stream(self, size: int) -> Stream:
        settings = self.config.simulation.model_copy(update={"engine": "mujoco"})
        return RobotStream(simulated(self.spec, settings, self.limits, self.task, self.policy), size)

    def driving(self, params: Array) -> Driving | None:
        if not isinstance(self.policy, Steerable):
            return None
        if self.on_port or not isinstance(self.task, Drive):
            return Driving(envelope=self.policy.envelope(params))
        parts = self.spec, self.config.simulation, self.limits, self.task, self.policy
        return checked_envelope(*parts, max(round(0.4 * self.verdict_trials), 1), params)

    def proving_ground(self) -> SimulatedGround | None:
        if self.on_port or not isinstance(self.task, GaitTask) or self.task.steered:
            return None
        parts = self.spec, self.config.simulation, self.limits, self.task, self.policy
        search = self.config.search
        return SimulatedGround(*parts, search.seed, self.verdict_trials, search.long_run_s, self.engines)

    def screen(self) -> Rollout | None:
        return screen(self.task, self.policy, self.limits, self.config.simulation)

    def on_robot(self, port: Port, operator: Operator, scored: bool = True) -> RobotRollout:
        """Open the real robot, behind its limits. The caller closes it."""
        assert self.hardware
        backend = self.hardware.open(port, operator, scored)
        robot = SafeRobot(backend, self.limits, operator, True, self.config.hardware.reset == "auto")
        return RobotRollout(robot, self.task, self.policy)

    def sensed_channels(self) -> list[str]:
        """Those that both the simulated robot and the real one give, in the same order for both."""
        real = sensed_channels(self.config, self.model) | {"command"}
        both = [*full_layout(self.model).sizes, "command"]
        return [channel for channel in both if channel in real and channel in self.task.spec.layout]

    def resolved(self) -> Json:
        return super().resolved() | {"limits": self.limits.settings.model_dump(mode="json")}

    def audit(self) -> Json:
        limits = self.limits
        joints = zip(self.model.joints, limits.low_rad, limits.high_rad, limits.speed_rad_s, strict=True)
        return super().audit() | {
            "robot": {"name": self.model.name, "mass_kg": self.model.body.mass_kg},
            "joints": [
                {
                    "name": joint.name,
                    "servo": joint.servo.name,
                    "range_rad": [low, high] if high - low < math.inf else None,
                    "home_rad": joint.home_rad,
                    "max_speed_rad_s": speed,
                    "stall_torque_nm": joint.servo.stall_torque_nm,
                }
                for joint, low, high, speed in joints
            ],
        }


def steered(spec: RobotSpec, task: type[Task]) -> RobotSpec:
    """The robot as its task and policy see it."""
    return replace(spec, layout=spec.layout.extended({"command": 3})) if task.steered else spec
