import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import stances
from robotrl.experiment import runs

# A job started in the background ignores Ctrl-C and Ctrl-\, and so would every program that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# What each worker begins with. Two wait in real time while the others compute, and no long test is left to the end.
FIRST = [
    ["test_skills_manual", "test_tutorial", "test_vendor_sdks"],
    ["test_on_a_terminal", "test_drive_page", "test_guardian"],
    ["test_transfer", "test_identify", "test_real_runs", "test_identify_logs", "test_cluster"],
    ["test_commands", "test_drivable_gait", "test_on_the_bench", "test_i2a", "test_neural_learners"],
]


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ[stances.FOLDER] = folder.name
    stances.remember_stances()


def pytest_collection_modifyitems(items):
    """`--dist worksteal` deals each worker an equal stretch of the list, and steals from the stretches' ends."""
    heads = [[item for name in names for item in items if item.path.stem == name] for names in FIRST]
    rest = [item for item in items if not any(item.path.stem in names for names in FIRST)]
    ordered = []
    for dealt, head in enumerate(heads):
        room = max((len(items) - len(ordered)) // (len(heads) - dealt) - len(head), 0)
        ordered, rest = ordered + head + rest[:room], rest[room:]
    items[:] = ordered + rest


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks through every library that the tests import


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _no_unread_reports(monkeypatch):
    """One takes as long as a dozen trials. Tests that read one call `robotrl.report`, or run the program."""
    monkeypatch.setattr(runs, "write_report", lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI may skip nothing: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    """Reference files that are not ours to ship."""
    folder = Path(os.environ.get("ROBOTRL_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip("the reference packets and servo logs are not in ../shared")
    return folder
