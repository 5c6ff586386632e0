"""What stands in a searcher's place for a policy that was trained elsewhere."""

from collections.abc import Sequence

from robotrl.episode import Episode, Proposal
from robotrl.learn.base import Searcher
from robotrl.types import Rng


class Unsearched(Searcher):
    policies = ("onnx",)

    def ask(self, rng: Rng) -> list[Proposal]:
        return []

    def tell(self, episodes: Sequence[Episode]) -> None:
        pass
