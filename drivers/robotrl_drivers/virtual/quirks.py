"""Behaviour that the makers' manuals leave open. A driver must be right with each on and off."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quirks:
    goal_arms: bool = True  # Feetech: a goal write switches torque on
    stale_goal: bool = True  # the old goal is kept when torque comes on
    chain_breaks: bool = False  # servos listed after a silent one do not answer a group read
    clamps_goals: bool = False  # a goal beyond the servo's limits is clamped, not ignored
    any_packet_feeds: bool = False  # Dynamixel: packets for other IDs feed the watchdog
    watchdog_alerts: bool = False  # Dynamixel: a tripped watchdog sets the alert bit
    duty_reversed: bool = False  # Feetech: the sign bit of the load means the opposite
    coarse_speed: bool = False  # Feetech: speeds count fifty ticks a second
    factor_ramps: bool = False  # Feetech: the acceleration factor sets the ramp, and not the limit
    winding_current: bool = False  # Feetech: the current reading is the winding's, not the supply's
    collides: bool = True  # two servos of one ID garble each other, and are not heard in turn
