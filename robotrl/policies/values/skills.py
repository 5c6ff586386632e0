"""Learnt policies as choices. Each runs for a fixed time, and fades in from the one before."""

from collections.abc import Mapping

from robotrl.policies.base import Policy
from robotrl.policies.values.choices import Choices
from robotrl.robot.observation import ObservationSpec
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array

_FADE_S = 0.25


class Skills(Choices):
    def __init__(
        self, spec: RobotSpec, view: ObservationSpec, skills: Mapping[str, tuple[Policy, Array]], tick: int
    ) -> None:
        needs = view.needs.union(*(policy.needs for policy, _ in skills.values()))
        super().__init__(spec, ObservationSpec(view.signals, view.read, needs), list(skills), tick)
        self._policies = list(skills.values())
        self.start = (
            sum(policy.controller(params).start for policy, params in self._policies) / len(skills)
            + 0 * self.start
        )

    def rewind(self) -> None:
        super().rewind()
        self._controllers = [policy.controller(params) for policy, params in self._policies]
        self._before = 0

    def begin(self, choice: int, step: int) -> None:
        self._before = self.choice if step else choice
        super().begin(choice, step)

    def command(self, step: int, now: State) -> Array:
        # All run on the trial's clock, so that a gait keeps its stride, and a feedback policy its memory.
        period_s = self.spec.period_s
        commands = [controller.act(step * period_s, now) for controller in self._controllers]
        share = min((step - self.began + 1) * period_s / _FADE_S, 1.0)
        return commands[self._before] + share * (commands[self.choice] - commands[self._before])
