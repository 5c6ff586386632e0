"""A network from elsewhere: its checks, its limits, and that it sees what its environment showed it."""

from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import robotrl
import robotrl.gym
from drives import follow, virtual_quadruped
from helpers import Script, cli, experiment
from robotrl import InputError
from robotrl.store.folder import read_trace

SEEN, JOINTS, CLOCK_SIN, FORWARD = 47, 12, 45, 30
CONFIG = """
robot: {model: quadruped, servo: sts3215}
task: {name: drive, duration_s: 3, clock_hz: 1.5}
policy: {name: onnx, file: net.onnx}
simulation: {engine: mujoco, randomise: false}
search: {verdict_trials: 2}
"""
LIMITS = experiment("quadruped-drive").limits
LOW, HIGH = LIMITS.low_rad, LIMITS.high_rad
HOME = 2 * (experiment("quadruped-drive").model.home - LOW) / (HIGH - LOW) - 1


def network(
    weights=None, bias=HOME, then=(), kind=TensorProto.FLOAT, rows="robots", more=(), path="net.onnx"
):
    """observation · weights + bias as `sum`, and `then` any nodes from that to `action`."""
    weights, dtype = (
        np.zeros((SEEN, JOINTS)) if weights is None else weights,
        helper.tensor_dtype_to_np_dtype(kind),
    )
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["observation", "weights", "bias"], ["sum"]),
            *(then or [helper.make_node("Identity", ["sum"], ["action"])]),
        ],
        "net",
        [helper.make_tensor_value_info(name, kind, [rows, len(weights)]) for name in ("observation", *more)],
        [helper.make_tensor_value_info("action", kind, [rows, weights.shape[1]])],
        [
            numpy_helper.from_array(np.asarray(v, dtype), k)
            for k, v in {"weights": weights, "bias": bias}.items()
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path)
    Path(path).with_suffix(".yaml").write_text(CONFIG)
    return model


def bobbing():
    """It heeds every reading a little, and bends its knees by the clock."""
    weights = np.random.default_rng(0).normal(0, 0.002, (SEEN, JOINTS))
    weights[CLOCK_SIN, 2::3] = 0.08
    return weights


def test_the_network_sees_and_does_in_a_trial_what_it_did_in_its_environment():
    network(weights := bobbing())
    still = {"simulation.sensor_noise": 0, "simulation.start_noise": 0, "simulation.joint_noise": [0, 0]}
    run = robotrl.train("net.yaml", "run", overrides=still)
    trace = read_trace(min(run.folder.glob("trajectories/verdict*")))
    with gymnasium.make("robotrl/quadruped-drive-v0", config="net.yaml", overrides=still) as env:
        (seen, _), asked = env.reset(seed=0), []
        assert env.unwrapped.observation_names[FORWARD] == "command_0"
        for command in trace["command"][:60]:
            seen[FORWARD : FORWARD + 3] = command
            asked.append(seen @ weights + HOME if command.any() else HOME)
            seen, *_ = env.step(asked[-1])
    assert trace.requested[:60] == pytest.approx(LOW + (np.array(asked) + 1) / 2 * (HIGH - LOW), abs=2e-3)
    assert np.ptp(trace.requested[:60, 2]) > 0.1 and run.verdict.outcome == "measured"


def test_eval_takes_the_config_and_its_run_needs_the_file_no_more():
    Path("project").mkdir()
    network(bobbing(), path="project/net.onnx")
    done, said = cli("eval", "project/net.yaml")
    assert done["result"]["trials"] == 2 and abs(done["result"]["mean"]) < 0.03 and "runs/net-1" in said
    Path("project/net.onnx").unlink()
    assert robotrl.evaluate("runs/net-1", engine="pybullet").safety_stops == 0
    page = robotrl.report("runs/net-1").read_text()
    assert "trained elsewhere" in page and "Footfalls" in page and "Learning curve" not in page
    with pytest.raises(InputError, match="feedback policy"):
        robotrl.export("runs/net-1")
    with pytest.raises(InputError, match="no parameters to adapt"), virtual_quadruped() as robot:
        robotrl.transfer("runs/net-1", robot.port, config=robot.config)
    with pytest.raises(InputError, match="is a config"):
        robotrl.evaluate(robot.config)


def test_it_is_driven_on_the_virtual_robot_and_stands_at_zero():
    network(bobbing())
    with robotrl.emulate("net.yaml", folder="virtual", in_process=True) as robot:
        rows = (0, 0.1, 0, 0), (1.5, 0, 0, 0), (3, 0, 0, 0)
        driven = follow(robot.config, *rows, port=robot.port, yes=True)
        assert driven.ending == "finished" and not robot.robot.powered
        options = {"port": robot.port, "yes": True, "progress": Script(then="")}
        measured = robotrl.evaluate(driven.recording.parents[1], **options)
        assert measured.safety_stops == 0 and measured.ran_on.endswith("over serial")
        with pytest.raises(InputError, match="in simulation before"):
            robotrl.train(robot.config, **options)
    trace = read_trace(driven.recording / "recent.npz")
    knee, times = trace.applied[:, 2], trace.times[1:]
    assert np.ptp(knee[times < 1.5]) > 0.1 and np.ptp(knee[(times > 2.6) & (times < 3)]) == 0


def test_a_narrower_limit_clips_its_actions_and_leaves_their_meaning():
    network()
    run, home = robotrl.train("net.yaml", "run"), experiment("quadruped-drive").model.home
    narrower = {"limits.position_rad": {"fl_hip": [float(home[1]) - 0.1, float(HIGH[1])]}}
    robotrl.evaluate(run.folder, repeats=2, overrides=narrower)
    trace = read_trace(min(run.folder.glob("trajectories/eval*")))
    assert trace.requested[-1] == pytest.approx(home, abs=1e-5)


def test_wild_actions_stay_inside_the_limits():
    weights = np.zeros((SEEN, JOINTS))
    weights[CLOCK_SIN] = 1e6
    network(weights)
    run = robotrl.train("net.yaml", "run")
    trace = read_trace(min(run.folder.glob("trajectories/verdict*")))
    assert abs(trace.requested).max() > 1e5 and run.verdict.result.safety_stops == 2
    assert (trace.applied >= LOW).all() and (trace.applied <= HIGH).all()
    assert (abs(np.diff(trace.applied, axis=0)) <= 0.02 * LIMITS.speed_rad_s + 1e-9).all()


def test_a_network_that_turns_to_nan_halts_the_drive():
    weights = np.zeros((SEEN, JOINTS))
    weights[CLOCK_SIN] = 1.0  # the root's argument is below zero only later in the cycle than the checks look
    nodes = [
        helper.make_node("Sub", ["sum", "bias"], ["sine"]),
        helper.make_node("Sqrt", ["sine"], ["root"]),
        helper.make_node("Sub", ["root", "root"], ["nothing"]),
        helper.make_node("Add", ["bias", "nothing"], ["action"]),
    ]
    network(weights, then=nodes)
    driven = follow("net.yaml", (0, 0.1, 0, 0), (2, 0, 0, 0))
    assert driven.ending == "stopped" and "NaN" in driven.detail


def weights_apart():
    onnx.save(network(), "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda: network(np.zeros((40, JOINTS))), r"input has the shape .*needs \[1, 47\]"),
        (lambda: network(np.zeros((SEEN, 8)), np.zeros(8)), r"output has the shape .*needs \[1, 12\]"),
        (lambda: network(rows=64), r"needs \[1, 47\]"),
        (lambda: network(kind=TensorProto.DOUBLE), "float32"),
        (lambda: network(more=["state"]), "2 inputs"),
        (lambda: network(bias=np.full(JOINTS, np.nan)), "NaN"),
        (lambda: network(then=[helper.make_node("Loop", ["", "", "sum"], ["action"])]), "Loop"),
        (weights_apart, "another file"),
        (lambda: Path("net.onnx").write_bytes(b"PK\3\4 a checkpoint"), "no ONNX model"),
        (lambda: Path("net.onnx").write_bytes(b""), "no ONNX model"),
        (lambda: Path("net.onnx").write_bytes(bytes(8_000_001)), "MB"),
        (lambda: None, "net.onnx"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_before_any_trial(write, cause):
    write()
    Path("net.yaml").write_text(CONFIG)
    with pytest.raises(InputError, match=rf"net.yaml, line 4: policy.file.*{cause}"):
        robotrl.evaluate("net.yaml", progress=Script())
    assert not Path("runs").exists()


def test_it_is_only_for_driving_and_for_a_robot_with_its_sensors():
    network()
    with pytest.raises(InputError, match="for the task `drive`"):
        robotrl.check("net.yaml", {"task.name": "walk"})
    robotrl.train("net.yaml", "run")
    blind = {"hardware.sensors": [], "hardware.waive": ["tilt", "travel"]}
    with (
        robotrl.emulate("net.yaml", folder="virtual", in_process=True) as robot,
        pytest.raises(InputError, match="reads gravity, gyro"),
    ):
        follow("run", (0, 0.1, 0, 0), (1, 0, 0, 0), port=robot.port, config=robot.config, overrides=blind)
