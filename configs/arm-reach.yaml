# An arm learns to put its tip into a socket whose place only its camera shows. Training needs the `neural` extra.
version: 1

robot:
  model: arm  # four servos; 0.3 m from shoulder to tip
  servo: sts3215  # see `robotrl list`
  base: fixed  # bolted to the table
  control_hz: 20
  camera:  # it faces the arm, and looks down on the table
    at_m: [0.42, 0, 0.33]
    look_at_m: [0.19, 0, 0.02]
    fov_deg: 38  # the convolutions lose six pixels at each edge
    pixels: 48

task:
  name: insert  # a success ends within 1 cm of the socket's seat. Scored by closeness, so that sooner is better
  duration_s: 3
  objects:
    socket:
      kind: socket
      size_m: [0.036, 0.036, 0.02]  # of its hole
      at_m: [0.19, 0]  # in the base's frame
      spread_m: [0.04, 0.08]  # each trial puts it up to so far from there

policy:
  name: visuomotor  # it sees the image and the joints, and never the socket's place

# Limits are always on. Those not named here come from the servo's data sheet.
limits:
  # max_speed_rad_s: 2.0

search:
  method: guided
  trials: 200
  seed: 0

simulation:
  engine: mujoco
  camera: {rate_hz: 10, lag_s: 0.1}  # add `light: 0.3, colours: 0.2` to change those in every trial
