"""TD(λ) by self-play, against pubeval. About 2 CPU minutes a seed. It needs `pip install gnubg-nn`.

An argument sets the moves of self-play, in place of the shipped config's.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import robotrl
from common import FIVE_SEEDS, each, spread, table
from helpers import experiment
from pubeval import gnubg, pubeval
from robotrl.games.backgammon import heuristic, wins
from robotrl.store.folder import RunFolder
from robotrl.store.records import Round

GAMES, REFERENCE_GAMES = 2000, 1000


def won(player, games, rng):
    return 100 * np.mean([wins(player, pubeval, rng) for _ in range(games)])


def learnt(seed, steps):
    settings = {"task.name": "pubeval:AgainstPubeval", "search.verdict_trials": 20, "search.steps": steps}
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        run = robotrl.train("backgammon", Path(folder) / "run", seed=seed, overrides=settings, report=False)
        seconds = time.process_time() - began
        rounds = [record for record in RunFolder(run.folder).records() if isinstance(record, Round)]
    rng = np.random.default_rng(seed)
    player = experiment("backgammon").policy.player(run.values, rng)
    return won(player, GAMES, rng), seconds, [(r.figures["games"], 100 * r.score) for r in rounds]


def reference(name):
    return won({"gnubg": gnubg, "heuristic": heuristic}[name], REFERENCE_GAMES, np.random.default_rng(1))


if __name__ == "__main__":
    steps = int(sys.argv[1]) if sys.argv[1:] else robotrl.check("backgammon")["config"]["search"]["steps"]
    rates, seconds, curves = zip(*spread(learnt, [(seed, steps) for seed in FIVE_SEEDS]), strict=True)
    names = {"heuristic": "The task's own opponent", "gnubg": "GNU Backgammon's network, with no search"}
    references = zip(names.values(), spread(reference, [(name,) for name in names]), strict=True)
    table(
        (f"After {steps:,} moves", "Median (each seed)"),
        [
            (f"Won against pubeval, % of {GAMES:,}", each(rates, 1)),
            ("Games of self-play", each([curve[-1][0] for curve in curves], 0)),
            ("CPU s for the whole run", each(seconds, 0)),
            *((f"{name}, % of {REFERENCE_GAMES:,}", f"{rate:.1f}") for name, rate in references),
        ],
    )
    games, shares = np.mean(curves, axis=0).T
    table(
        ("Games of self-play", *(f"{n:,.0f}" for n in games.round(-2))),
        [("Won, %", *shares.round().astype(int))],
    )
