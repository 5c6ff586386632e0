# Deep Q-learning on an Atari game, with the network of Mnih et al. It needs the `neural` and `atari` extras,
# 3 GB of memory, and a day or so.
version: 1

task:
  name: gymnasium
  id: ALE/Breakout-v5
  steps: 4500  # five minutes of play

policy:
  name: network
  convolutions:
    - {filters: 32, size: 8, stride: 4}
    - {filters: 64, size: 4, stride: 2}
    - {filters: 64, size: 3}
  hidden: [512]

search:
  method: dqn
  steps: 5000000
  rounds: 100
  envs: 4
  horizon: 4
  updates: 4
  batch: 32
  rate: 0.0001
  target_every: 250
  warm_up: 20000
  final_epsilon: 0.01
  exploring: 0.1
  clip_rewards: true
  check_trials: 5
  seed: 0
