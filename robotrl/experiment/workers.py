"""Where an experiment's simulated trials run."""

from dataclasses import dataclass
from pathlib import Path

from robotrl.config.schema import Config
from robotrl.errors import InputError
from robotrl.experiment.base import Experiment
from robotrl.experiment.building import build
from robotrl.operator import Operator
from robotrl.rollout.cluster import ClusterExecutor
from robotrl.rollout.executors import Executor, LocalExecutor, PoolExecutor
from robotrl.rollout.loop import Rollout
from robotrl.store.records import Header

MAX_WORKERS = 256


@dataclass(frozen=True)
class Recipe:
    """Makes the rollout in another process. The header holds the whole robot, so no URDF or mesh need be there."""

    config: Config
    header: Header

    def __call__(self) -> Rollout:
        return build(self.config, self.header).rollout()


def simulated_executor(
    experiment: Experiment, workers: int, scheduler: str | None, operator: Operator
) -> Executor:
    if not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {MAX_WORKERS}")
    rollout = experiment.rollout()
    if workers == 1 and not scheduler:
        return LocalExecutor(rollout)
    recipe = Recipe(experiment.config, experiment.header(Path(), (), None))
    if scheduler:
        return ClusterExecutor(recipe, scheduler, operator, rollout.capacity)
    return PoolExecutor(recipe, workers, rollout.capacity)
