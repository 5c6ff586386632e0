# A record: editing it changes no run.
version: 1
imports: /project
robot:
  model: crawler
  urdf: null
  servo: mg996r
  control_hz: 10.0
task:
  name: walk
  duration_s: 2.0
  reward: null
policy:
  name: periodic
  start:
    period_s: 0.7
    elbow_swing_rad: 0.6
  bounds: {}
limits:
  position_rad: {}
  max_speed_rad_s: 6.159985595274104
  max_drive: 1.0
  max_load: 0.8
  max_stall_s: 0.5
  max_temperature_c: 65.0
  min_voltage_v: 4.8
  max_voltage_v: 7.2
  max_tilt_deg: 35.0
  max_travel_m: 3.5
  max_trial_s: 30.0
  max_stale_s: 0.25
search:
  method: cma-es
  trials: 7
  seed: 0
  verdict_trials: 2
  population: 4
  step: 0.15
simulation:
  engine: pybullet
  substeps: 1
  supply_v: null
  supply_sag: 0.1
  delay_s: 0.01
  temperature_c: 25.0
  floor_friction: 1.0
  start_noise: 1.0
  ball_noise_m:
  - 0.005
  - 0.002
  start_speed_rad_s: 0.0
  joint_noise:
  - 0.0005
  - 0.02
  sensor_noise: 1.0
  servo:
    stall_torque_nm: null
    free_speed_rad_s: null
    armature_kg_m2: null
    coulomb_nm: null
    viscous_nm_s: null
    gain_per_rad: null
    backlash_rad: null
    motor_friction: null
    load_friction: null
    stiction_nm: null
    stiction_rad_s: null
    motor_stiction: null
    load_stiction: null
    droop: null
  joints: {}
  mass_scale: 1.0
  centre_shift_m:
  - 0.0
  - 0.0
  - 0.0
  payload_kg: 0.0
  payload_at_m:
  - 0.0
  - 0.0
  - 0.0
  randomise: null
hardware:
  ids:
    shoulder: 1
    elbow: 2
  baud: 1000000
  calibration: /project/hobby/virtual.calibration.json
  sensors:
  - name: lines
    port: virtual:board
    fields:
    - roll_rad
    - pitch_rad
    - x_m
    - y_m
    - heading_rad
    before_trial: reset
    wait_s: '0'
  - name: analogue
    pin: A0
    field: voltage_v
    per_volt: '3.0'
  reset: rig
  waive:
  - position
  - speed
  - load
  - stall
  - temperature
