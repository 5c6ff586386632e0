"""What the tests of buses and of wirings share."""

SHORT = {"task.duration_s": 2, "simulation.engine": "mujoco"}


def hold(robot, pose, steps):
    return [robot.step(pose) for _ in range(steps)]
