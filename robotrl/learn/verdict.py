"""Measure policies on fresh trials, and say only what the numbers support."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from robotrl.episode import Ending, Proposal, tempered
from robotrl.rollout.scheduler import Scored, TrialScheduler
from robotrl.store.records import Measurement, Verdict
from robotrl.types import Array


def is_result(slot: int) -> bool:
    """Verdict trials go start, result, result, start, so that a draining battery favours neither."""
    return slot % 4 in (1, 2)


def judge(scheduler: TrialScheduler, start: Array, result: Array, repeats: int, least: float) -> Verdict:
    sides = np.array([is_result(slot) for slot in range(2 * repeats)])
    trials = scheduler.score(0, [Proposal(result if side else start) for side in sides])
    values = tempered([trial.episode for trial in trials], least)
    before, after = (
        measurement(
            [trial for trial, side in zip(trials, sides, strict=True) if side == wanted],
            values[sides == wanted],
        )
        for wanted in (False, True)
    )
    gain, margin = welch(values[~sides], values[sides])
    # Two samples of one policy would differ "clearly" one time in twenty.
    clear = abs(gain) > margin and not np.array_equal(start, result)
    return Verdict(
        outcome="no clear gain" if not clear else "gain" if gain > 0 else "loss",
        baseline=before,
        result=after,
        gain=gain,
        gain_low=gain - margin,
        gain_high=gain + margin,
    )


def measure(scheduler: TrialScheduler, number: int, params: Array, repeats: int, least: float) -> Measurement:
    trials = scheduler.score(number, [Proposal(params)] * repeats)
    return measurement(trials, tempered([trial.episode for trial in trials], least))


def measurement(trials: Sequence[Scored], values: Array) -> Measurement:
    results, count = [trial.result for trial in trials], len(values)
    successes = [result.success for result in results if result.success is not None]
    currents = [result.rms_current_a for result in results if result.rms_current_a is not None]
    ratios = [result.current_ratio for result in results if result.current_ratio is not None]
    return Measurement(
        **interval(values),
        trials=count,
        safety_stops=sum(result.ending is Ending.STOPPED for result in results),
        success_rate=sum(successes) / count if successes else None,
        rms_current_a=float(np.mean(currents)) if currents else None,
        current_ratio=float(np.mean(ratios)) if ratios else None,
    )


def interval(values: Array) -> dict[str, float]:
    """The mean, and its 95 % interval by Student's t."""
    mean = float(values.mean())
    margin = float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1)) / math.sqrt(len(values))
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


def welch(before: Array, after: Array) -> tuple[float, float]:
    """The difference of the means, and the half-width of its 95 % interval."""
    counts = np.array([len(before), len(after)])
    variances = np.array([before.var(ddof=1), after.var(ddof=1)]) / counts
    gain, total = float(after.mean() - before.mean()), float(variances.sum())
    if total == 0:
        return gain, 0.0
    freedom = 1 / np.sum((variances / total) ** 2 / (counts - 1))
    return gain, float(stdtrit(freedom, 0.975)) * math.sqrt(total)
