"""Carry a run from wherever its journal ends to its verdict."""

import time
from collections.abc import Callable
from contextlib import nullcontext, suppress

import numpy as np

from robotrl.errors import InputError
from robotrl.learn.audition import Audition, ProvingGround
from robotrl.learn.base import Problem, Searcher
from robotrl.learn.neural.base import OnlineLearner
from robotrl.learn.neural.rounds import finished, learn_online
from robotrl.learn.verdict import judge, measure, unchanged
from robotrl.policies.parameters import Parameters
from robotrl.rollout.executors import Executor
from robotrl.rollout.progress import Progress
from robotrl.rollout.scheduler import TrialScheduler
from robotrl.rollout.streams import Stream
from robotrl.safety.heat import discounted
from robotrl.store.folder import REJECTED, RunWriter
from robotrl.store.records import Asked, Driving, Estimate
from robotrl.store.summary import Summary, summarise
from robotrl.types import Array, Json

_SAVE_EVERY_S = 1.0


def complete(
    run: RunWriter,
    searcher: Searcher,
    executor: Executor,
    repeats: int,
    progress: Progress,
    ground: ProvingGround | None,
    driving: Callable[[Array], Driving | None],
    streams: Callable[[int], Stream],
) -> Summary:
    """A gait that is learnt in simulation has a proving ground."""
    before, problem, parameters = summarise(run), searcher.problem, run.header.space
    run.save_config()
    run.save_policy(before.values)
    if not problem.policy.searched:
        progress.begin("verdict", repeats)
        trials = TrialScheduler(run, "verdict", executor, progress.trial)
        verdict = unchanged(measure(trials, 0, before.values, repeats, problem.least_reward))
        run.append(verdict.model_copy(update={"driving": driving(before.values)}))
        return summarise(run)
    result = before.values
    if isinstance(searcher, OnlineLearner) and searcher.online:
        result = result if before.searched else learn_online(run, searcher, streams, executor, progress)
        run.drop_checkpoint()
        result = finished(run, searcher, executor, result)
    elif not before.searched:
        result = run.with_weights(_search(run, searcher, executor, before.rounds, progress))
    passed = _auditioned(run, ground, problem, result) if ground else result
    result = result if passed is None else passed
    if picture := problem.policy.picture(result):
        problem.desk.kept("picture", 1, lambda: picture)
    gentler = searcher.gentler_start()
    start = parameters.start if gentler is None else gentler
    progress.begin("verdict", 2 * repeats)
    trials = TrialScheduler(run, "verdict", executor, progress.trial)
    verdict = judge(trials, start, result, repeats, problem, gentler is not None)
    verdict = verdict.model_copy(
        update={
            "params": run.header.named(result),
            "start": None if gentler is None else run.header.named(start),
        }
    )
    if passed is None:
        verdict = verdict.model_copy(update={"rejected": "did not hold on other robots"})
    params, measured = start if verdict.rejected else result, verdict.recommended
    if verdict.rejected and run.header.weights:
        run.save_weights(result, REJECTED)
    if ground:
        engine = run.header.config["simulation"]["engine"]
        long_run = ground.long_run(engine, params, measured.mean, measured.current_ratio or 0.0)
        verdict = verdict.model_copy(update={"long_run": long_run})
    run.append(verdict.model_copy(update={"driving": driving(params)}))
    summary = summarise(run)
    run.save_policy(summary.values)
    return summary


def _auditioned(run: RunWriter, ground: ProvingGround, problem: Problem, result: Array) -> Array | None:
    def work() -> Json:
        # A verdict that began with no audition must go on as it began.
        if any(isinstance(record, Asked) and record.phase == "verdict" for record in run.records()):
            return {"params": list(run.header.named(result))}
        audition = Audition(ground, run.header.space, problem.current_ratio, problem.desk.thinking)
        return {
            "params": None if (passed := audition.passed(result)) is None else list(run.header.named(passed))
        }

    params = problem.desk.kept("audition", 1, work)["params"]
    return None if params is None else np.append(params, result[len(params) :])


def _search(
    run: RunWriter, searcher: Searcher, executor: Executor, saved_rounds: int, progress: Progress
) -> Array:
    budget = searcher.problem.trials
    progress.begin("search", budget)
    scheduler = TrialScheduler(run, "search", executor, progress.trial, searcher.keeps_traces)
    number, estimate, saved_s = 0, None, time.monotonic()
    try:
        while scheduler.spent < budget:
            latest = _round(searcher, scheduler, number)
            if number >= saved_rounds:
                if run.header.weights:  # the journal will not have them
                    run.save_policy(latest)
                run.append(Estimate(round=number, trials=scheduler.spent, params=run.header.named(latest)))
                estimate = latest
                # The journal has it already. Rewriting the file for every quick round would be most of the work.
                if time.monotonic() > saved_s + _SAVE_EVERY_S:
                    run.save_policy(estimate)
                    saved_s = time.monotonic()
            number += 1
    finally:
        if estimate is not None:
            with suppress(OSError) if scheduler.spent < budget else nullcontext():
                run.save_policy(estimate)
    return latest


def _round(searcher: Searcher, scheduler: TrialScheduler, number: int) -> Array:
    proposals = searcher.ask(np.random.default_rng(scheduler.seed(number)))
    if not proposals:
        raise InputError("the searcher proposed nothing; `ask` must give a proposal", "search.method")
    for proposal in proposals:
        _require_valid(proposal.params, searcher.parameters)
    if trials := scheduler.score(number, proposals, searcher.problem.trials):
        searcher.tell([discounted(trial.episode, searcher.problem.current_ratio) for trial in trials])
    estimate = searcher.recommend()
    _require_valid(estimate, searcher.parameters)
    return estimate


def _require_valid(params: Array, parameters: Parameters) -> None:
    if np.shape(params) != parameters.start.shape or not np.all(
        (parameters.low <= params) & (params <= parameters.high)
    ):
        raise InputError(
            "the searcher gave parameters that are NaN, out of bounds or too few", "search.method"
        )
