"""What the guardian becomes when a release was not read back: it tries until one is, or until it is killed.

It has the port only for a moment at a time, or while a board starts, and waits while another program has it locked.
"""

import os
import signal
import sys
import time
from contextlib import closing, suppress

from robotrl.errors import InputError, RobotFault
from robotrl_drivers.buses.registry import BOARDS, BUSES, FAMILIES
from robotrl_drivers.port import RealClock, SerialPort

_PAUSE_S = 0.25


def main(fd: str, device: str, lasting_name: str, baud: str, bus_name: str, *ids: str) -> None:
    """While `fd` is alive, `device` is sure to be the same port. After that, only `lasting_name` can be."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    waiting, name, held = list(map(int, ids)), device, True
    driver, group = BUSES[bus_name].driver, 1 if bus_name in FAMILIES else len(ids)
    while waiting:
        if held and not os.isatty(int(fd)):
            os.close(int(fd))  # which frees its number for the adapter's return
            name, held = lasting_name, False
        if not name:
            return
        with suppress(InputError, RobotFault, OSError), closing(SerialPort(name, int(baud))) as link:
            link.write(driver.release(waiting))
            if not held and bus_name in BOARDS:
                # Each opening may now reset the board, so it must finish starting on this link.
                BOARDS[bus_name].outputs(link, RealClock())
            # One at a time, so that a dead bus keeps the port for one time-out only.
            while waiting and not driver.unreleased(link, RealClock(), waiting[:group]):
                del waiting[:group]
        time.sleep(_PAUSE_S * bool(waiting))


if __name__ == "__main__":
    main(*sys.argv[1:])
