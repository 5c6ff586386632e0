"""What is estimated of servos that report nothing.

A robot with hobby servos has three more channels, at the end of its layout: `load_estimate`, `current_estimate` and
`temperature_estimate`. They come from a simulated robot that is given the same commands, so they know nothing of a
jam, a hand or a rough floor. Their names mark them, so that no policy, task or fit takes one for a reading.
Whatever protects a servo should look a channel up with `best`, and say `marked` wherever it shows the value.
"""

from robotrl.robot.state import Layout

ESTIMATES = {name: f"{name}_estimate" for name in ("load", "current", "temperature")}


def best(layout: Layout, channel: str) -> str | None:
    """The channel itself if it is measured, or else its estimate, if there is one."""
    return next((name for name in (channel, ESTIMATES.get(channel, "")) if name in layout), None)


def estimated(layout: Layout) -> bool:
    """Whether any servo's current is an estimate."""
    return ESTIMATES["current"] in layout


def marked(channel: str | None) -> str:
    """To follow a value of this channel."""
    return " (an estimate)" * (channel in ESTIMATES.values())
