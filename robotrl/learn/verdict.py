"""Measure policies on fresh trials, and say only what the numbers support."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from robotrl.episode import Ending, Proposal, tempered
from robotrl.learn.base import Problem
from robotrl.policies.steerable import Steerable
from robotrl.rollout.scheduler import Scored, TrialScheduler
from robotrl.safety.heat import discounted
from robotrl.safety.strain import upper_strain
from robotrl.store.records import Measurement, Verdict
from robotrl.types import Array

_NEAR_A_LIMIT = 0.85
_MOST_EXTRA_STOPS = 2  # of the result's, over the start's


def is_result(slot: int) -> bool:
    """Verdict trials go start, result, result, start, so that a draining battery favours neither."""
    return slot % 4 in (1, 2)


def judge(
    scheduler: TrialScheduler,
    start: Array,
    result: Array,
    repeats: int,
    problem: Problem,
    gentler: bool = False,
) -> Verdict:
    sides = np.array([is_result(slot) for slot in range(2 * repeats)])
    # A steered gait's score depends most on what it is told, so both sides are told the same.
    alike, compare = (2, paired) if isinstance(problem.policy, Steerable) else (1, welch)
    proposals = [Proposal(result if side else start) for side in sides]
    trials = scheduler.score(0, proposals, alike=alike, harmful=_harmful)
    sides = sides[: len(trials)]
    old, new = (
        [trial for trial, side in zip(trials, sides, strict=True) if side == w] for w in (False, True)
    )
    values = tempered([trial.episode for trial in trials], problem.least_reward)
    before, after = measurement(old, values[~sides]), measurement(new, values[sides])
    gain, margin = compare(values[~sides], values[sides])
    # Two samples of one policy would differ "clearly" one time in twenty.
    clear = abs(gain) > margin and not np.array_equal(start, result)
    # A slower gait is the better one if the faster would overheat.
    worth = tempered(
        [discounted(trial.episode, problem.current_ratio) for trial in trials], problem.least_reward
    )
    rejected = _less_safe(old, new, before, after, problem.current_ratio)
    ahead, doubt = compare(worth[~sides], worth[sides])
    # A start that had to be made `gentler` is as new as the result, so it gets no benefit of the doubt.
    if ahead <= (0.0 if gentler else doubt):
        rejected = rejected or "is not clearly better"
    return Verdict(
        outcome="no clear gain" if not clear else "gain" if gain > 0 else "loss",
        baseline=before,
        result=after,
        gain=gain,
        gain_low=gain - margin,
        gain_high=gain + margin,
        params=tuple(result.tolist()),
        rejected=None if np.array_equal(start, result) else rejected,
    )


def _harmful(trials: list[Scored]) -> bool:
    """Whether whole pairs of trials have shown that the result keeps stopping the robot."""
    stops = [is_result(slot) for slot, trial in enumerate(trials) if trial.episode.ending is Ending.STOPPED]
    return len(trials) % 2 == 0 and stops.count(True) - stops.count(False) >= _MOST_EXTRA_STOPS


def unchanged(only: Measurement) -> Verdict:
    """On a policy that was not searched."""
    return Verdict(outcome="measured", baseline=only, result=only, gain=0, gain_low=0, gain_high=0)


def _less_safe(
    old: Sequence[Scored], new: Sequence[Scored], before: Measurement, after: Measurement, allowed: float
) -> str | None:
    if after.safety_stops > before.safety_stops:
        return "reached a safety limit more often"
    if (after.current_ratio or 0.0) > max(allowed, before.current_ratio or 0.0):
        return "draws too much current"
    # A few trials with no fall prove little, if each came near one. Only a gait has a ratio to keep to.
    was, now = (upper_strain([trial.episode for trial in side]) for side in (old, new))
    if allowed < math.inf and not before.safety_stops and now > max(was, _NEAR_A_LIMIT):
        return "comes nearer to a safety limit"
    return None


def measure(scheduler: TrialScheduler, number: int, params: Array, repeats: int, least: float) -> Measurement:
    trials = scheduler.score(number, [Proposal(params)] * repeats)
    return measurement(trials, tempered([trial.episode for trial in trials], least))


def measurement(trials: Sequence[Scored], values: Array) -> Measurement:
    results, count = [trial.result for trial in trials], len(values)
    successes = [result.success for result in results if result.success is not None]
    currents = [result.rms_current_a for result in results if result.rms_current_a is not None]
    ratios, peaks = (
        [r.measures[name] for r in results if name in r.measures]
        for name in ("current_ratio", "peak_supply_a")
    )
    return Measurement(
        **interval(values),
        trials=count,
        safety_stops=sum(result.ending is Ending.STOPPED for result in results),
        success_rate=sum(successes) / count if successes else None,
        rms_current_a=float(np.mean(currents)) if currents else None,
        current_ratio=float(np.mean(ratios)) if ratios else None,
        peak_supply_a=max(peaks, default=None),
    )


def interval(values: Array) -> dict[str, float]:
    """The mean, and its 95 % interval by Student's t."""
    mean = float(values.mean())
    margin = float(scipy.special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1)) / math.sqrt(
        len(values)
    )
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


def paired(before: Array, after: Array) -> tuple[float, float]:
    """The mean of the differences, and the half-width of its 95 % interval."""
    gain = interval(after - before)
    return gain["mean"], gain["high"] - gain["mean"]


def welch(before: Array, after: Array) -> tuple[float, float]:
    """The difference of the means, and the half-width of its 95 % interval."""
    counts = np.array([len(before), len(after)])
    variances = np.array([before.var(ddof=1), after.var(ddof=1)]) / counts
    gain, total = float(after.mean() - before.mean()), float(variances.sum())
    if total == 0:
        return gain, 0.0
    freedom = 1 / np.sum((variances / total) ** 2 / (counts - 1))
    return gain, float(scipy.special.stdtrit(freedom, 0.975)) * math.sqrt(total)
