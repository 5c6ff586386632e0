"""Check the installation. Nothing here opens a port."""

from pathlib import Path

from robotrl.experiment.doctor import diagnose
from robotrl.types import Json


def doctor(*ports: str | Path) -> Json:
    """Check the engines, the extras, and these serial ports or else every USB one.

    Each of the `checks` has a `name`, a `status`, a `detail` and a `fix`. It is `ok` unless a status is "problem".
    """
    return diagnose(list(map(str, ports)))
