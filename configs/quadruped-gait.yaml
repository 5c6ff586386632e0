# A quadruped learns to trot faster. `robotrl check FILE` shows every limit and parameter in force.
version: 1

robot:
  model: quadruped  # 1.5 kg, twelve servos
  servo: sts3215  # see `robotrl list`

task:
  name: walk  # scored in m/s, after a ramp of 1 s, less for veering; or turn
  duration_s: 4
  # endurance_s: 30  # a burst, not a gait within the servos' continuous current

policy:
  name: half-ellipse
  # start: {period_s: 1.0}  # begin from another value
  # bounds: {period_s: [0.7, 1.4]}  # search another range

# Limits are always on. Those not named here come from the servo's data sheet.
limits:
  max_tilt_deg: 35
  # max_speed_rad_s: 4.0
  # max_travel_m: 2.0

search:
  method: bayes
  trials: 300
  seed: 0
