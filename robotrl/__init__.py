"""Safe policy search for servo robots. docs/api.md describes these names.

They load on first use, so that `robotrl --help` does not wait for numpy. Modules that every command loads
write `import scipy`, whose subpackages then load on first use too.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robotrl.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if find_spec(f"robotrl.{name}"):
        return import_module(f"robotrl.{name}")
    return getattr(import_module("robotrl.api"), name)
