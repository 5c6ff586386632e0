"""An online learner's search: a few long rounds, each with one record, and one checkpoint that replaces the last.

A round begins with new environments, and draws all from (seed, round). So a run that resumes from its checkpoint ends
where an unbroken one would.
"""

import itertools
import math
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from robotrl.episode import Episode, Proposal, Scenario, tempered
from robotrl.errors import InputError, RobotFault
from robotrl.learn.neural.base import OnlineLearner
from robotrl.rollout.executors import Executor, Job
from robotrl.rollout.progress import Progress
from robotrl.rollout.streams import Stream
from robotrl.store.folder import RunWriter
from robotrl.store.records import Round
from robotrl.types import Array, Json

_LEARNING, _CHECKING, _FINISHING = 5, 6, 8  # keep their seeds apart from every trial's
_SAVING_SHARE = 0.05  # of the time, at most, goes to checkpoints


def learn_online(
    run: RunWriter,
    learner: OnlineLearner,
    streams: Callable[[int], Stream],
    executor: Executor,
    progress: Progress,
) -> Array:
    options, seed = learner.options, run.header.config["search"]["seed"]
    recorded = sum(isinstance(record, Round) for record in run.records())
    number, steps, best, result = 0, 0, -math.inf, learner.parameters.start
    if saved := run.checkpoint():
        try:
            number, steps, best = (saved.pop(f"run_{name}").item() for name in ("rounds", "steps", "best"))
            result = saved.pop("run_result").reshape(result.shape)
            learner.restore(saved)
            saved.clear()  # a replay buffer would be held twice
        except (KeyError, ValueError):
            raise run.bad_checkpoint() from None
        if number > recorded:
            raise run.bad_checkpoint()
    progress.begin("search", options.steps)
    due_s = 0.0
    while steps < options.steps:
        began_s, rng = time.process_time(), np.random.default_rng((_LEARNING, number, seed))
        with closing(streams(options.envs)) as stream:
            stream.count_from(steps, progress.stepped)
            until = math.ceil(options.steps * (steps * options.rounds // options.steps + 1) / options.rounds)
            figures = learner.learn(stream, until, rng)
        steps, latest, checked = stream.steps, learner.recommend(), None
        if not np.isfinite([*figures.values(), latest.sum()]).all():
            raise InputError(
                f"the weights diverged within {steps:,} steps; lower this, unless the environment gives NaN",
                "search.rate",
            )
        if options.check_trials:
            checked = _checked(learner, latest, executor, seed, number)
        if checked is None or checked >= best:
            best, result = best if checked is None else checked, latest
        score = float(np.mean(stream.scores)) if stream.scores else None
        progress.stepped(steps, score)
        if number >= recorded:
            run.save_policy(result)
            run.append(
                Round(
                    round=number,
                    steps=steps,
                    trials=len(stream.scores) + stream.stops,
                    safety_stops=stream.stops,
                    score=score,
                    checked=checked,
                    kept=result is latest,
                    figures=figures,
                    seconds=stream.seconds,
                    cpu_s=round(time.process_time() - began_s, 3),
                )
            )
        number += 1
        if steps < options.steps and (began_s := time.monotonic()) >= due_s:
            own = {"run_rounds": number, "run_steps": steps, "run_best": best, "run_result": result}
            run.save_checkpoint(learner.state() | own)
            due_s = began_s + (time.monotonic() - began_s) / _SAVING_SHARE
    return run.with_weights(result)


def _checked(learner: OnlineLearner, params: Array, executor: Executor, seed: int, number: int) -> float:
    # Staged, they keep out of the verdict's engine.
    proposal = Proposal(params, scenario=Scenario(0) if learner.stages_trials else None)
    episodes = _tried(executor, [proposal] * learner.options.check_trials, _CHECKING, number, seed)
    return float(tempered(episodes, learner.problem.least_reward).mean())


def finished(run: RunWriter, learner: OnlineLearner, executor: Executor, result: Array) -> Array:
    """With the named parameters that the learner settles on at the end."""
    seed, numbers = run.header.config["search"]["seed"], itertools.count()

    def work() -> Json:
        params = learner.finished(
            result,
            lambda proposals: _tried(executor, proposals, _FINISHING, next(numbers), seed),
            np.random.default_rng((_FINISHING, seed)),
        )
        return {"params": list(run.header.named(params))}

    if not run.header.parameters:
        return result
    return np.append(
        learner.problem.desk.kept("finished", 1, work)["params"], result[len(run.header.parameters) :]
    )


def _tried(executor: Executor, proposals: list[Proposal], *seed: int) -> list[Episode]:
    episodes = list(executor.run([Job(each, (*seed, slot + 1)) for slot, each in enumerate(proposals)]))
    for episode in episodes:
        if episode.score is None:
            raise RobotFault(episode.detail)
    return episodes
