"""A servo's figures, each with its basis. All are at the output shaft and the nominal supply."""

import math
from dataclasses import MISSING, dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from robotrl.types import Array

Basis = Literal["identified", "data sheet", "estimated", "given"]
Bus = Literal["feetech", "scs", "dynamixel", "dynamixel1", "hiwonder", "pwm"]
ROOM_C = 25.0
KG_CM = 0.0980665  # in N·m
LISTED = "listed"  # the name of a hobby servo that is known by its listing alone


@dataclass(frozen=True)
class Servo:
    name: str
    bus: Bus | None
    basis: dict[str, Basis]
    stall_torque_nm: float
    free_speed_rad_s: float
    stall_current_a: float
    continuous_current_a: float
    nominal_v: float
    min_v: float
    max_v: float
    shutdown_c: float
    armature_kg_m2: float
    coulomb_nm: float
    viscous_nm_s: float
    gain_per_rad: float  # duty cycle for each radian of position error
    backlash_rad: float  # the whole gap, flank to flank
    step_rad: float
    heat_rise_c: float  # the steady rise at the continuous current
    heat_time_s: float
    duty_per_gain: float = 0.0  # gain_per_rad for each count of the firmware's P gain; 0 if it has none
    acceleration_rad_s2: float = 0.0  # at which its firmware ramps toward a goal; 0 for no ramp
    # Friction for each N·m of the load. The stall torque is what it leaves, so the motor is that much stronger.
    gear_friction: float = 0.0
    # A fit to bench logs gives these. Its stall torque is the torque before they take their share.
    motor_friction: float = 0.0  # friction for each N·m of the motor
    load_friction: float = 0.0  # and of the load
    stiction_nm: float = 0.0  # more friction at rest
    motor_stiction: float = 0.0
    load_stiction: float = 0.0
    stiction_rad_s: float = 0.2  # the speed over which that fades
    droop: float = 0.0  # at full duty the motor's torque is divided by one plus this

    @property
    def back_emf_nm_s(self) -> float:
        """The effort that each rad/s takes, if full duty is the stall torque and Coulomb's friction."""
        lifting_nm = self.stall_torque_nm * (1 + self.gear_friction)
        share = (self.stall_torque_nm + self.coulomb_nm) / (lifting_nm + self.coulomb_nm)
        return share * float(
            back_emf_nm_s(lifting_nm / self.free_speed_rad_s, self.viscous_nm_s, self.geared)
        )

    @property
    def geared(self) -> bool:
        """If not, it is a direct drive under current control, whose free speed is only a rating."""
        return self.armature_kg_m2 > 0

    @property
    def hobby(self) -> bool:
        """It takes pulses, and reports nothing."""
        return self.bus == "pwm"

    @property
    def reported_name(self) -> str:
        """What it calls itself on a bus, where variants for other supplies cannot be told apart."""
        return self.name.removesuffix("-12v")

    def given(self, figures: dict[str, Any]) -> "Servo":
        """This servo with some figures replaced by the user's."""
        if figures.keys() & {"motor_friction", "load_friction"}:
            # These describe the same gears another way, which must not be counted twice.
            figures = {"gear_friction": 0.0} | figures
        return replace(self, basis=self.basis | dict.fromkeys(figures, "given"), **figures)

    def resized(self, figures: dict[str, float]) -> "Servo":
        """Like `given`, for a servo of another size: what is not given follows its torque and speed."""
        torque = figures.get("stall_torque_nm", self.stall_torque_nm) / self.stall_torque_nm
        speed = figures.get("free_speed_rad_s", self.free_speed_rad_s) / self.free_speed_rad_s
        amps = torque * speed * self.nominal_v / figures.get("nominal_v", self.nominal_v)
        # A bus servo's load is read from its current, so a higher rating would loosen that limit.
        power = amps if self.hobby else min(amps, 1.0)
        # As in the estimates of `describe_servo`.
        factors = {
            "stall_current_a": power,
            "continuous_current_a": power,
            "armature_kg_m2": torque / speed / speed,
            "coulomb_nm": torque,
            "stiction_nm": torque,
            "viscous_nm_s": torque / speed,
        }
        scaled = {name: getattr(self, name) * factor for name, factor in factors.items() if factor != 1}
        basis: dict[str, Basis] = dict.fromkeys(scaled, "estimated")
        return replace(self, basis=self.basis | basis, **scaled).given(figures)


def back_emf_nm_s(slope: Array | float, viscous_nm_s: Array | float, geared: np.ndarray | bool) -> Array:
    """The motor's share of the torque lost for each rad/s. The rest of that line is viscous friction."""
    return np.asarray((slope - np.minimum(viscous_nm_s, slope / 2)) * geared)


def tolerated_volts(least_v: float, most_v: float) -> tuple[float, float]:
    """Servos report in steps of 0.1 V, and a supply sold as 12 V gives a little more."""
    return least_v - 0.15, most_v * 1.03


def describe_servo(name: str, bus: Bus | None, known: dict[Basis, dict[str, float]]) -> Servo:
    """Complete the known figures with estimates. Stall torque and free speed must be among them."""
    figures = {key: value for group in known.values() for key, value in group.items()}
    torque, speed = figures["stall_torque_nm"], figures["free_speed_rad_s"]
    volts = figures.get("nominal_v", 12.0)
    # Torque times speed is 0.6 of stall power in the STS3215, and from 0.58 to 0.77 in the Dynamixels.
    current = figures.get("stall_current_a", torque * speed / (0.6 * volts))
    estimates = {
        "stall_current_a": current,
        "continuous_current_a": 0.2 * current,
        "nominal_v": volts,
        "min_v": 0.8 * volts,
        "max_v": 1.2 * volts,
        "shutdown_c": 70.0,
        # These three rules follow the two identified servos, STS3215 and XL330.
        "armature_kg_m2": 0.35 * torque / speed**2,
        "coulomb_nm": 0.025 * torque,
        "viscous_nm_s": 0.1 * torque / speed,
        "gain_per_rad": 8.5,
        "backlash_rad": math.radians(0.5),
        "step_rad": math.tau / 4096,
        "heat_rise_c": 30.0,
        "heat_time_s": 600.0,
    }
    basis: dict[str, Basis] = dict.fromkeys(estimates, "estimated")
    basis |= dict.fromkeys(
        (field.name for field in fields(Servo) if field.default is not MISSING), "estimated"
    )
    basis |= {key: source for source, group in known.items() for key in group}
    return Servo(name, bus, basis, **(estimates | figures))
