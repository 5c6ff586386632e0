"""An imagination-augmented agent (Weber et al. 2017).

frame ─┬→ for each choice: model and rollout policy, `depth` times → encoder, backward → a code ─┬→ logits, value
       └→ the model-free path ──────────────────────────────────────────────────────────────────┘

The model is a 3×3 convolution and then 1×1 ones, written as one small network that each cell applies to the cells
around it. Another gives each cell's share of the reward. The arithmetic here serves for NumPy's networks and
JAX's alike; `xp` is the one library or the other.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from robotrl.episode import Proposal
from robotrl.errors import InputError
from robotrl.policies.base import Controllers
from robotrl.policies.neural.base import Actor, NetworkIO, NetworkOptions
from robotrl.policies.neural.network import Convolution, Floats, Hidden, Network
from robotrl.robot.command import Command
from robotrl.robot.observation import ObservationSpec
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import States
from robotrl.types import Array, Rng

Networks = Mapping[str, Callable[..., Any]]
_MOST_CELLS = 400
_ROLLOUT_HIDDEN, _REWARD_HIDDEN = 32, 16
_FRAME_GAIN, _REWARD_GAIN = 0.1, 2.0  # else the one reward is lost among a frame's many features
_STAYS = 4.0  # the log odds that a pixel stays as it is, before the model has a say


class ImaginationOptions(NetworkOptions):
    # These two are the model-free path.
    convolutions: Annotated[tuple[Convolution, ...], Field(max_length=20)] = (
        Convolution(filters=32, padding=1),
    )
    hidden: Annotated[Hidden, Field(min_length=1)] = (64,)
    model: Literal["learnt", "copy", "none"] = "learnt"
    model_hidden: Hidden = (32,)
    depth: Annotated[int, Field(ge=1, le=10)] = 3
    code: Annotated[int, Field(ge=1, le=256)] = 16


class Imagination(Actor):
    Options = ImaginationOptions
    commands = (Command.CHOICE,)

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        view = spec.view
        if not (view and (image := view.image)) or view.pixel_scale != 1 or image[0] * image[1] > _MOST_CELLS:
            raise InputError(
                f"this needs a task that shows planes of 0 and 1, of at most {_MOST_CELLS} cells",
                "policy.name",
            )
        self.image, self.pixels, self.choices = image, math.prod(image), len(spec.commands)
        rows, columns, planes = image
        padded = np.arange((rows + 2) * (columns + 2)).reshape(rows + 2, -1)
        self._around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).reshape(-1, 9)
        *hidden, seen = options.hidden
        code, imagines = options.code, options.model != "none"
        networks = {
            "policy": Network((seen + imagines * self.choices * code,), self.choices + 1),
            "model_free": Network(image, seen, tuple(hidden), options.convolutions, options.activation),
        }
        if imagines:
            networks["frame"] = Network((self.pixels,), code)
            networks["encoder"] = Network((2 * code + 1,), 2 * code)
            networks["preference"] = Network((code,), 1)
        if options.model == "learnt":
            networks["rollout"] = Network((self.pixels,), self.choices, (_ROLLOUT_HIDDEN,))
            networks["model"] = Network((9 * planes + self.choices,), planes, options.model_hidden)
            networks["reward"] = Network((2 * planes,), 1, (_REWARD_HIDDEN,))
        self.networks, self._view = networks, view
        super().__init__(spec, options)

    def io(self, params: Array) -> NetworkIO:
        return _Frames(self._view, self.choices, len(params))

    def bound(self, weights: Mapping[str, Any]) -> Networks:
        return {name: self.networks[name].bound(own) for name, own in weights.items()}

    def predicted(self, networks: Networks, frames: Any, choices: Any, xp: Any = np) -> Any:
        """The log odds of each pixel of the next frames. Frames are flat."""
        count, cells = len(frames), len(self._around)
        padded = xp.pad(frames.reshape(count, *self.image), ((0, 0), (1, 1), (1, 1), (0, 0)))
        around = padded.reshape(count, -1, self.image[2]).take(self._around, axis=1).reshape(count, cells, -1)
        chosen = xp.eye(self.choices, dtype=np.float32)[choices][:, None].repeat(cells, axis=1)
        changes = networks["model"](xp.concatenate([around, chosen], axis=2).reshape(count * cells, -1))
        return changes.reshape(count, -1) + _STAYS * (2 * frames - 1)

    def rewards(self, networks: Networks, frames: Any, reached: Any, xp: Any = np) -> Any:
        """A sum over the cells. Given both frames a reward is no longer a matter of chance, and is soon learnt."""
        cells = xp.concatenate([each.reshape(-1, self.image[2]) for each in (frames, reached)], axis=1)
        return networks["reward"](cells).reshape(len(frames), -1).sum(axis=1)

    def stepped(self, networks: Networks, frames: Floats, choices: np.ndarray) -> tuple[Floats, Floats]:
        """The chance of each pixel after these choices, and the rewards."""
        reached = chances(self.predicted(networks, frames, choices))
        return reached, self.rewards(networks, frames, reached)

    def imagined(self, networks: Networks, frames: Floats) -> Floats:
        """A row for each frame: itself, then for each depth and first choice the frame and the reward predicted."""
        frames = np.asarray(frames, np.float32)
        if self.options.model == "none":
            return frames
        ahead, parts = frames.repeat(self.choices, axis=0), [frames]
        choices, rewards = np.arange(len(ahead)) % self.choices, np.zeros(len(ahead), np.float32)
        for depth in range(self.options.depth):
            if self.options.model == "learnt":
                choices = networks["rollout"](ahead).argmax(axis=1) if depth else choices
                ahead, rewards = self.stepped(networks, ahead, choices)
            parts.append(np.column_stack([ahead, rewards]).reshape(len(frames), -1))
        return np.concatenate(parts, axis=1)

    def outputs(self, networks: Networks, imagined: Any, xp: Any = np) -> tuple[Any, Any]:
        """The choices' logits, and the values."""
        count, size, preferences = len(imagined), self.options.code, 0.0
        seen = xp.maximum(networks["model_free"](imagined[:, : self.pixels]), 0)
        if self.options.model != "none":
            steps = imagined[:, self.pixels :].reshape(-1, self.pixels + 1)
            steps = xp.concatenate(
                [_FRAME_GAIN * xp.maximum(networks["frame"](steps[:, :-1]), 0), _REWARD_GAIN * steps[:, -1:]],
                axis=1,
            )
            steps = steps.reshape(count, self.options.depth, self.choices, -1)
            codes = xp.zeros((count * self.choices, size), np.float32)
            for depth in reversed(range(self.options.depth)):
                # A recurrent unit with one gate.
                gates = networks["encoder"](
                    xp.concatenate([codes, steps[:, depth].reshape(len(codes), -1)], 1)
                )
                codes = codes + chances(gates[:, :size], xp) * (xp.tanh(gates[:, size:]) - codes)
            seen = xp.concatenate([seen, codes.reshape(count, -1)], axis=1)
            # What a code says for its own choice is the same for every choice, and so is learnt once.
            preferences = networks["preference"](codes).reshape(count, -1)
        outputs = networks["policy"](seen)
        return outputs[:, :-1] + preferences, outputs[:, -1]

    def controllers(self, proposals: Sequence[Proposal], rngs: Sequence[Rng]) -> Controllers:
        """Each choice is drawn by its chance, as in training. So an untrained agent plays at random."""
        io, each = (
            self.io(np.zeros((len(proposals), 0))),
            [self.bound(self.weights(p.params)) for p in proposals],
        )

        def act(step: int, states: States, rows: list[int]) -> Array:
            frames, choices = io.observe(states), np.zeros(len(each), int)
            for row in rows:
                logits, _ = self.outputs(each[row], self.imagined(each[row], frames[row : row + 1]))
                choices[row] = (logits + rngs[row].gumbel(size=self.choices)).argmax()
            return io.commands(states, choices)

        return Controllers(io.starts, act)


class _Frames(NetworkIO):
    def __init__(self, view: ObservationSpec, choices: int, rows: int) -> None:
        self.starts, self._view, self._commands = np.zeros((rows, 0)), view, np.eye(choices)

    def observe(self, states: States) -> Array:
        return self._view.read(states.values, states.values)

    def commands(self, states: States, actions: np.ndarray) -> Array:
        return np.asarray(self._commands[actions])


def chances(log_odds: Any, xp: Any = np) -> Any:
    return 0.5 + 0.5 * xp.tanh(0.5 * log_odds)
