# An arm on a table learns to put its tip on a point. `robotrl check FILE` shows every limit and parameter in force.
version: 1

robot:
  model: arm  # four servos; 0.3 m from shoulder to tip
  servo: sts3215  # see `robotrl list`
  base: fixed  # bolted to the table

task:
  name: reach  # scored by closeness, from 0 to 1, so that sooner is better
  duration_s: 3
  # target_m: [0.2, 0.1, 0.15]  # in the base's frame
  # objects: {table: {kind: table}}  # under an arm from a file, with its top at the base's origin

policy:
  name: point-to-point

# Limits are always on. Those not named here come from the servo's data sheet.
limits:
  # max_speed_rad_s: 2.0

search:
  method: cma-es
  trials: 200
  seed: 0
