"""A webcam whose frames are taken and searched on threads, so that a control cycle never waits.

One thread takes every frame as it comes, and the other searches only the newest. With a single thread, a search
slower than the camera leaves the driver's queue full, and every reading several frames old.
"""

import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Mapping
from typing import Annotated, Any

from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeInt

from robotrl.errors import InputError, RobotFault, needs_extra
from robotrl.options import Options
from robotrl.robot.sensor import Sensor, Site

_FIRST_SIGHT_S = 10.0
_FRAME_S = 1 / 30
_OLDEST_S = 1.0  # a frame's stamp that is further from now is on some other clock


def opencv() -> Any:
    with needs_extra("camera"):
        import cv2
    return cv2


class WebcamOptions(Options):
    device: NonNegativeInt | str = 0
    pixels: tuple[NonNegativeInt, NonNegativeInt] = (1280, 720)
    lag_s: Annotated[float, Field(ge=0, le=1)] = 0.0  # beyond what can be measured


class Webcam(Sensor):
    """Beside each channel that `look` fills, `channels` lists its age, such as `ball_age`."""

    @abstractmethod
    def look(self, frame: Any) -> Mapping[str, ArrayLike]:
        """The channels that one BGR frame shows, or none."""

    @abstractmethod
    def blindness(self) -> str:
        """Why no frame has given a reading yet, and the cure."""

    def capture(self) -> Any:
        """An object with OpenCV's `read`, `get` and `release`."""
        cv2, device = opencv(), str(self.options.device)
        capture = cv2.VideoCapture(int(device) if device.isdigit() else device)
        if not capture.isOpened():
            raise InputError(
                f"camera {device} cannot be opened; is it plugged in, and free?", "hardware.sensors"
            )
        # Most webcams reach 30 frames a second at this size only when they compress.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, self.options.pixels[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self.options.pixels[1])
        return capture

    def open(self, site: Site) -> None:
        super().open(site)
        self._capture = self.capture()
        self._newest: list[tuple[float, Mapping[str, ArrayLike]]] = []
        self._frames: deque[tuple[float, Any]] = deque(maxlen=1)
        self._fresh = threading.Event()
        self._seen, self._closing = threading.Event(), threading.Event()
        self.lock = threading.Lock()  # held while `look` runs
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._take, self._search)]
        for thread in self._threads:
            thread.start()
        if not self._seen.wait(_FIRST_SIGHT_S):
            self.close()
            raise InputError(self.blindness(), "hardware.sensors")

    def read(self) -> Mapping[str, ArrayLike]:
        if not all(thread.is_alive() for thread in self._threads):
            raise RobotFault("camera: it gives no more frames. Check its cable")
        try:
            taken_s, reading = self._newest.pop()
        except IndexError:
            return {}
        age_s = time.monotonic() - taken_s + self.options.lag_s
        return {**reading, **{f"{channel}_age": age_s for channel in reading}}

    def close(self) -> None:
        self._closing.set()
        self._fresh.set()
        for thread in self._threads:
            thread.join(2)
        self._capture.release()

    def _take(self) -> None:
        while not self._closing.is_set():
            taken, frame = self._capture.read()
            if not taken:
                return
            # Linux stamps each frame on the monotonic clock. With no such stamp, a frame is at least a frame old.
            now_s, stamp_s = time.monotonic(), self._capture.get(opencv().CAP_PROP_POS_MSEC) / 1000
            self._frames.append((stamp_s if 0 <= now_s - stamp_s < _OLDEST_S else now_s - _FRAME_S, frame))
            self._fresh.set()

    def _search(self) -> None:
        while not self._closing.is_set():
            self._fresh.wait(_OLDEST_S)
            self._fresh.clear()
            if not self._frames:
                continue
            taken_s, frame = self._frames.pop()
            with self.lock:
                reading = self.look(frame)
                self._newest[:] = [(taken_s, reading)] if reading else []
            if reading:
                self._seen.set()
