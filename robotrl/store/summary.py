"""What a journal comes to, whether or not the run has finished."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from robotrl.episode import Ending
from robotrl.safety.heat import endurance_s
from robotrl.safety.limits import LimitsSection
from robotrl.store.folder import RunFolder
from robotrl.store.records import (
    Asked,
    Checkpoint,
    Driving,
    Estimate,
    Evaluation,
    Header,
    Measurement,
    Round,
    Tried,
    Verdict,
)
from robotrl.types import Array, Json


def describe_files(read: Json) -> str:
    config = f"the config {read['config']}" if read["config"] else "the config stored in the run"
    calibration = f"the calibration {read['calibration']}" if read["calibration"] else "no calibration"
    return f"Read {config} and {calibration}"


@dataclass
class Summary:
    folder: Path
    header: Header
    values: Array  # what the verdict recommends; before that the newest estimate, or the start
    rounds: int = 0
    trials: int = 0
    steps: int = 0  # of an online learner
    safety_stops: int = 0
    experience_s: float = 0.0  # the time that the search's trials ran for
    searched: bool = False
    staged: bool = False  # whether the search chose its trials' conditions
    auditioned: bool = False
    verdict: Verdict | None = None
    evaluation_rounds: int = 0
    evaluations: list[Evaluation] = field(default_factory=list)  # of the policy in `values`
    outdated: list[tuple[int, Evaluation]] = field(default_factory=list)  # of the policy after so many trials
    read: Json | None = None  # the config and the calibration, from a command that moved a real robot

    @property
    def params(self) -> dict[str, float]:
        return dict(
            zip((item.name for item in self.header.parameters), self.header.named(self.values), strict=True)
        )

    @property
    def unit(self) -> str:
        return self.header.unit

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def where(self) -> str:
        """Where the search's trials ran, and the verdict's if that is elsewhere."""
        if self.staged and not self.header.on_port and self.header.config["simulation"]["engine"] != "mujoco":
            return "simulation (the search in MuJoCo; the verdict in PyBullet, which the search never saw)"
        return self.header.ran_on

    def sides(self) -> list[tuple[str, Measurement]]:
        """What was measured, with its label."""
        origin, verdict = self.header.origin, self.verdict
        if verdict and verdict.outcome == "measured":
            return [("Result", verdict.result)]
        labels = ("Zero-shot", "Adapted") if origin else ("Start", "Result")
        labels = (f"{labels[0]}, made gentler", labels[1]) if verdict and verdict.start else labels
        labels = (labels[0], "Rejected") if verdict and verdict.rejected else labels
        measured = list(zip(labels, (verdict.baseline, verdict.result), strict=True)) if verdict else []
        return [("Simulated", origin.simulated), *measured] if origin else measured

    def as_json(self) -> Json:
        verdict, origin = self.verdict, self.header.origin
        return {
            "folder": str(self.folder),
            "report": str(self.report),
            "ran_on": self.header.ran_on,
            "trials": self.trials,
            **({"steps": self.steps} if self.steps else {}),
            "safety_stops": self.safety_stops,
            "experience_s": round(self.experience_s, 3),
            "params": self.params,
            "unit": self.unit,
            "verdict": verdict and verdict.outcome,
            "baseline": verdict and verdict.baseline.model_dump(exclude_none=True),
            "result": verdict and verdict.recommended.model_dump(exclude_none=True) | self._lasting(verdict),
            **({"rejected": self._rejected(verdict)} if verdict and verdict.rejected else {}),
            "gain": verdict and {"mean": verdict.gain, "low": verdict.gain_low, "high": verdict.gain_high},
            **(self._driving(verdict.driving) if verdict and verdict.driving else {}),
            **({"simulated": origin.simulated.model_dump(exclude_none=True)} if origin else {}),
            **({"read": self.read} if self.read else {}),
            "warnings": self.warnings(),
        }

    def headline(self) -> str:
        if not (verdict := self.verdict):
            return f"Unfinished after {self.trials} trials: no verdict yet"
        if verdict.outcome == "measured":
            return "Measured as it is: this policy was trained elsewhere"
        words = {"gain": "Clear gain", "no clear gain": "No clear gain", "loss": "Worse than the start"}
        interval = f"95 % interval {verdict.gain_low:+.3g} to {verdict.gain_high:+.3g}"
        kept = f". The run keeps its start, since the search's policy {verdict.rejected}" * bool(
            verdict.rejected
        )
        return f"{words[verdict.outcome]}: {verdict.gain:+.3g} {self.unit} ({interval}){kept}"

    def lasting(self) -> list[str]:
        """How long the result can go on, and on what supply."""
        known, lines = self._lasting(self.verdict) if self.verdict else {}, []
        if driving := self.verdict and self.verdict.driving:
            forward, backward, sideways, turn = driving.envelope
            claim = "It can be driven at" if self.header.searched else "It is asked for up to"
            lines.append(
                f"{claim} {forward:.2f} m/s forward, {backward:.2f} back, "
                f"{sideways:.2f} sideways and {turn:.2f} rad/s."
            )
        if "current_ratio" in known:
            seconds = known["endurance_s"]
            span = (
                "without end"
                if seconds is None
                else f"for {seconds / 60:.0f} min"
                if seconds > 150
                else f"for {seconds:.0f} s"
            )
            peak_a = self.verdict and self.verdict.recommended.peak_supply_a
            guessed = self.header.on_port and any(joint.servo.hobby for joint in self.header.model.joints)
            lines.append(
                f"Its busiest servo draws {'an estimated ' * guessed}{known['current_ratio']:.2f} of its "
                "continuous current, so from "
                f"cold it can go on {span}." + (f" The supply peaks at {peak_a:.1f} A." if peak_a else "")
            )
        if (run := known.get("long_run")) and not run["detail"]:
            share = "" if run["kept"] is None else f", {run['kept']:.0%} of its score"
            lines.append(
                f"On a simulated run of {run['seconds']:g} s it made {run['rate']:.3g} {self.unit}{share}."
            )
        return lines

    def warnings(self) -> list[str]:
        """What a user should know before running the result."""
        if not self.verdict:
            return [f"The run is unfinished: this is its policy after {self.trials} trials."]
        result, run, found = self.verdict.recommended, self.verdict.long_run, []
        if result.safety_stops:
            found.append(
                f"The result reached a safety limit in {result.safety_stops} of {result.trials} trials."
            )
        if self.verdict.start:
            found.append(
                "The simulated policy is too much for this robot, so the start here is a gentler form of it."
            )
        if run and run.detail:
            found.append(f"It did not finish a simulated run of {run.seconds:g} s: {run.detail}.")
        if len(self.header.engines) == 1 and (self.staged or self.auditioned) and not self.header.on_port:
            found.append(
                "The verdict had no second engine, since PyBullet was not installed: "
                "a gait that exploits MuJoCo would have passed."
            )
        return found

    def _lasting(self, verdict: Verdict) -> Json:
        model, measured, known = self.header.model, verdict.recommended, dict[str, Any]()
        ratio = measured.current_ratio
        if ratio is None and measured.rms_current_a is not None:  # as format 1 has it
            ratio = measured.rms_current_a / float(model.figure("continuous_current_a").min())
        if ratio is not None:
            stop_c = LimitsSection.model_validate(self.header.config["limits"]).stop_c(model)
            seconds = endurance_s(model, stop_c, ratio)
            known = {"current_ratio": ratio, "endurance_s": round(seconds) if seconds < math.inf else None}
        return known | ({"long_run": verdict.long_run.model_dump()} if verdict.long_run else {})

    def _driving(self, driving: Driving) -> Json:
        return {
            "envelope": driving.envelope.as_json(),
            "corners": [each.model_dump() for each in driving.corners],
        }

    def _rejected(self, verdict: Verdict) -> Json:
        params = dict(zip(self.params, verdict.params or (), strict=True))
        return verdict.result.model_dump(exclude_none=True) | {"reason": verdict.rejected, "params": params}


def summarise(run: RunFolder) -> Summary:
    start = run.header.space.start
    summary = Summary(run.path, run.header, start)
    evaluated: list[tuple[Array, int, Evaluation]] = []

    def supersede() -> None:
        summary.outdated += [(trials, evaluation) for _, trials, evaluation in evaluated]
        evaluated.clear()

    for record in run.records():
        if isinstance(record, Tried) and record.phase == "search":
            summary.trials += 1
            summary.experience_s += record.seconds
            summary.safety_stops += record.ending is Ending.STOPPED
        elif isinstance(record, Estimate):
            summary.values, summary.rounds = np.array(record.params), record.round + 1
            summary.searched = record.trials >= run.header.config["search"]["trials"]
            if run.header.weights:
                supersede()
        elif isinstance(record, Round):
            summary.rounds, summary.steps = record.round + 1, record.steps
            summary.trials += record.trials
            summary.experience_s += record.seconds
            summary.safety_stops += record.safety_stops
            summary.searched = record.steps >= run.header.config["search"].get("steps", 0)
            summary.staged = bool(run.header.model.joints)
            if record.kept:
                supersede()
        elif isinstance(record, Verdict):
            summary.verdict = record
            if record.rejected:  # what was measured on the way is not the result measured again
                supersede()
            if record.params is not None:
                summary.values = np.array((record.start or start) if record.rejected else record.params)
        elif isinstance(record, Asked) and record.phase == "search":
            summary.staged |= any(proposed.scenario for proposed in record.proposals)
        elif isinstance(record, Asked) and record.phase == "eval":
            summary.evaluation_rounds = record.round + 1
        elif isinstance(record, Checkpoint):
            summary.auditioned |= record.name == "audition"
        elif isinstance(record, Evaluation):
            evaluated.append((summary.values, summary.trials, _with_unit(record, run.header)))
    for values, trials, evaluation in evaluated:
        if run.header.named(values) == run.header.named(summary.values):
            summary.evaluations.append(evaluation)
        else:
            summary.outdated.append((trials, evaluation))
    if summary.rounds and not (summary.verdict and summary.verdict.rejected):
        summary.values = run.with_weights(summary.values)
    return summary


def _with_unit(evaluation: Evaluation, header: Header) -> Evaluation:
    """Where another task's unit was not stored, none is shown."""
    if evaluation.unit is not None:
        return evaluation
    other = any(key in ("task", "task.name") or key.startswith("task.reward") for key in evaluation.changes)
    return evaluation.model_copy(update={"unit": "" if other else header.unit})
