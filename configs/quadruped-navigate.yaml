# A quadruped reaches a pose by choosing among gaits that it has learnt. docs/values.md says how they were learnt.
version: 1

robot:
  model: quadruped
  servo: sts3215

task:
  name: navigate
  duration_s: 20
  goal_m: [1.0, 0.5]  # ahead and to the left; the learnt policy serves other goals too
  goal_heading_deg: 90

policy:
  name: values
  skills:  # each is a run's folder, its policy.json, or a file of skills
    forward: quadruped-navigate.forward.json
    left: quadruped-navigate.left.json
    right: quadruped-navigate.right.json
  bins: {distance: 8, bearing: 15, turn: 15}

search:
  method: q-learning
  trials: 10
  seed: 0
  discount: 0.95
  bonus: 0
