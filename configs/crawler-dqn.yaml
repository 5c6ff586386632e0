# The crawler finds a way to crawl from nothing, by deep Q-learning between trials. It needs the `neural` extra.
version: 1

robot:
  model: crawler
  servo: mg996r  # see `robotrl list`

task:
  name: walk  # on a real robot this needs a sensor of `location`, such as a wheel's encoder
  duration_s: 10

policy:
  name: q-network
  levels: 3  # poses for each joint, over its range
  ranges: {elbow: [0.05, 2.15]}  # folded further, the forearm can hit the chassis

search:
  method: dqn
  trials: 24  # under five minutes with torque on
  seed: 0
  discount: 0.9
  lookahead: 1
  exploring: 0.8
  blocks: 50
