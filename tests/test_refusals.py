"""Small files that would unfold into gigabytes are refused, and only the user's faults are called the user's."""

import json
import os
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import robotrl
from helpers import PROGRAM, ROOT, cli, experiment
from robotrl import InputError
from robotrl.policies.demonstration import read_demonstration
from robotrl.reporting import plots
from robotrl.store.folder import read_trace
from robotrl_sim.importers.meshes import outline
from urdfs import quadruped

CONFIG = "robot: {model: crawler}\ntask: {name: walk}\n"


def many(item, count):
    return ",".join([item] * count)


def in_a_gigabyte(*args):
    # Each BLAS thread reserves memory of its own.
    return cli(*args, expect=2, ulimit=f"-d {10**9 // 1024}", env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})[
        1
    ]


@pytest.fixture
def run():
    return Path(shutil.copytree(ROOT / "tests/stored/format-1/run", "run"))


def append(run, line):
    with (run / "journal.jsonl").open("a") as file:
        print(line, file=file)


@pytest.mark.parametrize(
    ("count", "words"), [(6_000_000, "objects and lists"), (990_000, "entries.0.timestamp")]
)
def test_a_log_of_empty_entries(count, words):
    entries = many("{}", count)
    Path("l.json").write_text(
        f'{{"motor":"sts3215","mass":1,"length":0.1,"kp":1,"vin":7,"entries":[{entries}]}}'
    )
    assert words in in_a_gigabyte("identify", "l.json")


def test_a_journal_line_that_is_wrong_in_every_item(run):
    params = many('"a"', 4_000_000)
    append(run, f'{{"type":"estimate","trials":1,"round":0,"params":[{params}]}}')
    assert "line 12 is damaged" in in_a_gigabyte("report", run)


@pytest.mark.parametrize(
    "text",
    [
        f"hardware: {{waive: [&a {'x' * 5000}, {many('*a', 1000)}]}}",
        f"? {'x' * 5000}\n: [{many('1', 1000)}]",
    ],
    ids=["aliases", "a long key"],
)
def test_a_config_that_unfolds(text):
    Path("c.yaml").write_text(CONFIG + text)
    with pytest.raises(InputError, match="over 4 MB"):
        robotrl.check("c.yaml")


def test_one_skill_named_many_times():
    Path("p.json").write_text(" " * 1_000_000)
    with pytest.raises(InputError, match="over 100 MB"):
        robotrl.check("crawler-q", {"policy.skills": {f"s{n}": "p.json" for n in range(101)}})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("<robot ", '<!DOCTYPE robot [<!ATTLIST link a CDATA "b">]><robot ', "ATTLIST"),
        ("</robot>", "<a/>" * 200_000 + "</robot>", "200000 elements"),
        ('<sphere radius="0.01"/>', '<mesh filename="toe.zip"/>', "is an archive"),
    ],
    ids=["defaults", "elements", "archive"],
)
def test_a_urdf_that_unfolds(old, new, words):
    Path("toe.zip").touch()
    Path("dog.urdf").write_text(quadruped().replace(old, new))
    with pytest.raises(InputError, match=words):
        robotrl.check("quadruped-gait", {"robot.urdf": "dog.urdf"})


def test_a_fine_mesh_is_outlined_in_a_few_times_its_own_memory():
    points = np.random.default_rng(0).normal(size=(100_000, 3))
    tracemalloc.start()
    kept = outline(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * points.nbytes
    assert np.ptp(kept, axis=0) == pytest.approx(np.ptp(points, axis=0))


def test_a_demonstration_of_endless_rows():
    Path("d.csv").write_text("time,shoulder,elbow\n" + "0,0,0\n" * 250_000)
    with pytest.raises(InputError, match="over 250000 lines"):
        read_demonstration(Path("d.csv"), experiment().model)


def test_a_trajectory_that_unpacks_without_end_or_does_not_fit_together(run):
    arrays = dict(np.load(min((run / "trajectories").iterdir())))
    np.savez_compressed("big.npz", **arrays | {"noise": np.zeros(26_000_000)})
    with pytest.raises(InputError, match="unpacks to over 200 MB"):
        read_trace(Path("big.npz"))
    for path in (run / "trajectories").iterdir():
        np.savez(path, **arrays | {"times": arrays["times"][:3]})
    with pytest.raises(InputError, match="damaged"):
        read_trace(path)
    assert "holds no trajectories" in robotrl.report(run).read_text()


def test_records_that_do_not_fit_are_named_by_their_line(run):
    append(run, '{"type":"estimate","trials":1,"round":0,"params":[1]}')
    with pytest.raises(InputError, match="line 12 is damaged"):
        robotrl.report(run)
    path = run / "journal.jsonl"
    path.write_text(path.read_text().replace('"method":', '"way":'))
    with pytest.raises(InputError, match="line 1 is damaged"):
        robotrl.report(run)


def test_a_searchers_own_checkpoints_do_not_break_the_report(run):
    for name in ("picture", "mine"):
        append(run, json.dumps({"type": "checkpoint", "name": name, "version": 1, "data": {"forecast": 1}}))
    assert "Learning curve" in robotrl.report(run).read_text()


def test_an_error_in_the_report_is_not_blamed_on_the_run(run, monkeypatch):
    monkeypatch.setattr(plots, "learning_curve", lambda _: {}["ours"])
    with pytest.raises(KeyError, match="error in robotrl's report"):
        robotrl.report(run)


def test_an_unforeseen_error_exits_1_and_still_gives_json():
    Path("broken.py").write_text("raise KeyError('oops')")
    Path("c.yaml").write_text(CONFIG.replace("walk", "'broken:Task'"))
    done = subprocess.run([*PROGRAM, "check", "c.yaml", "--json"], capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)) == (1, {"error": "KeyError: 'oops'", "exit": 1})
