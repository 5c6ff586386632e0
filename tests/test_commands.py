"""The commands and examples, run as a user would."""

import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from PIL import Image

import robotrl
from helpers import QUICK, ROOT, BreakAfter, cli, flags, journal, results
from urdfs import quadruped


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_an_afternoon_in_simulation():
    names, _ = cli("list")
    assert {"quadruped-gait", "crawler"} <= set(names["configs"])
    assert {"random", "hill-climb", "finite-difference", "kohl-stone", "cma-es"} <= set(names["searchers"])
    cli("init", "crawler", "my.yaml")
    assert (
        cli("check", "my.yaml", "--set", "limits.max_tilt_deg=020")[0]["config"]["limits"]["max_tilt_deg"]
        == 20
    )
    short = {"search.verdict_trials": 4, "task.duration_s": 4.2, "search.long_run_s": 10}
    run, _ = cli("train", "my.yaml", "--trials", 45, *flags(short))
    assert (run["trials"], run["unit"], run["verdict"], run["folder"]) == (45, "m/s", "gain", "runs/my-1")
    assert run["result"]["low"] > 2 * run["baseline"]["high"] > 0
    assert json.loads(Path("runs/my-1/policy.json").read_text())["params"] == run["params"]
    assert cli("resume", "runs/my-1")[0] == run
    first, second = (cli("eval", "runs/my-1", "--repeats", 3)[0]["result"]["mean"] for _ in range(2))
    assert first == pytest.approx(run["result"]["mean"], rel=0.1)
    assert first != second
    played, _ = cli("play", "runs/my-1")
    assert played["score"] == pytest.approx(first, rel=0.1)
    assert Image.open(played["animation"]).n_frames > 100
    page = Page(cli("report", "runs/my-1")[0]["report"])
    assert all(
        words in page.text
        for words in ("Clear gain", "Footfalls", "Safety events", "elbow_swing_rad", "Again on")
    )
    assert sorted(source[:14] for source in page.sources) == ["data:image/gif"] * 2 + ["data:image/svg"] * 3


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["train", "crawlr"], "did you mean crawler?"),
        (["train", "crawler", "--trials", "0"], "search.trials"),
        (["train", "crawler", "--trials", "many"], "--trials"),
        (["train", "crawler", "--workers", "0"], "--workers"),
        (["train", "crawler", "--engine", "ode"], "simulation.engine"),
        (["train", "crawler", "--set", "limits.max_tilt_deg=nan"], "limits.max_tilt_deg"),
        (["check", "crawler", "--set", "oops"], "key.path=value"),
        (["init", "quadruped-gait", "a.yaml", "--urdf", "none.urdf"], "none.urdf"),
        (["resume", "nowhere"], "holds no run"),
    ],
)
def test_bad_input_exits_2_and_leaves_nothing(args, words):
    assert words in cli(*args, expect=2)[1]
    assert not list(Path().iterdir())


def test_a_robot_fault_exits_3():
    weak_supply = {
        "simulation.supply_v": 4.8,
        "simulation.supply_sag": 0.9,
        "policy.start.period_s": 0.4,
        "policy.start.elbow_swing_rad": 1,
    }
    errors = cli("train", "crawler", *flags(weak_supply), expect=3)[1]
    assert "voltage" in errors
    assert "robotrl resume" in errors


def test_names_stay_text_and_unfinished_runs_can_be_compared():
    name = "<script>alert(1)</script> $\\frac{$ {{7*7}} 犬"
    escaped = name.replace("<", "&lt;")
    Path("dog.urdf").write_text(
        quadruped(2).replace('name="dog"', f'name="{escaped}"').replace('name="j1"', f'name="{escaped}"')
    )
    own = robotrl.train("quadruped-gait", "a", trials=2, overrides=QUICK | {"robot.urdf": "dog.urdf"})
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("crawler", "b", overrides=QUICK, progress=BreakAfter(2))
    assert own.headline().startswith("No clear gain")
    page = Page(robotrl.report("a", "b"))
    assert "script" not in page.tags
    assert all(words in page.text for words in (name, "2 runs compared", "unfinished", "not like for like"))


def test_the_ten_line_example():
    done = subprocess.run(
        [sys.executable, ROOT / "examples/ten_lines.py"], capture_output=True, text=True, check=True
    )
    assert "Clear gain" in done.stdout
    assert Path("crawler.gif").exists()


def test_the_skills_example_learns_to_turn_both_ways():
    subprocess.run([sys.executable, ROOT / "examples/learn_skills.py", "1"], capture_output=True, check=True)
    skills = {name: f"skills/{name}" for name in ("forward", "left", "right")}
    assert all(robotrl.open_run(folder).verdict.recommended.mean > 0.08 for folder in skills.values())
    assert robotrl.check("quadruped-navigate", {"policy.skills": skills})["parameters"]


def test_a_users_own_parts_train_on_workers_and_a_report_runs_none_of_them():
    shutil.copytree(ROOT / "examples", "mine")
    assert cli("train", "mine/own_parts.yaml", "--workers", 2, "--out", "run")[0]["verdict"] == "gain"
    assert len(results("run", "verdict")) == 10
    assert journal("run")[0]["unit"] == "rad"
    Path("mine/own_parts.py").write_text("open('imported', 'w')")
    cli("report", "run")
    assert not Path("imported").exists()
