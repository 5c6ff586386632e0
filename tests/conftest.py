import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from robotrl.experiment import runs

# A job started in the background ignores Ctrl-C and Ctrl-\, and so would every program that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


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
