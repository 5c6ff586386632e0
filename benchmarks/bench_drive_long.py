"""Long drives with warming servos and a draining battery, and the control loop's jitter beside bad clients.

python benchmarks/bench_drive_long.py RUN [long | jitter]
"""

import asyncio
import json
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import aiohttp
import numpy as np

import robotrl
from common import Quiet, spread, table
from robotrl.store.drives import DriveFolder
from robotrl_sim.driven import DrivenSim

LONG_S, HOLD_S, JITTER_S = 1800, 10, 20
# A loop that only sleeps, in a process of its own, shows how much of the jitter is the machine's.
CONTROL = f"""import time
began = time.monotonic() + 3
for step in range({50 * JITTER_S}):
    time.sleep(max(began + step / 50 - time.monotonic(), 0))
    print(time.monotonic())
"""
PACK = {"cells": 2, "chemistry": "li-ion"}  # at 7.4 V it is a little under half full
CASES = {
    "from cold, 2.5 Ah": {"hardware.battery": PACK | {"capacity_ah": 2.5}},
    # The gait never nears the usual limit of 65 °C, so this one is lowered until the heat binds.
    "a limit of 40 °C, 2.5 Ah": {
        "hardware.battery": PACK | {"capacity_ah": 2.5},
        "limits.max_temperature_c": 40,
    },
    "from cold, 0.3 Ah": {"hardware.battery": PACK | {"capacity_ah": 0.3}},
}


def long_drive(run, engine, case):
    """Always at the edge of the envelope: straight ahead for half of the time, and otherwise any way."""
    rng, times = np.random.default_rng(1), np.arange(0, LONG_S + 1, HOLD_S)
    commands = rng.uniform(-1, 1, (len(times), 3)) * (100, 50, 400)
    commands[::2] = 100, 0, 0
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as script:
        rows = np.column_stack([times, commands])
        np.savetxt(script.name, rows, delimiter=",", header="time_s,vx_m_s,vy_m_s,yaw_rad_s", comments="")
        began_s = time.process_time()
        driven = robotrl.drive_script(
            run, script.name, engine=engine, overrides=CASES[case], progress=Quiet()
        )
    whole = DriveFolder(driven.recording).trace("whole")
    slowed = next((f"{e.time_s:.0f} s, {e.text}" for e in driven.events if "Slowing" in e.text), "")
    return (
        f"{engine}, {case}",
        f"{driven.ending} at {driven.seconds:.0f} s {driven.detail}",
        driven.distance_m,
        driven.current_ratio,
        f"{whole['temperature'].max():.1f}",
        f"{whole['voltage'].min():.2f}",
        f"{whole['pace'].min():.2f}",
        slowed,
        f"{sum(file.stat().st_size for file in driven.recording.iterdir()) / 1e6:.1f}",
        f"{time.process_time() - began_s:.0f}",
    )


def clients(url, kind):
    """A sound one drives throughout, and then ends the drive."""

    async def main():
        link = url.replace("/?", "/socket?")
        async with aiohttp.ClientSession() as session:
            driver, other = await session.ws_connect(link), await session.ws_connect(link)

            async def flood():
                while kind == "a flood of messages":
                    await other.send_str(json.dumps({"command": [0, 0, 0]}))
                    await asyncio.sleep(0)
                while kind == "a flood of requests":
                    async with session.get(url.replace("/?", "/three.js?")) as response:
                        await response.read()

            if kind == "nothing else":
                await other.close()
            flooding = asyncio.create_task(flood())
            async for item in driver:
                if frame := item.json().get("frame"):
                    over = frame["time_s"] > JITTER_S
                    await driver.send_json({"seen": frame["stamp"], "command": [0.1, 0, 0], "end": over})
                    if over:
                        break
            flooding.cancel()

    asyncio.run(main())


def jitter(run, kind):
    stamps, step, options = [], DrivenSim.step, {"engine": "mujoco", "report": False, "progress": Quiet()}

    def stamped(sim, command):
        stamps.append(time.monotonic())
        return step(sim, command)

    def announce(served):
        multiprocessing.get_context("spawn").Process(target=clients, args=(served["url"], kind)).start()

    with (log := Path(run) / "control.txt").open("w") as file:
        control = subprocess.Popen([sys.executable, "-c", CONTROL], stdout=file)
    with patch.object(DrivenSim, "step", stamped):
        if kind == "a program that never sleeps":
            with robotrl.drive(run, **options) as robot:
                while robot.status.time_s < JITTER_S:
                    robot.command(0.1)
            driven = robot.result
        else:
            driven = robotrl.drive_page(run, announce=announce, **options)
    trace = DriveFolder(driven.recording).trace("recent")
    told = trace["command"].any(axis=1)
    during = told.cumsum().astype(bool) & (trace.times < JITTER_S)
    control.communicate()
    driven_s = np.array(stamps[-len(during) :])[during]
    return kind, errors_ms(driven_s), errors_ms(np.loadtxt(log)), f"{told[during].mean():.1%}"


def errors_ms(stamps):
    return ", ".join(f"{ms:.2f}" for ms in np.percentile(abs(1000 * np.diff(stamps) - 20), (50, 99, 100)))


def main(run, part=None):
    with tempfile.TemporaryDirectory() as folder:
        run = shutil.copytree(run, Path(folder) / "run")
        if part != "jitter":
            columns = (
                "Drive",
                "Ending",
                "m",
                "Ratio",
                "Hottest, °C",
                "Least V",
                "Least pace",
                "Slowed",
                "MB",
                "CPU s",
            )
            table(
                columns,
                spread(long_drive, [(run, e, case) for e in ("mujoco", "pybullet") for case in CASES]),
            )
        if part != "long":
            kinds = "nothing else", "a page that reads nothing", "a flood of messages", "a flood of requests"
            columns = (
                "Beside the driver",
                "Period's error, ms: median, 99 %, worst",
                "Control",
                "Command kept",
            )
            table(columns, (jitter(run, kind) for kind in (*kinds, "a program that never sleeps")))


if __name__ == "__main__":
    main(*sys.argv[1:])
