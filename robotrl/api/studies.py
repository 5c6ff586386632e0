"""Studies of many simulated runs: compare searchers, or learn what to reward."""

from collections.abc import Sequence
from pathlib import Path

from robotrl.errors import InputError
from robotrl.experiment.comparison import compare_searchers
from robotrl.experiment.preparation import Overrides
from robotrl.experiment.reward import infer_reward
from robotrl.experiment.target import ExecutionTarget
from robotrl.rollout.progress import Progress
from robotrl.types import Json

_SILENT = Progress()


def compare(
    config: str | Path,
    out: str | Path | None = None,
    *,
    searchers: Sequence[str] = (),
    seeds: int = 3,
    trials: int | None = None,
    overrides: Overrides = None,
    workers: int = 1,
    scheduler: str | None = None,
    progress: Progress = _SILENT,
) -> Json:
    """Train each searcher on each seed, and write one page of their results and safety stops against trials."""
    if not 2 <= seeds <= 1000:
        raise InputError("--seeds must be from 2, the fewest that give an interval, to 1000")
    changes = {**(overrides or {}), **({} if trials is None else {"search.trials": trials})}
    target = ExecutionTarget(progress, workers, scheduler=scheduler)
    return compare_searchers(config, out, searchers, seeds, changes, target)


def learn_reward(
    config: str | Path,
    demonstrations: Sequence[str | Path],
    out: str | Path | None = None,
    *,
    rounds: int = 10,
    overrides: Overrides = None,
    workers: int = 1,
    progress: Progress = _SILENT,
) -> Json:
    """Take turns at choosing the weights that favour the demonstrations most, and training a policy on them."""
    return infer_reward(config, demonstrations, out, rounds, overrides, ExecutionTarget(progress, workers))
