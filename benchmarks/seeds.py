"""What the benchmarks share that ask whether a learner succeeds on every seed."""

import itertools
import sys

import numpy as np

import robotrl

TWENTY_SEEDS = range(41, 61)  # lower seeds, and those from 100 up, have shaped the defaults


def chosen_parts(usual):
    """Those named on the command line, each with its seeds: `PART:N` takes the first N."""
    for word in sys.argv[1:] or usual:
        part, _, count = word.partition(":")
        yield part, TWENTY_SEEDS[: int(count or len(TWENTY_SEEDS))]


def succeeds(rollout, params, key):
    """In nine of ten fresh starts, which follow from the numbers in the key."""
    failures = (
        not rollout.run(robotrl.Proposal(params), np.random.default_rng([7, start, *key])).success
        for start in range(10)
    )
    return len(list(itertools.islice(filter(None, failures), 2))) < 2
