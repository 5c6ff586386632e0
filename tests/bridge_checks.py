"""What a bridge must do with raw frames. The virtual bridge and the real firmware both run these."""

import struct

import pytest

from robotrl_drivers.buses.bridge import codec as bridge
from robotrl_drivers.buses.bridge.codec import BridgeCodec, Power
from robotrl_drivers.buses.bridge.driver import Poller

CODEC = BridgeCodec()


class Talk:
    def __init__(self, link, clock):
        self.link, self.clock, self.poller = link, clock, Poller(link, clock)
        self.image = self.status().image  # a real one hears nothing until it has booted

    def arm(self, *channels):
        rows = b"".join(self.image.channel.pack(*channel) for channel in channels)
        self.link.write(
            CODEC.encode(0, bridge.ARM, rows.ljust(self.image.channels * self.image.channel.size, b"\0"))
        )

    def goals(self, *widths):
        return CODEC.encode(
            0, bridge.GOALS, struct.pack(f"<{len(widths)}H", *widths).ljust(2 * self.image.channels, b"\0")
        )

    def repeat(self, frame, seconds):
        for _ in range(round(seconds / 0.02)):
            self.link.write(frame)
            self.wait(0.02)

    def wait(self, seconds):
        self.clock.sleep_until(self.clock.now() + seconds)

    def status(self):
        return self.poller.await_status(2)


def test_goals_never_arm_it(talk):
    talk.repeat(talk.goals(1500), 0.1)
    assert talk.status().power == Power.BOOTED


def test_goals_may_leave_out_the_last_channels(talk):
    talk.arm((1000, 2000, 1500, 50))
    talk.repeat(CODEC.encode(0, bridge.GOALS, struct.pack("<H", 1600)), 0.8)
    assert talk.status().power == Power.ARMED


def test_only_sound_goals_keep_it_armed(talk):
    talk.arm((1000, 2000, 1500, 50))
    talk.repeat(talk.goals(1600), 0.8)
    assert talk.status().power == Power.ARMED
    damaged = bytearray(talk.goals(1600))
    damaged[6] ^= 1
    talk.repeat(bytes(damaged) + CODEC.encode(9, bridge.POLL), 1.5)
    assert talk.status().power == Power.TIMED_OUT
    talk.repeat(talk.goals(1600), 0.1)
    assert talk.status().power == Power.TIMED_OUT


@pytest.mark.parametrize(
    "channel", [(499, 2000, 1500, 9), (1000, 2501, 1500, 9), (1000, 2000, 2001, 9), (1000, 2000, 1500, 0)]
)
def test_it_refuses_limits_beyond_its_own(talk, channel):
    talk.arm((1000, 2000, 1500, 9), channel)
    assert talk.status().power == Power.REFUSED


def test_a_release_gets_through_junk_and_half_a_frame(talk):
    talk.arm((1000, 2000, 1500, 50))
    assert talk.status().power == Power.ARMED
    talk.link.write(b"\xa5\xa5\x00\xff" + talk.goals(1500)[:9])
    talk.wait(0.05)
    talk.link.write(b"\xa5\x5a\x01" + CODEC.encode(0, bridge.RELEASE))
    assert talk.status().power == Power.RELEASED
