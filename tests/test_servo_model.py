"""The servo model's contract: each engine against closed forms and data sheets, the other engine and the fit."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import stands
from robotrl.errors import SafetyStop
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotSpec
from robotrl.safety.limits import LimitsSection, derive_limits
from robotrl.safety.robot import SafeRobot
from robotrl.sysid.bench_logs import STEP_S, BenchLog
from robotrl.sysid.servo_fit import replay
from robotrl_sim.backend import SimBackend
from robotrl_sim.scene.sensors import full_layout
from stands import ENGINES, PLAIN, STS, stand

FREE_RAD_S = 52 * math.tau / 60
RICH = {"motor_friction": 0.1, "load_friction": 0.2, "stiction_nm": 0.05, "load_stiction": 0.1, "droop": 0.3}


@pytest.fixture(params=ENGINES)
def run(request):
    return partial(stands.run, engine=request.param)


@pytest.mark.parametrize(
    ("name", "rpm", "stall_nm", "stall_a"),
    [
        ("sts3215", 52, 1.91, 2.5),
        ("xl330", 103, 0.52, 1.47),
        ("xl430", 57, 1.4, 1.3),
        ("xm430", 46, 4.1, 2.3),
        ("mg996r", 71.4, 1.08, 2.5),
    ],
)
def test_free_speed_and_stall_match_the_data_sheet(run, name, rpm, stall_nm, stall_a):
    servo = CATALOGUE[name]
    assert run(stand(servo), 1000.0, 1)["velocity"][-1] == pytest.approx(rpm * math.tau / 60, rel=0.01)
    # It lifts a weight that is too much for it as far as its stall torque goes.
    # Slowly, since friction would hold it wherever a swing ended.
    seen = run(stand(servo, 2 * stall_nm / (9.81 * 0.02), 0.02), 1000.0, 3, speed=0.4)
    assert 2 * math.sin(seen["position"][-1]) == pytest.approx(1, rel=0.03)
    assert seen["current"][-1] == pytest.approx(stall_a, rel=0.01)


def test_an_sts3215_draws_its_rated_current_as_it_lifts_about_its_rated_load(run):
    seen = run(stand(STS, 5.0, 0.02), 1.0, 4, speed=0.2)
    rated = abs(seen["current"] - 0.65) < 0.05
    assert 10 * np.sin(seen["position"][rated]).mean() == pytest.approx(5.0, rel=0.12)  # kg·cm


def test_the_load_that_a_driver_infers_from_duty_is_none_but_friction_at_free_speed(run):
    inferred = 1 - STS.back_emf_nm_s * FREE_RAD_S / (STS.stall_torque_nm + STS.coulomb_nm)
    assert run(stand(STS), 1000.0, 1)["load"][-1] == pytest.approx(inferred, abs=0.003)


def test_a_bench_fits_frictions_take_the_place_of_the_catalogues(run):
    """Its stall torque is the motor's, of which a lift gets 1/(1 + μ)."""
    fit = {"stall_torque_nm": 2.0, "motor_friction": 0.0, "load_friction": 0.25}
    seen = run(stand(STS, 3.2 / (9.81 * 0.02), 0.02), 1000.0, 3, speed=0.4, servo=fit)
    assert 3.2 * math.sin(seen["position"][-1]) == pytest.approx(2.0 / 1.25, rel=0.03)


def test_the_rotor_gives_the_spin_up_time_of_the_armature(run):
    speed = run(stand(PLAIN), 1000.0, 0.31)["velocity"]
    lag_s = PLAIN.armature_kg_m2 * FREE_RAD_S / 1.912
    # The goal takes a step to arrive.
    expected = FREE_RAD_S * (1 - np.exp(-np.arange(0.12, 0.31, 0.06) / lag_s))
    assert speed[12::6] == pytest.approx(expected, rel=0.04)


def test_speed_follows_the_supply(run):
    model = stand(replace(PLAIN, coulomb_nm=0.0))
    full, low = (run(model, 1000.0, 1, supply_v=volts)["velocity"][-1] for volts in (7.4, 6.0))
    assert low / full == pytest.approx(6.0 / 7.4, rel=0.01)


def test_a_load_sags_by_its_torque_over_the_gain(run):
    angle = run(stand(replace(PLAIN, coulomb_nm=0.0), 0.5, 0.1), 1.0, 3)["position"][-1]
    stiffness = 1.912 * PLAIN.gain_per_rad
    assert stiffness * (1.0 - angle) == pytest.approx(0.5 * 9.81 * 0.1 * math.sin(angle), rel=0.04)


def test_a_limp_pendulum_swings_with_the_armature_added(run):
    servo = replace(PLAIN, coulomb_nm=0.0, viscous_nm_s=0.0, backlash_rad=0.0)
    angle = run(stand(servo, 0.5, 0.2), 0.0, 6, cap=0.0, start=0.2)["position"]
    crossings = np.flatnonzero((angle[:-1] > 0) & (angle[1:] <= 0))
    period = math.tau * math.sqrt((0.5 * 0.2**2 + servo.armature_kg_m2) / (0.5 * 9.81 * 0.2))
    assert np.diff(crossings).mean() * 0.01 == pytest.approx(period, rel=0.015)


def test_friction_holds_the_rotor_while_the_link_drops_through_the_backlash(run):
    servo = replace(PLAIN, backlash_rad=0.1, coulomb_nm=0.4)
    angle = run(stand(servo, 0.2, 0.05), 0.0, 2, cap=0.0, start=1.5)["position"]
    assert angle[-1] == pytest.approx(1.45, abs=0.004)


@pytest.mark.parametrize("figure", ["motor_friction", "load_friction"])
def test_friction_that_grows_with_load_takes_its_share_of_a_lift(run, figure):
    """Creeping upward, motor − friction = load: the motor gives load/(1 − μ), or load·(1 + μ)."""
    servo = replace(PLAIN, coulomb_nm=0.0, gain_per_rad=0.3, **{figure: 0.4})
    seen = run(stand(servo, 1.0, 0.02), 1.5, 8)
    load_nm = 1.0 * 9.81 * 0.02 * math.sin(seen["position"][-1])
    share = 1 / 0.6 if figure == "motor_friction" else 1.4
    assert 1.912 * seen["load"][-1] == pytest.approx(share * load_nm, rel=0.03)


def test_the_firmwares_ramp_gives_a_parabola_and_arrives(run):
    stiff = replace(PLAIN, acceleration_rad_s2=2.0, gain_per_rad=30.0)
    angle = run(stand(stiff), 2.0, 2.5)["position"]
    times = 0.01 * np.arange(1, 251)
    assert angle == pytest.approx(np.where(times < 1, times**2, 2 - np.maximum(2 - times, 0) ** 2), abs=0.03)


@pytest.mark.parametrize("delay_s", [0.05, 0.025])
def test_commands_arrive_late_and_readings_come_in_encoder_steps(run, delay_s):
    prompt, late = (run(stand(PLAIN), 0.15, 0.4, delay_s=delay)["position"] for delay in (0, delay_s))
    times = 0.01 * np.arange(40)
    assert late == pytest.approx(np.interp(times - delay_s, times, prompt, left=0), abs=0.003)
    ticks = prompt / (math.tau / 4096)
    assert ticks == pytest.approx(np.round(ticks), abs=1e-6)


def test_a_jam_draws_current_sags_the_supply_and_heats(run):
    seen = run(stand(PLAIN, span=(-0.1, 0.1)), 3.0, 3, supply_sag=0.1)
    assert seen["voltage"][-1] == pytest.approx(7.4 / 1.1, rel=0.01)
    assert np.median(seen["current"][-50:]) == pytest.approx(2.5 / 1.1, rel=0.01)
    steady_rise = 30 * (2.5 / 1.1 / 0.65) ** 2
    assert seen["temperature"][-1] - 25 == pytest.approx(steady_rise * 3 / 600, rel=0.06)


@pytest.mark.parametrize(
    "weaker", [{"joints": {"pivot": {"strength": 0.5}}}, {"servo": {"stall_torque_nm": 0.956}}]
)
def test_a_weak_servo_gives_less_of_the_effort_that_is_asked(run, weaker):
    model = stand(replace(PLAIN, coulomb_nm=0.0), 1.0, 0.1, command="effort")
    full, half = (run(model, 0.5, 6, **settings)["position"][-1] for settings in ({}, weaker))
    assert 0.981 * np.sin([full, half]) == pytest.approx([0.5, 0.25], rel=0.02)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_effort_driven_joint_is_stopped_short_of_its_end(engine):
    model = stand(CATALOGUE["xl430"], 0.1, 0.1, (-1.5, 1.5), "effort")
    spec = RobotSpec(model, 0.02, full_layout(model))
    backend, reached = SimBackend(spec, SimulationSection(engine=engine)), []
    step = backend.step
    backend.step = lambda command: reached.append(state := step(command)) or state
    with SafeRobot(backend, derive_limits(LimitsSection(), spec)) as robot:
        with pytest.raises(SafetyStop, match="position"), robot.powered():
            for _ in range(100):
                robot.step([5.0])
        assert 0.8 < max(state["position"][0] for state in reached) < 1.47
        assert abs(robot.state["position"][0]) < 0.3


@pytest.mark.parametrize("figures", [{}, RICH, {"droop": 1.0}, {"motor_friction": 0.5}])
def test_both_engines_and_the_fit_lift_a_weight_alike(figures):
    servo, steps = replace(PLAIN, **figures), round(1.5 / STEP_S)
    paths = [
        stands.run(stand(servo, 0.5, 0.15), 1.2, 1.5, engine=e, delay_s=0.02)["position"] for e in ENGINES
    ]
    gain, goals = servo.gain_per_rad / servo.duty_per_gain, 1.2 * (np.arange(steps + 1) > 0)
    log = BenchLog("sts3215", 0.5 * 0.15, 0.5 * 0.15**2, gain, 7.4, goals, np.ones(steps + 1), 0 * goals)
    fitted = replay([log], {"delay_s": np.array([0.02])}, servo)[: steps + 1, 0, 0]
    paths.append(np.interp(0.01 * np.arange(1, 151), STEP_S * np.arange(steps + 1), fitted))
    assert np.ptp(paths, axis=0).max() < 0.04 and np.ptp(paths, axis=0).mean() < 0.012
    if figures:  # and each figure matters by far more than that
        plain = stands.run(stand(PLAIN, 0.5, 0.15), 1.2, 1.5, delay_s=0.02)["position"]
        assert abs(plain - paths[0]).max() > 0.15


def test_every_servo_figure_has_a_basis():
    for servo in CATALOGUE.values():
        assert set(servo.basis) == {
            key for key, value in vars(servo).items() if isinstance(value, int | float)
        }
    assert STS.basis["armature_kg_m2"] == "identified"
    assert CATALOGUE["xm430"].basis["armature_kg_m2"] == "estimated"
