"""Planning time in Taxi: the hierarchy, beside the base model with and without its options."""

import statistics
import sys
import time
from itertools import permutations, product
from pathlib import Path

import networkx

from common import table
from robotrl.learn.hierarchy.levels import Answer, bits

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from taxi_hierarchy import ABOARD, TAXI, carry_out, hierarchy, where


def queries():
    """Each kind's starts, goals, and a destination that does not end the episode too soon."""
    fares = [(where(TAXI.locs, a), b) for a, b in permutations(range(4), 2)]
    cells = [cell for cell in product(range(5), repeat=2) if cell not in TAXI.locs]
    return {
        "passenger from depot to depot": [(start, where(passenger=b), b) for start, b in fares],
        "the same, with the taxi to end at another depot": [
            (start, where([TAXI.locs[c]], b), c) for start, b in fares for c in range(4) if c != b
        ],
        "passenger aboard, away from any depot": [
            (where(TAXI.locs, a), where([cell], ABOARD), 0) for a in range(4) for cell in cells
        ],
    }


def microseconds(work, repeats):
    def once():
        began = time.process_time()
        for _ in range(repeats):
            work()
        return 1e6 * (time.process_time() - began) / repeats

    return min(once() for _ in range(5))


def main():
    began = time.process_time()
    levels = hierarchy()
    print(
        f"Built in {1e3 * (time.process_time() - began):.0f} ms:", [len(e.groundings) for e in levels.levels]
    )
    base, flat, rows = levels.levels[0], levels.flattened(), []
    backward = networkx.DiGraph(
        [(step.then, state) for state, steps in enumerate(base.steps) for step in steps]
    )
    planners = {
        "hierarchy": levels.plan,
        "options": lambda _, goal: Answer(0, flat, flat.solve(goal)),
        "base": lambda _, goal: Answer(0, base, base.solve(goal)),
    }
    for kind, cases in queries().items():
        times, steps, answered = (
            {name: [] for name in [*planners, "search"]},
            dict.fromkeys(planners, 0),
            set(),
        )
        for starts, goals, destination in cases:
            start, goal = bits(starts), bits(goals)
            answered.add(number := levels.plan(start, goal).number)
            for name, plan in planners.items():
                repeats = 100 if name == "hierarchy" and number else 3
                times[name].append(microseconds(lambda: plan(start, goal), repeats))  # noqa: B023
                for first in starts:
                    end, rewards = carry_out(plan(start, goal), first, destination)
                    assert end in goals and min(rewards) >= -1
                    steps[name] += len(rewards)
            times["search"].append(microseconds(lambda: list(networkx.bfs_layers(backward, goals)), 3))  # noqa: B023
        us = {name: statistics.median(each) for name, each in times.items()}
        figures = *(f"{each:.1f}" for each in us.values()), f"{us['base'] / us['hierarchy']:.1f}"
        rows.append((kind, len(cases), *answered, *figures, f"{steps['hierarchy'] / steps['base']:.2f}"))
    header = "Hierarchy, µs", "Base with options, µs", "Base, µs", "Base by breadth-first search, µs"
    table(("Query", "Queries", "Level", *header, "Base ÷ hierarchy", "Steps ÷ fewest"), rows)


if __name__ == "__main__":
    main()
