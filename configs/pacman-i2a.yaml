# An agent that imagines, on a small Pacman that it sees as an image. It needs the `neural` extra.
version: 1

task:
  name: pacman
  steps: 100
  chase: 0.5
  scatter: true  # Pacman and the ghosts start anywhere
  maps:
    small:
      - "P......"
      - ".##.##."
      - ".#...#."
      - "...#..."
      - ".#...#."
      - ".##.##."
      - "G.....G"

policy:
  name: imagination
  model: learnt  # `copy` gives back its input, and `none` leaves the model-free agent

search:
  method: i2a
  steps: 50000
  rounds: 5
  verdict_trials: 200
  seed: 0
