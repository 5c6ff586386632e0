"""An experiment on a robot, simulated or on a port."""

import math
from dataclasses import replace

from robotrl.config.schema import Config
from robotrl.env.simulated import SimulatedRobots
from robotrl.errors import InputError
from robotrl.experiment.base import Experiment, ExternalExperiment, is_external, task_class
from robotrl.experiment.hardware import Hardware, Port, sensed_channels
from robotrl.learn.base import Problem
from robotrl.operator import Operator
from robotrl.robot.spec import RobotSpec
from robotrl.rollout.loop import RobotRollout, Rollout
from robotrl.safety.limits import PAUSE_BELOW_STOP_C, LimitsSection, derive_limits, relevant
from robotrl.safety.robot import SafeRobot
from robotrl.store.records import Header
from robotrl.sysid.twin import DigitalTwin
from robotrl.tasks.base import Task
from robotrl.types import Json
from robotrl_drivers.calibration import read_calibration
from robotrl_sim.backend import SimBatch
from robotrl_sim.models import ServoUnknown, corrected, load_model
from robotrl_sim.plant import engine_class, physics_step_s
from robotrl_sim.scene.sensors import full_layout

__all__ = [
    "ANY_SUPPLY",
    "RobotExperiment",
    "ServoUnknown",
    "build",
    "corrected",
    "load_model",
    "read_calibration",
]

ANY_SUPPLY = {"min_voltage_v": None, "max_voltage_v": None}  # `limits` for where no supply is watched


def build(config: Config, stored: Header | None = None, on_port: bool = False) -> Experiment:
    return (ExternalExperiment if is_external(config) else RobotExperiment)(config, stored, on_port)


class RobotExperiment(Experiment):
    def __init__(self, config: Config, stored: Header | None = None, on_port: bool = False) -> None:
        super().__init__(config, on_port)
        self.model = stored.model if stored else load_model(config.robot, self.notes)
        # A stored model gives the policy, the task and the simulator their meaning. The real servos are
        # as the catalogue knows them now.
        actual = corrected(self.model, config.robot) if stored and on_port else self.model
        settings = config.limits.resolved(actual, self.notes)
        self.hardware = hardware = Hardware(config, actual) if on_port else None
        if hardware:
            self.spec = replace(hardware.spec, model=self.model)
            self.ran_on = f"{hardware.calibration.robot} over serial"
            limits = derive_limits(settings, hardware.spec, config.hardware.waive, hardware.scale.ranges)
            # The speed limit shapes the motion that was learnt, so no correction raises it.
            learnt_rad_s = self.model.figure("free_speed_rad_s")
            self.limits = replace(limits, speed_rad_s=limits.speed_rad_s.clip(max=learnt_rad_s))
            if unwatched := [name for name in relevant(self.model) if name not in self.limits.watched]:
                self.notes.append(f"no sensor enforces these waived limits: {', '.join(unwatched)}")
        else:
            self.spec = RobotSpec(self.model, 1 / config.robot.control_hz, full_layout(self.model))
            self.ran_on = f"simulation ({config.simulation.engine})"
            self.limits = derive_limits(settings, self.spec)
            self.supply_v = config.simulation.supply_v or self.model.supply_v
        kind, options = task_class(config)
        self.task = kind(_steered(self.spec, kind), options)
        self._require_sensors(self.task.needs, "task.name")
        if not hasattr(self.task, "worst"):
            raise InputError(
                "the task must set `worst`, a score that no finished trial goes below", "task.name"
            )
        self.task.weighed()
        self._choose_policy(
            replace(self.task.spec, commands=self.limits.commands(self.model), view=self.task.view), stored
        )
        self._refuse_mismatch()
        if self.supply_v:
            self._audit_simulation(self.supply_v)
        ends = zip(self.model.names, self.limits.low_rad.tolist(), self.limits.high_rad.tolist(), strict=True)
        ranges = {name: [low, high] for name, low, high in ends if high - low < math.inf}
        self.twin_limits = self.limits.settings.model_dump(mode="json") | {"position_rad": ranges}
        if stored and stored.on_port and on_port:
            # A rehearsal must replay as it ran, whatever has been recalibrated or tightened since.
            self.twin_limits, self.supply_v = stored.twin_limits, stored.supply_v

    def _problem(self, operator: Operator) -> Problem:
        twin = self.twin(operator) if self._searcher.simulates else None
        return replace(super()._problem(operator), simulator=twin, envelope=self.limits.envelope(self.spec))

    def twin(self, operator: Operator, task: Task | None = None) -> DigitalTwin:
        """This experiment in simulation, on the robot's supply and within its ranges."""
        spec, task = RobotSpec(self.model, self.spec.period_s, full_layout(self.model)), task or self.task
        task = type(task)(_steered(spec, type(task)), task.options).weighed()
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

    def rollout(self) -> Rollout:
        settings = self.config.simulation

        def robots(size: int) -> SimulatedRobots:
            return SimulatedRobots(SimBatch(self.spec, settings, size), self.limits)

        return Rollout(robots, self.task, self.policy, engine_class(settings).MOST_ROBOTS)

    def on_robot(self, port: Port, operator: Operator) -> RobotRollout:
        """Open the real robot, behind its limits. The caller closes it."""
        assert self.hardware
        backend = self.hardware.open(port, operator)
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

    def _refuse_mismatch(self) -> None:
        self.policy.refuse_beyond(self.limits.low_rad, self.limits.high_rad, self.limits.speed_rad_s)
        if (needed_s := self.policy.lasts_s + self.task.judged_for_s) > self.task.options.duration_s:
            raise InputError(
                f"the demonstration needs a trial of {needed_s:.2f} s; raise this", "task.duration_s"
            )
        max_s = self.config.limits.max_trial_s
        if (self.task.steps - 0.5) * self.spec.period_s > max_s:
            raise InputError(
                f"longer than limits.max_trial_s ({max_s:g} s); change one of them", "task.duration_s"
            )
        if self.limits.stop_c - PAUSE_BELOW_STOP_C < 30:
            raise InputError(
                f"the robot pauses {PAUSE_BELOW_STOP_C:g} °C below this, so it could never start; use 40 or more",
                "limits.max_temperature_c",
            )

    def _audit_simulation(self, supply_v: float) -> None:
        limits = self.limits
        physics_step_s(self.model, self.config.simulation, self.spec.period_s)
        if not limits.voltage_v[0] <= supply_v <= limits.voltage_v[1]:
            raise InputError(
                f"{supply_v:g} V is outside the {limits.voltage_v[0]:g}–{limits.voltage_v[1]:g} V allowed "
                "for these servos; set a supply within that",
                "simulation.supply_v",
            )


def _steered(spec: RobotSpec, task: type[Task]) -> RobotSpec:
    """The robot as its task and policy see it."""
    return replace(spec, layout=spec.layout.extended({"command": 3})) if task.steered else spec
