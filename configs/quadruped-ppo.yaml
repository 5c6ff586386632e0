# PPO learns a correction to a drivable gait. It needs the `neural` extra. docs/neural.md says what to expect.
#   robotrl train quadruped-drive --out runs/dog
#   robotrl train quadruped-ppo --set policy.gait=runs/dog
version: 1

robot:
  model: quadruped
  servo: sts3215

task:
  name: drive

policy:
  name: corrected
  # gait: runs/dog  # without it, the gait's first guess is corrected

simulation:
  engine: auto  # PyBullet if it is installed, for the verdict, `eval` and `drive`. It learns in MuJoCo

search:
  method: ppo
  steps: 450000  # of a tenth of a stride each
  rounds: 9
  envs: 96
  horizon: 16
  batch: 384
  epochs: 5
  rate: 0.0007
  discount: 0.93
  trace: 0.85
  noise: 0.17
  verdict_trials: 10
  seed: 0
