"""From a user's config and overrides to an experiment whose parts are known to fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robotrl.config.source import Source
from robotrl.errors import InputError
from robotrl.experiment.base import Experiment, searcher_class
from robotrl.experiment.building import build
from robotrl.experiment.robot_experiment import RobotExperiment

Overrides = Mapping[str, Any] | None


def prepare(source: Source, overrides: Overrides, on_port: bool = False, paced: bool = False) -> Experiment:
    """If `paced`, a gait gets the start that a new run has, which takes some simulated trials to choose."""
    source.update(overrides)
    with source.blamed():
        config = source.config()
        suited, name = searcher_class(config).policies, config.policy.name
        misfit = name not in suited if suited else name == "values"
        # Another searcher was asked for on top of the file: it brings its own kind of policy.
        swapped = (
            name and misfit and "search.method" in source.changed and "policy.name" not in source.changed
        )
        if swapped:
            source.set("policy.name", "")
        experiment = build(source.config(), on_port=on_port, file=source.file, paced=paced)
        if swapped:
            note = f"{config.search.method} trains the policy {experiment.config.policy.name}, not {name}"
            experiment = replace(experiment, notes=(*experiment.notes, note))
        experiment.searcher()
    return experiment


def with_a_robot(experiment: Experiment) -> RobotExperiment:
    if not isinstance(experiment, RobotExperiment):
        raise InputError(f"this needs a robot, and the task {experiment.config.task.name} has none")
    return experiment
