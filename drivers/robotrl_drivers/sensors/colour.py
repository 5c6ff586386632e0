"""A webcam that looks square on at the plane of the swing, and finds the ball by its colour.

Marker 1, upright in that plane at a measured place, gives the scale and the origin.
"""

import math
from collections import deque
from collections.abc import Mapping
from types import MappingProxyType
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat

from robotrl.errors import InputError, suggest
from robotrl.robot.spec import RobotModel
from robotrl.types import Array
from robotrl_drivers.sensors.markers import detector
from robotrl_drivers.sensors.webcam import Webcam, WebcamOptions, opencv

HUES_DEG = {"red": 0, "orange": 28, "yellow": 56, "green": 120, "blue": 220, "purple": 280, "pink": 325}
_MARKER = 1
_HUE_SLACK_DEG = 18
_LEAST_SATURATION, _LEAST_VALUE = 110, 60
_AREAS = (0.25, 4.0)  # of the ball's own: the cup hides part of it, and motion smears it
_SIGHTINGS = 10


class ColourOptions(WebcamOptions):
    colour: str = "orange"
    hue_deg: Annotated[float, Field(ge=0, le=360)] | None = None
    marker_at_m: tuple[float, float]  # its centre, forward of and above the shoulder's axis
    marker_m: PositiveFloat = 0.1
    forward: Literal["right", "left"] = "right"  # in the picture


class Colour(Webcam):
    Options = ColourOptions
    channels = MappingProxyType({"ball": 3, "ball_age": 1})

    def __init__(self, model: RobotModel, options: Any) -> None:
        super().__init__(model, options)
        if model.toy is None:
            raise InputError(f"{model.name} has no ball to track", "name")
        if options.colour not in HUES_DEG:
            raise InputError(
                f"no such colour; {suggest(options.colour, HUES_DEG)}, or give hue_deg", "colour"
            )
        hue = HUES_DEG[options.colour] if options.hue_deg is None else options.hue_deg
        # OpenCV counts hue in steps of two degrees.
        self._hues = (255 * (abs((2 * np.arange(256) - hue + 180) % 360 - 180) <= _HUE_SLACK_DEG)).astype(
            np.uint8
        )
        self._radius_m, self._detector = model.toy.ball_radius_m, detector()
        self._corners: deque[Array] = deque(maxlen=_SIGHTINGS)
        self._wanted = _SIGHTINGS

    def begin(self) -> None:
        with self.lock:
            self._wanted = _SIGHTINGS  # the camera may have been knocked

    def look(self, frame: Any) -> Mapping[str, ArrayLike]:
        cv2 = opencv()
        if self._wanted:
            corners, ids, _ = self._detector.detectMarkers(frame)
            if ids is not None and _MARKER in ids:
                self._corners.append(corners[ids.ravel().tolist().index(_MARKER)].reshape(4, 2))
                self._wanted -= 1
        if not self._corners:
            return {}
        # As complex numbers with y up, the map from metres to pixels is one product and one sum.
        square = np.median(self._corners, axis=0) @ np.array([1, -1j])
        per_m = complex(np.mean((square - square.mean()) / np.array([-1 + 1j, 1 + 1j, 1 - 1j, -1 - 1j])))
        per_m /= self.options.marker_m / 2
        hsv = cv2.cvtColor(frame, cv2.COLOR_BGR2HSV)
        vivid = cv2.inRange(hsv, (0, _LEAST_SATURATION, _LEAST_VALUE), (255, 255, 255))
        _, _, stats, centres = cv2.connectedComponentsWithStats(cv2.LUT(hsv[..., 0], self._hues) & vivid)
        areas = stats[1:, cv2.CC_STAT_AREA] / (math.pi * (self._radius_m * abs(per_m)) ** 2)
        blobs = np.flatnonzero((areas > _AREAS[0]) & (areas < _AREAS[1]))
        if len(blobs) != 1:
            return {}
        place = (centres[1 + blobs[0]] @ np.array([1, -1j]) - square.mean()) / per_m
        x, z = self.options.marker_at_m
        return {
            "ball": [x + place.real * (1 if self.options.forward == "right" else -1), 0.0, z + place.imag]
        }

    def blindness(self) -> str:
        if not self._corners:
            return f"the camera does not see marker {_MARKER}; check its view and the light"
        return "the camera does not see exactly one ball of that colour; check `colour`, and what else is in view"
