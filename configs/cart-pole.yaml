# PILCO swings a pole up on a cart, as in Deisenroth and Rasmussen (2011). Simulation only.
version: 1

robot:
  model: cart-pole  # cart and pole 0.5 kg each, the pole 0.5 m, on a rail of 6 m
  control_hz: 10

task:
  name: swing-up  # succeeds if the tip is within 10 cm of the top for the last 1.5 s
  duration_s: 4

policy:
  name: rbf

limits:
  max_drive: 0.4  # ±10 N

search:
  method: pilco
  trials: 5  # 20 s, the random trial included
  seed: 0
  # inference: moment-matching
  # prior: none  # Gaussian processes alone, as in the paper

# The paper's plant: spreads of 0.1 at the start, sensor noise of 0.01, and an ideal drive.
simulation:
  start_noise: 5
  start_speed_rad_s: 0.1
  joint_noise: [0.01, 0.01]
  delay_s: 0
  supply_sag: 0
