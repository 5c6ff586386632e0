from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import robotrl
from helpers import (
    BreakAfter,
    Script,
    behind_saferobot,
    connected,
    experiment,
    journal,
    start_trial,
    trial,
    virtual,
)
from robotrl import Controller, Ending, Proposal
from robotrl.learn.pilco import searcher as pilco
from robotrl.learn.pilco.dynamics import Steps
from robotrl.learn.pilco.mechanism import Mechanism
from robotrl.learn.pilco.objectives import limit_costs
from robotrl.learn.pilco.planner import Planner
from robotrl.robot.state import Layout

HASTY = {"search.effort": 0.05, "search.verdict_trials": 2, "task.duration_s": 2, "policy.bases": 10}
EXACT = {"simulation.sensor_noise": 0, "simulation.substeps": 4}


def driven(made, law, seed=0):
    made.policy.explorer = lambda *_: Controller(np.zeros(1), law)
    return trial(made, seed)


def cart_pole(_, state, force):
    """Deisenroth (2010), appendix C.2. His angle turns the other way."""
    _, speed, angle, turning = state
    cart, pole, length, friction, g, sin, cos = 0.5, 0.5, 0.5, 0.1, 9.81, np.sin(angle), np.cos(angle)
    push, mass = force - friction * speed, 4 * (cart + pole) - 3 * pole * cos**2
    return [
        speed,
        (2 * pole * length * turning**2 * sin + 3 * pole * g * sin * cos + 4 * push) / mass,
        turning,
        (-3 * pole * length * turning**2 * sin * cos - 6 * (cart + pole) * g * sin - 6 * push * cos)
        / (length * mass),
    ]


@pytest.mark.parametrize("engine", ["pybullet", "mujoco"])
def test_the_cart_pole_obeys_its_equations_of_motion(engine):
    made = experiment("cart-pole", EXACT | {"simulation.engine": engine, "task.duration_s": 2})
    trace = driven(made, lambda t, _: np.array([14 * np.cos(6 * t + 0.3)])).trace
    states = np.hstack(
        [trace["position"], trace["velocity"], -trace["passive_position"], -trace["passive_velocity"]]
    )
    assert abs(trace.applied).max() == 10 and np.ptp(states[:, 2]) > 3
    for before, force, after in zip(states, trace.applied[:, 0], states[1:], strict=False):
        expected = solve_ivp(cart_pole, (0, 0.1), before, args=(force,), rtol=1e-9).y[:, -1]
        assert after == pytest.approx(expected, abs=0.04)


def random_steps(made):
    searcher, rng = made.searcher(), np.random.default_rng(0)
    with made.rollout() as rollout:
        episode = rollout.run(searcher.ask(rng)[0], rng)
    searcher._remember(episode, episode.trace)
    return Steps(*np.hsplit(np.array(searcher._steps)[:, :-1], 2), None)


def test_one_random_trial_gives_the_cart_poles_equations_in_poses_that_it_never_saw():
    made, rng = experiment("cart-pole"), np.random.default_rng(0)
    steps, scale = random_steps(made), made.policy.features.scale * [1, 1, -1, -1, 1]
    mechanism = Mechanism(made.policy.features, 1, 0.1)
    imagined = mechanism.imagined(steps, rng)
    upright = np.flatnonzero(abs(imagined.before[:, 2]) > 2.8)[:20]
    assert abs(steps.before[:, 2]).max() < 2.5 and len(upright) == 20
    for before, after in zip(imagined.before[upright] * scale, imagined.after[upright] * scale, strict=True):
        expected = solve_ivp(cart_pole, (0, 0.1), before[:4], args=(after[4],), rtol=1e-6).y[:, -1]
        assert after[:4] == pytest.approx(expected, abs=0.2)
    # Steps that no mechanism makes give no prior.
    for after in (rng.permutation(steps.after), steps.after * [1, 1, 1, 1, -1], steps.before):
        assert mechanism.imagined(replace(steps, after=after), rng) is None


def test_the_cart_pole_starts_with_the_papers_spread():
    environment = experiment("cart-pole", {"simulation.engine": "mujoco"}).rollout().environment(200)
    environment.reset(list(range(200)), np.zeros((200, 1)), np.random.default_rng(0).spawn(200))
    channels = [f"{kind}{part}" for kind in ("", "passive_") for part in ("position", "velocity")]
    starts = np.hstack([environment.state[channel] for channel in channels])
    assert np.std(starts, axis=0) == pytest.approx([0.1] * 4, rel=0.15)


def test_a_runaway_cart_is_stopped_short_of_the_rails_end():
    rollout, reached = behind_saferobot(experiment("cart-pole")), []
    step = rollout.robot._backend.step
    rollout.robot._backend.step = lambda command: reached.append(state := step(command)) or state
    rollout.policy.explorer = lambda *_: Controller(np.zeros(1), lambda *_: np.array([10.0]))
    assert start_trial(rollout).limit == "position"
    assert max(state["position"][0] for state in reached) < 2.9


def test_the_pendulum_cannot_be_lifted_but_can_be_swung_up():
    pushed = driven(experiment("pendulum"), lambda *_: np.array([9.0]))
    assert pushed.limit == "stall" and pushed.trace["position"].max() < 2
    pumped = driven(experiment("pendulum"), lambda _, state: np.sign(state["velocity"] + 0.3))
    assert abs(pumped.trace["position"]).max() > np.pi and not pumped.success


def test_the_pendulum_is_learnt_over_serial_and_parked_hanging():
    with virtual("xl330", config="pendulum", **{"search.method": "pilco", "task.duration_s": 3}) as robot:
        thoughts = []

        class Watch(robotrl.Progress):
            def thinking(self, what, share):
                thoughts.append(robot.robot.powered)

        run = robotrl.train(
            robot.config,
            "run",
            trials=2,
            report=False,
            overrides={"search.effort": 0.2},
            port=robot.port,
            yes=True,
            progress=Watch(),
        )
        assert abs(np.sin(robot.robot.sense()["position"][0] / 2)) < 0.15
    assert run.verdict.result.success_rate == 1 and run.experience_s == pytest.approx(6, abs=0.1)
    assert len(thoughts) > 20 and not any(thoughts)
    page = robotrl.report(run.folder).read_text()
    assert "What the model predicted" in page and "Cost against experience" in page


def test_effort_commands_need_the_servos_watchdog():
    with virtual("xl330", config="pendulum") as robot, connected(robot) as rollout:
        (servo,) = robot.robot.device.servos
        write = servo.write
        servo.write = lambda address, data: 7 if address == 98 else write(address, data)
        episode = start_trial(rollout)
        assert episode.ending == "fault" and "watchdog" in episode.detail
        assert robot.robot.powered_s == 0


def test_the_watchdog_stops_the_motor_when_commands_cease():
    with virtual("xl330", config="pendulum") as robot, connected(robot) as rollout:
        (servo,), clock = robot.robot.device.servos, robot.port.clock
        with pytest.raises(robotrl.RobotFault, match="watchdog"), rollout.robot.powered():
            rollout.robot.step([0.2])
            assert servo["drive_cap"]
            clock.sleep_until(clock.now() + 0.35)
            robot.robot.advance(clock.now())
            assert not servo["drive_cap"]
            rollout.robot.step([0.2])
        assert not robot.robot.powered


@pytest.mark.parametrize(
    ("register", "value", "words"), [("torque", 0, "switched off"), ("watchdog", -1, "heard nothing")]
)
def test_a_motor_that_has_stopped_itself_is_a_fault(register, value, words):
    with virtual("xl330", config="pendulum") as robot, connected(robot) as rollout:
        (servo,) = robot.robot.device.servos
        with pytest.raises(robotrl.RobotFault, match=words), rollout.robot.powered():
            servo[register] = value
            for _ in range(5):
                rollout.robot.step([0.1])


def test_parking_from_the_top_keeps_under_a_tightened_load_limit():
    rollout = behind_saferobot(experiment("pendulum", {"limits.max_load": 0.6}))
    rollout.robot._backend._plant.place([0], np.array([[2.9]]), [np.random.default_rng(0)])
    with rollout.robot.powered():
        pass
    assert abs(rollout.robot.state["position"][0]) < 0.2


def test_the_first_motion_of_an_idle_controller_can_be_seen():
    with virtual("xl330", config="pendulum") as robot:
        angles = []
        robot.robot.watcher = lambda: angles.append(robot.robot.sense()["position"][0])
        with pytest.raises(robotrl.InputError, match="not confirmed"):
            robotrl.train(robot.config, port=robot.port, progress=Script("y", "n"))
    assert 0.1 < np.ptp(angles) < 1


def test_a_range_on_a_free_joint_becomes_a_wall_at_that_angle():
    made = experiment("pendulum", {"limits.position_rad": {"pivot": [-1, 2]}})
    walls = limit_costs(made.limits.envelope(made.spec), made.model, made.policy.features)[-1]
    states = np.outer([-1.5, -0.5, 0.5, 1.5, 2.5], [1, 0, 0])
    assert walls.sampled(made.policy.features.of(states))[0] == pytest.approx([1, 0, 0, 0, 1], abs=0.05)


def test_resuming_repeats_no_planning_and_ends_alike(monkeypatch):
    options = {"trials": 2, "overrides": HASTY | {"search.points": 40}, "report": False}
    whole = robotrl.train("pendulum", "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("pendulum", "broken", progress=BreakAfter(2), **options)
    plans, plan = [], pilco.Pilco._plan
    monkeypatch.setattr(pilco.Pilco, "_plan", lambda self: plans.append(1) or plan(self))
    assert robotrl.resume("broken").params == whole.params
    assert len(plans) == 1
    assert [r["name"] for r in journal("broken") if r["type"] == "checkpoint"] == ["plan 1", "plan 2"]


def test_a_stored_trial_with_fewer_channels_gives_the_same_steps():
    made = experiment("cart-pole")
    episode, (new, old) = trial(made), (made.searcher(), made.searcher())
    trace = episode.trace
    sizes = {name: size for name, size in trace.layout.sizes.items() if name != "overlap"}
    stored = replace(trace, layout=Layout(sizes), observations=np.hstack([trace[name] for name in sizes]))
    new._remember(episode, trace)
    old._remember(episode, stored)
    assert len(new._steps) == 40 and np.array_equal(new._steps, old._steps)


def planned(name, overrides, trials=2):
    """After random trials: the last plan, and the experiment."""
    made, plans, rng = experiment(name, overrides), [], np.random.default_rng(0)
    desk = robotrl.learn.base.Checkpoints()
    desk.kept = lambda name, version, work: plans.append(work()) or plans[-1]
    searcher, rollout = made.searcher(None, desk), made.rollout()
    (random,) = searcher.ask(rng)
    searcher.tell([rollout.run(random, rng) for _ in range(trials)])
    return plans[-1], rollout


@pytest.mark.parametrize("prior", ["mechanism", "none"])
@pytest.mark.parametrize("delay_s", [0, 0.1])
def test_a_step_of_delay_is_found_in_the_data(delay_s, prior, monkeypatch):
    monkeypatch.setattr(Planner, "improve", lambda self, present, *_: present)
    plan, _ = planned("cart-pole", HASTY | {"simulation.delay_s": delay_s, "search.prior": prior})
    assert (plan["delayed"], plan["prior"]) == (bool(delay_s), prior)


def test_a_controller_that_the_model_expects_to_pass_a_limit_is_penalised(monkeypatch):
    planners, improve = [], Planner.improve
    monkeypatch.setattr(
        "robotrl.learn.pilco.searcher._WIDE_START", 0.1
    )  # so that an idle cart stays on this short rail
    monkeypatch.setattr(
        Planner, "improve", lambda self, *given: planners.append(self) or improve(self, *given)
    )
    plan, rollout = planned(
        "cart-pole", HASTY | {"limits.position_rad": {"cart": [-1.5, 1.5]}, "search.effort": 0.3}, 3
    )
    (planner,), idle = planners, rollout.policy.parameters.start
    pushing = idle + 0.25 * (np.arange(len(idle)) == 0)
    assert rollout.run(Proposal(pushing), np.random.default_rng(0)).limit == "position"
    penalties = [
        planner._judged(planner._limits, params) for params in (idle, np.array(plan["params"]), pushing)
    ]
    assert penalties[0] < 0.1 and penalties[1] < 0.2 and penalties[2] > 0.4
    assert rollout.run(Proposal(np.array(plan["params"])), np.random.default_rng(0)).limit is None


@pytest.mark.parametrize(
    "changes",
    [{"search.inference": "moment-matching", "search.effort": 0.2}, {"policy.name": "squashed-linear"}],
)
def test_other_inference_and_controllers_improve_on_doing_nothing(changes):
    made = experiment(
        "pendulum", {"policy.hold_s": 0.1, "search.effort": 0.6, "task.duration_s": 3} | changes
    )
    searcher, rollout, rng = made.searcher(), made.rollout(), np.random.default_rng(1)
    # Pumping by hand shows the model the whole swing.
    pumped = driven(experiment("pendulum", {"task.duration_s": 2.7}), pumping())
    searcher.tell([pumped, rollout.run(searcher.ask(rng)[0], rng)])
    assert rollout.run(Proposal(searcher.recommend()), rng).score > 0.15


def pumping():
    rng, held = np.random.default_rng(0), []

    def law(time_s, state):
        if round(time_s / 0.02) % 5 == 0:
            held[:] = 0.5 * np.sign(state["velocity"] + 0.3) * rng.uniform(0.6, 1)
        return np.array(held)

    return law


def test_it_brings_its_own_policy_to_the_crawler_and_learns_to_crawl():
    changes = {"search.verdict_trials": 3, "search.long_run_s": 0, "simulation.engine": "mujoco"}
    run = robotrl.train("crawler", "run", searcher="pilco", trials=8, overrides=changes, report=False)
    assert (run.header.config["policy"]["name"], run.header.config["policy"]["inputs"]) == (
        "rbf",
        ["position", "phase"],
    )
    assert run.verdict.recommended.mean > 0.02 and run.verdict.recommended.current_ratio <= 1


def test_a_timed_gait_ramps_up_and_glides_between_its_decisions():
    made = experiment("crawler", {"search.method": "pilco", "policy.cycle_s": 2, "task.duration_s": 4})
    trace = trial(made, elbow_from_phase_sin=0.2).trace
    swing = trace.applied[:, 1] - trace.applied[99, 1]
    assert swing[50:100] == pytest.approx(swing[150:]) and np.ptp(swing) == pytest.approx(0.69, abs=0.02)
    assert abs(np.diff(swing)).max() < 0.025 and abs(trace.applied[:10] - made.model.home).max() < 0.02


def test_the_gait_recommended_is_the_best_that_was_tried_within_the_rating():
    made = experiment("crawler", {"search.method": "pilco"})
    searcher, start = made.searcher(), made.policy.parameters.start
    outcomes = [(0.05, 0.8, {}), (0.06, 1.1, {}), (0.04, 0.5, {}), (0.09, 0.5, {"noise_std": 0.1})]
    for number, (score, ratio, noise) in enumerate(outcomes, 1):
        proposal = Proposal(start + 0.01 * number, **noise)
        searcher.tell([robotrl.Episode(proposal, Ending.FINISHED, score, measures={"current_ratio": ratio})])
    assert searcher.recommend() == pytest.approx(start + 0.01)


def test_what_it_cannot_learn_from_is_refused():
    with virtual("bridge") as robot:
        taped = {
            "hardware.sensors": ["tape"],
            "hardware.waive": list(robotrl.safety.limits.SENSORS),
            "search.method": "pilco",
        }
        with pytest.raises(robotrl.InputError, match="measures only a score"):
            robotrl.train(robot.config, port=robot.port, yes=True, overrides=taped, progress=Script())
        assert robot.robot.powered_s == 0
    with pytest.raises(robotrl.InputError, match="at most 12 signals"):
        robotrl.check("quadruped-gait", {"search.method": "pilco"})
    with pytest.raises(robotrl.InputError, match="cannot train linear"):
        robotrl.check("pendulum", {"policy.name": "linear"})
    assert not Path("runs").exists()
