"""What every Backend must do."""

from contextlib import ExitStack, closing

import numpy as np
import pytest

from helpers import BUSES, WIRINGS, Script, experiment, virtual
from robotrl.errors import RobotFault
from robotrl.robot.backend import Caps
from robotrl_sim.backend import SimBackend
from stands import ENGINES

SIMULATED = [f"{config} {engine}" for config in ("quadruped-gait", "crawler") for engine in ENGINES]


@pytest.fixture(params=[*SIMULATED, *BUSES, *WIRINGS, "xl330", "xm430", "mx28", "ax18a", "sts3032"])
def backend(request):
    """Direct simulation of each robot, and each driver on a virtual robot."""
    with ExitStack() as stack:
        if request.param in SIMULATED:
            config, engine = request.param.split()
            made = experiment(config, {"simulation.engine": engine})
            backend = SimBackend(made.spec, made.config.simulation)
        else:
            robot = stack.enter_context(virtual(request.param))
            backend = experiment(robot.config, on_port=True).hardware.open(robot.port, Script())
            # Hobby servos report nothing, so their joints are watched from outside.
            backend.peek = lambda: robot.robot.sense()["position"]
        backend.reset(np.random.default_rng(0))
        yield stack.enter_context(closing(backend))


def angles(backend, state):
    return (state["position"] if "position" in state.layout else backend.peek()).copy()


def arm(backend, speed_rad_s=3.0):
    return backend.arm(Caps(np.full(len(backend.spec.model.joints), speed_rad_s), 1.0))


def hold(backend, command, seconds):
    return [backend.step(command) for _ in range(round(seconds / backend.spec.period_s))]


def test_it_steps_only_while_armed(backend):
    home = backend.spec.model.home
    with pytest.raises(RobotFault):
        backend.step(home)
    arm(backend)
    backend.step(home)
    backend.release()
    backend.release()
    with pytest.raises(RobotFault):
        backend.step(home)


def test_each_step_takes_one_period_and_reports_the_layout(backend):
    states = [arm(backend), *hold(backend, backend.spec.model.home, 0.3)]
    assert np.diff([state.time_s for state in states])[1:] == pytest.approx(backend.spec.period_s, abs=1e-6)
    assert all(state.values.shape == (backend.spec.layout.size,) for state in states)
    assert np.isfinite([state.values for state in states]).any(axis=0).all()
    assert not np.shares_memory(states[1].values, states[2].values)


def test_idling_lets_time_pass(backend):
    assert -backend.idle(0.02).time_s + backend.idle(0.5).time_s == pytest.approx(0.5, abs=0.03)


def test_arming_holds_still_and_joints_follow_within_the_speed_cap(backend):
    start = angles(backend, arm(backend, 0.5))
    assert angles(backend, hold(backend, start, 0.3)[-1]) == pytest.approx(start, abs=0.06)
    goal = start.copy()
    goal[1] -= 0.3
    assert start[1] - angles(backend, hold(backend, goal, 0.3)[-1])[1] < 0.5 * 0.3 + 0.04
    assert angles(backend, hold(backend, goal, 0.9)[-1])[1] == pytest.approx(goal[1], abs=0.05)


def test_closing_twice_is_harmless(backend):
    arm(backend)
    backend.close()
    backend.close()
    with pytest.raises(RobotFault):
        backend.step(backend.spec.model.home)


@pytest.fixture(params=[*ENGINES, "dynamixel"])
def by_effort(request):
    """The pendulum, hanging."""
    with ExitStack() as stack:
        if request.param in ENGINES:
            made = experiment("pendulum", {"simulation.engine": request.param})
            backend = SimBackend(made.spec, made.config.simulation)
        else:
            robot = stack.enter_context(virtual("xl330", config="pendulum"))
            backend = experiment(robot.config, on_port=True).hardware.open(robot.port, Script())
        backend.reset(np.random.default_rng(0))
        yield stack.enter_context(closing(backend))


@pytest.mark.parametrize(
    ("effort_nm", "cap", "given_nm"), [(0.2, 1.0, 0.2), (-0.2, 1.0, -0.2), (0.5, 0.25, 0.13)]
)
def test_an_effort_holds_the_weight_where_statics_says_within_its_cap(by_effort, effort_nm, cap, given_nm):
    with pytest.raises(RobotFault):
        by_effort.step(np.array([effort_nm]))
    by_effort.arm(Caps(np.array([10.0]), cap))
    assert abs(hold(by_effort, np.zeros(1), 0.3)[-1]["position"][0]) < 0.08
    (_, arm), states = by_effort.spec.model.body.links, hold(by_effort, np.array([effort_nm]), 4)
    angle = np.mean([state["position"][0] for state in states[-55:]])  # over its last swing
    assert -9.81 * arm.mass_kg * arm.com[2] * np.sin(angle) == pytest.approx(given_nm, abs=0.025)
