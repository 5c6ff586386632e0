"""The servos that robotrl knows. docs/robots.md gives the sources."""

import math

from robotrl.robot.servo import Servo, describe_servo

_RPM = math.tau / 60
_KG_CM = 0.0980665
_TICK = math.tau / 4096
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

_SERVOS = [
    describe_servo(
        "sts3215",
        "feetech",
        {
            # The 7.4 V column of the maker's specification, which has another for 6 V.
            "data sheet": _sheet(
                19.5 * _KG_CM,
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
            "data sheet": _sheet(30 * _KG_CM, 45, 2.7, (4.0, 12.0, 14.0), shutdown_c=70, step_rad=_TICK),
            # The gearbox is taken to be the 7.4 V servo's.
            "estimated": _STS3215,
        },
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
    describe_servo(
        "mg996r",
        "pwm",
        {
            # At 6 V it turns 60° in 0.14 s.
            "data sheet": _sheet(11 * _KG_CM, 10 / 0.14, 2.5, (4.8, 6.0, 7.2)),
            "estimated": {"backlash_rad": math.radians(1.0), "step_rad": math.pi / 2000},
        },
    ),
]

CATALOGUE: dict[str, Servo] = {servo.name: servo for servo in _SERVOS}
