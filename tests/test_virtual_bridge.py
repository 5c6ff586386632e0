"""The virtual bridge, held to the checks that the real firmware passes."""

import pytest

from bridge_checks import *  # noqa: F403
from bridge_checks import Talk
from helpers import virtual
from robotrl_drivers.buses.bridge.codec import BAUD


@pytest.fixture(params=["bridge", "pca9685"])
def talk(request):
    with virtual(request.param) as robot:
        yield Talk(robot.port.open(robot.port.port, BAUD), robot.port.clock)
