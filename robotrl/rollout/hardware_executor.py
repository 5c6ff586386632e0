"""Trials on a real robot. Its first motion needs the operator's consent, and is a small one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import InputError, MeasurementFailed, RobotFault, SafetyStop
from robotrl.operator import NobodyThere, Operator
from robotrl.policies.base import Controller
from robotrl.policies.excitation import Excitation
from robotrl.robot.state import State
from robotrl.rollout.executors import Job, LocalExecutor
from robotrl.rollout.loop import RobotRollout, Rollout, move
from robotrl.safety.robot import SafeRobot
from robotrl.types import Array

FIRST_SHARE = 0.3
_FIRST_S = 2.0
_GENTLER_TRIES = 2  # beyond these, it is a jam
_SWAY = 0.7  # of the motion that `identify` makes
_SUPPLY_TOLERANCE = 0.1


@dataclass(frozen=True)
class Consent:
    """Who agrees to motion: the operator when asked, or the caller in advance."""

    operator: Operator
    given: bool

    def agrees(self, question: str) -> bool:
        try:
            return self.given or self.operator.ask(f"{question} [y/N]").lower() in ("y", "yes")
        except NobodyThere:
            raise InputError("motion needs a confirmation: run this in a terminal, or give --yes") from None

    def require(self, question: str) -> None:
        if not self.agrees(question):
            raise InputError("not confirmed, so the robot stays released. Answer y, or give --yes")


def refuse_self_contact(screen: Rollout, params: Array) -> None:
    if (simulated := screen.run(Proposal(params), np.random.default_rng(0))).limit:
        raise InputError(
            f"this policy would make the robot hit itself: in simulation {simulated.detail}. Choose another, or "
            "raise this if the model's shapes are larger than the robot's",
            "limits.max_overlap_m",
        )


def inspected_supply_v(robot: SafeRobot, learnt_at_v: float | None, operator: Operator) -> float | None:
    """Check the released robot, and warn of a supply unlike the one that its policy was learnt on."""
    if "voltage" not in (state := robot.inspect()).layout:
        return None
    volts = round(float(np.median(state["voltage"])), 2)
    if learnt_at_v and abs(volts / learnt_at_v - 1) > _SUPPLY_TOLERANCE:
        operator.say(
            f"Warning: this policy was learnt at a voltage of {learnt_at_v:.1f} V, and the supply gives "
            f"{volts:.1f} V. The servos will be {'faster' if volts > learnt_at_v else 'slower'}."
        )
    return volts


class HardwareExecutor(LocalExecutor):
    on_robot = True

    def __init__(
        self,
        rollout: RobotRollout,
        consent: Consent,
        first: Array,
        learnt_at_v: float | None,
        screen: Rollout | None = None,
        adapts: bool = False,
    ) -> None:
        """`first` are the parameters that it starts from. `learnt_at_v` is the supply that they come from.

        Each trial is first run in the `screen`, and reaches the robot only if that does not stop it. If the run
        `adapts` to a robot that may be unlike its model, a limit in the first motion stops that trial, and the
        searcher proposes a gentler one.
        """
        super().__init__(rollout)
        self._screen, self._tries, self._stopped = screen, _GENTLER_TRIES * adapts, False
        if screen:
            refuse_self_contact(screen, first)
        self._robot = rollout.robot
        self._consent, self._confirmed = consent, False
        self._first: Array | None = first
        self.supply_v = inspected_supply_v(rollout.robot, learnt_at_v, consent.operator)

    def confirm(self) -> None:
        self._consent.require(
            f"The robot will move, first at {FIRST_SHARE:.0%} of its motion. Is it clear, and its power switch at hand?"
        )
        self._confirmed = True

    def run(self, jobs: Sequence[Job]) -> Iterator[Episode]:
        if not self._confirmed:
            self.confirm()
        for job in jobs:
            simulated = self._screen and self._screen.run(job.proposal, np.random.default_rng(job.seed))
            if simulated and simulated.limit:
                score, detail = (
                    self._rollout.task.stopped_score(0),
                    f"in simulation {simulated.detail}; the robot did not move",
                )
                yield replace(simulated, score=score, detail=detail, measures={}, trace=None)
                continue
            if stop := self.prepare(job.proposal.params):
                score, detail = (
                    self._rollout.task.stopped_score(0),
                    f"in the first, small motion {stop.detail}",
                )
                yield Episode(job.proposal, Ending.STOPPED, score, limit=stop.limit, detail=detail)
                continue
            for episode in super().run([job]):
                # Servos that report no current are taken to draw what the simulated ones do.
                drawn = {k: v for k, v in simulated.measures.items() if k != "strain"} if simulated else {}
                yield replace(episode, measures=drawn | episode.measures)
            # The trial is saved by now. If it was the last, nothing else would tell of a fault in its parking.
            self._robot.raise_if_faulted()

    def prepare(self, params: Array | None = None) -> SafetyStop | None:
        """Make the first motion, unless that is done: a small form of what is about to run."""
        if not self._confirmed:
            self.confirm()
        if self._first is None:
            return None
        if self._stopped:
            self._robot.reset(np.random.default_rng(0))
        try:
            self._move_a_little(self._first if params is None else params)
        except MeasurementFailed as failure:
            raise RobotFault(str(failure)) from None
        except SafetyStop as stop:
            if not self._tries:
                raise RobotFault(
                    f"the first, small motion reached a limit ({stop}). Look for a jam, and check the calibration"
                ) from None
            self._tries, self._stopped = self._tries - 1, True
            return stop
        self._consent.require("Did each joint move as it should, so that the trials may begin?")
        self._first = None
        return None

    def _move_a_little(self, params: Array) -> None:
        robot, controller = self._robot, self._rollout.policy.controller(params)
        period_s = robot.spec.period_s
        still = robot.spec.model.command.neutral(controller.start)
        # A feedback policy may begin by doing nothing, which would show the operator nothing.
        size = _SWAY * bool(self._rollout.policy.needs)
        sway = Excitation(robot.spec, Excitation.Options()).controller(np.array([0.0, size]))
        centre = robot.spec.model.command.neutral(sway.start)
        layout = self._rollout.policy.spec.layout

        def act(time_s: float, state: State) -> Array:
            # A policy that is steered also reads a command, which here is to stand.
            told = replace(
                state, values=np.pad(state.values, (0, layout.size - state.layout.size)), layout=layout
            )
            own, swayed = controller.act(time_s, told), sway.act(time_s, state)
            return np.asarray(still + FIRST_SHARE * (own - still) + swayed - centre)

        move(
            robot,
            Controller(controller.start, act),
            min(round(_FIRST_S / period_s), self._rollout.task.steps),
        )
