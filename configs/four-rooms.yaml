# Sutton, Precup and Singh's four rooms, with options that lead to the hallways.
version: 1

task:
  name: grid
  steps: 200
  map:
    - "#############"
    - "#S....#.....#"
    - "#.....#.....#"
    - "#...........#"
    - "#.....#.....#"
    - "#.....#.....#"
    - "##.####.....#"
    - "#.....###G###"
    - "#.....#.....#"
    - "#.....#.....#"
    - "#...........#"
    - "#.....#.....#"
    - "#############"
  cells:
    G: {name: goal, reward: 1, exit: true}
    ".": {name: floor, reward: -0.002}  # so that a quicker way scores more
  slip: 0.3333333333
  slips: any

policy:
  name: values
  subgoals: 4  # found by betweenness; 0 for no options
  # explored_in: runs/four-rooms-1  # find them in that run's transitions, and not from the map

search:
  method: q-learning
  trials: 40
  seed: 0
  verdict_trials: 100  # it starts anywhere, so its scores spread widely
  discount: 0.9
  bonus: 0
