# A quadruped learns a gait that you can drive: `robotrl train FILE`, then `robotrl drive DIR`.
version: 1

robot:
  model: quadruped  # 1.5 kg, twelve servos
  servo: sts3215  # see `robotrl list`

task:
  name: drive  # follow commands of forward, sideways and turning speed
  # objective: energy  # the most metres for a joule, not the top speed
  # endurance_s: 600  # faster, for as long as the servos take to warm

policy:
  name: drivable

simulation:
  engine: auto  # PyBullet if it is installed, for the verdict, `eval` and `drive`. The search runs in MuJoCo
  # randomise: {roughness_m: 0.03, slope_deg: 15}  # train for rougher ground; `check` shows every spread

search:
  method: drive-search
  trials: 2900
  verdict_trials: 10
  seed: 0
