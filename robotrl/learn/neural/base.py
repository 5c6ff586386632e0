"""What the learners of networks share. An online one takes single steps of a batch, where others ask for trials."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar

from numpy.typing import NDArray
from pydantic import Field

from robotrl.episode import Episode, Proposal
from robotrl.errors import InputError
from robotrl.learn.base import Searcher
from robotrl.options import Options
from robotrl.rollout.streams import Stream
from robotrl.types import Array, Rng

Arrays = dict[str, NDArray[Any]]
Share = Annotated[float, Field(ge=0, le=1)]
Steps = Annotated[int, Field(ge=1, le=10**11)]
Envs = Annotated[int, Field(ge=1, le=4096)]
Checks = Annotated[int, Field(ge=0, le=10_000)]
Count = Annotated[int, Field(ge=1, le=10**6)]
MAX_BYTES = 4 * 10**9  # of experience in memory


class NeuralLearner(Searcher):
    """Only these may train a policy that has weights."""

    libraries: ClassVar[tuple[str, ...]] = ("jax", "equinox", "optax")

    @classmethod
    def require_libraries(cls) -> None:
        if missing := [name for name in cls.libraries if not find_spec(name)]:
            raise InputError(
                f"training a network needs {', '.join(missing)}: install robotrl with its `neural` extra",
                "search.method",
            )


class OnlineOptions(Options):
    steps: Steps = 100_000  # of all the environments together
    envs: Envs = 1
    rounds: Annotated[int, Field(ge=1, le=1000)] = 20  # each ends with a record and a checkpoint
    # After each round, so many trials measure what it recommends, and the run keeps the best. None keeps the last.
    check_trials: Checks = 0


class OnlineLearner(NeuralLearner):
    """Its budget is `search.steps`, in simulation. All of its randomness comes from the generator given to `learn`."""

    Options: ClassVar[type[Options]] = OnlineOptions
    needs_step_rewards = True
    online = True  # one that sets this false is asked and told, trial by trial

    @abstractmethod
    def learn(self, stream: Stream, until: int, rng: Rng) -> dict[str, float]:
        """Go on until `stream.steps` reaches this. Returns figures for the journal, such as a loss.

        The stream is new in each round, and its `steps` count from the start of the run.
        """

    @abstractmethod
    def state(self) -> Arrays:
        """All that it has learnt, after a round."""

    @abstractmethod
    def restore(self, state: Arrays) -> None: ...

    def finished(self, params: Array, run: Callable[[list[Proposal]], Sequence[Episode]], rng: Rng) -> Array:
        """A last change to the named parameters, from any trials that it cares to `run`. It may not have `learn`t."""
        return params

    def ask(self, rng: Rng) -> list[Proposal]:
        raise InputError("this searcher learns from single steps, in simulation", "search.method")

    def tell(self, episodes: Sequence[Episode]) -> None:
        """It asked for none."""
