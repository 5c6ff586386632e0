# The classic crawler: it finds a way to crawl from nothing, by Q-learning over a grid of arm poses.
version: 1

robot:
  model: crawler
  servo: mg996r  # see `robotrl list`

task:
  name: walk  # on a real robot this needs a sensor of `location`, such as a wheel's encoder
  duration_s: 10

policy:
  name: values
  levels: 3  # poses for each joint, over its range
  ranges: {elbow: [0.05, 2.15]}  # folded further, the forearm can hit the chassis

search:
  method: q-learning
  trials: 24  # under five minutes with torque on
  seed: 0
  discount: 0.9
  epsilon: 0.5
