"""What a simulated trial of a drivable gait is worth to the search. Terms are logarithms, so they suit any robot."""

import math
from dataclasses import dataclass

import numpy as np

from robotrl.episode import Ending, Episode
from robotrl.robot.steering import CommandEnvelope
from robotrl.tasks.drive import MEASURES
from robotrl.types import Array

_AIM = 0.9  # of the current allowed, for one robot in a few. Only one in twenty may draw more than all of it
_STEEPNESS = 10.0  # current grows about as the speed to the power 0.4, so this must be well over 2.5
_SLIP = 1.5  # feet that slip or drag go at another speed on every floor, and in every engine
_SHORT, _SPARE = 1.8, 0.45  # the worth of speed below the usual one, and above it
_KEPT = 0.9  # of its speed, over rough ground
_EASY_STRAIN = 0.5
_STOPPED = -10.0


def achieved(episode: Episode) -> Array:
    """The velocity at the end of a trial. NaN if it was stopped."""
    return np.array([episode.measures.get(name, math.nan) for name in MEASURES])


def asked(episode: Episode) -> Array:
    scenario = episode.proposal.scenario
    assert scenario and scenario.command
    return np.array(scenario.command)


def followed(episode: Episode, envelope: CommandEnvelope) -> float:
    """The share of its command that a trial kept."""
    shares = envelope.shares(asked(episode))
    return 1 + float(envelope.errors(asked(episode), achieved(episode)) @ shares / (shares @ shares))


@dataclass(frozen=True)
class Objective:
    allowed_ratio: float
    least_score: float
    reach_m: float
    per_joule: bool
    biped: bool

    def level(self, episode: Episode, envelope: CommandEnvelope, usual: float) -> float:
        """On a level floor: speed one way, against a `usual` one, within the current and as it was told."""
        if episode.ending is not Ending.FINISHED:
            return self._stopped(episode)
        speed = abs(asked(episode)).max() * followed(episode, envelope)
        worth = math.log(max(speed / usual, 0.05))
        if self.per_joule:
            worth -= math.log(episode.measures["power_w"] + 0.01)
        else:
            # The speeds share one posture, so none should be given up for more of another than anybody asked for.
            worth = min(_SHORT * worth, _SPARE * worth)
        slip = float(np.linalg.norm(envelope.errors(asked(episode), achieved(episode))))
        return worth - _SLIP * slip - self._heat(episode, "stride_current_ratio", _AIM) - self._risk(episode)

    def rough(self, episode: Episode, envelope: CommandEnvelope) -> float:
        if episode.ending is not Ending.FINISHED:
            return self._stopped(episode)
        lost = max(_KEPT - followed(episode, envelope), 0.0)
        return -1.5 * min(lost, 1.0) - 0.1 * self._heat(episode, "current_ratio", 1.1) - self._risk(episode)

    def pushed(self, episode: Episode) -> float:
        return -self._risk(episode) if episode.ending is Ending.FINISHED else self._stopped(episode) / 2

    def sills(self, episode: Episode, envelope: CommandEnvelope, share: float) -> float:
        """A crawl at this share of its command."""
        if episode.ending is not Ending.FINISHED:
            return self._stopped(episode)
        kept = followed(episode, envelope)
        worth = 0.5 * math.log(max(kept, 0.02)) - 2 * max(_KEPT - kept / share, 0.0)
        return worth - 0.5 * self._heat(episode, "current_ratio", _AIM) - self._risk(episode)

    def _heat(self, episode: Episode, measure: str, aim: float) -> float:
        beyond = math.log(episode.measures[measure] / (aim * self.allowed_ratio) + 1e-9)
        # Far beyond the aim it flattens, so that no gait that walks is worse than one that falls.
        return 4 * math.tanh(_STEEPNESS * 0.03 * float(np.logaddexp(0, beyond / 0.03)) / 4) + max(beyond, 0)

    def _risk(self, episode: Episode) -> float:
        touch = episode.measures.get("overlap_m", 0.0) / (self.reach_m / 50)
        easy = _EASY_STRAIN * (not self.biped)  # any lean of a biped's is on the way to a fall
        return 3 * max(episode.measures["strain"] - easy, 0.0) + 5 * max(touch - 0.9, 0.0)

    def _stopped(self, episode: Episode) -> float:
        """The later, the better."""
        return (
            _STOPPED + 50 * ((episode.score or 0.0) - self.least_score) / max(abs(self.least_score), 1.0) + 5
        )
