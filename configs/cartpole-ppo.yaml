# Proximal policy optimisation on a Gymnasium environment. It needs the `neural` and `gymnasium` extras.
version: 1

task:
  name: gymnasium
  id: CartPole-v1

policy:
  name: network
  hidden: [64, 64]
  activation: tanh

search:
  method: ppo
  steps: 100000
  rounds: 5
  seed: 0
