# An arm learns to swing a ball into a cup. `robotrl check FILE` shows every limit and parameter in force.
version: 1

robot:
  model: ball-in-cup  # three servos; a string of 0.2 m
  servo: sts3215  # see `robotrl list`

task:
  name: ball-in-cup  # up to 1 point for a near miss, and 1 more for a catch
  duration_s: 3

policy:
  name: dmp
  demonstration: ball-in-cup.csv  # a poor swing; `robotrl teach` records your own
  weights: 4  # searched, for each joint

# Limits are always on. Those not named here come from the servo's data sheet.
limits:
  # max_speed_rad_s: 4.0

search:
  method: ball-model  # plans each swing in a model that it fits to the trials
  trials: 12  # with a typed miss or rating, give it about 75
  seed: 0
