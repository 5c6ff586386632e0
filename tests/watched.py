"""A virtual robot on a pseudo-terminal, served by a thread, so that its true state can be watched."""

import os
import threading
import time
from contextlib import contextmanager, suppress

import robotrl


@contextmanager
def watched(servo, *setting, config="crawler", folder="watched"):
    """In place of a servo's name, it takes overrides."""
    overrides = {} if "drive" in config else {"task.duration_s": 2}
    overrides |= ({"robot.servo": servo} if isinstance(servo, str) else servo) | dict(
        [setting] if setting else []
    )
    ending, end = os.pipe()
    with robotrl.emulate(config, overrides=overrides, folder=folder) as robot:

        def leave(_):
            raise EOFError

        def serve():
            with suppress(EOFError):
                robot.serve(ending, leave)

        def seconds_until_released():
            began = time.monotonic()
            while robot.robot.powered and time.monotonic() < began + 10:
                time.sleep(0.002)
            return time.monotonic() - began

        robot.seconds_until_released = seconds_until_released
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield robot
        finally:
            os.write(end, b"end\n")
            thread.join()
            os.close(end)
            os.close(ending)
