# Written anew whenever this virtual robot starts.
imports: /project
robot:
  model: crawler
  servo: mg996r
  control_hz: 10.0
task:
  name: walk
  duration_s: '2'
policy:
  name: periodic
  start:
    period_s: '0.7'
    elbow_swing_rad: '0.6'
search:
  method: cma-es
  trials: 7
  verdict_trials: 2
  population: '4'
hardware:
  ids:
    shoulder: 1
    elbow: 2
  calibration: virtual.calibration.json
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
    wait_s: 0
  - name: analogue
    pin: A0
    field: voltage_v
    per_volt: 3.0
  reset: rig
  waive:
  - position
  - speed
  - load
  - stall
  - temperature
