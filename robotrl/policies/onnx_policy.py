"""A network that was trained elsewhere, on this robot's Gymnasium environment."""

import base64
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robotrl.errors import InputError
from robotrl.files import read_limited
from robotrl.policies.base import PolicyOptions
from robotrl.policies.network_io import CHEAP_CHANNELS, ActionScale, DriveObservation
from robotrl.policies.onnx_network import MAX_BYTES, Network
from robotrl.policies.parameters import Parameter
from robotrl.policies.steerable import Driver, Steerable
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import States
from robotrl.robot.steering import CommandEnvelope
from robotrl.types import Array, Json

_HALT_S = 0.5  # at a command of zero, the network has so long to stop, and then so long a blend to standing


class OnnxOptions(PolicyOptions):
    file: str


def stored_network(
    options: OnnxOptions,
    sensed: Collection[str],
    clock_hz: float,
    envelope: CommandEnvelope,
    ranges: Mapping[str, tuple[float, float]],
) -> Json:
    """All that a run keeps, so that the network always sees and means what it did in training."""
    try:
        data = read_limited(Path(options.file), MAX_BYTES)
    except InputError as error:
        raise InputError(error.message, "policy.file") from None
    return {
        "channels": [channel for channel in CHEAP_CHANNELS if channel in sensed],
        "clock_hz": clock_hz,
        "envelope": list(envelope),
        "ranges_rad": dict(ranges),
        "network": base64.b64encode(data).decode(),
    }


class Onnx(Steerable):
    Options = OnnxOptions
    searched = False

    def __init__(self, spec: RobotSpec, options: Any, stored: Json) -> None:
        super().__init__(spec, options)
        self.needs, self._envelope = frozenset(stored["channels"]), CommandEnvelope(*stored["envelope"])
        if missing := sorted(self.needs - spec.layout.sizes.keys()):
            raise InputError(
                f"the network reads {', '.join(missing)}: add a sensor under hardware.sensors", "policy.name"
            )
        # Narrower limits, or a calibration, must clip its actions and not rescale them.
        self._trained = replace(spec, commands={name: stored["ranges_rad"][name] for name in spec.commands})
        self._seen = seen = DriveObservation(self._trained, stored["channels"], stored["clock_hz"])
        self._network = Network(base64.b64decode(stored["network"]), len(seen.names), len(seen.standing))
        commands = np.vstack([np.zeros(3), self._envelope.corners()])
        count = len(commands)
        standing = States(np.zeros(count), np.zeros((count, spec.layout.size)), spec.layout)
        for channel, value in (("position", spec.model.home), ("gravity", (0, 0, -1)), ("command", commands)):
            if channel in self.needs:
                standing[channel][:] = value
        steps = np.arange(count, dtype=np.float64)
        self._network.try_on(seen.read(standing, np.tile(seen.standing, (count, 1)), steps), spec.period_s)

    def declare(self) -> Iterable[Parameter]:
        return ()

    def envelope(self, params: Array) -> CommandEnvelope:
        return self._envelope

    def driver(self, params: Array) -> Driver:
        return _NetworkDriver(self._trained, self._seen, self._network, len(params))


class _NetworkDriver(Driver):
    """A network may step on the spot for ever, so it is not left to decide whether the robot stands."""

    def __init__(self, spec: RobotSpec, seen: DriveObservation, network: Network, rows: int) -> None:
        super().__init__(np.tile(spec.model.home, (rows, 1)))
        self._seen, self._network, self._scale = seen, network, ActionScale(spec)
        self._actions, self._steps = np.tile(seen.standing, (rows, 1)), np.zeros(rows)
        self._halt_steps = max(round(_HALT_S / spec.period_s), 1)
        self._left = np.zeros(rows)  # steps until it stands

    def act(self, states: States) -> Array:
        observations = self._seen.read(states, self._actions, self._steps)
        self._steps += 1
        left = np.where(states["command"].any(axis=1), 2 * self._halt_steps, self._left - 1)
        self._left, self.standing = np.maximum(left, 0), left <= 0
        for row, steps in enumerate(self._left.tolist()):
            # One at a time, so that a trial's result does not depend on its batch.
            if steps > self._halt_steps:
                self._actions[row] = self._network(observations[row])
            else:
                away = np.clip(self._actions[row], -1.0, 1.0) - self._seen.standing
                self._actions[row] = self._seen.standing + away * steps / (steps + 1)
        return self._scale.commands(self._actions)
