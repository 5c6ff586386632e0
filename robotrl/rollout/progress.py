"""How a run tells its caller what is happening."""

from robotrl.operator import Operator
from robotrl.store.records import Phase, Tried


class Progress(Operator):
    """Shows no trials. Override what you want to show."""

    def begin(self, phase: Phase, trials: int) -> None:
        """A phase of about this many trials begins."""

    def trial(self, result: Tried) -> None:
        """A trial has been saved, or replayed from the journal."""

    def stepped(self, steps: int, score: float | None) -> None:
        """An online learner, whose search counts steps, has taken so many. The score is its recent trials' mean."""

    def thinking(self, what: str, share: float) -> None:
        """The searcher has done this share of some long work. The robot is released meanwhile."""
