from pathlib import Path

import pytest
from scipy import stats

import robotrl
from helpers import cli


def test_compare_gives_each_searchers_interval_over_its_seeds():
    found, _ = cli(
        "compare",
        "gridworld",
        "--searchers",
        "q-learning,random",
        "--trials",
        10,
        "--out",
        "out",
        "--set",
        "search.verdict_trials=4",
    )
    assert found["trials"] == [0, 2, 4, 6, 8, 10] and list(found["searchers"]) == ["q-learning", "random"]
    for row in found["searchers"].values():
        means = [robotrl.open_run(run["folder"]).verdict.recommended.mean for run in row["runs"]]
        assert [run["seed"] for run in row["runs"]] == [0, 1, 2] and len(row["curves"]["scores"]) == 6
        assert row["result"]["high"] - row["result"]["mean"] == pytest.approx(
            stats.t.ppf(0.975, 2) * stats.sem(means)
        )
    assert "Results and safety stops against trials" in Path(found["report"]).read_text()


def test_stops_are_counted_as_they_come():
    overrides = {
        "task.duration_s": 2,
        "limits.max_tilt_deg": 1,
        "search.verdict_trials": 2,
        "robot.control_hz": 20,
    }
    (run, _) = robotrl.compare("crawler", searchers=["random"], seeds=2, trials=5, overrides=overrides)[
        "searchers"
    ]["random"]["runs"]
    assert (
        run["stops"] == sorted(run["stops"])
        and run["stops"][-1] == robotrl.open_run(run["folder"]).safety_stops > 0
    )


def test_a_searcher_that_does_not_suit_is_refused_before_any_trial():
    with pytest.raises(robotrl.InputError, match="did you mean bayes"):
        robotrl.compare("crawler", searchers=["random", "bays"])
    assert not Path("runs").exists()
