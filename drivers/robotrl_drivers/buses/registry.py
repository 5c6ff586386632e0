"""Every bus, under the name that `hardware.bus`, `--bus` and the catalogue give it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from robotrl.errors import InputError, suggest
from robotrl.robot.spec import RobotModel
from robotrl_drivers.buses.base import Servos
from robotrl_drivers.buses.board import Board
from robotrl_drivers.buses.bridge.driver import BridgeServos, Pca9685Servos
from robotrl_drivers.buses.bridge.virtual import VirtualBridge, VirtualPca9685
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.chain.virtual import VirtualChain
from robotrl_drivers.buses.dynamixel.driver import DynamixelServos
from robotrl_drivers.buses.dynamixel.virtual import VirtualDynamixel
from robotrl_drivers.buses.dynamixel1.driver import Dynamixel1Servos
from robotrl_drivers.buses.dynamixel1.virtual import VirtualDynamixel1
from robotrl_drivers.buses.feetech.driver import FeetechServos
from robotrl_drivers.buses.feetech.virtual import VirtualFeetech
from robotrl_drivers.buses.hiwonder.driver import HiwonderServos
from robotrl_drivers.buses.hiwonder.virtual import VirtualHiwonder, VirtualHiwonderChain
from robotrl_drivers.buses.maestro.driver import MaestroServos
from robotrl_drivers.buses.maestro.virtual import VirtualMaestro
from robotrl_drivers.buses.opencat.driver import BiBoardServos, NyBoardServos
from robotrl_drivers.buses.opencat.virtual import VirtualBiBoard, VirtualNyBoard
from robotrl_drivers.buses.scs.driver import ScsServos
from robotrl_drivers.buses.scs.virtual import VirtualScs
from robotrl_drivers.virtual.device import Device, Mounts, Quirks


class BusType(NamedTuple):
    driver: type[Servos]
    virtual: Callable[[RobotModel, Mounts, int, Quirks], Device]


# Boards are greeted in this order, which matters: see commissioning/discovery.py.
BUSES = {
    bus.driver.NAME: bus
    for bus in (
        BusType(FeetechServos, partial(VirtualChain, VirtualFeetech)),
        BusType(ScsServos, partial(VirtualChain, VirtualScs)),
        BusType(DynamixelServos, partial(VirtualChain, VirtualDynamixel)),
        BusType(Dynamixel1Servos, partial(VirtualChain, VirtualDynamixel1)),
        BusType(HiwonderServos, partial(VirtualHiwonderChain, VirtualHiwonder)),
        BusType(MaestroServos, VirtualMaestro),
        BusType(BiBoardServos, VirtualBiBoard),
        BusType(NyBoardServos, VirtualNyBoard),
        BusType(BridgeServos, VirtualBridge),
        BusType(Pca9685Servos, VirtualPca9685),
    )
}
FAMILIES = {name: bus.driver.FAMILY for name, bus in BUSES.items() if issubclass(bus.driver, Chain)}
BOARDS = {name: bus.driver for name, bus in BUSES.items() if issubclass(bus.driver, Board)}


def find_bus(name: str, key: str = "") -> type[Servos]:
    if name not in BUSES:
        raise InputError(f"{name} is not a bus; {suggest(name, BUSES)}", key)
    return BUSES[name].driver
