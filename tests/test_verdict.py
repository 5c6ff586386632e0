import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import robotrl
from helpers import BreakAfter, Script, results, virtual
from robotrl import Ending, Episode
from robotrl.learn.verdict import judge, paired

START, RESULT = np.zeros(1), np.ones(1)


def verdict(score, result=RESULT, repeats=5, measures=lambda side: {}, allowed=math.inf, gentler=False):
    def run(number, proposals, **_):
        for slot, proposal in enumerate(proposals):
            value, own = score(proposal.params[0], slot), measures(proposal.params[0])
            episode = Episode(
                proposal, Ending.STOPPED if value < -50 else Ending.FINISHED, value, measures=own
            )
            yield SimpleNamespace(
                episode=episode, result=SimpleNamespace(**vars(episode), rms_current_a=None)
            )

    problem = SimpleNamespace(least_reward=-10.0, current_ratio=allowed, policy=None)
    return judge(
        SimpleNamespace(score=lambda *args, **more: list(run(*args, **more))),
        START,
        result,
        repeats,
        problem,
        gentler,
    )


def faster(side, slot):
    return 1 + side + 0.01 * slot


@pytest.mark.parametrize(
    ("score", "measures", "reason"),
    [
        (faster, lambda side: {"current_ratio": 0.9, "strain": 0.5}, None),
        (lambda side, slot: 1 + 0.01 * side + 0.01 * slot, lambda side: {}, "is not clearly better"),
        (
            lambda side, slot: -99 if slot == 1 else 1 + 40 * side,
            lambda side: {},
            "reached a safety limit more often",
        ),
        (faster, lambda side: {"current_ratio": 0.8 + 0.22 * side}, "draws too much current"),
        (faster, lambda side: {"strain": 0.4 + 0.5 * side}, "comes nearer to a safety limit"),
        # A start that would overheat gives way to a slower gait that lasts.
        (lambda side, slot: faster(1 - side, slot), lambda side: {"current_ratio": 1.6 - 0.7 * side}, None),
    ],
)
def test_a_result_is_recommended_only_if_it_is_better_and_as_safe(score, measures, reason):
    judged = verdict(score, measures=measures, allowed=1.0)
    assert judged.rejected == reason
    assert judged.recommended is (judged.baseline if reason else judged.result)


@pytest.mark.parametrize(("edge", "reason"), [(0.01, None), (-0.03, "is not clearly better")])
def test_beside_a_gentler_start_the_better_mean_is_kept_and_no_gain_is_claimed(edge, reason):
    judged = verdict(lambda side, slot: 1 + edge * side + 0.01 * slot, gentler=True)
    assert (judged.outcome, judged.rejected) == ("no clear gain", reason)


class Jumper(robotrl.Searcher):
    """It recommends the widest and quickest swings, which it never tried."""

    def ask(self, rng):
        return [robotrl.Proposal(self.parameters.start)]

    def tell(self, episodes):
        pass

    def recommend(self):
        names, (low, high) = np.array(self.parameters.names), (self.parameters.low, self.parameters.high)
        return np.where(
            names == "period_s",
            low,
            np.where(np.char.endswith(names, "swing_rad"), high, self.parameters.start),
        )


def test_a_real_robot_is_spared_the_rest_of_a_verdict_that_keeps_stopping_it():
    with virtual(**{"limits.max_travel_m": 0.06, "search.verdict_trials": 6}) as robot:
        options = {"port": robot.port, "yes": True}
        with pytest.raises(KeyboardInterrupt):
            robotrl.train(
                robot.config,
                "run",
                searcher=f"{__name__}:Jumper",
                trials=1,
                progress=BreakAfter(5),
                **options,
            )
        judged = robotrl.resume("run", progress=Script(), **options).verdict
    assert [each["ending"] for each in results("run", "verdict")] == [
        "finished",
        "stopped",
        "stopped",
        "finished",
    ]
    assert (judged.result.trials, judged.rejected) == (2, "reached a safety limit more often")


def test_intervals_agree_with_scipy():
    rng, seen = np.random.default_rng(0), {0: [], 1: []}

    def score(side, _):
        seen[side].append(rng.normal(side, 1 + 2 * side))
        return seen[side][-1]

    judged = verdict(score)
    gain = stats.ttest_ind(seen[1], seen[0], equal_var=False).confidence_interval()
    assert (judged.gain_low, judged.gain_high) == pytest.approx(gain)
    assert (judged.result.low, judged.result.high) == pytest.approx(
        stats.ttest_1samp(seen[1], 0).confidence_interval()
    )


def test_noise_alone_is_rarely_called_a_gain():
    rng = np.random.default_rng(0)
    outcomes = [verdict(lambda *_: rng.normal(26, 13)).outcome for _ in range(1000)]
    assert 5 <= outcomes.count("gain") <= 35
    assert outcomes.count("no clear gain") > 930


def test_real_differences_are_found_and_a_steady_drift_is_not_one():
    assert verdict(lambda side, slot: side + 0.01 * slot).outcome == "gain"
    assert verdict(lambda side, slot: -side + 0.01 * slot).outcome == "loss"
    assert verdict(lambda side, slot: 0.1 * slot, repeats=20).gain == pytest.approx(0)


def test_an_unchanged_policy_never_gains():
    assert verdict(lambda _, slot: float(slot % 4 in (1, 2)), result=START).outcome == "no clear gain"


def test_falling_over_never_beats_walking_backwards():
    judged = verdict(lambda side, slot: -99.0 if side else -0.1 - 0.001 * slot)
    assert judged.outcome != "gain"
    assert judged.result.safety_stops == 5


def test_stopping_every_time_is_no_better_than_finishing_below_zero():
    short = {
        "task.duration_s": 1,
        "search.long_run_s": 0,
        "search.verdict_trials": 2,
        "policy.name": "half-ellipse",
    }
    run = robotrl.train("quadruped-gait", trials=1, overrides=short | {"task.name": "navigate"})
    stopped = robotrl.evaluate(run.folder, overrides={"limits.max_travel_m": 0.001})
    assert stopped.safety_stops == 2 and stopped.mean < run.verdict.result.mean < 0


def test_the_paired_interval_is_students():
    before, after = np.random.default_rng(0).normal(size=(2, 10))
    gain, margin = paired(before, after)
    assert (gain - margin, gain + margin) == pytest.approx(
        stats.ttest_rel(after, before).confidence_interval()
    )
