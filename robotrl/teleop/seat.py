"""Turn what several pages say into one set of orders. One drives at a time, and any may stop. It does no I/O."""

import math
from typing import Annotated

from pydantic import Field

from robotrl.options import Options
from robotrl.robot.terrain import Terrain
from robotrl.store.drives import MOST_TRIM_RAD_M
from robotrl.teleop.pilot import FRESH_S, STILL, Orders
from robotrl.types import Vec3

KEPT_S = 3.0  # after its driver last asked for motion
TERRAINS = {
    "Flat": Terrain(),
    "Bumps, 1 cm": Terrain(roughness_m=0.01),
    "Bumps, 2 cm": Terrain(roughness_m=0.02),
    "Slope, 5°": Terrain(slope_deg=5),
    "Slope, 10°": Terrain(slope_deg=10),
    "Sills, 1 cm": Terrain(sills_m=0.01),
    "Steps, 1 cm": Terrain(steps_m=0.01),
}


class Message(Options):
    seen: float = -math.inf  # the stamp of the newest frame that the page has had
    command: Vec3 | None = None
    stop: bool = False
    resume: bool = False
    end: bool = False
    crawl: bool | None = None
    trim_rad_m: Annotated[float, Field(ge=-MOST_TRIM_RAD_M, le=MOST_TRIM_RAD_M)] | None = None
    terrain: str | None = None
    push_m_s: Annotated[float, Field(ge=0, le=3)] | None = None


class Seat:
    def __init__(self) -> None:
        self.orders = Orders()
        self._driver: object = None
        self._moved_s = -math.inf

    def driver(self, now_s: float) -> object:
        return self._driver if now_s - self._moved_s <= KEPT_S else None

    def hear(self, client: object, message: Message, now_s: float) -> None:
        if message.stop:
            self.orders = self.orders._replace(command=STILL, stopped=True)
        elif self.driver(now_s) in (None, client):
            self._obey(client, message, now_s)

    def leave(self, client: object) -> None:
        if client is self._driver:
            self._driver, self.orders = None, self.orders._replace(command=STILL)

    def _obey(self, client: object, message: Message, now_s: float) -> None:
        # Motion that was held up on its way is no longer what the driver wants, and nor is any asked for unseeing.
        fresh = 0 <= now_s - message.seen <= FRESH_S
        orders = self.orders.resumed() if message.resume and fresh else self.orders
        if message.command is not None and fresh:
            orders = orders._replace(command=message.command, given_s=now_s)
            if any(message.command):
                self._driver, self._moved_s = client, now_s
        if message.push_m_s:
            orders = orders._replace(pushes=orders.pushes + 1, push_m_s=message.push_m_s)
        self.orders = orders._replace(
            ended=orders.ended or message.end,
            crawl=orders.crawl if message.crawl is None else message.crawl,
            trim_rad_m=orders.trim_rad_m if message.trim_rad_m is None else message.trim_rad_m,
            terrain=TERRAINS.get(message.terrain or "", orders.terrain),
        )
