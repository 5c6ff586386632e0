"""The servos that robotrl knows. docs/robots.md gives the sources."""

import math
import re

from robotrl.robot.servo import KG_CM, LISTED, Basis, Bus, Servo, describe_servo

_RPM = math.tau / 60
_TICK = math.tau / 4096
_POT_STEP = math.radians(300) / 1024
_MICRO_NM = 0.5  # up to this, a servo is of the 9 to 20 g kind
# A Dynamixel divides its P gain by 128, and 885 is full duty.
_DUTY_PER_GAIN = 1 / (_TICK * 128 * 885)


def _sheet(
    torque_nm: float, rpm: float, stall_a: float, volts: tuple[float, float, float], **more: float
) -> dict[str, float]:
    return {
        "stall_torque_nm": torque_nm,
        "free_speed_rad_s": rpm * _RPM,
        "stall_current_a": stall_a,
        **dict(zip(("min_v", "nominal_v", "max_v"), volts, strict=True)),
        **more,
    }


def _fit(armature: float, coulomb: float, viscous: float) -> dict[str, float]:
    return {"armature_kg_m2": armature, "coulomb_nm": coulomb, "viscous_nm_s": viscous}


def _gain(counts: int, duty_per_gain: float = _DUTY_PER_GAIN) -> dict[str, float]:
    return {"gain_per_rad": counts * duty_per_gain, "duty_per_gain": duty_per_gain}


# Its frictions and rotor are fitted to logs of an SO-101 arm, with the motor held to the torque that its stall
# current and free speed allow. The duty for a gain count is BAM's measurement.
_STS3215 = _fit(0.022, 0.11, 0.02) | {"gear_friction": 0.75} | _gain(32, 0.166)


def _micro(stall_a: float) -> dict[str, float]:
    """Fits of small servos find a soft gain. The SCS0009 is rated for 30 % of its stall torque, and warms fast."""
    return {"gain_per_rad": 4.0, "continuous_current_a": 0.3 * stall_a, "heat_time_s": 300.0}


def _potted(name: str, bus: Bus, known: dict[Basis, dict[str, float]]) -> Servo:
    """A cheap servo, with a potentiometer and loose gears. Unless it is told, a µs of pulse is a 2000th of 180°."""
    plain = describe_servo(name, bus, known)
    own = {"backlash_rad": math.radians(1.0), "step_rad": math.pi / 2000}
    own |= _micro(plain.stall_current_a) if plain.stall_torque_nm <= _MICRO_NM else {}
    groups: dict[Basis, dict[str, float]] = {"estimated": own}  # first, so that what is known overrules it
    for basis, group in known.items():
        groups[basis] = groups.get(basis, {}) | group
    return describe_servo(name, bus, groups)


def _quoted(name: str, bus: Bus, sheet: dict[str, float]) -> Servo:
    """Its sources disagree on the stall current, of which the middle is taken."""
    estimated = {"stall_current_a": sheet.pop("stall_current_a")}
    return _potted(name, bus, {"estimated": estimated, "data sheet": sheet})


def _ax(name: str, torque_nm: float, rpm: float, stall_a: float) -> Servo:
    sheet = _sheet(torque_nm, rpm, stall_a, (9.0, 12.0, 12.0), shutdown_c=70, step_rad=_POT_STEP)
    # At the factory's compliance slope, the drive is taken to be full 32 steps from the goal.
    return describe_servo(
        name, "dynamixel1", {"data sheet": sheet, "estimated": {"gain_per_rad": 1 / (32 * _POT_STEP)}}
    )


_SERVOS = [
    describe_servo(
        "sts3215",
        "feetech",
        {
            # The 7.4 V column of the maker's specification, which has another for 6 V.
            "data sheet": _sheet(
                19.5 * KG_CM,
                52,
                2.5,
                (4.0, 7.4, 7.4),
                continuous_current_a=0.65,
                shutdown_c=70,
                step_rad=_TICK,
                backlash_rad=math.radians(0.5),
            ),
            "identified": _STS3215,
        },
    ),
    describe_servo(
        "sts3215-12v",
        "feetech",
        {
            "data sheet": _sheet(30 * KG_CM, 45, 2.7, (4.0, 12.0, 14.0), shutdown_c=70, step_rad=_TICK),
            # The gearbox is taken to be the 7.4 V servo's.
            "estimated": _STS3215,
        },
    ),
    describe_servo(
        "sts3250",
        "feetech",
        {
            "data sheet": _sheet(50 * KG_CM, 75, 4.2, (6.0, 12.0, 12.6), shutdown_c=70, step_rad=_TICK),
            "estimated": _gain(32, 0.166),
        },
    ),
    describe_servo(
        "sts3032",
        "feetech",
        {
            "data sheet": _sheet(4.5 * KG_CM, 111, 1.2, (4.8, 6.0, 6.0), shutdown_c=70, step_rad=_TICK),
            "estimated": _micro(1.2) | _gain(32, 0.166),
        },
    ),
    _potted(
        "scs0009",
        "scs",
        {"data sheet": _sheet(2.3 * KG_CM, 100, 1.0, (4.0, 6.0, 7.4), shutdown_c=70, step_rad=_POT_STEP)},
    ),
    describe_servo(
        "xl330",
        "dynamixel",
        {
            "data sheet": _sheet(0.52, 103, 1.47, (3.7, 5.0, 6.0), shutdown_c=70, step_rad=_TICK),
            # Arming sets the P gain. The factory's 400 is too soft to hold a leg upright.
            "identified": _fit(0.001814, 0.01283, 0.003662) | _gain(1500, 0.002877),
        },
    ),
    describe_servo(
        "xl430",
        "dynamixel",
        {
            "data sheet": _sheet(1.4, 57, 1.3, (6.5, 11.1, 12.0), shutdown_c=72, step_rad=_TICK),
            "estimated": _gain(640),
        },
    ),
    describe_servo(
        "xm430",
        "dynamixel",
        {
            "data sheet": _sheet(4.1, 46, 2.3, (10.0, 12.0, 14.8), shutdown_c=80, step_rad=_TICK),
            "estimated": _gain(800) | {"backlash_rad": math.radians(0.25)},
        },
    ),
    _ax("ax12a", 1.5, 59, 1.5),
    _ax("ax18a", 1.8, 97, 2.2),
    describe_servo(
        "mx28",
        "dynamixel1",
        {
            "data sheet": _sheet(2.5, 55, 1.4, (10.0, 12.0, 14.8), shutdown_c=80, step_rad=_TICK),
            "estimated": _gain(32, 0.158),  # as BAM measured it on the MX-64 and MX-106
        },
    ),
    _quoted(
        "lx16a",
        "hiwonder",
        _sheet(17 * KG_CM, 62, 2.7, (6.0, 7.4, 8.4), shutdown_c=85, step_rad=math.radians(0.24)),
    ),
    _quoted("sg90", "pwm", _sheet(1.8 * KG_CM, 100, 0.68, (4.8, 4.8, 6.0))),
    _quoted("mg90s", "pwm", _sheet(1.8 * KG_CM, 100, 0.8, (4.8, 4.8, 6.0))),
    # At 6 V it turns 60° in 0.14 s.
    _potted("mg996r", "pwm", {"data sheet": _sheet(11 * KG_CM, 10 / 0.14, 2.5, (4.8, 6.0, 7.2))}),
    _quoted("ds3218", "pwm", _sheet(21.5 * KG_CM, 10 / 0.14, 2.15, (4.8, 6.8, 6.8))),
    _potted(
        "p1s",
        "pwm",
        {
            "data sheet": {
                "stall_torque_nm": 3 * KG_CM,
                "free_speed_rad_s": 143 * _RPM,
                "stall_current_a": 1.5,
            }
            | {"min_v": 6.0, "max_v": 8.4, "step_rad": math.radians(270) / 2000},
            "estimated": {"nominal_v": 7.4},  # Petoi's table names none; this is its battery's
        },
    ),
]

CATALOGUE: dict[str, Servo] = {servo.name: servo for servo in _SERVOS}


def _bare(name: str) -> str:
    return re.sub(r"^(dynamixel|feetech|hiwonder|petoi|towerpro)", "", re.sub(r"[\W_]", "", name.lower()))


def find_servo(name: str, figures: dict[str, float]) -> Servo | None:
    """By its name as its maker spells it, with these figures. A listed one is scaled from them alone."""
    if name == LISTED:
        volts = figures["nominal_v"]
        # A listing's voltage is often the highest that the servo takes.
        return _potted(name, "pwm", {"estimated": {"min_v": 0.7 * volts, "max_v": volts}, "given": figures})
    return next((servo.resized(figures) for servo in _SERVOS if _bare(servo.name) == _bare(name)), None)
