# The objects of arm-room in other places, and wired otherwise. The skills are those that the first room taught.
version: 1

robot:
  model: arm
  servo: sts3215

task:
  name: room  # each second costs a point, until the goal holds
  duration_s: 60
  goal: drawer=open
  objects:  # places are in the base's frame; each trial draws them within the spreads
    button: {kind: button, at_m: [0.165, -0.075], spread_m: [0.005, 0.005]}
    lever: {kind: lever, at_m: [0.04, -0.175], yaw_deg: -75, spread_m: [0.005, 0.005], spread_deg: 4, unlocked_by: button}
    drawer: {kind: drawer, at_m: [0.01, 0.18], yaw_deg: -20, spread_m: [0.005, 0.005], spread_deg: 2, unlocked_by: lever}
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
