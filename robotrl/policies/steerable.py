"""A policy that follows the channel `command`, and so can be driven."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robotrl.episode import Proposal, Scenario
from robotrl.policies.base import Controller, Controllers, Policy
from robotrl.robot.state import States
from robotrl.robot.steering import CommandEnvelope
from robotrl.types import Array, Rng


class Driver(ABC):
    """A steerable policy at work on a batch of robots, from standing at `starts`. Arrays have a row for each."""

    def __init__(self, starts: Array) -> None:
        self.starts, rows = starts, len(starts)
        self.ready = np.ones(rows, dtype=bool)  # whether it has stood long enough to know its gyro's bias
        self.standing = np.ones(rows, dtype=bool)  # whether its feet are still
        self.crawl = np.zeros(rows)  # from 0, a trot, to 1, a crawl
        self.crawls = np.zeros(rows, dtype=bool)  # set this to have it crawl, stuck or not
        self.most = np.ones(rows)  # the share of its envelope that it will follow, which is less in a crawl
        self.velocity = np.full((rows, 3), np.nan)  # as its own sensors make it out, over about a stride

    @abstractmethod
    def act(self, states: States) -> Array:
        """The joints' goals. It is called once in every control period."""


class Steerable(Policy):
    side_by_side = True
    needs = frozenset({"command"})
    lost: Sequence[str] = ()  # what it cannot do with this robot's sensors, as sentences

    @abstractmethod
    def envelope(self, params: Array) -> CommandEnvelope: ...

    @abstractmethod
    def driver(self, params: Array) -> Driver:
        """For rows of parameters."""

    def scenario(self, proposal: Proposal) -> Scenario:
        """A gait is asked for all that it claims to do, and no more."""
        return replace(proposal.scenario or Scenario(0), envelope=self.envelope(proposal.params))

    def controller(self, params: Array) -> Controller:
        driver = self.driver(params[None])
        return Controller(driver.starts[0], lambda _, state: driver.act(States.of(state))[0])

    def controllers(self, proposals: Sequence[Proposal], rngs: Sequence[Rng]) -> Controllers:
        driver, count = self.driver(np.array([proposal.params for proposal in proposals])), len(proposals)
        return Controllers(
            driver.starts,
            lambda _, states, __: driver.act(
                States(states.times_s[:count], states.values[:count], states.layout)
            ),
        )
