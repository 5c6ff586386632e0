"""Drive from a page. Its server is a process of its own, so no client can take the control loop's time."""

import ipaddress
import os
import pickle
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import ifaddr

from robotrl.errors import InputError
from robotrl.robot.spec import RobotModel
from robotrl.teleop.pilot import Orders, Pilot, Status
from robotrl.types import Json

LOOPBACK = "127.0.0.1"
DATAGRAM = 65_536
_START_S = 60.0


class Setup(NamedTuple):
    """What the server is told as it starts."""

    token: str
    hosts: list[str]  # the names by which the page may be asked for
    model: RobotModel
    about: Json  # for the page


class Page(Pilot):
    name = "the page"

    def __init__(self, link: socket.socket, server: "subprocess.Popen[bytes]", urls: list[str]) -> None:
        self._link, self.server, self.urls, self._orders = link, server, urls, Orders()

    def orders(self, time_s: float) -> Orders:
        with suppress(OSError):  # nothing more has come
            while True:
                self._orders = pickle.loads(self._link.recv(DATAGRAM))
        if self.server.poll() is not None and not self._orders.ended:
            self._orders = Orders(ended=True)  # raising again would cut the parking short
            raise OSError("the page's server has ended, so nobody could stop the robot")
        return self._orders

    def show(self, status: Status) -> None:
        with suppress(OSError):  # the server is behind, and will get a later one
            self._link.send(pickle.dumps(status))


@contextmanager
def served_page(host: str, port: int, model: RobotModel, about: Json) -> Iterator[Page]:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(
            f"the page cannot be served at {host}, port {port} ({error}). Give --host an address of this "
            "computer, or 0.0.0.0 for all of them, and --http-port a free port"
        ) from None
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    with ExitStack() as stack:
        stack.enter_context(ours)
        with listener, theirs:
            bound, port = listener.getsockname()[:2]
            for end in (ours, theirs):  # macOS allows 2 kB otherwise
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, DATAGRAM)
                end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, DATAGRAM)
            fds = listener.fileno(), theirs.fileno()
            # In a session of its own, it outlasts Ctrl-C and shows the robot sitting down. It ends with its input.
            server = subprocess.Popen(
                [sys.executable, "-P", "-m", "robotrl.teleop.server", *map(str, fds)],
                stdin=subprocess.PIPE,
                pass_fds=fds,
                start_new_session=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        stack.callback(_end, server)
        addresses, token = reachable_at(bound), secrets.token_urlsafe(16)
        names = ["localhost"] * any(ipaddress.ip_address(each).is_loopback for each in addresses)
        assert server.stdin
        pickle.dump(Setup(token, [*addresses, *names, host.lower()], model, about), server.stdin)
        server.stdin.flush()
        ours.settimeout(_START_S)
        ours.recv(DATAGRAM)
        ours.setblocking(False)
        shown = (f"[{each}]" if ":" in each else each for each in addresses)
        yield Page(ours, server, [f"http://{each}:{port}/?token={token}" for each in shown])


def reachable_at(bound: str) -> list[str]:
    """The addresses of a server that is bound to this one. The likeliest for a phone comes first."""
    if not ipaddress.ip_address(bound).is_unspecified:
        return [bound]
    found = (
        ip.ip if isinstance(ip.ip, str) else ip.ip[0] for card in ifaddr.get_adapters() for ip in card.ips
    )
    usable = [ipaddress.ip_address(each) for each in found if (":" in each) == (":" in bound)]
    usable.sort(key=lambda each: (each.is_loopback, not str(each).startswith("192.168."), each))
    return [str(each) for each in usable if not each.is_link_local]


def _end(server: "subprocess.Popen[bytes]") -> None:
    try:
        server.communicate(timeout=3)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
