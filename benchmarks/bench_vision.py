"""Guided policy search on `arm-reach`. Name any of: simulated, blind, serial, renderers; and any seeds."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import robotrl
from common import Quiet, each, spread, table
from helpers import experiment, results

# Results on lower seeds have shaped the design.
SEEDS = [int(word) for word in sys.argv[1:] if word.isdigit()] or range(11, 16)
# Training sees one light and one set of colours, as on a real desk.
CHANGED = {"simulation.camera.light": 0.3, "simulation.camera.colours": 0.2}
BULLET = {"simulation.engine": "pybullet"}
TESTS = {
    "PyBullet, changed light and colours": (50, CHANGED | BULLET),
    "light 0.5, colours 0.35": (40, {"simulation.camera.light": 0.5, "simulation.camera.colours": 0.35}),
    "changed, 1 to 2 cm left of the area": (
        20,
        CHANGED | {"task.objects.socket.at_m": [0.19, 0.095], "task.objects.socket.spread_m": [0.04, 0.005]},
    ),
    "changed, camera moved 1 cm": (20, CHANGED | {"simulation.camera.shift_m": [0, 0.01, 0]}),
}
VIRTUAL_TRIALS, SERIAL_TRAINING = 20, 100


def tried(run, repeats, **where):
    """The successes, trials, safety stops and median miss in mm, at places drawn anew."""
    robotrl.evaluate(run, repeats=repeats, progress=Quiet(), **where)
    trials = results(run, "eval")[-repeats:]
    misses = [1000 * trial["measures"].get("miss_m", np.inf) for trial in trials]
    stops = sum(trial["ending"] == "stopped" for trial in trials)
    return sum(trial["success"] for trial in trials), repeats, stops, statistics.median(misses)


def on_a_virtual_robot(run, seed, folder):
    # Its seed draws its places, so it must not be the one that was trained on.
    settings = CHANGED | BULLET | {"search.seed": 1000 + seed}
    with robotrl.emulate("arm-reach", overrides=settings, folder=folder, in_process=True) as robot:
        return tried(run, VIRTUAL_TRIALS, port=robot.port, config=robot.config, yes=True)


def trained(config, run, seed, **options):
    began_s = time.process_time()
    summary = robotrl.train(config, run, seed=seed, report=False, progress=Quiet(), **options)
    trials = results(run)
    successes = np.convolve([trial["success"] for trial in trials], np.ones(10), "valid")
    return {
        "CPU s": time.process_time() - began_s,
        "folder, MB": sum(path.stat().st_size for path in Path(run).rglob("*")) / 1e6,
        "kept by the verdict": not summary.verdict.rejected,
        "safety stops": sum(trial["ending"] == "stopped" for trial in trials),
        "trials to 9 of 10": 10 + int(np.argmax(successes >= 9)) if successes.max() >= 9 else np.inf,
    }


def simulated(seed):
    with tempfile.TemporaryDirectory() as folder:
        training = trained("arm-reach", run := f"{folder}/run", seed)
        tests = {name: tried(run, count, overrides=changes) for name, (count, changes) in TESTS.items()}
        return training, tests | {"virtual robot, changed": on_a_virtual_robot(run, seed, folder)}


def blind(seed):
    with tempfile.TemporaryDirectory() as folder:
        training = trained("arm-reach", run := f"{folder}/run", seed, overrides={"policy.image": False})
        return training, {"MuJoCo, as trained": tried(run, 50)}


def serial(seed):
    with tempfile.TemporaryDirectory() as folder:
        settings = BULLET | {"search.seed": seed}
        with robotrl.emulate("arm-reach", overrides=settings, folder=folder, in_process=True) as robot:
            where = {"trials": SERIAL_TRAINING, "port": robot.port, "yes": True}
            training = trained(robot.config, run := f"{folder}/run", seed, **where)
        return training, {"virtual robot, changed": on_a_virtual_robot(run, seed, folder)}


def report(work):
    trainings, tests = zip(*spread(work, [(seed,) for seed in SEEDS]), strict=True)
    table(
        (work.__name__, "Seeds"), ((name, each((one[name] for one in trainings), 0)) for name in trainings[0])
    )
    rows = []
    for name in tests[0]:
        successes, counts, stops, misses = zip(*(one[name] for one in tests), strict=True)
        rows.append((name, f"{', '.join(map(str, successes))} of {counts[0]}", sum(stops), each(misses, 1)))
    table(("Test", "Successes", "Safety stops", "Median miss, mm"), rows)


def renderers():
    """The arm and the socket, with shadows, at 96 × 96 samples: which the camera averages to its 48 × 48."""
    import pybullet
    from scipy.spatial.transform import Rotation

    from robotrl.robot.objects import placed
    from robotrl_sim.scene.cameras import Solid
    from robotrl_sim.scene.renderer import Renderer

    made, rng, still = experiment("arm-reach"), np.random.default_rng(0), (np.eye(3), np.zeros(3))
    model, camera = made.model, made.model.camera
    shapes = [shape for link in model.body.links for shape in link.shapes]
    shapes += model.objects[0].solids(placed(model.objects)[0])
    own = Renderer(camera, made.config.simulation.camera, [Solid([shape], (1, 0, 0)) for shape in shapes])
    pybullet.connect(pybullet.DIRECT)
    boxes = [(s.size, s.centre, s.turn) for s in shapes] + [((2, 2, 0.01), (0, 0, -0.005), np.eye(3))]
    for size, centre, turn in boxes:
        box = pybullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=np.divide(size, 2))
        pybullet.createMultiBody(0, box, -1, centre, Rotation.from_matrix(turn).as_quat())
    view = pybullet.computeViewMatrix(camera.at_m, camera.look_at_m, (0, 0, 1))
    lens, rays = pybullet.computeProjectionMatrixFOV(camera.fov_deg, 1, 0.02, 3), camera.rays(96)
    ways = {
        "the camera: MuJoCo's ray caster twice, and shading": lambda: own.render(
            still, [still] * len(shapes), own.appearance(rng), rng
        ),
        "PyBullet's software renderer": lambda: pybullet.getCameraImage(96, 96, view, lens, shadow=1),
        "PyBullet's ray caster, once": lambda: pybullet.rayTestBatch(
            0 * rays + camera.at_m, camera.at_m + rays
        ),
    }

    def milliseconds(work):
        began_s = time.process_time()
        for _ in range(30):
            work()
        return f"{(time.process_time() - began_s) / 0.03:.1f}"

    table(("One frame", "CPU ms"), ((name, milliseconds(work)) for name, work in ways.items()))


if __name__ == "__main__":
    for part in (renderers, simulated, blind, serial):
        if part.__name__ in sys.argv or all(word.isdigit() for word in sys.argv[1:]):
            part() if part is renderers else report(part)
