# Deep Q-learning from images, on MinAtar's Breakout. It needs the `neural` and `minatar` extras.
version: 1

task:
  name: gymnasium
  id: MinAtar/Breakout-v1
  steps: 2000

policy:
  name: network
  convolutions: [{filters: 16, size: 3}]
  hidden: [128]

search:
  method: dqn
  steps: 1200000
  rounds: 10
  envs: 16
  horizon: 8
  updates: 4
  target_every: 100
  lookahead: 5
  warm_up: 5000
  check_trials: 20
  verdict_trials: 100
  seed: 0
