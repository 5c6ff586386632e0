"""Fit a config to the wires and sensors that its real robot will have, so that simulation trains for those."""

from collections.abc import Collection
from dataclasses import replace

from robotrl.config.schema import Config
from robotrl.errors import InputError
from robotrl.experiment.hardware import sensors_of
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.robot.state import JOINT_CHANNELS, Layout
from robotrl_drivers.wiring import Wiring

_QUICK_S = 0.005  # the usual `simulation.delay_s` allows for a bus with up to this lag
_NEARLY = 0.9
_FRESH_S = 0.05  # an angle that may be older than this would pass for a caught foot
_IMU_CHANNELS = {"tilt", "gravity", "gyro"}


def _wiring(config: Config, model: RobotModel) -> Wiring | None:
    """None for a robot that cannot be on a port as it is, which may still be simulated."""
    try:
        return Wiring(config.hardware, model)
    except InputError as error:
        if (error.key or "").startswith(("hardware.bus", "hardware.ports")):
            raise
        return None


def planned(config: Config, model: RobotModel, new: bool, on_port: bool, notes: list[str]) -> Config:
    """A `new` run gets the rate and the delay of its bus, unless its config says. Any gets its speed limit."""
    if not (new or on_port) or not (wiring := _wiring(config, model)):
        return config
    hertz, top_hz = config.robot.control_hz, wiring.top_hz()
    buses = " and ".join(f"{len(line.ids)} servos on {line.driver.NAME}" for line in wiring.lines)
    allowed = f"{buses} allow {top_hz or 'under 5'} Hz at most"
    chosen = not new or "control_hz" in config.robot.model_fields_set
    if not chosen and (fitting_hz := wiring.top_hz(hertz)) not in (None, hertz):
        config = config.updated("robot", control_hz=(hertz := float(fitting_hz or hertz)))
    if not (pace := wiring.pace(hertz)):
        baud = next((line.baud for line in wiring.lines if line.baud < max(line.driver.BAUDS)), None)
        cure = (
            f"The baud rate, {baud}, is the limit: raise hardware.baud and run `robotrl setup`. Or lower"
            if baud
            else "Lower"
        )
        problem = f"{allowed}, and not {hertz:g} Hz. {cure} this rate{'' if new else ', and train again'}"
        # A quick adapter may just hold it, which is measured on opening the port.
        if on_port and not wiring.pace(_NEARLY * hertz):
            raise InputError(problem, "robot.control_hz")
        notes.append(f"robot.control_hz: {problem}")
        return config
    effects = [f"each is read in one cycle of {pace.turns}"] * (pace.turns > 1)
    if new and pace.turns > 1 and "read_turns" not in config.simulation.model_fields_set:
        config = config.updated("simulation", read_turns=pace.turns)
    if new and pace.lag_s > _QUICK_S and "delay_s" not in config.simulation.model_fields_set:
        config = config.updated("simulation", delay_s=round(config.simulation.delay_s + pace.lag_s, 3))
        effects.append(f"the simulated delay is {config.simulation.delay_s:g} s")
    if pace.speed_rad_s < (config.limits.max_speed_rad_s or model.figure("free_speed_rad_s").max()):
        config = config.updated("limits", max_speed_rad_s=pace.speed_rad_s)
        effects.append(f"no joint turns faster than {pace.speed_rad_s:.2f} rad/s")
    if on_port or effects or (not chosen and hertz < type(config.robot)().control_hz):
        notes.append("; ".join([f"{allowed}, and run at {hertz:g} Hz", *effects]))
    if on_port:
        notes += dict.fromkeys(line.driver.REMARK for line in wiring.lines if line.driver.REMARK)
    if on_port and not wiring.measured:
        notes.append(
            "hobby servos' load, current and heat are estimates from a simulated robot, which sees no jam"
        )
    if not config.hardware.bus and model.joints[0].servo.name == "p1s":
        notes.append(
            "for a Bittle's or Nybble's own board, set hardware.bus to opencat or opencat-nyboard, then train"
        )
    return config


def unreported(needs: Collection[str], config: Config, model: RobotModel) -> list[str]:
    """A note, if a simulated policy reads what its robot's servos could not give it."""
    if not (wiring := _wiring(config, model)) or not (
        wanted := {*needs} & {*JOINT_CHANNELS} - wiring.measured
    ):
        return []
    wanted -= {channel for sensor in sensors_of(config, model) for channel in sensor.channels}
    note = f"the policy reads {', '.join(sorted(wanted))}, which hobby servos do not report: it is for simulation only"
    return [note] * bool(wanted)


def as_sensed(spec: RobotSpec, config: Config) -> RobotSpec:
    """For a policy that makes do with what it finds: the robot, less the readings that this config's will lack.

    Those keep their columns, under other names. Joint readings that wait long for their turn count as lacking.
    A robot has an IMU unless its `tilt` is waived, for it may not run otherwise.
    """
    if not (wiring := _wiring(config, spec.model)):
        return spec
    pace, sensors = wiring.pace(1 / spec.period_s), sensors_of(config, spec.model)
    given = {channel for sensor in sensors for channel in sensor.channels}
    if "tilt" not in given and "tilt" not in config.hardware.waive:
        given |= _IMU_CHANNELS
    given |= set() if pace and (pace.turns - 1) * spec.period_s > _FRESH_S else wiring.measured
    lacking = {*JOINT_CHANNELS, *_IMU_CHANNELS} - given
    sizes = {f"unseen_{name}" if name in lacking else name: size for name, size in spec.layout.sizes.items()}
    return replace(spec, layout=Layout(sizes, own_north=not spec.layout.has_pose))
