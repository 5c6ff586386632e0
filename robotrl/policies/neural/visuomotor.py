"""A convolutional network from the camera's image and the joints to the speeds of the servos' goals."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.errors import InputError, RobotFault
from robotrl.policies.base import Controller
from robotrl.policies.neural.base import NetworkOptions, NetworkPolicy
from robotrl.policies.neural.network import Convolution, Floats, Network
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array, Json, Rng, clip

_ANGLE_RAD, _LEAD_RAD = 0.5, 0.2  # typical: a joint's distance from home, and its goal's from the joint
_LEAST_CONTRAST = 2.0  # of 255, so that the noise of a blank image is not blown up


class VisuomotorOptions(NetworkOptions):
    convolutions: Annotated[tuple[Convolution, ...], Field(min_length=1, max_length=20)] = (
        Convolution(filters=8, size=5, stride=2),
        Convolution(filters=8),
        Convolution(filters=8),
    )
    image: bool = True  # if not, the same network is shown a blank one
    decide_hz: Annotated[float, Field(ge=1, le=50)] = 10.0
    speed_rad_s: PositiveFloat = 1.2  # for an output of 1, which is the most


class Visuomotor(NetworkPolicy):
    """Its state is the joints' angles and then their goals. An action moves the goals until the next decision."""

    Options = VisuomotorOptions
    needs = frozenset({"position", "image_age"})
    side_by_side = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        model, count = spec.model, len(spec.model.joints)
        if not model.camera:
            raise InputError("this policy sees through a camera; add robot.camera", "policy.name")
        if "image_age" not in spec.layout:
            raise InputError("the policy needs images; add the sensor `webcam`", "hardware.sensors")
        self.network = Network(
            (model.camera.pixels, model.camera.pixels, 3),
            count,
            options.hidden,
            options.convolutions,
            options.activation,
            spatial_softmax=True,
            side=2 * count,
            centre=(*model.home.tolist(), *[0.0] * count),
            scale=(*[_ANGLE_RAD] * count, *[_LEAD_RAD] * count),
        )
        self.networks = {"policy": self.network}
        super().__init__(spec, options)
        self.hold = max(round(1 / (options.decide_hz * spec.period_s)), 1)  # control periods in a decision
        self.stride_rad: float = options.speed_rad_s * spec.period_s
        self._low, self._high = np.array(list(spec.commands.values())).T
        self.start = clip(model.home, self._low, self._high)

    def refuse_beyond(self, low_rad: Array, high_rad: Array, speed_rad_s: Array) -> None:
        if self.options.speed_rad_s > speed_rad_s.min():
            raise InputError(
                f"the limits allow {speed_rad_s.min():.3g} rad/s; lower this, and train again",
                "policy.speed_rad_s",
            )

    def shown(self, images: Any) -> Floats:
        """What the network gets of RGB images: each colour about its mean, over the whole image's contrast."""
        pixels = np.asarray(images, np.float32) * self.options.image
        pixels -= np.einsum("...ijc->...c", pixels)[..., None, None, :] / pixels.shape[-2] ** 2
        contrast = np.sqrt(np.square(pixels).mean(axis=(-3, -2, -1), keepdims=True))
        return np.asarray(pixels / (contrast + _LEAST_CONTRAST), np.float32)

    @staticmethod
    def side(states: Array) -> Array:
        angles, goals = np.split(states, 2, axis=-1)
        return np.concatenate([angles, goals - angles], axis=-1)

    def controller(self, params: Array) -> Controller:
        return self.explorer(params, 0.0, np.random.default_rng(0))

    def explorer(self, params: Array, amount: float, rng: Rng) -> Controller:
        """`amount` is the standard deviation of each action."""
        network = self.network.bound(self.weights(params)["policy"])
        goals, action = self.start.copy(), np.zeros(len(self.start))

        def act(time_s: float, state: State) -> Array:
            if round(time_s / self.spec.period_s) % self.hold == 0:
                if state.image is None:
                    raise RobotFault("stale: no image has come from the camera. Check its cable")
                side = self.side(np.append(state["position"], goals))
                (mean,) = network(self.shown(state.image), side[None])
                action[:] = clip(mean + amount * rng.standard_normal(len(goals)), -1.0, 1.0)
            goals[:] = clip(goals + self.stride_rad * action, self._low, self._high)
            return goals.copy()

        return Controller(self.start, act)

    def about(self) -> Json:
        return {
            "joints": self.spec.model.names,
            "observation": "RGB from 0 to 255, less each colour's mean, divided by the RMS of that plus "
            f"{_LEAST_CONTRAST:g}" + ", times 0" * (not self.options.image),
            "side": "the joints' angles, then each one's goal less its angle, in rad",
            "output": f"clipped to ±1, times {self.options.speed_rad_s:g}, is each goal's speed in rad/s",
            "start_rad": self.start.tolist(),
            "period_s": self.hold * self.spec.period_s,
        }
