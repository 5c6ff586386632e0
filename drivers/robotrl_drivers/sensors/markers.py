"""A webcam, four ArUco markers on the floor and one on the robot.

The floor's markers give the map from pixels to the floor. The robot's marker rides above the floor, so that
map shows it, and every distance that it moves, enlarged by one factor. Its printed size gives the factor:
the camera needs no calibration, and may look down at a slant.
"""

import io
import math
from collections import deque
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont
from pydantic import PositiveFloat

from robotrl.robot.spec import RobotModel
from robotrl.types import Array
from robotrl_drivers.sensors.webcam import Webcam, WebcamOptions, opencv

ROBOT = 0
# Seen from above, with the robot walking along x: start right, far right, far left, start left.
CORNERS = {1: (0, 0), 2: (1, 0), 3: (1, 1), 4: (0, 1)}
_SIZES_KEPT = 600
_FIRST_SIZES = 10
_SQUARENESS = 0.15
_DPI = 300


def dictionary() -> Any:
    aruco = opencv().aruco
    return aruco.getPredefinedDictionary(aruco.DICT_4X4_50)


def detector() -> Any:
    aruco = opencv().aruco
    settings = aruco.DetectorParameters()
    settings.cornerRefinementMethod = aruco.CORNER_REFINE_SUBPIX
    return aruco.ArucoDetector(dictionary(), settings)


class MarkersOptions(WebcamOptions):
    floor_m: tuple[PositiveFloat, PositiveFloat]  # centre to centre: from marker 1 to 2, and from 1 to 4
    marker_m: PositiveFloat = 0.1  # the side of the black square on the robot


class Markers(Webcam):
    Options = MarkersOptions
    channels = MappingProxyType({"location": 2, "heading": 1, "location_age": 1, "heading_age": 1})

    def __init__(self, model: RobotModel, options: Any) -> None:
        super().__init__(model, options)
        self._detector = detector()
        self._centres: dict[int, Array] = {}  # a floor marker that the robot hides is where it was last seen
        self._sizes: deque[float] = deque(maxlen=_SIZES_KEPT)
        self._enlargement: float | None = None
        self._misshapen = False

    def begin(self) -> None:
        # Within a trial the factor must not change, or the robot would seem to move.
        with self.lock:
            self._enlargement = None
            self._newest.clear()

    def look(self, frame: Any) -> Mapping[str, ArrayLike]:
        cv2 = opencv()
        corners, ids, _ = self._detector.detectMarkers(frame)
        numbers = [] if ids is None else ids.ravel().tolist()
        # A marker that shows twice, as in a reflection, says nothing.
        seen = {n: c.reshape(4, 2) for n, c in zip(numbers, corners, strict=True) if numbers.count(n) == 1}
        self._centres |= {number: _centre(seen[number]) for number in CORNERS if number in seen}
        if ROBOT not in seen or len(self._centres) < len(CORNERS):
            return {}
        pixels = np.array([self._centres[number] for number in CORNERS], np.float32)
        floor = np.array(np.multiply(list(CORNERS.values()), self.options.floor_m), np.float32)
        square = cv2.perspectiveTransform(seen[ROBOT][None], cv2.getPerspectiveTransform(pixels, floor))[0]
        sides = np.linalg.norm(square - np.roll(square, 1, axis=0), axis=1)
        (ax, ay), (bx, by) = square[1] - square[0], square[3] - square[0]
        # Seen from above its corners run clockwise. If not, the floor's markers are laid out mirrored.
        self._misshapen = bool(np.ptp(sides) > _SQUARENESS * sides.mean() or ax * by > ay * bx)
        if self._misshapen:
            return {}
        self._sizes.append(float(sides.mean()))
        if len(self._sizes) < _FIRST_SIZES:
            return {}
        self._enlargement = self._enlargement or float(np.median(self._sizes)) / self.options.marker_m
        x, y = square[:2].sum(axis=0) - square[2:].sum(axis=0)  # toward its top edge
        return {"location": square.mean(axis=0) / self._enlargement, "heading": math.atan2(y, x)}

    def blindness(self) -> str:
        if self._misshapen:
            return "the robot's marker does not map to a square: check floor_m, and the order of the floor's markers"
        missing = [str(number) for number in CORNERS if number not in self._centres] or ["0, on the robot"]
        return f"the camera does not see marker {', '.join(missing)}; check its view and the light"


def _centre(corners: Array) -> Array:
    """Where the diagonals cross. Under perspective that is not the mean of the corners."""
    a, b, c, d = np.column_stack([corners, np.ones(4)])
    point = np.cross(np.cross(a, c), np.cross(b, d))
    return np.asarray(point[:2] / point[2])


def marker_sheets(side_m: float) -> bytes:
    """A PDF with one marker on each A4 page."""
    places = ["on the robot, level, this edge forward", "floor: start, right", "floor: far end, right"]
    places += ["floor: far end, left", "floor: start, left"]
    side, pages = round(side_m / 0.0254 * _DPI), []
    for number, place in enumerate(places):
        page = Image.new("1", (2480, 3508), 1)
        marker = Image.fromarray(opencv().aruco.generateImageMarker(dictionary(), number, 6))
        page.paste(marker.resize((side, side), Image.Resampling.NEAREST), ((page.width - side) // 2, 800))
        caption = f"Marker {number}: {place}\nPrint at 100 %. The black square is {1000 * side_m:g} mm wide."
        ImageDraw.Draw(page).multiline_text((300, 300), caption, 0, ImageFont.load_default(60), spacing=30)
        pages.append(page)
    data = io.BytesIO()
    pages[0].save(data, "PDF", resolution=_DPI, save_all=True, append_images=pages[1:])
    return data.getvalue()
