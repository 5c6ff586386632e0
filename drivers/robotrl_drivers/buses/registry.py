"""Every bus, under the name that the catalogue gives its servos."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from robotrl.robot.spec import RobotModel
from robotrl_drivers.buses.base import Servos
from robotrl_drivers.buses.bridge.driver import BridgeServos
from robotrl_drivers.buses.bridge.virtual import VirtualBridge
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.chain.virtual import VirtualChain
from robotrl_drivers.buses.dynamixel.driver import DynamixelServos
from robotrl_drivers.buses.dynamixel.virtual import VirtualDynamixel
from robotrl_drivers.buses.feetech.driver import FeetechServos
from robotrl_drivers.buses.feetech.virtual import VirtualFeetech
from robotrl_drivers.virtual.device import Device, Mounts, Quirks


class BusType(NamedTuple):
    driver: type[Servos]
    virtual: Callable[[RobotModel, Mounts, int, Quirks], Device]


BUSES: dict[str | None, BusType] = {
    "feetech": BusType(FeetechServos, partial(VirtualChain, VirtualFeetech)),
    "dynamixel": BusType(DynamixelServos, partial(VirtualChain, VirtualDynamixel)),
    "pwm": BusType(BridgeServos, VirtualBridge),
}
FAMILIES = {name: bus.driver.FAMILY for name, bus in BUSES.items() if issubclass(bus.driver, Chain)}
