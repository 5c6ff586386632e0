# An arm among a button, a lever, a drawer and a block. docs/skills.md goes from showing it a task to planning new ones.
version: 1

robot:
  model: arm
  servo: sts3215

task:
  name: room  # each second costs a point, until the goal holds
  duration_s: 60
  goal: drawer=open
  objects:  # places are in the base's frame; each trial draws them within the spreads
    button: {kind: button, at_m: [0.06, 0.17], spread_m: [0.005, 0.005]}
    lever: {kind: lever, at_m: [0.16, 0.09], yaw_deg: 30, spread_m: [0.005, 0.005], spread_deg: 4}
    drawer: {kind: drawer, at_m: [0.0, -0.175], yaw_deg: 15, spread_m: [0.005, 0.005], spread_deg: 2, unlocked_by: button}
    block: {kind: block, stands_on: drawer, at_m: [0.012, 0.0, 0.045], spread_m: [0.003, 0.003], spread_deg: 5}

policy:
  name: values
  skills: arm-room.skills.json  # from `robotrl skills`: its folder, or its skills.json

limits:
  max_trial_s: 60

search:
  method: q-learning
  trials: 10
  seed: 0
  verdict_trials: 5

simulation:
  engine: mujoco
