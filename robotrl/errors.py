"""What can go wrong, sorted by who must act."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

_LONGEST = 4000


class InputError(Exception):
    """The user must fix a file or an option. `key` is the config key at fault, if there is one."""

    def __init__(self, message: str, key: str | None = None) -> None:
        if len(message) > _LONGEST:  # it quotes what the user gave
            message = f"{message[: _LONGEST // 2]} … {message[-_LONGEST // 2 :]}"
        super().__init__(message, key)
        self.message = message
        self.key = key

    def __str__(self) -> str:
        return f"{self.key}: {self.message}" if self.key else self.message


class RobotFault(Exception):
    """The robot or its link is unfit to go on. The servos are released and the run can be resumed."""


class SafetyStop(Exception):
    """A trial reached a limit. The trial ends and is scored; the run goes on."""

    def __init__(self, limit: str, detail: str, joints: Sequence[int] = ()) -> None:
        super().__init__(limit, detail)
        self.limit, self.detail, self.joints = limit, detail, list(joints)

    def __str__(self) -> str:
        return f"{self.limit}: {self.detail}"


class OutOfSight(Exception):
    """The location sensor lost the robot. The trial ends, and the part that was seen is scored."""


class MeasurementFailed(Exception):
    """A trial gave no usable score. It is repeated, and never learnt from."""


@contextmanager
def needs_extra(extra: str, key: str | None = None) -> Iterator[None]:
    """Round the import of a library that only this extra installs."""
    try:
        yield
    except ImportError as error:
        raise InputError(f"{error}: install robotrl with its `{extra}` extra", key) from None


def suggest(word: str, known: Iterable[str]) -> str:
    """The cure for an unknown name."""
    names = list(known)
    if close := get_close_matches(word.lower(), names, n=1):
        return f"did you mean {close[0]}?"
    return f"choose from {', '.join(names)}" if names else "remove it"
