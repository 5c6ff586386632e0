"""Whatever breaks a run, it ends as an unbroken one would."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import robotrl
from helpers import PROGRAM, QUICK, BreakAfter, cli, flags, journal, results, wait_for, wait_for_results
from robotrl import InputError, MeasurementFailed, RobotFault
from robotrl.learn.policy_search.cma_es import CmaEs
from robotrl.store.folder import RunWriter
from robotrl.tasks.walk import Walk
from robotrl_sim.backend import SimBatch

TRAIN = ["train", "crawler", "--trials", "30", "--out", "run", *flags(QUICK)]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run") / "run", report=False).folder


def train(out="run", trials=30, **options):
    return robotrl.train("crawler", out, trials=trials, overrides=QUICK, **options)


@pytest.mark.parametrize(
    "searcher",
    ["random", "hill-climb", "finite-difference", "kohl-stone", "bayes", "power", "pi2", "reinforce"],
)
def test_every_searcher_resumes_exactly(searcher):
    train("whole", 20, searcher=searcher)
    with pytest.raises(KeyboardInterrupt):
        train("run", 20, searcher=searcher, progress=BreakAfter(17))
    assert robotrl.resume("run").trials == 20
    assert journal("run") == journal("whole")


@pytest.mark.parametrize("lines", [1, 2, 11, 12, -7, -6, -3, -1])
def test_a_journal_torn_anywhere_resumes_exactly(unbroken, lines):
    shutil.copytree(unbroken, "run")
    whole = (unbroken / "journal.jsonl").read_bytes().splitlines(keepends=True)
    Path("run/journal.jsonl").write_bytes(b"".join(whole[:lines]) + whole[lines][:20])
    Path("run/policy.json").unlink()
    robotrl.resume("run")
    assert journal("run") == journal(unbroken)
    assert Path("run/policy.json").read_text() == (unbroken / "policy.json").read_text()


@pytest.mark.parametrize(
    ("number", "workers"), [(signal.SIGKILL, 2), (signal.SIGTERM, 1), (signal.SIGINT, 2)]
)
def test_a_signal_loses_nothing_and_leaves_no_worker(unbroken, number, workers):
    process = subprocess.Popen(
        [*PROGRAM, *TRAIN, "--workers", str(workers)],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    wait_for_results("run", 3)
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(InputError, match="another process"):
        robotrl.resume("run")
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    process.send_signal(signal.SIGCONT)
    errors = process.communicate(timeout=60)[
        1
    ]  # workers share this pipe, so it closes only once they are gone
    assert "Traceback" not in errors
    if number != signal.SIGKILL:
        assert (process.returncode, "robotrl resume run" in errors) == (130, True)
    wait_for(lambda: process.poll() is not None)
    robotrl.resume("run")
    assert journal("run") == journal(unbroken)


def test_a_full_disk_is_named_and_keeps_the_trial(unbroken):
    _, errors = cli(*TRAIN, expect=2, ulimit="-f 15")  # KiB
    assert "Free some disk space" in errors
    assert len(results("run")) == 1
    assert robotrl.resume("run").params == robotrl.open_run(unbroken).params


@pytest.mark.parametrize("content", ["journal.jsonl", "notes.txt", "config.yaml"])
def test_an_existing_folder_is_never_overwritten(content):
    Path("run").mkdir()
    Path("run", content).write_text("mine\n")
    with pytest.raises(InputError, match="never overwritten"):
        train()
    assert [(path.name, path.read_text()) for path in Path("run").iterdir()] == [(content, "mine\n")]


def failing(monkeypatch, owner, method, error, calls):
    original, count = getattr(owner, method), iter(range(10**6))

    def flaky(*args):
        if next(count) in calls:
            raise error
        return original(*args)

    monkeypatch.setattr(owner, method, flaky)


def test_a_failed_measurement_is_repeated_counted_and_not_learnt_from(monkeypatch):
    failing(monkeypatch, Walk, "outcome", MeasurementFailed("blurred"), {2, 9})
    told, tell = [], CmaEs.tell
    monkeypatch.setattr(CmaEs, "tell", lambda self, episodes: (told.extend(episodes), tell(self, episodes)))
    assert train(trials=11).trials == 11
    assert [(r["slot"], r["attempt"]) for r in results("run")][-2:] == [(2, 1), (2, 2)]
    assert len(told) == 9
    assert all(episode.ending == "finished" for episode in told)


def test_a_measurement_is_repeated_at_most_three_times(monkeypatch):
    failing(monkeypatch, Walk, "outcome", MeasurementFailed("blurred"), {0, 9, 10, 11})
    with pytest.raises(RobotFault, match="failed 4 times running: blurred"):
        train(trials=14)
    assert robotrl.resume("run").trials == 14


def test_a_robot_fault_ends_the_run_resumably(monkeypatch):
    calls = iter(range(10**6))

    def faults(batch):
        searching = batch._settings.engine == "pybullet"  # the start is paced in MuJoCo
        return {1: RobotFault("cable")} if searching and next(calls) == 150 else {}

    monkeypatch.setattr(SimBatch, "faults", faults)
    with pytest.raises(RobotFault, match="cable"):
        train(trials=10)
    assert [(r["ending"], r["score"]) for r in results("run")][-1] == ("fault", None)
    assert robotrl.resume("run").verdict


def test_a_changed_library_is_reported_and_the_run_still_evaluates(monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        train(progress=BreakAfter(12))
    ask = CmaEs.ask
    with monkeypatch.context() as patch:
        patch.setattr(CmaEs, "ask", lambda self, rng: ask(self, rng)[::-1])
        with pytest.raises(InputError, match=r"no longer replays.*cmaes"):
            robotrl.resume("run")
        assert robotrl.evaluate("run").trials == 2
        assert robotrl.play("run").ending == "finished"
    assert robotrl.resume("run").trials == 30


def test_a_searcher_that_keeps_traces_gets_them_back_on_resuming(monkeypatch):
    seen = []
    monkeypatch.setattr(CmaEs, "keeps_traces", True)
    monkeypatch.setattr(
        CmaEs, "tell", lambda self, episodes: seen.append([e.trace.observations.sum() for e in episodes])
    )
    with pytest.raises(KeyboardInterrupt):
        train(trials=11, progress=BreakAfter(10))
    robotrl.resume("run")
    assert seen[0] == seen[1]


def test_a_signal_waits_for_the_trial_that_is_being_saved(monkeypatch):
    save = RunWriter.save_trace
    monkeypatch.setattr(
        RunWriter, "save_trace", lambda *given: (signal.raise_signal(signal.SIGTERM), save(*given))
    )
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train()
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (len(results("run")), len(list(Path("run/trajectories").iterdir()))) == (1, 1)


def test_a_damaged_or_newer_journal_is_named(unbroken):
    shutil.copytree(unbroken, "run")
    path = Path("run/journal.jsonl")
    text = path.read_text()
    path.write_text(text.replace('"slot":1,', '"slot":,', 1))
    with pytest.raises(InputError, match="line 4 is damaged"):
        robotrl.resume("run")
    path.write_text(text.replace('"format":2', '"format":99'))
    with pytest.raises(InputError, match="upgrade robotrl"):
        robotrl.resume("run")
