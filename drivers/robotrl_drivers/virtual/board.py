"""A virtual sensor board, which prints the body's tilt, place and turning rates, or what is round it, as lines."""

import math

from robotrl.robot.state import State

FIELDS = {
    "tilt": ("roll_rad", "pitch_rad"),
    "location": ("x_m", "y_m"),
    "heading": ("heading_rad",),
    "gyro": ("gyro_x_rad_s", "gyro_y_rad_s", "gyro_z_rad_s"),
    "ball": ("ball_x_m", "ball_y_m", "ball_z_m"),
}
RESET_LINE = "reset"
PERIOD_S = 0.01
_BYTE_S = 10 / 115_200


class Board:
    def __init__(self, channels: list[str]) -> None:
        self.channels = channels
        self.due_s = -math.inf
        self.flipped_until_s = -math.inf  # until then, the location is a metre out
        self.blind_until_s = -math.inf
        self.view_m = math.inf  # the location is seen only this far from the start
        self.noise = 0.0  # the spread of the error in each trial's distances, as a share
        self.scale = 1.0
        self._heard = b""

    def line(self, state: State, now_s: float) -> bytes:
        values = {channel: state[channel].tolist() for channel in self.channels}
        place = values.get("location") or values.get("ball") or [0.0]
        place[:] = [self.scale * value for value in place] if "location" in values else place
        if now_s < self.blind_until_s or math.hypot(*place) > self.view_m:
            place[:] = [math.nan] * len(place)
        place[0] += now_s < self.flipped_until_s
        line = ", ".join(f"{value:.4f}" for row in values.values() for value in row).encode() + b"\r\n"
        self.due_s = now_s + max(PERIOD_S, len(line) * _BYTE_S)
        return line

    def wants_reset(self, data: bytes) -> bool:
        *lines, self._heard = (self._heard[-100:] + data).split(b"\n")
        return any(line.strip() == RESET_LINE.encode() for line in lines)
