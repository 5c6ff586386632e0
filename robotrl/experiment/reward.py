"""Learn what to reward from demonstrations, in simulation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from robotrl.config.source import Source
from robotrl.episode import Proposal, Trace
from robotrl.errors import InputError
from robotrl.experiment import runs
from robotrl.experiment.base import Experiment
from robotrl.experiment.preparation import Overrides, prepare
from robotrl.experiment.target import ExecutionTarget
from robotrl.files import write_whole
from robotrl.learn.apprenticeship import favouring
from robotrl.learn.verdict import is_result
from robotrl.store.folder import RunFolder, read_trace
from robotrl.store.records import Tried
from robotrl.store.summary import summarise
from robotrl.types import Array, Json

_REPLAYS = 5
_SMALLEST = 0.02  # of the largest feature: the least size to assume of one
_STEADIEST = 0.05  # of a feature's size: the least spread to assume of it
_MATCHED = 0.01  # a margin that is this share of the first ends the rounds


def infer_reward(
    config: str | Path,
    demonstrations: Sequence[str | Path],
    out: str | Path | None,
    rounds: int,
    overrides: Overrides,
    target: ExecutionTarget,
) -> Json:
    source = Source.open(config)
    experiment = prepare(source, overrides)
    if not (names := experiment.task.feature_names):
        raise InputError(f"{experiment.config.task.name} names no features to weigh", "task.name")
    if not demonstrations or not 1 <= rounds <= 100:
        raise InputError("name at least one demonstration, and from 1 to 100 --rounds")
    traces = [t for path in demonstrations for t in _demonstrated(Path(path), experiment, config, overrides)]
    shown, spread = _totals(experiment, traces), np.std([_totals(experiment, [t]) for t in traces], axis=0)
    folder = runs.new_folder(out, f"{source.file.stem}-reward")
    rivals = [_totals(experiment, _started(experiment))]
    tried: list[tuple[float, int, dict[str, float], Path]] = []
    # A feature counts for more, the steadier the demonstrations hold it.
    sizes = np.maximum(np.maximum(abs(shown), abs(rivals[0])), 1e-9)
    sizes = np.maximum(spread, _STEADIEST * np.maximum(sizes, _SMALLEST * sizes.max()))
    first = favouring(shown / sizes, np.array(rivals) / sizes)[1]
    if not first:
        raise InputError(
            "the demonstrations do just what the starting policy does, so they say nothing of the reward"
        )
    for number in range(1, rounds + 1):
        weights, margin = favouring(shown / sizes, np.array(rivals) / sizes)
        if margin < _MATCHED * first:
            break
        reward = dict(
            zip(names, (weights / sizes / abs(weights / sizes).max()).round(4).tolist(), strict=True)
        )
        if tried and np.allclose(list(reward.values()), list(tried[-1][2].values()), atol=0.005):
            break
        target.progress.say(
            f"Round {number}: " + ", ".join(f"{name} {weight:+.2f}" for name, weight in reward.items())
        )
        changes = {**(overrides or {}), "task.reward": reward}
        run = runs.train(Source.open(config), changes, folder / f"round-{number}", target, reported=False)
        rivals.append(_totals(experiment, result_traces(RunFolder(run.folder))))
        tried.append((float(np.linalg.norm((rivals[-1] - shown) / sizes)), number, reward, run.folder))
    # Several rewards may explain the demonstrations. This one's own policy came nearest to them.
    _, number, reward, best = min(tried)
    runs.write_report([best])
    source.set("task.reward", reward)
    write_whole(
        folder / "config.yaml",
        yaml.safe_dump(source.moved_to(folder.resolve()), sort_keys=False, allow_unicode=True).encode(),
    )
    return {
        "reward": reward,
        "config": str(folder / "config.yaml"),
        "run": str(best),
        "demonstrated": dict(zip(names, shown.tolist(), strict=True)),
        "learnt": dict(zip(names, rivals[number].tolist(), strict=True)),
    }


def _demonstrated(
    path: Path, experiment: Experiment, config: str | Path, overrides: Overrides
) -> list[Trace]:
    if path.suffix.lower() == ".csv":
        replayed = {"search.method": "cma-es", "policy.name": "dmp", "policy.demonstration": path}
        kept = {
            key: value
            for key, value in (overrides or {}).items()
            if not key.startswith(("search.", "policy."))
        }
        return _started(prepare(Source.open(config), kept | replayed))
    traces = result_traces(RunFolder(path)) if path.is_dir() else [read_trace(path)]
    wanted = experiment.spec.layout.sizes
    for trace in traces:
        if odd := [c for c, size in wanted.items() if trace.layout.sizes.get(c, size) != size] or sorted(
            experiment.task.needs - trace.layout.sizes.keys()
        ):
            raise InputError(f"{path} is of another robot or task: its {odd[0]} does not fit")
    if not traces:
        raise InputError(f"{path} has no verdict trials; finish it with `robotrl resume`")
    return traces


def result_traces(run: RunFolder) -> list[Trace]:
    tried = (r for r in run.records() if isinstance(r, Tried) and r.phase == "verdict" and r.traced)
    verdict = summarise(run).verdict
    kept_start = bool(verdict and verdict.rejected)
    return [run.trace(record) for record in tried if is_result(record.slot) != kept_start]


def _started(experiment: Experiment) -> list[Trace]:
    with experiment.rollout() as rollout:
        episodes = [
            rollout.run(Proposal(experiment.policy.parameters.start), np.random.default_rng(n))
            for n in range(_REPLAYS)
        ]
    if not (traces := [episode.trace for episode in episodes if episode.trace]):
        raise InputError(f"the simulator could not run a trial: {episodes[0].detail}")
    return traces


def _totals(experiment: Experiment, traces: Sequence[Trace]) -> Array:
    try:
        return np.asarray(np.mean([experiment.task.features(trace).sum(axis=0) for trace in traces], axis=0))
    except KeyError as channel:
        raise InputError(f"a demonstration has no {channel}, which the task's features need") from None
