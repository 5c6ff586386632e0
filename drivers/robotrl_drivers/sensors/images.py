"""The robot's camera as an observation: a webcam, or a board that sends pictures on a serial port."""

import base64
import io
import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps
from pydantic import Field, PositiveInt

from robotrl.errors import InputError
from robotrl.options import Options
from robotrl.robot.sensor import Sensor, Site
from robotrl.robot.spec import RobotModel
from robotrl.types import Pixels
from robotrl_drivers.sensors.webcam import Webcam, WebcamOptions

_BOOT_S = 5.0
_ASK_AGAIN_S = 0.4
_MAX_LINE = 200_000
_MAX_PIXELS = 640 * 480  # a larger picture takes more than a control period to decode


class _Images(Sensor):
    channels = MappingProxyType({"image_age": 1})

    def __init__(self, model: RobotModel, options: Any) -> None:
        super().__init__(model, options)
        if model.camera is None:
            raise InputError("this needs robot.camera, which gives the size of the images", "name")
        self._size = model.camera.pixels, model.camera.pixels

    def _square(self, picture: Image.Image) -> Pixels:
        """The largest square in its middle, averaged down."""
        return np.asarray(ImageOps.fit(picture.convert("RGB"), self._size, Image.Resampling.BOX))


class WebcamImagesOptions(WebcamOptions):
    pixels: tuple[PositiveInt, PositiveInt] = (640, 480)


class WebcamImages(_Images, Webcam):
    Options = WebcamImagesOptions

    def look(self, frame: Any) -> Mapping[str, ArrayLike]:
        return {"image": self._square(Image.fromarray(frame))[..., ::-1].copy()}

    def blindness(self) -> str:
        return "the camera gives no frames; check `device`, and that no other program has it open"


class SerialCameraOptions(Options):
    port: str
    baud: PositiveInt = 921_600
    lag_s: Annotated[float, Field(ge=0, le=1)] = 0.0  # how old a picture is when the board is asked for it


class SerialCamera(_Images):
    """It answers each newline with one line: a PNG or JPEG in base64. Since it waits to be asked, none queue up."""

    Options = SerialCameraOptions

    def open(self, site: Site) -> None:
        super().open(site)
        self._link, clock = site.open_port(self.options.port, self.options.baud), site.clock
        self._pending, self._asked_s, began_s = b"", -math.inf, clock.now()
        try:
            while not self.read():
                if clock.now() > began_s + _BOOT_S:
                    raise InputError(
                        f"{self._link.name} sent no picture in {_BOOT_S:g} s. It must answer a newline with one "
                        "line: a PNG or JPEG of at most 640 × 480 pixels, in base64. Check that, and its baud rate",
                        "hardware.sensors",
                    )
                clock.sleep_until(clock.now() + 0.02)
        except BaseException:
            self._link.close()
            raise

    def read(self) -> Mapping[str, ArrayLike]:
        now_s, before = self.site.clock.now(), len(self._pending)
        while len(self._pending) < _MAX_LINE and (data := self._link.read(0.0)):
            self._pending += data
        silent, waited_s = len(self._pending) == before, now_s - self._asked_s
        *lines, rest = self._pending.split(b"\n")
        self._pending = rest if len(rest) < _MAX_LINE else b""
        if lines or (silent and waited_s > _ASK_AGAIN_S):
            self._link.write(b"\n")
            self._asked_s = now_s
        image = self._decoded(lines[-1]) if lines and waited_s < math.inf else None
        return {} if image is None else {"image": image, "image_age": waited_s + self.options.lag_s}

    def close(self) -> None:
        self._link.close()

    def _decoded(self, line: bytes) -> Pixels | None:
        """A damaged line is a missed frame."""
        try:
            picture = Image.open(io.BytesIO(base64.b64decode(line)), formats=("PNG", "JPEG"))
            return self._square(picture) if picture.width * picture.height <= _MAX_PIXELS else None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return None
