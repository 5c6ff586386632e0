"""Several searchers over several seeds, in simulation."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from robotrl.config.source import Source
from robotrl.episode import Ending, Proposal, tempered
from robotrl.errors import InputError, RobotFault
from robotrl.experiment.preparation import prepare
from robotrl.experiment.runs import new_folder, train
from robotrl.experiment.target import ExecutionTarget
from robotrl.files import write_whole
from robotrl.learn.verdict import interval
from robotrl.rollout.executors import Job
from robotrl.store.folder import RunFolder
from robotrl.store.records import Estimate, Tried
from robotrl.types import Json

USUAL_RIVALS = ("cma-es", "random")
_MARKS, _REPEATS = 5, 2  # of each run: the estimates that are measured afresh, and how often


def compare_searchers(
    config: str | Path,
    out: str | Path | None,
    searchers: Sequence[str],
    seeds: int,
    changes: Json,
    target: ExecutionTarget,
) -> Json:
    from robotrl.reporting.comparison import render_comparison

    source = Source.open(config, changes)
    search = source.config().search
    names = list(dict.fromkeys(searchers or (search.method, *USUAL_RIVALS)))
    # Every mismatch is refused before the first trial.
    for name in names:
        try:
            experiment = prepare(Source.open(config), changes | {"search.method": name})
            if experiment.policy.weight_count:
                raise InputError(
                    "a run keeps no earlier networks to measure; `train` each, then `report` them all"
                )
        except InputError as error:
            error.add_note(f"That was for {name}. Choose others with --searchers.")
            raise
    folder = new_folder(out, f"{source.file.stem}-comparison")
    marks, rows = np.unique(np.linspace(0, search.trials, _MARKS + 1).round().astype(int)).tolist(), {}
    for name in names:
        runs = []
        for seed in range(search.seed, search.seed + seeds):
            target.progress.say(f"{name}, seed {seed}")
            path = folder / f"{re.sub(r'[^A-Za-z0-9-]', '_', name)}-{seed}"
            own = changes | {"search.method": name, "search.seed": seed}
            summary = train(Source.open(config), own, path, target, reported=False)
            assert summary.verdict
            scores, stops = _along(RunFolder(path), marks, target)
            runs.append(
                {
                    "seed": seed,
                    "folder": str(path),
                    "scores": [summary.verdict.baseline.mean, *scores, summary.verdict.recommended.mean],
                    "stops": stops,
                }
            )
        curves = {
            key: [interval(column) for column in np.array([run[key] for run in runs], float).T]
            for key in ("scores", "stops")
        }
        rows[name] = {
            "result": curves["scores"][-1],
            "safety_stops": curves["stops"][-1],
            "curves": curves,
            "runs": runs,
        }
    found = {
        "name": source.file.stem,
        "unit": experiment.task.unit,
        "trials": marks,
        "searchers": rows,
        "report": str(folder / "comparison.html"),
    }
    write_whole(folder / "comparison.html", render_comparison(found).encode(errors="replace"))
    return found


def _along(run: RunFolder, marks: list[int], target: ExecutionTarget) -> tuple[list[float], list[int]]:
    """Fresh scores of what the searcher would have recommended at each inner mark, and the stops up to each mark."""
    estimates, stopped = dict.fromkeys(marks[1:-1], tuple(item.start for item in run.header.parameters)), []
    for record in run.records():
        if isinstance(record, Estimate):
            estimates |= {mark: record.params for mark in estimates if record.trials <= mark}
        elif isinstance(record, Tried) and record.phase == "search":
            stopped.append(record.ending is Ending.STOPPED)
    experiment, seed = target.rebuild(run, None), run.header.config["search"]["seed"]
    jobs = [
        Job(Proposal(np.array(params)), (9, mark, n, seed))
        for mark, params in estimates.items()
        for n in range(_REPEATS)
    ]
    with closing(target.executor(experiment, experiment.policy.parameters.start)) as executor:
        episodes = list(executor.run(jobs))
    for episode in episodes:
        if episode.score is None:
            raise RobotFault(episode.detail)
    means = tempered(episodes, experiment.task.least_reward).reshape(-1, _REPEATS).mean(axis=1)
    return means.tolist(), [sum(stopped[:mark]) for mark in marks]
