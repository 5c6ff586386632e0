"""Host CPU for one cycle of twelve servos at 100 Hz on a pseudo-terminal, beside the vendors' SDKs.

Both write twelve goals and read the same block of registers. robotrl's figure is its whole backend with its
guardian process, through to SI units. The SDKs only fetch each register's integer.
"""

import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

import dynamixel_sdk
import numpy as np
import scservo_sdk

import robotrl
from common import each, table
from robotrl.config.source import Source
from robotrl.experiment.preparation import prepare
from robotrl.robot.backend import Caps
from robotrl_drivers.buses.dynamixel.driver import DynamixelServos
from robotrl_drivers.buses.feetech.driver import FeetechServos

CYCLES, REPEATS, PERIOD_S = 300, 5, 0.01
BUSES = {"sts3215": (FeetechServos, scservo_sdk, 0), "xl430": (DynamixelServos, dynamixel_sdk, 2.0)}


def serve(servo, delay_s, folder, pipe):
    """With `delay_s`, replies take that long in all. With None, bytes take their time on the wire."""
    with robotrl.emulate("quadruped-gait", overrides={"robot.servo": servo}, folder=folder) as robot:
        if delay_s is not None:
            robot.robot.wire.paced, robot.robot.wire.latency_s = False, delay_s
        pipe.send((robot.port, robot.config))
        robot.serve()


def cpu_s(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def ours(port, config):
    bare = {"robot.control_hz": 100, "hardware.sensors": ["tape"], "hardware.waive": ["tilt", "travel"]}
    experiment = prepare(Source.open(config), bare, on_port=True)
    backend = experiment.hardware.open(port, robotrl.Operator())
    try:
        pose = backend.arm(Caps(np.ones(12), 1.0))["position"].copy()
        guardian = backend._servos[0].gate.process.pid
        began = time.process_time() + cpu_s(guardian)
        states = [backend.step(pose) for _ in range(CYCLES)]
        used = time.process_time() + cpu_s(guardian) - began
    finally:
        backend.close()
    hertz = (CYCLES - 1) / (states[-1].time_s - states[0].time_s)
    return used / CYCLES, hertz, 100 * np.mean([np.isfinite(state["position"]).all() for state in states])


def theirs(port_name, servo):
    kind, sdk, protocol = BUSES[servo]
    family, ids = kind.FAMILY, range(1, 13)
    port, handler = sdk.PortHandler(port_name), sdk.PacketHandler(protocol)
    port.setBaudRate(1_000_000)
    goal, registers = family["goal"], [family[name] for name in kind.FIELDS]
    reader = sdk.GroupSyncRead(port, handler, *family.blocks[0])
    writer = sdk.GroupSyncWrite(port, handler, goal.address, goal.size)
    for id in ids:
        reader.addParam(id)
    while reader.txRxPacket():
        time.sleep(0.1)
    goals = [reader.getData(id, goal.address, goal.size) for id in ids]
    began, due_s = time.process_time(), time.monotonic()
    for _ in range(CYCLES):
        writer.clearParam()
        for id, ticks in zip(ids, goals, strict=True):
            writer.addParam(id, list(ticks.to_bytes(goal.size, "little")))
        writer.txPacket()
        due_s += PERIOD_S
        time.sleep(max(due_s - time.monotonic(), 0))
        reader.txRxPacket()
        for id in ids:
            for register in registers:
                reader.getData(id, register.address, register.size)
    used = time.process_time() - began
    port.closePort()
    return used / CYCLES


def row(servo, delay_s):
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        server = context.Process(target=serve, args=(servo, delay_s, folder, sender))
        server.start()
        try:
            port, config = receiver.recv()
            runs = [(*ours(port, config), theirs(port, servo)) for _ in range(REPEATS)]
        finally:
            server.kill()
    mine, hertz, whole, vendor = zip(*runs, strict=True)
    return (
        BUSES[servo][1].__name__,
        {0: "instant", None: "wire time at 1 Mbaud"}.get(delay_s) or f"after {1000 * delay_s:g} ms",
        f"{1000 * statistics.median(mine):.2f}",
        f"{1000 * statistics.median(vendor):.2f}",
        each(np.divide(mine, vendor), 2),
        f"{min(hertz):.1f}",
        f"{min(whole):.1f}",
    )


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    header = (
        "SDK",
        "Replies",
        "robotrl, ms",
        "SDK, ms",
        "Ratio",
        "Lowest rate, Hz",
        "Fewest whole cycles, %",
    )
    table(header, (row(servo, delay_s) for servo in BUSES for delay_s in (0, 0.005, None)))
