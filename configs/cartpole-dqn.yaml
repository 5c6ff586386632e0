# Deep Q-learning on a Gymnasium environment. It needs the `neural` and `gymnasium` extras.
version: 1

task:
  name: gymnasium
  id: CartPole-v1

policy:
  name: network
  hidden: [64, 64]

search:
  method: dqn
  steps: 100000
  rounds: 10
  envs: 16
  horizon: 8
  rate: 0.003
  discount: 0.997
  lookahead: 10
  final_epsilon: 0.1
  check_trials: 10
  seed: 0
