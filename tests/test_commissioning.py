"""scan, setup and calibrate, with a scripted operator at a virtual robot."""

import json
import math
import re
import tracemalloc
from pathlib import Path

import pytest

import robotrl
from helpers import Script, connected, experiment, start_trial, virtual
from robotrl import Ending, InputError
from robotrl_drivers.buses.chain.registers import TICK_RAD
from robotrl_drivers.buses.chain.survey import Found
from robotrl_drivers.buses.feetech.registers import FEETECH
from robotrl_drivers.calibration import read_calibration
from robotrl_drivers.commissioning.calibrate import sweep
from robotrl_drivers.commissioning.poses import describe_joint

SMART = ["feetech", "dynamixel"]


@pytest.mark.parametrize("bus", SMART)
@pytest.mark.parametrize("faults", [[], ["echo"], ["latency"], ["loss=0.05"]])
def test_scan_finds_each_servo_once_and_writes_nothing(bus, faults):
    with virtual(bus, *faults, "overload:3", config="quadruped-gait") as robot:
        for servo in robot.robot.device.servos:
            servo.write = None
        found = robotrl.scan(robot.port)
    assert [servo["id"] for servo in found["servos"]] == list(range(1, 13))
    assert {servo["model"] for servo in found["servos"]} == {robot.robot.calibration.servo}
    assert [servo["faults"] for servo in found["servos"]][1:4] == [[], ["overload"], []]
    assert found["servos"][0]["temperature_c"] == pytest.approx(25, abs=1)
    assert (found["links"][0]["max_hz"] >= 100) == (faults != ["latency"])
    assert len(found["diagnoses"]) == 1 + (faults == ["latency"])


@pytest.mark.parametrize("bus", SMART)
@pytest.mark.parametrize(
    ("faults", "words"),
    [
        (["factory"], "share ID 1"),
        (["duplicate:7=6"], "share ID 6"),
        (["baud=57600"], "the baud rate, 57600, is too low"),
        (["baud:4=115200"], "answer at 1000000 and 115200"),
        (["supply=3.5"], "USB power alone"),
        (["supply=16"], "Switch it off now"),
        (["silent", "echo"], "nothing answers"),
        (["model:2=9"], "not a model that robotrl drives"),
    ],
)
def test_scan_says_what_is_amiss(bus, faults, words):
    with virtual(bus, *faults, config="quadruped-gait") as robot:
        assert words in " ".join(robotrl.scan(robot.port)["diagnoses"])


@pytest.mark.parametrize("bus", SMART)
def test_setup_gives_new_servos_their_ids_for_good(bus):
    with virtual(bus, "factory") as robot:
        servos = robot.robot.device.servos
        servos[0].store(mode=1)

        def plug(number):
            return lambda _: robot.inject(f"only:{number}")

        # At first both are plugged in, and later the elbow's is left in by mistake.
        operator = Script("", plug(2), "", plug(1))
        done = robotrl.setup(robot.config, robot.port, operator=operator)
        assert [(entry["joint"], entry["id"]) for entry in done] == [("elbow", 2), ("shoulder", 1)]
        assert "More than one" in operator.told[1]
        assert "This is the servo for elbow" in operator.told[3]
        robot.inject("only")
        robot.inject("brownout=0")
        assert [(servo.id, servo["return_delay"]) for servo in servos] == [(1, 0), (2, 0)]
        with connected(robot) as rollout:
            assert start_trial(rollout).ending is Ending.FINISHED
        writes = [servo.eeprom_writes for servo in servos]
        assert [entry["changed"] for entry in robotrl.setup(robot.config, robot.port, operator=Script())] == [
            [],
            [],
        ]
        assert [servo.eeprom_writes for servo in servos] == writes


@pytest.mark.parametrize("stored", [{"mode": 1}, {"drive_mode": 8}, {"drive_mode": 4}, {"startup": 1}])
def test_unsafe_stored_settings_are_refused_until_setup_clears_them(stored):
    with virtual("dynamixel") as robot:
        robot.robot.device.servos[1].store(**stored)
        with pytest.raises(InputError, match="robotrl setup"), connected(robot):
            pass
        assert robotrl.setup(robot.config, robot.port, operator=Script())[1]["changed"] == list(stored)
        with connected(robot):
            pass


def hands(robot):
    """An operator who does as asked, knowing only the words: the crawler's far ends go down or back as angles rise."""

    def follow(question):
        joint = next(joint for joint in robot.robot.model.joints if question.startswith(joint.name))
        if asked := re.search(r"set it to (-?\d+)°", question):
            degrees = float(asked[1])
        else:
            degrees = math.degrees(joint.range_rad[bool(re.search("(down|backward) as far", question))])
        pose = robot.robot.model.rest
        pose[robot.robot.model.names.index(joint.name)] = math.radians(degrees)
        robot.robot.put_back(pose)

    return follow


@pytest.mark.parametrize("bus", SMART)
def test_calibration_finds_the_true_zeros_and_directions_with_no_torque(bus):
    with virtual(bus, **{"simulation.start_noise": 0}) as robot:
        path = Path("virtual/virtual.calibration.json")
        operator = Script("", "", "", then=hands(robot))
        robotrl.calibrate(robot.config, robot.port, operator=operator)
        assert "did not move" in operator.told[2]
        assert robot.robot.powered_s == 0
        for name, true in robot.robot.calibration.joints.items():
            found = read_calibration(path).joints[name]
            assert (found.direction, found.zero) == (true.direction, pytest.approx(true.zero, abs=2))
            assert found.range_rad == pytest.approx(true.range_rad, abs=0.01)
        assert read_calibration(path.with_suffix(".json.old")) == robot.robot.calibration
        assert Path("virtual/virtual.pose.png").exists()


@pytest.mark.parametrize("bus", SMART)
def test_a_range_across_the_seam_is_never_driven(bus):
    with virtual(bus, "seam:2=4000") as robot:
        with pytest.raises(InputError, match=r"elbow .* seam.* by about 17\d°.*--joint elbow"):
            robotrl.calibrate(robot.config, robot.port, operator=Script(then=hands(robot)))
        with pytest.raises(InputError, match="no joint elbow"):
            experiment(robot.config, on_port=True)
        robot.inject("seam:2=2000")
        robotrl.calibrate(robot.config, robot.port, joints=["elbow"], operator=Script(then=hands(robot)))
        with connected(robot) as rollout:
            assert start_trial(rollout).ending is Ending.FINISHED


def test_a_calibration_that_is_broken_off_keeps_its_finished_joints_and_the_whole_old_file():
    def interrupt(_):
        raise KeyboardInterrupt

    path = Path("virtual/virtual.calibration.json")
    with virtual() as robot:
        with pytest.raises(KeyboardInterrupt, match=r"adding: --joint elbow$"):
            robotrl.calibrate(robot.config, robot.port, operator=Script(*[hands(robot)] * 4, interrupt))
        assert list(read_calibration(path).joints) == ["shoulder"]
        robotrl.calibrate(robot.config, robot.port, joints=["elbow"], operator=Script(then=hands(robot)))
        assert list(read_calibration(path).joints) == ["shoulder", "elbow"]
        assert read_calibration(path.with_suffix(".json.old")) == robot.robot.calibration


def test_no_number_of_broken_off_calibrations_loses_a_joint():
    def interrupt(_):
        raise KeyboardInterrupt

    path = Path("virtual/virtual.calibration.json")
    with virtual() as robot:
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                robotrl.calibrate(robot.config, robot.port, operator=Script(*[hands(robot)] * 3, interrupt))
        assert read_calibration(path.with_suffix(".json.old")) == robot.robot.calibration
        assert list(read_calibration(path.with_suffix(".json.old2")).joints) == ["shoulder"]
        path.write_text("{")
        for _ in range(2):
            assert read_calibration(path.with_suffix(".json.old")) == robot.robot.calibration
            robotrl.calibrate(robot.config, robot.port, operator=Script(then=hands(robot)))
    # Only a whole calibration takes a whole one's place.
    assert read_calibration(path.with_suffix(".json.old")).joints.keys() == {"shoulder", "elbow"}
    assert path.with_suffix(".json.old3").read_text() == "{"


def test_each_command_says_which_files_it_read():
    with virtual() as robot:
        read = {
            "config": str(robot.config),
            "calibration": str(robot.config.with_suffix(".calibration.json")),
        }
        operators = [Script(), Script(then=hands(robot)), Script("")]
        robotrl.setup(robot.config, robot.port, operator=operators[0])
        assert robotrl.calibrate(robot.config, robot.port, operator=operators[1])["read"] == read
        receive = robot.robot.receive

        def moved(*args):
            if operators[2].asked:
                robot.inject(f"hand:2={60 + 20 * math.sin(robot.robot.now_s)}")
            receive(*args)

        robot.robot.receive = moved
        assert (
            robotrl.teach(robot.config, robot.port, "a.csv", seconds=1, operator=operators[2])["read"] == read
        )
    assert all(read["config"] in operator.told[0] for operator in operators)
    assert [read["calibration"] in operator.told[0] for operator in operators] == [False, True, True]


SERVO = Found(FEETECH, 1, {"model": 777, "min_position": 0, "max_position": 4095, "offset": 0})


def test_a_sweep_from_3800_to_300_spans_596_ticks():
    shoulder = experiment().model.joints[0]
    with pytest.raises(InputError, match="sweeps 596 ticks, from 3800 to 300"):
        sweep(shoulder, SERVO, 0.0, 200, 300, 3800)


@pytest.mark.parametrize(
    ("zero", "direction"), [(0, -1), (2048, 1), (2048, -1), (4095, 1), (4200, 1), (-100, -1)]
)
def test_a_zero_may_lie_anywhere_if_the_range_keeps_off_the_seam(zero, direction):
    knee = experiment("quadruped-gait").model.joints[2]
    start, up, down = ((zero + direction * angle / TICK_RAD) % 4096 for angle in (-math.pi / 2, -0.2, -2.75))
    found = sweep(knee, SERVO, -math.pi / 2, start, up, down)
    assert (found.direction, found.zero) == (direction, pytest.approx(zero))
    assert found.range_rad == pytest.approx(knee.range_rad, abs=0.12)  # trimmed near the seam


def test_the_words_for_a_quadrupeds_joints():
    model = experiment("quadruped-gait").model
    assert describe_joint(model, 0) == ("the limb points down", "to the robot's left", "to the robot's right")
    assert describe_joint(model, 1)[1:] == ("backward", "forward")
    assert describe_joint(model, 2) == ("fl_shank points forward", "down", "up")


def test_hobby_servos_are_calibrated_by_nudges():
    with virtual("bridge") as robot:
        true, model = robot.robot.calibration.joints, robot.robot.model
        marks = {"shoulder": [0, -45, -70, 25], "elbow": [90, 45, 5, 130]}

        def nudge(question):
            name = question.split(":")[0]
            off = marks[name][0] - math.degrees(robot.robot.sense()["position"][model.names.index(name)])
            if abs(off) > 1.5:
                return f"{max(-15, min(15, off * true[name].direction)):.1f}".replace(".", ",")
            marks[name].pop(0)
            return ""

        with pytest.raises(InputError, match="--yes"):
            robotrl.calibrate(robot.config, robot.port, operator=Script("n"))
        assert robot.robot.powered_s == 0
        found = robotrl.calibrate(robot.config, robot.port, operator=Script("y", "90", then=nudge))["joints"]
        for name, joint in true.items():
            assert found[name]["direction"] == joint.direction
            assert found[name]["zero"] == pytest.approx(joint.zero, abs=60)
            assert found[name]["counts_per_rad"] == pytest.approx(joint.counts_per_rad, rel=0.08)
        assert not robot.robot.powered


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data.update(format=2), "upgrade robotrl"),
        (lambda data: data.update(servo="xl330"), "is for xl330"),
        (lambda data: data["joints"]["elbow"].update(id=7), "calibrated as ID 7"),
        (lambda data: data["joints"]["elbow"].update(direction=0), "elbow.direction"),
        (lambda data: data["joints"]["elbow"].update(range_rad=[0, 1]), "needs 74°"),
        (lambda data: data["joints"]["elbow"].update(zero=500), "the long way round"),
        (lambda data: data["joints"]["elbow"].update(settings={"offset": 85}), "stored offset"),
    ],
)
def test_a_calibration_that_does_not_fit_is_refused(change, words):
    with virtual() as robot:
        path = Path("virtual/virtual.calibration.json")
        data = json.loads(path.read_text())
        change(data)
        path.write_text(json.dumps(data), "utf-16")
        with pytest.raises(InputError, match=words), connected(robot):
            pass


@pytest.mark.parametrize("where", ["joints", "beside"])
def test_a_calibration_of_countless_keys_is_refused_in_little_memory(where):
    many = {f"{n:x}": {} for n in range(80_000)}
    data = {"format": 1, "robot": "r", "servo": "xl430"} | ({"joints": many} if where == "joints" else many)
    Path("c.json").write_text(json.dumps(data, separators=(",", ":")))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="over 4000 keys"):
            read_calibration(Path("c.json"))
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_setup_and_calibration_know_each_joints_servo_and_one_can_be_swapped():
    mixed, path = {"robot.servos": {"elbow": "xm430"}}, Path("virtual/virtual.calibration.json")
    with virtual("xl430", "factory-settings", **mixed) as robot:
        assert len(robotrl.setup(robot.config, robot.port, operator=Script())) == 2
        robotrl.calibrate(robot.config, robot.port, operator=Script(then=hands(robot)))
        assert read_calibration(path).servos == {"elbow": "xm430"}
        with connected(robot) as rollout:
            assert start_trial(rollout).ending is Ending.FINISHED
        earlier = path.read_bytes()
    with virtual("xl430") as robot:
        path.write_bytes(earlier)
        robotrl.calibrate(robot.config, robot.port, joints=["elbow"], operator=Script(then=hands(robot)))
        assert "servos" not in json.loads(path.read_text())
        with connected(robot) as rollout:
            assert start_trial(rollout).ending is Ending.FINISHED
