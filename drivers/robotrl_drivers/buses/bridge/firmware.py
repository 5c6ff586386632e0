"""How to flash the bridge, and the C header of joint angles that firmware/player.c plays."""

import re
import shlex
from pathlib import Path

import numpy as np

from robotrl.errors import InputError
from robotrl.types import Array
from robotrl_drivers.buses.board import PULSE_US
from robotrl_drivers.buses.bridge.codec import FRAME_S
from robotrl_drivers.calibration import Scale

FORMAT = 1
_FLASH_BYTES = 26_000  # what an Uno has beside its bootloader and the firmware


def flash_command(*settings: str) -> str:
    package = Path(__file__).parents[2]
    # A wheel holds it inside the package, and a checkout beside it.
    folder = package / "firmware" if (package / "firmware").is_dir() else package.parent / "firmware"
    return shlex.join(["make", "-C", str(folder), "flash", *settings])


def gait_header(names: list[str], times: Array, angles: Array, scale: Scale, speed_rad_s: Array) -> str:
    frames = np.arange(0, times[-1] + FRAME_S / 2, FRAME_S)
    if 2 * len(frames) * len(names) > _FLASH_BYTES:
        most_s = _FLASH_BYTES / 2 / len(names) * FRAME_S
        raise InputError(
            f"an Uno holds {most_s:.0f} s of this robot's motion, ramps included; lower --seconds"
        )
    resampled = np.column_stack([np.interp(frames, times, column) for column in angles.T])
    pulses = np.clip(scale.counts(resampled), *PULSE_US).astype(int)
    strides = np.ceil(speed_rad_s * abs(scale.per_rad) * FRAME_S).astype(int)
    limits = zip(names, scale.ids, pulses.min(axis=0), pulses.max(axis=0), strides, strict=True)
    # Only plain characters of a name go in, so that none can end its comment.
    joints = "".join(
        f"    {{{id}, {least}, {most}, {stride}}},  /* {re.sub(r'[^A-Za-z0-9_ .-]', '_', name)[:60]} */\n"
        for name, id, least, most, stride in limits
    )
    rows = "".join(f"    {{{', '.join(map(str, row))}}},\n" for row in pulses.tolist())
    return (
        "/* Written by `robotrl export`, for one physical robot's calibration. */\n"
        "#include <stdint.h>\n\n"
        "#ifndef PROGMEM\n#define PROGMEM\n#endif\n\n"
        f"#define GAIT_FORMAT {FORMAT}\n#define GAIT_JOINTS {len(names)}\n#define GAIT_FRAMES {len(frames)}\n"
        f"#define GAIT_CHANNELS {max(scale.ids)}\n\n"
        "/* Each joint's channel, shortest and longest pulse, and most change in a frame. */\n"
        f"static const uint16_t gait_joints[GAIT_JOINTS][4] = {{\n{joints}}};\n\n"
        "/* Pulse widths in microseconds, every 20 ms, from rest back to rest. */\n"
        f"static const uint16_t gait_pulses[GAIT_FRAMES][GAIT_JOINTS] PROGMEM = {{\n{rows}}};\n"
    )
