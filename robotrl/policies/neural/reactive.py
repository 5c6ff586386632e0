"""A network from what the task shows to each command."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotrl.errors import InputError
from robotrl.policies.network_io import ActionScale
from robotrl.policies.neural.base import Actor, NetworkIO
from robotrl.policies.neural.network import Network
from robotrl.robot.command import Command
from robotrl.robot.joint_signals import joint_signals
from robotrl.robot.observation import Features, ObservationSpec, Signal
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import States
from robotrl.types import Array, Json, clip

_MOST_ONE_HOT = 1000


class Inputs:
    """Signals as a network's inputs: an angle as its sine and cosine, and, if asked, levels one-hot."""

    def __init__(self, signals: tuple[Signal, ...], one_hot: bool, scaled: bool) -> None:
        self._levels = {
            n: s.levels for n, s in enumerate(signals) if one_hot and 0 < s.levels <= _MOST_ONE_HOT
        }
        self._others = [n for n in range(len(signals)) if n not in self._levels]
        self._features = features = Features([signals[n] for n in self._others])
        self.names = features.names + [
            f"{signals[n].name}_is_{level}" for n, count in self._levels.items() for level in range(count)
        ]
        self._plain = not (self._levels or len(features.angles))
        rest = len(self.names) - len(features.plain)
        self.centre = (*features.centre[features.plain].tolist(), *[0.0] * rest) if scaled else ()
        self.scale = (*features.scale[features.plain].tolist(), *[1.0] * rest) if scaled else ()

    def of(self, values: Array) -> Array:
        if self._plain:
            return values
        hot = [values[:, n, None] == np.arange(count) for n, count in self._levels.items()]
        return np.concatenate([self._features.of(values[:, self._others]), *hot], axis=1)


class Reactive(Actor):
    """A robot's signals are brought to their typical sizes. An external environment's enter as they are."""

    commands = tuple(Command)

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        if "command" in spec.layout:
            raise InputError("this policy follows no command; use `corrected`", "policy.name")
        self.view = view = spec.view or joint_signals(spec, ("position", "velocity"))
        self.needs = view.needs
        self.inputs = inputs = Inputs(() if view.image else view.signals, True, bool(spec.model.joints))
        network = Network(
            view.image or (len(inputs.names),),
            len(spec.commands),
            options.hidden,
            options.convolutions,
            options.activation,
            pixel_scale=view.pixel_scale,
            centre=inputs.centre,
            scale=inputs.scale,
        )
        self.networks = {"policy": network}
        super().__init__(spec, options)

    def io(self, params: Array) -> NetworkIO:
        return _ReactiveIO(self.spec, self.view, self.inputs, len(params))

    def about(self) -> Json:
        outputs = "choices" if self.discrete else "ranges"
        return {
            "inputs": self.inputs.names,
            outputs: list(self.spec.commands) if self.discrete else dict(self.spec.commands),
        }


class _ReactiveIO(NetworkIO):
    def __init__(self, spec: RobotSpec, view: ObservationSpec, inputs: Inputs, rows: int) -> None:
        self.starts = np.tile(spec.model.home, (rows, 1))
        self._view, self._inputs, self._scale = view, inputs, ActionScale(spec)
        self._choices = np.eye(len(spec.commands)) if spec.model.command.discrete else None
        self._first = np.zeros((rows, spec.layout.size)) if spec.model.joints else None
        self._fresh: list[int] = []

    def restart(self, rows: list[int]) -> None:
        self._fresh = rows

    def observe(self, states: States) -> NDArray[Any]:
        values = states.values
        if self._first is not None:
            self._first[self._fresh], self._fresh = values[self._fresh], []
            values = np.nan_to_num(np.array(list(map(self._view.read, self._first, values))))
        else:
            values = self._view.read(values, values)
        return self._inputs.of(values)

    def commands(self, states: States, actions: NDArray[Any]) -> Array:
        if self._choices is not None:
            return np.asarray(self._choices[actions])
        return self._scale.commands(clip(actions, -1.0, 1.0))
