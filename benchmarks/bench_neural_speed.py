"""`dqn` and `ppo` beside Stable-Baselines3's, with equal networks and settings; and JAX's update beside PyTorch's.

    python benchmarks/bench_neural_speed.py [update] [dqn] [ppo] [ppo-robot] [SEED...]

It needs `stable-baselines3`. Time is CPU time on one thread, with compilation and without imports. Both sides are
scored as they end, with no choice among earlier networks. RUNS=folder keeps what is finished.
"""

import importlib.util
import sys
import tempfile
import time

import gymnasium
import numpy as np

import robotrl
from common import FIVE_SEEDS, each, spread, table
from robotrl.config.source import Source
from robotrl.experiment.preparation import prepare
from robotrl.store.folder import RunFolder
from robotrl.store.records import Round

EPISODES = 20
ROBOT = {
    "search.method": "ppo",
    "search.trials": None,
    "policy.name": "network",
    "policy.activation": "tanh",
    "search.steps": 40_960,
    "search.envs": 64,
    "search.rounds": 1,
    "search.noise": 0.05,
    "search.long_run_s": 0,
    "search.verdict_trials": 2,
}
# Stable-Baselines3's DQN has no double Q, its Huber loss turns at 1, and its PPO takes rewards as they are.
CASES = {
    "dqn": ("cartpole-dqn", {"search.huber": 1, "search.double": False, "search.check_trials": 0}),
    "ppo": ("cartpole-ppo", {"search.scale_rewards": False}),
    "ppo-robot": ("quadruped-gait", ROBOT | {"search.scale_rewards": False}),
}


def own(case, seed):
    importlib.import_module("robotrl.learn.neural.actor_critic")  # so that importing JAX is not timed

    config, changes = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        changes = {"search.verdict_trials": EPISODES} | changes
        run = robotrl.train(config, f"{folder}/run", seed=seed, overrides=changes, report=False)
        cpu_s = sum(record.cpu_s for record in RunFolder(run.folder).records() if isinstance(record, Round))
    return run.steps / cpu_s, run.verdict.result.mean


def as_vec_env(experiment, size, seed):
    """The very stream that `ppo` steps."""
    from stable_baselines3.common.vec_env import VecEnv

    class Robots(VecEnv):
        def reset(self):
            return stream.reset(np.random.default_rng(seed))

        def step_async(self, actions):
            self.actions = actions

        def step_wait(self):
            seen, rewards, terminal, ended, reached = stream.step(self.actions)
            infos = [
                {"terminal_observation": last, "TimeLimit.truncated": not fell} if over else {}
                for last, fell, over in zip(reached, terminal, ended, strict=True)
            ]
            return seen, rewards, ended, infos

        def get_attr(self, name, indices=None):
            return [None] * size

        close = env_is_wrapped = env_method = set_attr = get_attr

    stream, network, box = experiment.stream(size), experiment.policy.network, gymnasium.spaces.Box
    return Robots(size, box(-np.inf, np.inf, network.shape), box(-1, 1, (network.outputs,)))


def theirs(case, seed):
    import torch
    from stable_baselines3 import DQN, PPO
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # which imports much on first use
    experiment = prepare(Source.open(CASES[case][0]), CASES[case][1])
    o, policy, on_robot = experiment.searcher().options, experiment.policy.options, case == "ppo-robot"
    activation = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}[policy.activation]
    network, began = {"net_arch": list(policy.hidden), "activation_fn": activation}, time.process_time()
    envs = (
        as_vec_env(experiment, o.envs, seed)
        if on_robot
        else DummyVecEnv([lambda: gymnasium.make(experiment.task.options.id)] * o.envs)
    )
    both = {"batch_size": o.batch, "gamma": o.discount, "max_grad_norm": o.max_gradient, "seed": seed}
    both |= {"policy": "MlpPolicy", "env": envs, "learning_rate": lambda left: o.rate * max(left, 0)}
    if case == "dqn":
        model = DQN(
            buffer_size=o.buffer,
            learning_starts=o.warm_up,
            train_freq=o.horizon,
            gradient_steps=o.updates,
            n_steps=o.lookahead,
            target_update_interval=o.target_every // o.updates * o.horizon * o.envs,
            exploration_fraction=o.exploring,
            exploration_final_eps=o.final_epsilon,
            policy_kwargs=network,
            **both,
        )
    else:
        network["log_std_init"] = np.log(o.noise).item()
        model = PPO(n_steps=o.horizon, n_epochs=o.epochs, gae_lambda=o.trace, policy_kwargs=network, **both)
    model.set_logger(Logger(None, []))
    speed = model.learn(o.steps).num_timesteps / (time.process_time() - began)
    return speed, np.nan if on_robot else evaluate_policy(model, envs, EPISODES, warn=False)[0]


def update():
    """µs for one step of Adam on a squared error: 64 samples through 4 → 64 → 64 → 2."""
    import jax
    import torch

    from robotrl.learn.neural.modules import Module, descended, optimiser, zeroed
    from robotrl.policies.neural.network import Network

    torch.set_num_threads(1)
    rng, nn, adam = np.random.default_rng(0), torch.nn, optimiser(10.0)
    batches = rng.random((200, 64, 4), np.float32)
    module = Module.drawn(Network((4,), 2, (64, 64)), rng)
    start = module, zeroed(adam, module)
    model = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    descent = torch.optim.Adam(model.parameters())

    def step(carried, batch):
        return descended(
            adam, *carried, jax.grad(lambda own: (own(batch) ** 2).mean())(carried[0]), 1e-3
        ), None

    def eager():
        for batch in torch.from_numpy(batches):
            descent.zero_grad()
            (model(batch) ** 2).mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 10.0)
            descent.step()

    def microseconds(work):
        began = time.process_time()
        jax.block_until_ready(work())
        return 1e6 * (time.process_time() - began) / len(batches)

    block = jax.jit(lambda *given: jax.lax.scan(step, *given))
    works = {"JAX, 200 in one compiled call": lambda: block(start, batches), "PyTorch": eager}
    return [(name, each([microseconds(work) for _ in range(4)][1:], 0)) for name, work in works.items()]


def rows(case, seeds):
    jobs = [(case, seed) for seed in seeds]
    (fast, scores), (slow, rivals) = (np.transpose(spread(side, jobs)) for side in (own, theirs))
    shown = ("", "") if case == "ppo-robot" else (each(scores, 0), each(rivals, 0))
    return case, each(fast, 0), each(slow, 0), each(fast / slow, 1), *shown


if __name__ == "__main__":
    if not importlib.util.find_spec("stable_baselines3"):
        print("Left out: this needs stable-baselines3.")
        sys.exit()
    chosen = [int(word) for word in sys.argv[1:] if word.isdigit()] or FIVE_SEEDS
    parts = [word for word in sys.argv[1:] if not word.isdigit()] or ["update", *CASES]
    if "update" in parts:
        table(("An update", "µs"), update())
    header = "Case", "Steps for each CPU second", "Stable-Baselines3's", "Ratio", "Score", "Its score"
    table(header, (rows(case, chosen) for case in parts if case in CASES))
