"""Options that lead to an environment's bottlenecks (Sutton, Precup and Singh 1999; Şimşek and Barto 2008)."""

from collections.abc import Iterator, Sequence

import numpy as np

from robotrl.episode import Trace
from robotrl.policies.values.choices import Commands, Implied
from robotrl.policies.values.tabular import Tabular
from robotrl.robot.observation import ObservationSpec
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array, Json

_DISCOUNT = 0.9
_APART = 3  # steps between subgoals
_SOURCES = 300  # of shortest paths, in a large graph


def find_options(shape: tuple[int, int], pairs: np.ndarray, after: np.ndarray, count: int) -> list[Json]:
    """From seen transitions: for each subgoal and each region beside it, the `move` from each `state` there."""
    import networkx  # slow to import, and seldom needed

    edges = np.unique(np.column_stack([pairs // shape[1], after]), axis=0)
    graph: networkx.Graph[int] = networkx.Graph([(a, b) for a, b in edges.tolist() if a != b])
    sources = _SOURCES if len(graph) > _SOURCES else None
    traffic, subgoals = networkx.betweenness_centrality(graph, sources, seed=0), list[int]()
    # The cells before a door carry as much as the door, but spread it over more edges.
    for state in sorted(graph, key=lambda state: -traffic[state] / graph.degree[state]):
        if (
            len(subgoals) < count
            and not set(subgoals) & networkx.ego_graph(graph, state, _APART).nodes.keys()
        ):
            subgoals.append(state)
    options = []
    for region in networkx.connected_components(graph.subgraph(set(graph) - set(subgoals))):
        doors = sorted(networkx.node_boundary(graph, region))
        for door in doors:
            inside = np.isin(after, list(region))
            model = Tabular.from_samples(
                shape, pairs, 1.0 * (after == door), np.where(inside, _DISCOUNT, 0.0), after, -np.inf
            )
            states, moves = sorted({*region, *doors} - {door}), model.solve().argmax(axis=1)
            options.append({"subgoal": door, "state": states, "move": moves[states].tolist(), "ends": doors})
    return options


class Subgoals(Commands):
    """An environment's own choices, then the options. One ends on leaving its region, or if it is going nowhere."""

    def __init__(self, spec: RobotSpec, view: ObservationSpec, options: Sequence[Json]) -> None:
        super().__init__(spec, view, spec.commands, 1)
        self._levels, self._own = [signal.levels for signal in view.signals], len(self.names)
        shape = (int(np.prod(self._levels)), self._own + len(options))
        self._moves, self._goes_on = np.full(shape, -1), np.zeros(shape, dtype=bool)
        self._moves[:, : self._own] = np.arange(self._own)
        for column, option in enumerate(options, self._own):
            self._moves[option["state"], column], self._goes_on[option["state"], column] = (
                option["move"],
                True,
            )
            self._goes_on[option["ends"], column] = False
            place = "_".join(map(str, np.unravel_index(option["subgoal"], self._levels)))
            self.names.append(f"option_{column - self._own + 1}_to_{place}")
        self._patience = 3 * self._goes_on.sum(axis=0)

    def allowed(self, states: Array) -> np.ndarray:
        return np.asarray(self._moves[self._index(states)] >= 0)

    def command(self, step: int, now: State) -> Array:
        return np.asarray(self.table[self._moves[self._index(now.values), self.choice]])

    def over(self, step: int, now: State) -> bool:
        return (
            not self._goes_on[self._index(now.values), self.choice]
            or step - self.began > self._patience[self.choice]
        )

    def implied(self, trace: Trace, choice: int, began: int, ended: int) -> Iterator[Implied]:
        """Each step of an option is a move too, and the same option from there."""
        seen = trace.observations
        for step in range(began, ended) if choice >= self._own else ():
            yield step, step + 1, int(trace.applied[step].argmax()), seen[step], seen[step + 1]
            if step > began and not self._goes_on[self._index(seen[ended]), choice]:
                yield step, ended, choice, seen[step], seen[ended]

    def _index(self, states: Array) -> np.ndarray:
        return np.asarray(np.ravel_multi_index(tuple(states.astype(int).T), self._levels))
