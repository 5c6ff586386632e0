# A biped learns a gait that you can drive: `robotrl train FILE`, then `robotrl drive DIR`.
version: 1

robot:
  model: biped  # 1.1 kg, twelve servos
  servo: sts3215  # see `robotrl list`

task:
  name: drive  # follow commands of forward, sideways and turning speed
  # objective: energy  # the most metres for a joule, not the top speed
  # endurance_s: 600  # faster, for as long as the servos take to warm

policy:
  name: drivable

simulation:
  engine: auto  # PyBullet if it is installed, for the verdict, `eval` and `drive`. The search runs in MuJoCo
  # randomise: {roughness_m: 0.005, slope_deg: 3}  # train for rougher ground; `check` shows every spread

search:
  method: drive-search
  trials: 22000  # balance takes longer to find
  population: 16
  verdict_trials: 10
  seed: 0
