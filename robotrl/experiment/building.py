"""Build an experiment from a config, and refuse one whose parts do not fit together."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from robotrl.config.schema import Config, SearchSection
from robotrl.errors import InputError
from robotrl.experiment import drivable, first_guess
from robotrl.experiment.base import Experiment, ExternalExperiment, require_sensors, searcher_class
from robotrl.experiment.choices import read_choices, value_policy
from robotrl.experiment.correcting import on_its_gait
from robotrl.experiment.hardware import Hardware, sensed_channels
from robotrl.experiment.pacing import pace
from robotrl.experiment.planning import as_sensed, planned, unreported
from robotrl.experiment.registry import POLICIES, TASKS, find_part
from robotrl.experiment.robot_experiment import RobotExperiment, steered
from robotrl.policies.base import Policy
from robotrl.policies.drivable.policy import Drivable
from robotrl.policies.onnx_policy import Onnx, stored_network
from robotrl.policies.steerable import Steerable
from robotrl.policies.values.policy import Values
from robotrl.robot.engines import default_engine
from robotrl.robot.objects import SceneObject
from robotrl.robot.sections import HardwareSection, Spreads
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.safety.limits import PAUSE_BELOW_STOP_C, Limits, derive_limits, relevant
from robotrl.safety.merging import as_section, no_faster_than
from robotrl.store.records import Header
from robotrl.tasks.base import Task, objects_of
from robotrl.tasks.drive import Drive
from robotrl.tasks.external import ExternalEnv
from robotrl.tasks.gait import GaitTask
from robotrl.types import Json
from robotrl_sim.models import corrected, load_model
from robotrl_sim.plant import physics_step_s
from robotrl_sim.scene.sensors import full_layout


def build(
    config: Config,
    stored: Header | None = None,
    on_port: bool = False,
    file: Path | None = None,
    paced: bool = False,
    scored: bool = True,
) -> Experiment:
    """A run passes its header, so that no URDF, demonstration or skill is read again."""
    kind, options = find_part("task", config.task, TASKS, Task, config.folder)
    notes: list[str] = []
    if not scored:  # a drive, which has no limit on travel
        config = config.updated("hardware", waive=(*config.hardware.waive, "travel"))
    if config.policy.name == "onnx":
        config = _unsearched(config, kind)
    if issubclass(kind, ExternalEnv):
        usual = default_engine(), stored and stored.config["simulation"].get("engine")
        if config.robot.model or config.robot.file or config.simulation.engine not in usual or on_port:
            raise InputError("this task has no robot; leave out `robot`, --engine and --port", "task.name")
        if objects_of(options):
            raise InputError("objects are for a task with a robot; remove this", "task.objects")
        if searcher_class(config).simulates:
            raise InputError("this searcher is for robots", "search.method")
        task = kind(options).weighed()
        config, policy, files = _policy(config, task, task.spec, stored, on_port, notes)
        return ExternalExperiment(
            config=config,
            config_file=file,
            spec=task.spec,
            task=task,
            policy=policy,
            policy_files=files,
            ran_on=f"simulation ({config.task.name})",
            notes=tuple(notes),
        )
    config, spec, limits, hardware = _robot(config, objects_of(options), stored, on_port, notes)
    if issubclass(kind, Drive) and spec.model.mount_m is not None:
        raise InputError("a robot that is bolted down cannot be driven; set this to free", "robot.base")
    if issubclass(kind, Drive) and not stored:
        config = on_its_gait(config, spec.model)
        options = find_part("task", config.task, TASKS, Task, config.folder)[1]
    task = kind(steered(spec, kind), options)
    if scored:
        require_sensors(task.needs, task, on_port, "task.name")
    if not hasattr(task, "worst"):
        raise InputError("the task must set `worst`, a score that no finished trial goes below", "task.name")
    task.weighed()
    offered = replace(task.spec, commands=limits.commands(spec.model), view=task.view)
    files = None
    if isinstance(task, GaitTask) and not stored:
        config = _for_a_gait(config, task, on_port)
        if config.policy.name in ("drivable", "corrected"):
            files = drivable.clearances(spec.model, limits)

        def made(changes: Json) -> Any:
            return _policy(config.updated("policy", **changes), task, offered, None, on_port, [], files)[1]

        learnt = config.policy.name == "onnx" or (config.policy.model_extra or {}).get("gait")
        if paced and not (on_port and task.steered) and not learnt:
            if isinstance(usual := made({}), Drivable):
                of_task, of_policy = first_guess.paced(config, task, made, limits, notes)
            else:
                of_task, of_policy = pace(
                    config, task, usual, lambda each: made({"slowness": each}), limits, notes
                )
            config = config.updated("task", **of_task).updated("policy", **of_policy)
            task = kind(task.spec, options.model_copy(update=of_task)).weighed()
    config, policy, files = _policy(config, task, offered, stored, on_port, notes, files)
    if task.steered and not (stored or on_port):
        config = drivable.with_surroundings(config, spec.model, policy)
    limits = watching(limits, policy)
    _refuse_mismatch(task, policy, limits)
    notes += [*getattr(policy, "lost", ()), *unreported(policy.needs, config, spec.model)]
    twin_limits, supply_v = as_section(limits, spec.model), None
    if not on_port:
        physics_step_s(spec.model, config.simulation, spec.period_s)
        supply_v = _simulated_supply_v(config, spec.model, limits)
    elif stored and stored.on_port:
        # A rehearsal must replay as it ran, whatever has been recalibrated or tightened since.
        twin_limits, supply_v = stored.twin_limits, stored.supply_v
    return RobotExperiment(
        config=config,
        config_file=file,
        spec=spec,
        task=task,
        policy=policy,
        policy_files=files,
        ran_on=f"{hardware.calibration.robot} over serial"
        if hardware
        else f"simulation ({config.simulation.engine})",
        notes=tuple(notes),
        on_port=on_port,
        supply_v=supply_v,
        twin_limits=twin_limits,
        limits=limits,
        hardware=hardware,
    )


def watching(limits: Limits, policy: Policy) -> Limits:
    """With a watch on the sensors whose silence would send this policy astray. An arm may hide a marker."""
    gaits = [each.policy for each in getattr(getattr(policy, "choices", None), "loaded", ())]
    steering = {name for each in (policy, *gaits) if isinstance(each, Steerable) for name in each.needs}
    switches = policy.needs & {each.state_channel for each in policy.spec.model.objects}
    return replace(limits, steered_by=limits.steered_by | steering - {"command"} | switches)


def _unsearched(config: Config, task: type[Task]) -> Config:
    """The config that a network was trained on serves as it is, whatever search it names."""
    if not issubclass(task, Drive):
        raise InputError("an ONNX policy is for the task `drive`", "policy.name")
    kept = config.search.model_dump(include={"seed", "verdict_trials"})
    return config.model_copy(update={"search": SearchSection(method="none", **kept)})


def _for_a_gait(config: Config, task: GaitTask, on_port: bool) -> Config:
    """A new gait is learnt on randomised robots, and starts out the way that its task goes."""
    if task.steered:
        return config.updated("policy", name=config.policy.name or "drivable")
    if not on_port and "randomise" not in config.simulation.model_fields_set:
        config = config.updated("simulation", randomise=Spreads())
    if config.policy.name == "half-ellipse" and not (config.policy.model_extra or {}).get("travel"):
        config = config.updated("policy", travel=task.travel)
    chosen = (config.policy.model_extra or {}).keys() & {"inputs", "start", "bounds"}
    if config.search.method == "pilco" and not chosen:
        config = config.updated("policy", inputs=["position", "phase"])
    return config


def _robot(
    config: Config, objects: tuple[SceneObject, ...], stored: Header | None, on_port: bool, notes: list[str]
) -> tuple[Config, RobotSpec, Limits, Hardware | None]:
    model = replace(stored.model if stored else load_model(config.robot, notes), objects=objects)
    # A stored model gives the policy, the task and the simulator their meaning. The real servos are
    # as the catalogue knows them now.
    actual = corrected(model, config.robot) if stored and on_port else model
    config = planned(config, actual, not stored, on_port, plan := list[str]())
    notes += plan
    settings = config.limits.resolved(actual, notes)
    if not on_port:
        spec = RobotSpec(model, 1 / config.robot.control_hz, full_layout(model))
        return config, spec, derive_limits(settings, spec), None
    try:
        hardware = Hardware(config, actual)
    except InputError as error:
        # The rate is worth knowing before there is a robot to calibrate.
        if error.key == "hardware.calibration" and plan:
            error.add_note(f"On the wire, {plan[0]}.")
        raise
    limits = derive_limits(settings, hardware.spec, config.hardware.waive, hardware.scale.ranges)
    limits = replace(limits, turn_s=hardware.turn_s)
    if unwatched := [name for name in relevant(model) if name not in limits.watched]:
        notes.append(f"no sensor enforces these waived limits: {', '.join(unwatched)}")
    return config, replace(hardware.spec, model=model), no_faster_than(limits, model), hardware


def _policy(
    config: Config,
    task: Task,
    offered: RobotSpec,
    stored: Header | None,
    on_port: bool,
    notes: list[str],
    files: Json | None = None,
) -> tuple[Config, Policy, Any]:
    """The config with its policy named, that policy, and what it read from files."""
    searcher = searcher_class(config)
    if searcher.needs_step_rewards and not task.rewards_each_step:
        raise InputError(
            "this searcher learns from the state and the reward at every step, and this set-up measures only a "
            "score. Add a sensor that follows the robot, or use `bayes`",
            "search.method",
        )
    command, suited = offered.model.command, searcher.policies
    name = config.policy.name or (*suited, "periodic" if command.sets_pose else "squashed-linear")[0]
    config = config.updated("policy", name=name)
    if suited and name not in suited:
        raise InputError(
            f"{config.search.method} cannot train {name}; use {' or '.join(suited)}", "policy.name"
        )
    kind, options = find_part("policy", config.policy, POLICIES, Policy, config.folder)
    if command not in kind.commands:
        raise InputError(f"this policy cannot give the {command} commands needed", "policy.name")
    if issubclass(kind, Steerable):
        # A sensor that was added after training is one that its gains were never tried with.
        trained = stored and HardwareSection.model_validate(stored.config["hardware"])
        offered = as_sensed(offered, config.model_copy(update={"hardware": trained or config.hardware}))
    files = stored.policy_files if stored else files
    policy: Policy
    if issubclass(kind, Values):
        files = files or read_choices(task, offered, options)
        policy = value_policy(offered, options, files, getattr(searcher, "features", "table"), config.folder)
    elif issubclass(kind, Onnx) and isinstance(task, Drive):
        sensed = (sensed_channels(config, offered.model) | {"command"}) & offered.layout.sizes.keys()
        if not files:
            model = offered.model
            simulated = RobotSpec(model, offered.period_s, full_layout(model))
            ranges = derive_limits(config.limits.resolved(model, []), simulated).commands(model)
            files = stored_network(options, sensed, task.options.clock_hz, task.envelope, ranges)
        policy = kind(offered, options, files)
    else:
        files = files if stored else files or kind.read_files(offered, options)
        read = [files] * (files is not None)
        policy = kind(offered, options, *read)
        if not stored and (bounds := _periods_that_fit(task, policy, notes)):
            policy = kind(offered, options.model_copy(update={"bounds": options.bounds | bounds}), *read)
    require_sensors(policy.needs, task, on_port, "policy.name")
    return config, policy, files


def _periods_that_fit(task: Task, policy: Policy, notes: list[str]) -> dict[str, tuple[float, float]]:
    """Bounds that keep the search to gaits which a trial can score, unless they do already."""
    longest_s = task.longest_cycle_s
    period = next((item for item in policy.parameters if item.name == "period_s"), None)
    if period is None or period.high <= longest_s:
        return {}
    if period.start > longest_s or period.low >= longest_s or "period_s" in policy.options.bounds:
        needed_s = task.options.duration_s + period.high - longest_s
        raise InputError(
            f"this trial can score a gait's period of up to {longest_s:g} s, and the policy's goes up to "
            f"{period.high:g} s. Raise this to {needed_s:g}, or lower period_s in policy.start and policy.bounds",
            "task.duration_s",
        )
    notes.append(f"period_s is searched only up to {longest_s:g} s, the longest that this trial can score")
    return {"period_s": (period.low, longest_s)}


def _refuse_mismatch(task: Task, policy: Policy, limits: Limits) -> None:
    policy.refuse_beyond(limits.low_rad, limits.high_rad, limits.speed_rad_s)
    if (needed_s := policy.lasts_s + task.judged_for_s) > task.options.duration_s:
        raise InputError(
            f"the demonstration needs a trial of {needed_s:.2f} s; raise this", "task.duration_s"
        )
    if (task.steps - 0.5) * task.spec.period_s > (max_s := limits.settings.max_trial_s):
        raise InputError(
            f"longer than limits.max_trial_s ({max_s:g} s); change one of them", "task.duration_s"
        )
    if limits.stop_c.min() - PAUSE_BELOW_STOP_C < 30:
        raise InputError(
            f"the robot pauses {PAUSE_BELOW_STOP_C:g} °C below this, so it could never start; use 40 or more",
            "limits.max_temperature_c",
        )


def _simulated_supply_v(config: Config, model: RobotModel, limits: Limits) -> float:
    supply_v, (least, most) = config.simulation.supply_v or model.supply_v, limits.voltage_v
    if not least <= supply_v <= most:
        raise InputError(
            f"{supply_v:g} V is outside the {least:g}–{most:g} V allowed for these servos; set a supply within that",
            "simulation.supply_v",
        )
    return supply_v
