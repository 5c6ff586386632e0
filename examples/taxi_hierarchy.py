"""Plan in Gymnasium's Taxi at three levels: moves, drives between depots, and whole fares."""

import gymnasium

import robotrl

ACTIONS = ("south", "north", "east", "west", "pick up", "drop off")
DEPOTS, ABOARD = ("red", "green", "yellow", "blue"), 4
ENV = gymnasium.make(max(name for name in gymnasium.registry if name.startswith("Taxi-")))
TAXI = ENV.unwrapped
# A state here is the taxi's row and column, and the passenger's place. Where the fare ends is for each query to say.
STATES = [(row, column, passenger) for row in range(5) for column in range(5) for passenger in range(5)]


def where(taxi=None, passenger=None):
    """The states with the taxi in any of these cells, and the passenger at this depot or aboard."""
    return [
        n for n, (*at, on) in enumerate(STATES) if (not taxi or tuple(at) in taxi) and passenger in (None, on)
    ]


def numbered(observation):
    return STATES.index(tuple(TAXI.decode(observation))[:3])


def hierarchy():
    moves = []
    for state in STATES:
        table = TAXI.P[TAXI.encode(*state, 0)]
        moves.append({name: (numbered(table[action][0][1]), 1.0) for action, name in enumerate(ACTIONS)})
    levels, depots = robotrl.Hierarchy(moves), list(enumerate(zip(DEPOTS, TAXI.locs, strict=True)))
    waiting = [state for depot in range(ABOARD) for state in where(passenger=depot)]
    levels.add_level(
        [
            *(robotrl.Subgoal(f"drive to {name}", where([cell]), ACTIONS[:4]) for _, (name, cell) in depots),
            robotrl.Subgoal("take aboard", where(passenger=ABOARD), ["pick up"]),
            robotrl.Subgoal("set down", waiting, ["drop off"]),
        ]
    )
    levels.add_level([robotrl.Subgoal(f"passenger to {name}", where(passenger=n)) for n, (name, _) in depots])
    return levels


def carry_out(answer, start, destination):
    """In the real environment. Returns the state that it ends in, and each step's reward."""
    ENV.reset()
    TAXI.s, rewards, ended = TAXI.encode(*STATES[start], destination), [], False
    for action in answer.actions(lambda: numbered(TAXI.s)):
        assert not ended
        _, reward, ended, _, _ = ENV.step(ACTIONS.index(action))
        rewards.append(reward)
    return numbered(TAXI.s), rewards


if __name__ == "__main__":
    levels, start = hierarchy(), where(TAXI.locs, passenger=3)
    print("States at each level:", [len(level.groundings) for level in levels.levels])
    goals = {
        "passenger to red": where(passenger=0),
        "and the taxi to yellow": where([TAXI.locs[2]], passenger=0),
        "passenger aboard, in the middle": where([(2, 2)], passenger=ABOARD),
    }
    for name, goal in goals.items():
        answer = levels.plan(start, goal)
        end, rewards = carry_out(answer, start[0], destination=1)
        print(
            f"{name}: level {answer.number}, {len(rewards)} steps, {'reached' if end in goal else 'missed'}"
        )
