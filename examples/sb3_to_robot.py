"""From Stable-Baselines3 to the virtual robot: train PPO, write it as ONNX, and drive it over the serial driver.

pip install '.[gymnasium,onnx]' stable-baselines3
python examples/sb3_to_robot.py [STEPS]

The usual 6 million steps take about 20 minutes on one core. It writes into the folder `ppo`.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

import robotrl
import robotrl.gym

CONFIG = """\
robot: {{model: quadruped, servo: sts3215}}
task: {{name: drive, clock_hz: {clock_hz}}}  # as in training
policy: {{name: onnx, file: policy.onnx}}
search: {{verdict_trials: 10}}
"""
SCRIPT = "time_s,vx_m_s,vy_m_s,yaw_rad_s\n0,0.15,0,0\n5,0,0,0.5\n10,0,0,0\n"


@dataclass(frozen=True)
class Settings:
    clock_hz: float = 1.2
    action_scale: float = 0.4  # of half a joint's range, for each unit of the network's output
    splay: float = 0.45  # of the legs, in the same unit. At home they are near to touching the trunk
    smoothing: float = 0.2  # the share of the way to its target that a joint's goal goes in a step
    log_std: float = -1.2
    tracking: float = 1.0  # the weight of following the command
    trot: float = 0.5  # of lifting diagonal feet in time with the clock
    current: float = 0.15  # and of the squared current, as a share of the rating
    rate: float = 1e-3
    robots: int = 64
    steps: int = 48
    batch: int = 768
    epochs: int = 5
    gamma: float = 0.97
    gae_lambda: float = 0.95


def smoothed(settings, standing, last, output):
    """The environment's action, from the last one and the network's output. For NumPy and for PyTorch."""
    return last + settings.smoothing * (standing + settings.action_scale * output - last)


class Robots(VecEnv):
    """robotrl's batch in Stable-Baselines3's terms, with a reward shaped as is usual for legged robots."""

    TOPS, RATING_A, PERIOD_S = np.array([0.2, 0.15, 0.8]), 0.65, 0.02

    def __init__(self, settings, seed):
        changes = {"task.clock_hz": settings.clock_hz}
        self.envs = gymnasium.make_vec("robotrl/quadruped-drive-v0", settings.robots, overrides=changes)
        names = self.envs.observation_names
        self.at = {name: names.index(name) for name in ("action_0", "command_0", "gyro_0", "clock_sin")}
        self.settings, self.first_seed, self.velocity = settings, seed, np.zeros((settings.robots, 3))
        outputs = gymnasium.spaces.Box(-3.0, 3.0, self.envs.single_action_space.shape)
        super().__init__(settings.robots, self.envs.single_observation_space, outputs)

    def part(self, observations, name, size):
        return observations[:, self.at[name] : self.at[name] + size]

    def reset(self):
        self.seen, self.info = self.envs.reset(seed=self.first_seed)
        self.standing = self.part(self.seen, "action_0", 12)[0].copy()
        self.standing[::3] += self.settings.splay * np.array([1, -1, 1, -1])
        return self.seen

    def step_async(self, outputs):
        self.actions = smoothed(self.settings, self.standing, self.part(self.seen, "action_0", 12), outputs)

    def step_wait(self):
        seen, _, fell, timed_out, info = self.envs.step(self.actions)
        rewards, done, infos = self.shaped(seen, info) - 5.0 * fell, fell | timed_out, [{} for _ in seen]
        for row in np.flatnonzero(done):
            infos[row] = {"terminal_observation": seen[row], "TimeLimit.truncated": not fell[row]}
            infos[row] |= {"limit": info["limit"][row]} if fell[row] else {"score": info["score"][row]}
        if done.any():
            seen, info = self.envs.reset(options={"reset_mask": done})
            self.velocity[done] = 0.0
        self.seen, self.info = seen, info
        return seen, rewards, done, infos

    def shaped(self, seen, info):
        """`info` has what the robot itself cannot sense."""
        moved = (info["location"] - self.info["location"]) @ (1, 1j) * np.exp(-1j * info["heading"][:, 0])
        turned = (info["heading"] - self.info["heading"] + np.pi)[:, 0] % (2 * np.pi) - np.pi
        now = np.column_stack([moved.real, moved.imag, turned]) / self.PERIOD_S
        self.velocity += 0.1 * (now - self.velocity)
        command = self.part(self.seen, "command_0", 3)
        errors = np.linalg.norm((self.velocity - command) / self.TOPS, axis=1)
        # Standing still earns nothing for tracking, whatever the command.
        tracking = np.linalg.norm(command / self.TOPS, axis=1) - np.minimum(errors, 2.0)
        beat = self.part(seen, "clock_sin", 1) * np.array([1, -1, -1, 1]) * command.any(axis=1, keepdims=True)
        trot = (beat * (1 - 2 * info["contact"])).mean(axis=1)
        squares = (info["current"] / self.RATING_A) ** 2
        heat = squares.mean(axis=1)
        rocking = (self.part(seen, "gyro_0", 2) ** 2).sum(axis=1)
        weights = self.settings
        return 1 + weights.tracking * tracking + weights.trot * trot - weights.current * heat - 0.02 * rocking

    def close(self):
        self.envs.close()

    def get_attr(self, name, indices=None):
        return [getattr(self.envs, name)] * self.num_envs

    def env_is_wrapped(self, wrapper, indices=None):
        return [False] * self.num_envs

    def set_attr(self, *_):
        raise NotImplementedError

    env_method = set_attr


def learner(settings, seed):
    torch.set_num_threads(1)
    network = {"net_arch": [128, 64], "activation_fn": torch.nn.ELU, "log_std_init": settings.log_std}
    return PPO(
        "MlpPolicy",
        VecNormalize(Robots(settings, 1000 * seed), gamma=settings.gamma),
        lambda left: settings.rate * max(left, 0.05),
        n_steps=settings.steps,
        batch_size=settings.batch,
        n_epochs=settings.epochs,
        gamma=settings.gamma,
        gae_lambda=settings.gae_lambda,
        max_grad_norm=1.0,
        policy_kwargs=network,
        seed=seed,
    )


class Whole(torch.nn.Module):
    """From the environment's observation to its action. The normalising and the smoothing must go with the network."""

    def __init__(self, ppo):
        super().__init__()
        self.policy, self.robots, seen = ppo.policy, ppo.env.venv, ppo.env.obs_rms
        self.mean, self.std, self.standing = (
            torch.tensor(each, dtype=torch.float32)
            for each in (seen.mean, np.sqrt(seen.var + 1e-8), self.robots.standing)
        )

    def forward(self, observation):
        normal = ((observation - self.mean) / self.std).clamp(-10, 10)
        output = self.policy.action_net(self.policy.mlp_extractor.forward_actor(normal)).clamp(-3, 3)
        last = self.robots.part(observation, "action_0", 12)
        return smoothed(self.robots.settings, self.standing, last, output)


def write_onnx(ppo, path):
    example = torch.zeros(1, *ppo.observation_space.shape)
    names = {"input_names": ["observation"], "dynamic_axes": {"observation": {0: "robots"}}}
    torch.onnx.export(Whole(ppo), (example,), path, dynamo=False, **names)


def to_the_robot(folder, settings):
    """Measure folder/policy.onnx in PyBullet, which it never saw, and then drive the virtual robot with it."""
    (config := folder / "ppo.yaml").write_text(CONFIG.format(clock_hz=settings.clock_hz))
    (script := folder / "lap.csv").write_text(SCRIPT)
    run = robotrl.train(config, folder / "run")  # with this policy, it only measures
    print(f"In PyBullet: {run.verdict.result.describe(run.unit)}. Report: {run.report}")
    with robotrl.emulate(config, folder=folder / "virtual", in_process=True) as robot:
        driven = robotrl.drive_script(run, script, port=robot.port, config=robot.config, yes=True)
    _, x_m, _, heading_rad = driven.track[-1]
    print(f"The virtual robot was told to go 0.75 m and turn 2.5 rad. It went {x_m:.2f} m", end="")
    print(f" and turned {heading_rad:.1f} rad: {driven.ending}. {driven.detail}")


if __name__ == "__main__":
    (folder := Path("ppo")).mkdir()
    ppo = learner(Settings(), seed=0).learn(int(sys.argv[1]) if sys.argv[1:] else 6_000_000)
    write_onnx(ppo, folder / "policy.onnx")
    to_the_robot(folder, Settings())
