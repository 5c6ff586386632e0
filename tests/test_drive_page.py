"""The page and its server, as a browser and other clients meet them on loopback."""

import asyncio
import io
import json
import math
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import aiohttp
import cv2
import ifaddr
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from drives import drivable_run, virtual_quadruped
from helpers import PROGRAM, Script, cli
from robotrl.cli import driving
from robotrl.experiment.driving import Drive
from robotrl.experiment.target import ExecutionTarget
from robotrl.store.drives import DriveFolder
from robotrl.teleop.page import Page, reachable_at
from robotrl.teleop.seat import Message, Seat

AHEAD = [0.08, 0, 0]


@pytest.fixture
def run(tmp_path_factory):
    return drivable_run(tmp_path_factory)


@contextmanager
def driven(run):
    command = [*PROGRAM, "drive", run, "--engine", "mujoco", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield SimpleNamespace(**json.loads(process.stdout.readline()), process=process)
        finally:
            process.kill()


class Client:
    """It keeps sending its `wish`, as the page does."""

    def __init__(self, link):
        self.link, self.wish, self.frame = link, {}, None
        self.task = asyncio.create_task(self._answer())

    async def _answer(self):
        async for item in self.link:
            if frame := item.json().get("frame"):
                self.frame = frame
                await self.link.send_json({"seen": frame["stamp"]} | self.wish)

    async def sees(self, condition):
        async with asyncio.timeout(30):
            while not (self.frame and condition(SimpleNamespace(**self.frame))):
                await asyncio.sleep(0.01)


def test_one_drives_at_a_time_and_anyone_stops():
    seat = Seat()

    def say(client, now_s, age_s=0.0, **what):
        seat.hear(client, Message(seen=now_s - age_s, **what), now_s)
        return seat.orders

    assert say("watcher", 0, command=(0, 0, 0)).given_s == 0
    assert say("first", 1, command=(0.1, 0, 0)).command == (0.1, 0, 0)
    assert say("second", 1.1, command=(0, 0, 1), end=True, crawl=True) == say("first", 1, command=(0.1, 0, 0))
    assert say("first", 2, age_s=0.6, command=(0.2, 0, 0)).given_s == 1  # held up on its way
    assert say("second", 2, age_s=99, stop=True).stopped
    assert say("second", 2, resume=True).stopped and say("first", 2, age_s=0.6, resume=True).stopped
    assert not say("first", 2, resume=True).stopped and seat.orders.command == (0, 0, 0)
    assert say("second", 4.1, command=(0, 0, 1)).command == (0, 0, 1)  # the first has let go
    seat.leave("first")
    assert seat.orders.command == (0, 0, 1)
    seat.leave("second")
    assert seat.orders.command == (0, 0, 0)


def test_the_server_refuses_strangers_and_wild_commands_and_ends_with_the_drive(run):
    async def use(served):
        parts = urlsplit(served.url)
        root = f"http://{parts.netloc}"
        link = f"{root}/socket?{parts.query}"
        assert parts.hostname == "127.0.0.1"
        async with aiohttp.ClientSession() as session:
            for url, headers, status in (
                (served.url, {}, 200),
                (served.url, {"Host": f"localhost:{parts.port}"}, 200),
                (root, {}, 403),
                (f"{root}/drive.js", {}, 403),
                (f"{root}/?token=é", {}, 403),
                (served.url[:-1], {}, 403),
                (served.url, {"Host": f"other.example:{parts.port}"}, 403),
                (served.url, {"Origin": "http://other.example"}, 403),
                (served.url, {"Sec-Fetch-Site": "cross-site"}, 403),
            ):
                async with session.get(url, headers=headers) as response:
                    assert response.status == status, (url, headers)
            for url, origin in ((f"{root}/socket", root), (link, "null"), (link, "http://127.0.0.1:1")):
                with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                    await session.ws_connect(url, origin=origin)

            first, second = [Client(await session.ws_connect(link, origin=root)) for _ in range(2)]
            first.wish = {"command": [50, 0, 0]}
            await first.sees(lambda frame: frame.asked[0] == 50)
            assert first.frame["command"] == pytest.approx([served.envelope["vx_m_s"][1], 0, 0], abs=1e-4)
            first.wish = {"command": [math.nan, 0, 0]}
            await first.sees(lambda frame: frame.command == [0, 0, 0])
            first.wish = {"command": AHEAD}
            await second.sees(lambda frame: frame.taken and frame.asked == AHEAD)
            await first.link.close()
            await second.sees(lambda frame: frame.command == [0, 0, 0] and not frame.taken)
            served.process.send_signal(signal.SIGINT)
            await second.sees(lambda frame: frame.phase == "sitting")
            await second.task

    with driven(run) as served:
        asyncio.run(use(served))
        assert served.process.wait(60) == 130
        assert "Traceback" not in served.process.stderr.read()
    assert DriveFolder(Path(served.recording)).summary().detail == "interrupted"
    assert Path(served.recording, "report.html").exists()


def test_a_browser_drives_by_keys_touch_and_gamepad_and_another_stops(run):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=30_000)
    with driven(run) as served, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])
        errors, requests = [], []

        def opened(width, height, **options):
            page = browser.new_page(viewport={"width": width, "height": height}, **options)
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(served.url)
            expect(page.locator("#servos tbody tr")).to_have_count(12)
            expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
            return page

        def asked(page, axis):
            return page.locator(f"#speeds tbody tr:nth-child({axis}) td:nth-child(3)")

        top = {name: f"{high:.2f}" for name, (_, high) in served.envelope.items()}
        laptop = opened(800, 520)
        laptop.keyboard.down("w")
        expect(asked(laptop, 1)).to_have_text(top["vx_m_s"])
        laptop.evaluate("dispatchEvent(new Event('blur'))")
        expect(asked(laptop, 1)).to_have_text("0.00")
        laptop.evaluate("pad = {index: 0, axes: [0, 0, 0], buttons: []}; navigator.getGamepads = () => [pad]")
        laptop.wait_for_timeout(300)
        laptop.evaluate("pad.axes[0] = -1")
        expect(asked(laptop, 2)).to_have_text(top["vy_m_s"])
        picture = Image.open(
            io.BytesIO(laptop.screenshot(clip={"x": 80, "y": 80, "width": 290, "height": 230}))
        )
        red, _, blue = np.array(picture.convert("RGB"), dtype=int).T
        assert (blue - red > 40).mean() > 0.02  # the robot's trunk

        phone = opened(360, 640, has_touch=True, is_mobile=True)
        expect(phone.locator("#why")).to_contain_text("Someone else")
        phone.tap("#stop")
        expect(laptop.locator("#phase")).to_have_text("Released")
        laptop.close()
        phone.tap("#resume")
        expect(phone.locator("#phase")).to_have_text("Standing")
        box = phone.locator("#stick").bounding_box()
        finger = {"x": box["x"] + 5, "y": box["y"] + box["height"] / 2}
        touch = phone.context.new_cdp_session(phone)
        touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [finger]})
        expect(asked(phone, 3)).to_have_text(top["yaw_rad_s"])
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect(asked(phone, 3)).to_have_text("0.00")
        phone.tap("#end")
        expect(phone.locator("#phase")).to_have_text("No link")
        browser.close()
        assert served.process.wait(60) == 0
    assert not errors
    assert {urlsplit(url).netloc for url in requests} == {urlsplit(served.url).netloc}


def test_if_the_server_dies_the_robot_sits_down(run):
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    ours.setblocking(False)
    with virtual_quadruped() as robot, ours, theirs:
        server = SimpleNamespace(poll=lambda: 1 if robot.robot.powered_s > 3 else None)
        drive = Drive(run, {}, ExecutionTarget(Script(), 1, robot.port, True, robot.config), 0, None, False)
        with pytest.raises(OSError, match="server has ended"):
            drive.by(Page(ours, server, []))
        assert not robot.robot.powered
        assert robot.robot.sense()["position"] == pytest.approx(robot.robot.model.rest, abs=0.15)


def test_a_port_in_use_is_named(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result, _ = cli("drive", run, "--http-port", taken.getsockname()[1], expect=2)
    assert "--http-port" in result["error"] and not (run / "drives").exists()


def test_a_phone_is_given_the_home_networks_address_as_a_code(monkeypatch):
    cards = ["127.0.0.1", "172.17.0.1", "169.254.3.4", ("fe80::1", 0, 1), "192.168.1.20"]
    found = [SimpleNamespace(ips=[SimpleNamespace(ip=ip)]) for ip in cards]
    monkeypatch.setattr(ifaddr, "get_adapters", lambda: found)
    assert reachable_at("0.0.0.0") == ["192.168.1.20", "172.17.0.1", "127.0.0.1"]

    url, given = "http://192.168.1.20:40123/?token=" + "x" * 22, []
    driving._announce(
        SimpleNamespace(give=lambda _, *lines: given.extend(lines)), {"url": url, "urls": [url]}, True
    )
    # As a terminal shows it, light on dark.
    rows = [[(c in "▀█", c in "▄█") for c in line] for line in given[0].splitlines()]
    pixels = 255 * np.array(rows, dtype=np.uint8).transpose(0, 2, 1).reshape(2 * len(rows), -1)
    assert cv2.QRCodeDetector().detectAndDecode(pixels.repeat(8, 0).repeat(8, 1))[0] == url
