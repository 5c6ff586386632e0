"""A virtual camera on a port of its own, which answers as `serial-camera` expects."""

import base64
import io
import math

from PIL import Image

from robotrl.types import Pixels


class VirtualCamera:
    def __init__(self) -> None:
        self.unsent = b""
        self.silent_until_s = -math.inf

    def hear(self, data: bytes, image: Pixels | None, now_s: float) -> None:
        if b"\n" in data and image is not None and now_s >= self.silent_until_s and not self.unsent:
            file = io.BytesIO()
            Image.fromarray(image).save(file, "PNG", compress_level=1)
            self.unsent = base64.b64encode(file.getvalue()) + b"\r\n"
