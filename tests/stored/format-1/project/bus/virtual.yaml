# Written anew whenever this virtual robot starts.
imports: /project
robot:
  model: crawler
  servo: sts3215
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
  baud: 1000000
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
  reset: rig
