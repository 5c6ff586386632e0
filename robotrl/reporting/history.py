"""What a report shows of a run, gathered in one pass over its journal and in bounded memory."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from robotrl.episode import Ending, Trace
from robotrl.errors import InputError
from robotrl.learn.verdict import is_result
from robotrl.robot.terrain import Terrain
from robotrl.store.folder import RunFolder
from robotrl.store.records import Checkpoint, Round, Tried
from robotrl.store.summary import Summary, summarise
from robotrl.types import Json

MAX_POINTS = 2000
MAX_EVENTS = 50
_MOST_LOOKED_AT = 20
# A user's own searcher or policy may keep anything, under any name.
_PICTURE = {"axes", "choices", "greedy", "values"}
_PLAN = {"cost", "forecast", "noisy", "step_s"}


@dataclass
class History:
    summary: Summary
    stride: int  # the plots show one search trial in so many
    scores: list[tuple[int, float]] = field(default_factory=list)
    successes: list[tuple[int, bool]] = field(default_factory=list)
    stops: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    events: list[tuple[str, str, str]] = field(default_factory=list)  # when, what and why
    traces: dict[str, Trace] = field(default_factory=dict)  # a typical verdict trial of "Start" and "Result"
    seconds: list[float] = field(default_factory=list)  # of each search trial
    # Each with the number and the trace of the trial that it was for.
    plans: list[tuple[int, Json, Trace | None]] = field(default_factory=list)
    picture: Json | None = None
    rounds: list[Round] = field(default_factory=list)  # of an online learner
    roughest: Trace | None = None  # of a drivable gait's verdict trials


def gather(run: RunFolder) -> History:
    summary = summarise(run)
    history = History(summary, max(1, math.ceil(summary.trials / MAX_POINTS) * (not summary.steps)))
    numbers, planned = Counter[str](), dict[int, Tried]()
    verdict: dict[str, list[Tried]] = {"Start": [], "Result": []}
    for record in run.records():
        if isinstance(record, Checkpoint) and record.name == "picture" and record.data.keys() >= _PICTURE:
            history.picture = record.data
        elif isinstance(record, Checkpoint) and record.data.keys() >= _PLAN:
            # Only the first plan and the last two are drawn in full.
            for _, plan, _ in history.plans[1:-1][-1:]:
                del plan["forecast"]
            history.plans.append(
                (numbers["search"] + 1, {k: v for k, v in record.data.items() if k != "params"}, None)
            )
        elif isinstance(record, Round):
            history.rounds.append(record)
            history.counts += Counter({"stops while learning": record.safety_stops})
        if not isinstance(record, Tried):
            continue
        numbers[record.phase] += 1
        number = numbers[record.phase]
        if record.phase == "search":
            history.seconds.append(record.seconds)
            if history.plans and history.plans[-1][0] == number and record.traced:
                planned[len(history.plans) - 1] = record
        if record.ending is not Ending.FINISHED:
            kind = record.limit or record.ending.value
            history.counts[kind] += 1
            if len(history.events) < MAX_EVENTS:
                history.events.append((f"{record.phase} {number}", kind, record.detail))
        if record.score is None:
            continue
        if record.phase == "search" and number % history.stride == 0:
            if record.success is not None:
                history.successes.append((number, record.success))
            if record.ending is Ending.FINISHED:
                history.scores.append((number, record.score))
            else:
                history.stops.append(number)
        elif record.phase == "verdict" and record.traced:
            verdict["Result" if is_result(record.slot) or not run.header.searched else "Start"].append(record)
    if summary.verdict and summary.verdict.driving:
        # Only the gait that will be driven is shown.
        verdict = {"Result": verdict["Start" if summary.verdict.rejected else "Result"]}
        history.roughest = _roughest(run, verdict["Result"][:_MOST_LOOKED_AT])
    for label, trials in verdict.items():
        # The median trial, so that the pictures flatter no more than the numbers do.
        for median in sorted(trials, key=lambda trial: trial.score or 0.0)[(len(trials) - 1) // 2 :][:1]:
            with suppress(InputError):  # trajectories may be deleted to save space; the page says so
                history.traces[label] = run.trace(median)
    for index, record in planned.items():
        number, plan, _ = history.plans[index]
        with suppress(InputError):
            history.plans[index] = number, plan, run.trace(record) if "forecast" in plan else None
    return history


def _roughest(run: RunFolder, trials: list[Tried]) -> Trace | None:
    def roughness(trace: Trace) -> tuple[float, float]:
        terrain = trace.ground.terrain if trace.ground else Terrain()
        return terrain.roughness_m + terrain.sills_m + terrain.steps_m, abs(terrain.slope_deg)

    with suppress(InputError):
        return max(map(run.trace, trials), key=roughness, default=None)
    return None
