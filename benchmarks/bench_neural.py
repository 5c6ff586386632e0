"""`dqn` and `ppo` with their shipped configs.

    python benchmarks/bench_neural.py [PART...] [CONFIG...] [SEED...]

The parts are those of PARTS, below. RUNS=folder keeps what is finished, so a later call runs only the other seeds.
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import robotrl
from bench_values import Timer
from common import FIVE_SEEDS, TEN_SEEDS, each, spread, table
from robotrl.store.folder import RunFolder
from robotrl.store.records import Round, Tried


def megabytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e6


def timed(config, seed, overrides):
    """The run, its records, its CPU seconds, and its folder's greatest size in MB."""

    class Sizes(robotrl.Progress):
        most = 0

        def stepped(self, *_):
            self.most = max(self.most, megabytes(folder))

    with tempfile.TemporaryDirectory() as folder:
        began, sizes = time.process_time(), Sizes()
        run = robotrl.train(
            config, f"{folder}/run", seed=seed, overrides=overrides, progress=sizes, report=False
        )
        sizes.stepped()
        return run, list(RunFolder(run.folder).records()), time.process_time() - began, sizes.most


def game(config, seed, overrides):
    run, records, cpu_s, size = timed(config, seed, overrides)
    rounds = [record for record in records if isinstance(record, Round)]
    last = rounds[-1].checked if rounds[-1].checked is not None else run.verdict.result.mean
    return run.verdict.result.mean, last, cpu_s, size


def atari(config, seed):
    """The second round, which has no warm-up and no compilation."""
    brief = {"search.steps": 2400, "search.rounds": 2, "search.warm_up": 400, "search.check_trials": 0}
    _, records, _, _ = timed(config, seed, brief | {"search.verdict_trials": 2, "task.steps": 200})
    first, second = (record for record in records if isinstance(record, Round))
    return [(second.steps - first.steps) / second.cpu_s]


def million(config, seed):
    """A million steps with few updates, broken off half-way and resumed."""

    class Break(robotrl.Progress):
        def stepped(self, steps, _):
            if steps > 550_000:
                raise KeyboardInterrupt

    changes = {"search.steps": 10**6, "search.envs": 64, "search.horizon": 32, "search.check_trials": 0}
    with tempfile.TemporaryDirectory() as folder:
        with suppress(KeyboardInterrupt):
            robotrl.train(config, folder, seed=seed, overrides=changes, progress=Break())
        broken = megabytes(folder)
        return robotrl.resume(folder).steps, broken, megabytes(folder)


def crawler(config, seed):
    run, records, cpu_s, _ = timed(config, seed, {"search.verdict_trials": 3, "search.long_run_s": 0})
    scores = [record.score for record in records if isinstance(record, Tried) and record.phase == "search"]
    first = next((n for n, score in enumerate(scores, 1) if score >= 0.015), len(scores) + 1)
    result = run.verdict.recommended
    return result.mean, first, result.current_ratio or 0.0, run.safety_stops, cpu_s


def virtual(config, seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        robotrl.emulate(config, overrides={"search.seed": seed}, folder=folder, in_process=True) as robot,
    ):
        options = {"overrides": {"search.verdict_trials": 2}, "progress": (timer := Timer(robot.robot))}
        run = robotrl.train(robot.config, f"{folder}/run", port=robot.port, yes=True, report=False, **options)
    return run.verdict.recommended.mean, run.safety_stops, timer.powered_s


GAME = {"mean of 100 fresh episodes": 1, "the last round's own check": 1, "CPU s": 0, "folder at most, MB": 1}
CRAWL = {"m/s": 3, "first trial of 0.015 m/s": 0, "current ratio": 2, "safety stops": 0, "CPU s": 0}
SERIAL = {"m/s on the virtual robot": 3, "safety stops": 0, "s with torque on": 0}
CRAWLERS = ("crawler-dqn", "crawler-q")
# The work, the configs that it is done for, its usual seeds, and its figures with their digits.
PARTS = {
    "cartpole-dqn": (game, ("cartpole-dqn",), TEN_SEEDS, GAME),
    "cartpole-ppo": (game, ("cartpole-ppo",), TEN_SEEDS, GAME),
    "crawler": (crawler, CRAWLERS, TEN_SEEDS, CRAWL),
    "virtual": (virtual, CRAWLERS, FIVE_SEEDS, SERIAL),
    "atari": (atari, ("atari-dqn",), FIVE_SEEDS, {"steps for each CPU second": 0}),
    "million": (million, ("cartpole-dqn",), [1], {"steps": 0, "MB when broken off": 1, "MB at the end": 1}),
    "minatar": (game, ("minatar-dqn",), FIVE_SEEDS, GAME),
}


def rows(name, seeds):
    work, configs, usual, figures = PARTS[name]
    for config in [config for config in configs if config in sys.argv] or configs:
        more = [{"search.verdict_trials": 100}] * (work is game)
        found = spread(work, [(config, seed, *more) for seed in seeds or usual])
        for (figure, digits), values in zip(figures.items(), zip(*found, strict=True), strict=True):
            yield f"`{config}`: {figure}", each(values, digits)


if __name__ == "__main__":
    chosen = [int(word) for word in sys.argv[1:] if word.isdigit()]
    for part in [word for word in sys.argv[1:] if word in PARTS] or PARTS:
        table(("Result", "Value"), rows(part, chosen))
