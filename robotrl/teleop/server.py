"""The page's server, a process that `page.py` starts. It trades datagrams with the control loop.

Every request needs the token, a Host that is one of ours, and no sign of coming from another site.
"""

import asyncio
import pickle
import secrets
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files

import numpy as np
from aiohttp import WSMsgType, web
from pydantic import ValidationError
from pydantic_core import to_json

from robotrl.robot.terrain import Ground
from robotrl.teleop.page import DATAGRAM, Setup
from robotrl.teleop.pilot import Status
from robotrl.teleop.scene import Figure, ground_json
from robotrl.teleop.seat import TERRAINS, Message, Seat
from robotrl.types import Json

MOST_CLIENTS = 16
_MOST_MESSAGE_BYTES = 1000
_BETWEEN_S = (
    0.005  # between one client's messages, and between orders, so that a flood waits in its own socket
)
_UNANSWERED_S = 0.25  # of frames that a page may be sent before it has seen them
_STATIC = files("robotrl.teleop") / "static"
_FILES = {
    "/": (_STATIC / "index.html", "text/html"),
    "/drive.css": (_STATIC / "drive.css", "text/css"),
    "/drive.js": (_STATIC / "drive.js", "text/javascript"),
    "/controls.js": (_STATIC / "controls.js", "text/javascript"),
    "/view.js": (_STATIC / "view.js", "text/javascript"),
    "/three.js": (files("jupyter_threejs_sage") / "static/r130/three.min.js", "text/javascript"),
}
# In older versions of Safari, 'self' leaves out the page's own WebSocket.
_POLICY = "default-src 'self'; connect-src 'self' ws://{}; img-src data:; frame-ancestors 'none'"
_HEADERS = {
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(eq=False)
class _Client:
    socket: web.WebSocketResponse
    seen_s: float = 0.0
    due: asyncio.Event = field(default_factory=asyncio.Event)


class Server:
    def __init__(self, setup: Setup, link: socket.socket) -> None:
        self._setup, self._link, self._figure, self._seat = setup, link, Figure(setup.model), Seat()
        self._clients: set[_Client] = set()
        self._frame: Json = {}
        self._ground, self._heard = Ground(), asyncio.Event()

    async def serve(self, listener: socket.socket) -> None:
        """Until standard input ends."""
        app, loop, over = (
            web.Application(middlewares=[self._guard]),
            asyncio.get_running_loop(),
            asyncio.Event(),
        )
        app.add_routes([web.get("/socket", self._talk), *(web.get(path, self._file) for path in _FILES)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        loop.add_reader(sys.stdin, over.set)
        loop.add_reader(self._link, self._take_status)
        ordering = asyncio.create_task(self._order())
        await over.wait()
        loop.remove_reader(sys.stdin)
        ordering.cancel()
        await runner.cleanup()

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        headers, token = request.headers, request.query.get("token", "").encode(errors="replace")
        host = headers.get("Host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not (
            secrets.compare_digest(token, self._setup.token.encode())
            and name in self._setup.hosts
            and headers.get("Origin", f"http://{host}") == f"http://{host}"
            and headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        ):
            raise web.HTTPForbidden(
                text="Paste the whole link that `robotrl drive` printed into the address bar."
            )
        return await handler(request)

    async def _file(self, request: web.Request) -> web.Response:
        path, kind = _FILES[request.path]
        text = path.read_text("utf-8").replace("{{token}}", self._setup.token)
        headers = _HEADERS | {"Content-Security-Policy": _POLICY.format(request.host)}
        return web.Response(text=text, content_type=kind, headers=headers)

    async def _talk(self, request: web.Request) -> web.WebSocketResponse:
        if len(self._clients) >= MOST_CLIENTS:
            raise web.HTTPServiceUnavailable(text=f"{MOST_CLIENTS} pages are open already. Close one.")
        client = _Client(
            web.WebSocketResponse(heartbeat=10, compress=False, max_msg_size=_MOST_MESSAGE_BYTES)
        )
        await client.socket.prepare(request)
        self._clients.add(client)
        showing = asyncio.create_task(self._show(client))
        try:
            async for item in client.socket:
                self._hear(client, item.data if item.type is WSMsgType.TEXT else "")
                await asyncio.sleep(_BETWEEN_S)
        finally:
            showing.cancel()
            self._clients.remove(client)
            self._seat.leave(client)
            self._heard.set()
        return client.socket

    def _hear(self, client: _Client, text: str) -> None:
        try:
            message = Message.model_validate_json(text)
        except ValidationError:
            self._seat.leave(client)  # its last command is no longer what it wants
        else:
            client.seen_s = max(client.seen_s, message.seen)
            self._seat.hear(client, message, time.monotonic())
        self._heard.set()

    async def _order(self) -> None:
        while True:
            self._heard.clear()
            with suppress(OSError):  # the loop is behind, and the next status has them sent again
                self._link.send(pickle.dumps(self._seat.orders))
            await asyncio.sleep(_BETWEEN_S)
            await self._heard.wait()

    def _take_status(self) -> None:
        data = b""
        with suppress(OSError):
            while True:
                data = self._link.recv(DATAGRAM)
        self._heard.set()
        if not (data and self._clients):
            return
        status: Status = pickle.loads(data)
        self._ground, orders = status.ground or self._ground, self._seat.orders
        shown = {
            name: value.round(4).tolist() if isinstance(value, np.ndarray) else value
            for name, value in vars(status).items()
            if name not in ("ground", "angles_rad")
        }
        terrain = next((name for name, each in TERRAINS.items() if each == self._ground.terrain), "")
        chosen = {"stamp": time.monotonic(), "crawls": orders.crawl, "terrain": terrain}
        self._frame = shown | chosen | self._figure.posed(status.angles_rad, status.pose)
        for client in self._clients:
            client.due.set()

    async def _show(self, client: _Client) -> None:
        """A slow page misses frames, and so never sees an old one."""

        async def send(**parts: object) -> None:
            await client.socket.send_str(to_json(parts, inf_nan_mode="null").decode())

        ground, sent_s = None, 0.0
        with suppress(ConnectionError):
            await send(about=self._setup.about | self._figure.as_json() | {"terrains": list(TERRAINS)})
            while await client.due.wait():
                client.due.clear()
                if ground != self._ground:
                    await send(ground=ground_json(ground := self._ground))
                if sent_s - client.seen_s <= _UNANSWERED_S:
                    sent_s, driver = self._frame["stamp"], self._seat.driver(time.monotonic())
                    await send(frame=self._frame | {"taken": driver not in (None, client)})


if __name__ == "__main__":
    listening, linked = (socket.socket(fileno=int(fd)) for fd in sys.argv[1:])
    linked.setblocking(False)
    asyncio.run(Server(pickle.load(sys.stdin.buffer), linked).serve(listening))
