"""The vendors' own SDKs (for Hiwonder, a user's), unmodified, against `robotrl emulate`.

Addresses are written out from the manuals.
"""

import time

import dynamixel_sdk
import pytest
import scservo_sdk
from pylx16a.lx16a import LX16A

from helpers import served, wait_for


def patiently(call, *args):
    """An SDK gives up after 34 ms, which a busy test machine can exceed."""
    for _ in range(20):
        if (result := call(*args))[-2] == 0:
            return result
        time.sleep(0.1)
    raise AssertionError(result)


def opened(sdk, name):
    port = sdk.PortHandler(name)
    assert port.openPort()
    assert port.setBaudRate(1_000_000)
    return port


def group_read(sdk, port, handler, address, size):
    group = sdk.GroupSyncRead(port, handler, address, size)
    for id in (1, 2):
        group.addParam(id)
    patiently(lambda: (group.txRxPacket(), 0))
    return [group.getData(id, address, size) for id in (1, 2)]


def drive(sdk, port, handler, goal_at, position_at, size):
    start = group_read(sdk, port, handler, position_at, size)
    group = sdk.GroupSyncWrite(port, handler, goal_at, size)
    for id, ticks in enumerate(start, 1):
        group.addParam(id, list((ticks - 200).to_bytes(size, "little")))
    assert group.txPacket() == 0
    return lambda: (
        group_read(sdk, port, handler, position_at, size) == pytest.approx([t - 200 for t in start], abs=30)
    )


@pytest.mark.parametrize(("servo", "number", "volts"), [("xl330", 1200, 50), ("xm430", 1020, 120)])
def test_dynamixel_sdk(servo, number, volts):
    with served("crawler", "--set", f"robot.servo={servo}") as robot:
        port, sdk = opened(dynamixel_sdk, robot.port), dynamixel_sdk.PacketHandler(2.0)
        assert patiently(sdk.ping, port, 2)[0] == number
        assert sdk.ping(port, 3)[1] == dynamixel_sdk.COMM_RX_TIMEOUT
        assert patiently(sdk.read2ByteTxRx, port, 1, 144)[0] == pytest.approx(volts, abs=1)
        assert patiently(sdk.read1ByteTxRx, port, 1, 146)[0] == pytest.approx(25, abs=1)
        arrived = drive(dynamixel_sdk, port, sdk, 116, 132, 4)
        time.sleep(0.3)
        assert not arrived()
        for id in (1, 2):
            patiently(sdk.write2ByteTxRx, port, id, 84, 1500)
            patiently(sdk.write1ByteTxRx, port, id, 64, 1)
        wait_for(arrived, 10)
        assert patiently(sdk.write1ByteTxRx, port, 1, 7, 9)[1] == 7  # EEPROM is locked while torque is on
        patiently(sdk.write1ByteTxRx, port, 1, 98, 5)
        time.sleep(0.5)
        assert [patiently(sdk.read1ByteTxRx, port, 1, at)[0] for at in (98, 64)] == [255, 1]
        port.closePort()


def test_feetech_sdk_and_a_second_client():
    with served("crawler", "--set", "robot.servo=sts3215") as robot:
        port, sdk = opened(scservo_sdk, robot.port), scservo_sdk.PacketHandler(0)
        assert patiently(sdk.ping, port, 1)[0] == 777
        assert patiently(sdk.read1ByteTxRx, port, 2, 62)[0] == pytest.approx(74, abs=1)
        assert patiently(sdk.read1ByteTxRx, port, 1, 40)[0] == 0
        wait_for(drive(scservo_sdk, port, sdk, 42, 56, 2), 10)
        port.closePort()
        time.sleep(0.3)  # a late reply would pass for the next one
        port = opened(scservo_sdk, robot.port)
        assert patiently(sdk.read1ByteTxRx, port, 1, 40)[0] == 1  # the goal alone switched it on
        port.closePort()


@pytest.mark.parametrize(
    ("sdk", "protocol", "servo", "number", "volts", "addresses"),
    [
        (dynamixel_sdk, 1.0, "ax12a", 12, 120, (24, 30, 36, 42)),
        (dynamixel_sdk, 1.0, "mx28", 29, 120, (24, 30, 36, 42)),
        (scservo_sdk, 1, "scs0009", 1284, 60, (40, 42, 56, 62)),  # its high bytes come first
    ],
)
def test_servos_with_no_group_read(sdk, protocol, servo, number, volts, addresses):
    torque_at, goal_at, position_at, volts_at = addresses
    with served("crawler", "--set", f"robot.servo={servo}") as robot:
        port, handler = opened(sdk, robot.port), sdk.PacketHandler(protocol)
        assert patiently(handler.ping, port, 2)[0] == number
        assert patiently(handler.read1ByteTxRx, port, 1, volts_at)[0] == pytest.approx(volts, abs=1)
        goal = patiently(handler.read2ByteTxRx, port, 2, position_at)[0] + 60
        patiently(handler.write2ByteTxRx, port, 2, goal_at, goal)
        wait_for(lambda: abs(patiently(handler.read2ByteTxRx, port, 2, position_at)[0] - goal) < 15, 10)
        assert [patiently(handler.read1ByteTxRx, port, id, torque_at)[0] for id in (1, 2)] == [0, 1]
        port.closePort()


def test_pylx16a():
    with served("crawler", "--set", "robot.servo=lx16a") as robot:
        LX16A.initialize(robot.port, 5)
        servo = LX16A(2, disable_torque=True)  # which asks for every setting
        assert (servo.get_vin(), servo.get_temp()) == (pytest.approx(7400, abs=100), 25)
        assert (servo.get_angle_limits(), servo.get_temp_limit()) == ((0, 240), 85)
        goal = round(servo.get_physical_angle()) + 20
        servo.enable_torque()
        servo.move(goal, 300)
        wait_for(lambda: abs(servo.get_physical_angle() - goal) < 3, 10)
        assert servo.get_last_instant_move_hw() == (pytest.approx(goal, abs=0.24), 300)
        servo.disable_torque()
        assert not servo.is_torque_enabled(poll_hardware=True)
        LX16A._controller.close()
        LX16A._controller = None
