"""Pololu's and Petoi's own code, unmodified, against the virtual boards. Neither is a package, so `make test-vendors`
takes a folder with clones of github.com/pololu/maestro-arduino and github.com/PetoiCamp/OpenCat.
"""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import WIRINGS, wait_for
from watched import watched

VENDORS = Path(os.environ["VENDORS"]).resolve()

# What Pololu's library needs of an Arduino, with its stream on a terminal.
ARDUINO = """
#pragma once
#include <stdint.h>
#include <sys/ioctl.h>
#include <unistd.h>
enum { LOW, INPUT, OUTPUT };
inline void delay(int ms) { usleep(1000 * ms); }
inline void digitalWrite(int, int) {}
inline void pinMode(int, int) {}
struct Stream {
    int fd;
    void write(uint8_t byte) { ::write(fd, &byte, 1); }
    int read() { uint8_t byte; return ::read(fd, &byte, 1) == 1 ? byte : -1; }
    int available() { int count; delay(1); ioctl(fd, FIONREAD, &count); return count; }
};
"""
SKETCH = """
#include <fcntl.h>
#include <stdio.h>
#include "PololuMaestro.h"
int main(int, char **arguments) {
    Stream port{open(arguments[1], O_RDWR | O_NOCTTY)};
    MiniMaestro compact(port), addressed(port, Maestro::noResetPin, 12);
    printf("%d ", compact.getPosition(0));
    compact.setTarget(0, 6000);
    printf("%d ", addressed.getPosition(0));
    addressed.setSpeed(0, 2);
    addressed.setTarget(0, 6200);
    printf("%d ", compact.getMovingState());
    while (compact.getMovingState()) continue;
    printf("%d ", compact.getPosition(0));
    compact.setTargetMiniSSC(1, 127);
    printf("%d ", compact.getPosition(1));
    compact.setTarget(23, 6000);  // it has six channels
    printf("%d ", compact.getErrors());
    printf("%d ", compact.getPosition(1));
    uint16_t targets[] = {5600, 6400};
    compact.setMultiTarget(2, 0, targets);
    printf("%d", compact.getErrors());
}
"""
SCRIPT = """
import json, sys
import config
config.useMindPlus = True  # which leaves out its windows
from ardSerial import Communication, sendTask
port = Communication(sys.argv[1], 115200, 1)
print(json.dumps([sendTask({}, port, task) for task in json.loads(sys.argv[2])]))
"""


def counts(robot):
    true, angles = robot.robot.calibration.joints.values(), robot.robot.sense()["position"]
    return [joint.count(angle) for joint, angle in zip(true, angles, strict=True)]


def test_pololus_library_moves_the_virtual_maestro():
    for name, text in (("Arduino.h", ARDUINO), ("Stream.h", ""), ("sketch.cpp", SKETCH)):
        Path(name).write_text(text)
    library = VENDORS / "maestro-arduino"
    subprocess.run(["c++", "-I.", f"-I{library}", "sketch.cpp", library / "PololuMaestro.cpp"], check=True)
    with watched(WIRINGS["maestro"]) as robot:
        said = subprocess.check_output(["./a.out", robot.port], text=True, timeout=60)
        assert said == "0 6000 1 6200 6000 16 0 0"
        wait_for(lambda: counts(robot) == pytest.approx([1400, 1600], abs=30), 10)


@pytest.mark.parametrize("bus", ["opencat", "opencat-nyboard"])
def test_petois_script_moves_the_virtual_board(bus):
    def send(*tasks):
        environment = os.environ | {"PYTHONPATH": str(VENDORS / "OpenCat/serialMaster")}
        command = [sys.executable, "-c", SCRIPT, robot.port, json.dumps(tasks)]
        return json.loads(subprocess.check_output(command, env=environment, timeout=60).splitlines()[-1])

    with watched(WIRINGS[bus]) as robot:
        asked, moved, joints = send(["?", 0], ["I", [0, -10, 1, 20], 0], ["j", 0])
        assert "Bittle" in asked[1] and moved[0] == "I\r\n" and "-10,\t20," in joints[1]
        wait_for(lambda: counts(robot) == pytest.approx([-10, 20], abs=math.degrees(0.1)), 10)
        assert send(["p", 0])[0][0] == "P\r\n"
        wait_for(lambda: not robot.robot.powered, 5)
