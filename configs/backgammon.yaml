# TD-Gammon: a network learns by playing itself. It needs the `neural` and `backgammon` extras.
version: 1

task:
  name: backgammon  # trials are games against a beginner's rules of thumb

policy:
  name: afterstates
  hidden: [80]

search:
  method: td-lambda
  steps: 2000000  # moves of self-play, about 75 to a game
  verdict_trials: 200
  seed: 0
