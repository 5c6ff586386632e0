"""Images as an observation: from the simulator, the virtual robot, a webcam and a serial camera."""

import base64
import io
import math
import os
import time
import tty
from contextlib import closing, contextmanager

import numpy as np
import pytest
from PIL import Image

import robotrl
from helpers import (
    Script,
    behind_saferobot,
    connected,
    experiment,
    flags,
    served,
    start_trial,
    virtual,
    wait_for,
)
from robotrl.episode import MOST_FRAMES, Ending, Proposal
from robotrl.errors import SafetyStop
from robotrl.robot.sensor import Site
from robotrl.store.folder import read_trace, write_trace
from robotrl_drivers.port import RealClock, SerialPort
from robotrl_drivers.sensors import images
from robotrl_drivers.sensors.placing import Placing
from robotrl_sim.plant import Plant

SCRIPTED = {"policy.name": "point-to-point", "search.method": "cma-es"}
CLEAN = SCRIPTED | {"simulation.camera.noise": 0, "simulation.start_noise": 0, "simulation.sensor_noise": 0}
ENGINES = pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
FROM_ABOVE = {"at_m": [0.3, 0.2, 0.5], "look_at_m": [0.3, 0.2, 0], "fov_deg": 40, "pixels": 64}
PIXELS_A_METRE = 32 / math.tan(math.radians(20))  # at a distance of one
SITE = Site(Script(), RealClock(), SerialPort, {})


@contextmanager
def plant(config="arm-reach", seed=0, **overrides):
    made = experiment(config, CLEAN | overrides)
    with closing(Plant(made.model, made.config.simulation, 0.002)) as body:
        body.place([0], made.model.home[None], [np.random.default_rng(seed)])
        body.switch([0], 1.0, 3.0)
        yield body


def redness(image):
    return np.clip(image[..., 0] - 2.0 * image[..., 1], 0, None)


def centroid(weights):
    """Its column and row, from the image's middle."""
    places = np.arange(len(weights)) + 0.5 - len(weights) / 2
    return np.array([weights.sum(axis=0) @ places, weights.sum(axis=1) @ places]) / weights.sum()


def with_a(**thing):
    return {"task": {"name": "reach", "objects": {"thing": thing}}, "robot.camera": FROM_ABOVE}


@ENGINES
@pytest.mark.parametrize("seed", range(2))
def test_an_object_is_seen_where_a_pinhole_puts_it(engine, seed):
    scene = with_a(
        kind="box", size_m=[0.05, 0.05, 0.005], colour=[1, 0, 0], at_m=[0.3, 0.2], spread_m=[0.08, 0.08]
    )
    with plant(seed=seed, **scene, **{"simulation.engine": engine}) as body:
        x, y = body.read()[0, body.layout.slices["thing.pose"]][:2] - (0.3, 0.2)
        red = redness(body.image())
    # Looking down, forward is up and left is left.
    assert centroid(red) == pytest.approx(np.array([-y, -x]) * PIXELS_A_METRE / 0.495, abs=0.35)
    assert np.count_nonzero(red > red.max() / 2) == pytest.approx(
        (0.05 * PIXELS_A_METRE / 0.495) ** 2, rel=0.25
    )


def test_a_shadow_falls_away_from_the_lamp():
    with plant(
        **with_a(kind="box", size_m=[0.04, 0.04, 0.005], colour=[1, 0, 0], at_m=[0.3, 0.2, 0.25])
    ) as body:
        image = body.image().astype(float)
    shadow = (image[..., 1] > 50) & (image[..., 1] < 85) & (image[..., 0] < 100)
    # The lamp is 0.3 m ahead, 0.3 m to the right and 1.5 m up.
    away = 0.3 * 0.2525 / (1.5 - 0.2525) * PIXELS_A_METRE / 0.5
    assert centroid(shadow) == pytest.approx([-away, away], abs=1.0)


def test_both_engines_show_the_same_motion():
    seen = []
    for engine in ("mujoco", "pybullet"):
        with plant(**{"simulation.engine": engine}) as body:
            first = body.image().astype(int)
            for _ in range(20):
                body.advance(np.array([0.2, 0.5, 0.3, 0.5]), 25)
            seen.append(body.image().astype(int))
    assert abs(seen[0] - seen[1]).mean() < 0.1 * abs(seen[0] - first).mean()


def test_a_frame_arrives_after_the_lag():
    films = []
    for lag_s in (0.0, 0.2):
        with plant(**{"simulation.camera.lag_s": lag_s, "simulation.camera.rate_hz": 10}) as body:
            films.append([])
            for _ in range(16):
                body.advance(np.array([0.0, 0.6, 0.2, 0.4]), 25)
                films[-1].append((body.image().tobytes(), body.read()[0, -1]))
    (prompt, ages_s), (late, late_ages_s) = (zip(*film, strict=True) for film in films)
    assert late[4:] == prompt[:-4] and len(set(prompt[:6])) == 4
    assert late_ages_s[5:] == pytest.approx(0.2 + np.array(ages_s[1:-4]))
    assert ages_s[1:5] == pytest.approx([0, 0.05, 0, 0.05])


def test_a_camera_rides_on_its_link_and_a_knocked_one_shifts():
    scene = with_a(kind="box", size_m=[0.04, 0.04, 0.005], colour=[1, 0, 0], at_m=[0.3, 0.2])
    with plant(**scene | {"robot.camera": FROM_ABOVE | {"link": "turret"}}) as body:
        for _ in range(20):
            body.advance(np.array([0.2, 0, 0, 0]), 25)
        pan = body.read()[0, 0]
        x, y = np.array([[np.cos(pan), np.sin(pan)], [-np.sin(pan), np.cos(pan)]]) @ (0.3, 0.2) - (0.3, 0.2)
        assert centroid(redness(body.image())) == pytest.approx(
            np.array([-y, -x]) * PIXELS_A_METRE / 0.495, abs=0.4
        )
    with plant(**scene, **{"simulation.camera.shift_m": [0, 0.05, 0]}) as body:
        assert centroid(redness(body.image())) == pytest.approx([0.05 * PIXELS_A_METRE / 0.495, 0], abs=0.4)


@ENGINES
def test_a_walker_carries_its_camera(engine):
    ahead = {"at_m": [0.15, 0, 0], "look_at_m": [1, 0, 0], "pixels": 32}
    made = experiment("quadruped-gait", {"robot.camera": ahead, "simulation.engine": engine})
    with closing(Plant(made.model, made.config.simulation, 0.002)) as body:
        for roll_rad, sky_on_top in ((0.0, True), (math.pi, False)):
            body.place([0], made.model.home[None], [np.random.default_rng(0)], roll_rad=roll_rad)
            sky = body.image()[..., 2] > 180
            assert sky[:12].all() == sky_on_top and sky[20:].all() != sky_on_top


def test_light_and_colours_change_only_when_asked():
    def corners(**camera):
        for seed in range(3):
            with plant(
                seed=seed, **{f"simulation.camera.{key}": value for key, value in camera.items()}
            ) as body:
                yield tuple(body.image()[-1, 0])

    assert [len({*corners(**each)}) for each in ({}, {"light": 0.3}, {"colours": 0.2})] == [1, 3, 3]


def test_a_trial_keeps_a_few_frames_whatever_its_batch_and_length(tmp_path):
    made = experiment("arm-reach", SCRIPTED | {"task.duration_s": 4})
    proposal = Proposal(made.policy.parameters.start)
    with made.rollout() as rollout:
        alone = rollout.run(proposal, np.random.default_rng(1)).trace
        other, among = rollout.batch([proposal] * 2, [np.random.default_rng(seed) for seed in (0, 1)])
    write_trace(tmp_path / "trace.npz", among.trace)
    stored = read_trace(tmp_path / "trace.npz")
    assert list(stored.frames) == [0, 16, 32, 48, 64, 80] and len(stored.frames) == MOST_FRAMES
    assert all(np.array_equal(alone.frames[step], frame) for step, frame in stored.frames.items())
    assert not np.array_equal(other.trace.frames[0], alone.frames[0])
    assert (tmp_path / "trace.npz").stat().st_size < 80_000


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"robot.camera.link": "hnd"}, "robot.camera.link.*hand"),
        ({"robot.camera.look_at_m": [0.42, 0, 0.33]}, "must differ"),
        ({"robot.camera.pixels": 640}, "robot.camera.pixels"),
        ({"task.objects.socket.at_m": [1.9, 0]}, "write metres"),
        ({"task.objects.socket.kind": "box"}, "named `socket`"),
    ],
)
def test_a_wrong_scene_is_named(overrides, words):
    with pytest.raises(robotrl.InputError, match=words):
        experiment("arm-reach", SCRIPTED | overrides)


def test_the_virtual_robot_serves_late_images_and_a_silent_camera_stops_it():
    lagging = CLEAN | {"simulation.camera.lag_s": 0.3}
    with virtual(config="arm-reach", **lagging) as robot, connected(robot) as rollout:
        safe, changed = rollout.robot, []
        with safe.powered():
            safe.home([0.0, 0.3, 0.2, 0.4])
            for _ in range(12):
                before = safe.hold()
            changed = [
                not np.array_equal(safe.step([0.5, 0.3, 0.2, 0.4]).image, before.image) for _ in range(14)
            ]
            assert safe.state["image_age"] == pytest.approx(0.35, abs=0.01)
        # The lag, up to a frame's period, and a cycle on the wire.
        assert 0.3 <= 0.05 * changed.index(True) <= 0.5
        assert len(start_trial(rollout).trace.frames) == MOST_FRAMES
        robot.inject("camera")
        episode = start_trial(rollout)
        assert (
            episode.ending is Ending.UNMEASURED and "no image" in episode.detail and not robot.robot.powered
        )
        assert safe.reading["position"] == pytest.approx(safe.spec.model.rest, abs=0.1)
        powered_s = robot.robot.powered_s
        assert start_trial(rollout).ending is Ending.FAULT and robot.robot.powered_s == powered_s


def test_a_camera_that_goes_silent_while_the_arm_parks_does_not_drop_it():
    with virtual(config="arm-reach", **SCRIPTED) as robot, connected(robot) as rollout:
        safe = rollout.robot
        with safe.powered():
            safe.home([0.6, 0.2, 0.1, 0.3])
            robot.inject("camera")
            for _ in range(16):
                safe.hold()
        assert safe.reading["position"] == pytest.approx(safe.spec.model.rest, abs=0.1)
        assert start_trial(rollout).ending is Ending.FAULT


def test_the_virtual_robot_serves_images_on_a_terminal():
    with served("arm-reach", *flags(CLEAN)) as robot, plant() as body:
        port = experiment(robot.config).config.hardware.sensors[-1].port
        camera = images.SerialCamera(experiment(robot.config).model, images.SerialCameraOptions(port=port))
        camera.open(SITE)
        with closing(camera):
            got = []
            wait_for(lambda: got.extend(filter(None, [camera.read()])) or len(got) == 3)
        assert (
            np.array_equal(got[-1]["image"][-4:], body.image()[-4:]) and redness(got[-1]["image"]).max() > 100
        )


def test_the_arm_leaves_the_socket_the_way_that_it_came():
    made = experiment("arm-reach", SCRIPTED | {"task.duration_s": 1.5})
    with behind_saferobot(made) as rollout:
        backend, sent = rollout.robot._backend, []
        step = backend.step
        backend.step = lambda command: sent.append(command) or step(command)
        trace = rollout.run(
            Proposal(np.r_[[0.3] * 4, made.policy.parameters.start[4:]]), np.random.default_rng(0)
        ).trace
    parking = np.array(
        sent[max(n for n, each in enumerate(sent) if np.array_equal(each, trace.applied[-1])) :]
    )
    assert abs(parking[0]).max() > 0.2 and abs(parking).max(axis=1).min() < 1e-9
    assert parking[-1] == pytest.approx(made.model.rest)


@pytest.mark.parametrize("jammed", [False, True])
def test_an_arm_that_stalls_on_the_table_backs_away_and_a_jammed_one_is_released(jammed):
    with virtual(config="arm-reach", **SCRIPTED) as robot, connected(robot) as rollout:
        safe = rollout.robot
        with pytest.raises(SafetyStop, match=r"stall|load"), safe.powered():
            safe.home(safe.spec.model.home)
            safe.park_by_way_of(safe.spec.model.home)
            safe.home([0.9, 0.6, 0.3, 0.5])
            if jammed:
                robot.inject("jam:2")
            for step in range(40):
                safe.step([0.9, 0.6 + 0.02 * step, 0.3, 0.5])
                stopped_s = robot.robot.powered_s
        parked = abs(safe.reading["position"] - safe.spec.model.rest).max() < 0.1
        assert parked != jammed and (robot.robot.powered_s - stopped_s < 0.8) == jammed


def striped():
    """Red, green and blue thirds, of which the outer ones lie mostly outside the middle square."""
    return np.repeat(255 * np.eye(3, dtype=np.uint8), 40, axis=0)[None].repeat(60, axis=0)


def assert_striped(image):
    assert image.shape == (48, 48, 3) and image.dtype == np.uint8
    assert image[24].argmax(axis=1).tolist() == [0] * 8 + [1] * 32 + [2] * 8


def test_a_webcam_gives_its_middle_square_in_rgb():
    class Film:
        def read(self):
            time.sleep(0.01)
            return True, striped()[..., ::-1].copy()

        def get(self, _):
            return 0.0

        def release(self):
            pass

    sensor = images.WebcamImages(
        experiment("arm-reach", SCRIPTED).model, images.WebcamImagesOptions(lag_s=0.1)
    )
    sensor.capture = Film
    sensor.open(SITE)
    with closing(sensor):
        wait_for(lambda: setattr(sensor, "got", sensor.read()) or sensor.got)
    assert_striped(sensor.got["image"])
    assert sensor.got["image_age"] > 0.1


def test_a_serial_camera_takes_jpeg_in_pieces_and_skips_damage(monkeypatch):
    Image.fromarray(striped()).save(file := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    line, (board, client) = base64.b64encode(file.getvalue()) + b"\r\n", os.openpty()
    tty.setraw(client)
    options = images.SerialCameraOptions(port=os.ttyname(client))
    sensor = images.SerialCamera(experiment("arm-reach", SCRIPTED).model, options)
    monkeypatch.setattr(images, "_BOOT_S", 0.1)
    with pytest.raises(robotrl.InputError, match="sent no picture"):
        sensor.open(SITE)
    monkeypatch.undo()

    class Board(RealClock):
        def sleep_until(self, time_s):
            os.write(board, sends.pop(0) if sends else b"")
            super().sleep_until(time_s)

    sends, decoded = [b"booting \xff\n", line[:301] + b"\n", line[:500], line[500:]], []
    real = sensor._decoded
    sensor._decoded = lambda text: decoded.append(real(text)) or decoded[-1]
    sensor.open(Site(Script(), Board(), SerialPort, {}))
    sensor.close()
    assert not sends and all(each is None for each in decoded[:-1])
    assert_striped(decoded[-1])
    os.close(board)
    os.close(client)


def test_the_operator_is_told_the_place_that_is_then_reported():
    sensor, operator = Placing(experiment("arm-reach", SCRIPTED).model, None), Script(then="")
    sensor.open(Site(operator, RealClock(), SerialPort, {}))
    for _ in range(20):
        sensor.begin()
        words, (x, y, *rest) = operator.asked[-1].split(), sensor.read()["socket.pose"]
        left = {"left.": 1, "right.": -1}[words[9]]
        assert [float(words[3]), left * float(words[7])] == pytest.approx([100 * x, 100 * y])
        assert abs(x - 0.19) < 0.0401 and abs(y) < 0.0801 and rest == [0, 0]
    assert len(set(operator.asked)) > 10
