"""A point whose trials are pooled, for searchers that must tell a good point from a lucky one."""

from dataclasses import dataclass

from robotrl.types import Array


@dataclass
class Candidate:
    point: Array
    total: float = 0.0
    count: int = 0

    def add(self, score: float) -> None:
        self.total += score
        self.count += 1

    @property
    def mean(self) -> float:
        return self.total / self.count
