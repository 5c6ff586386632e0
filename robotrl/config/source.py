"""A config as the user gave it: a file or a shipped name, and values set on top."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from robotrl.config.schema import Config, SearchSection, validate
from robotrl.config.yaml_text import parse_yaml
from robotrl.errors import InputError, suggest
from robotrl.files import read_limited
from robotrl.types import Json

MAX_BYTES = 1_000_000
_PATHS = (
    ("imports",),
    ("robot", "urdf"),
    ("robot", "mjcf"),
    ("policy", "demonstration"),
    ("policy", "gait"),
    ("policy", "skills"),
    ("policy", "explored_in"),
    ("hardware", "calibration"),
)
_COMMON = {
    "search.method": set(SearchSection.model_fields),
    "policy.name": {"name"},
    "task.name": {"name", "duration_s"},
}


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel holds them inside the package, and a checkout beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def parse_setting(text: str) -> tuple[str, Any]:
    """Split `key.path=value`. The value is read as it would be in the file."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: write key.path=value, such as search.trials=50")
    return key.strip(), parse_yaml(value, f"--set {key}")[0]


class Source:
    def __init__(self, name: str, data: Any, file: Path, lines: Mapping[str, int] | None = None) -> None:
        """Paths in the data are relative to the file's folder. `name` stands for the source in errors."""
        if not isinstance(data, dict):
            raise InputError(
                f"{name}: a config has `robot:`, `task:` and `policy:`; start from `robotrl init`"
            )
        self.name, self.file = name, file
        # A section whose keys are all commented out is empty, not wrong.
        self._data: Json = {
            key: {k: v for k, v in value.items() if v is not None or k.isdigit()}
            if isinstance(value, dict)
            else value
            for key, value in data.items()
            if value is not None
        }
        self._lines = dict(lines or {})
        self.changed: list[str] = []
        self._data.setdefault("imports", ".")
        self._relative: set[Path] = set()  # the paths that were written so
        self._anchor_paths(file.parent)

    @classmethod
    def open(cls, config: str | Path, overrides: Mapping[str, Any] | None = None) -> "Source":
        path, shipped = Path(config), shipped_configs()
        if not path.is_file():
            if str(config) not in shipped:
                raise InputError(
                    f"{config} is neither a file nor a shipped config; {suggest(str(config), shipped)}"
                )
            path = shipped[str(config)]
        data, lines = parse_yaml(read_limited(path, MAX_BYTES), str(config))
        source = cls(str(config), data, path.resolve(), lines)
        source.update(overrides)
        return source

    def update(self, values: Mapping[str, Any] | None) -> None:
        for key, value in (values or {}).items():
            self.set(key, value)

    def set(self, key: str, value: Any) -> None:
        *parents, last = key.split(".")
        node = self._data
        for above, parent in pairwise(["", *parents]):
            inner = node.get(parent)
            if isinstance(inner, list):
                raise InputError(f"--set {key}: {parent} is a list; set the whole of it, as {parent}=[…]")
            if not isinstance(inner, dict):
                # `servo: sts3215` is short for `servo: {name: sts3215}`.
                inner = {"name": inner} if inner and (parent == "servo" or above == "servos") else {}
            node[parent] = node = dict(inner)
        if key in _COMMON and value != node.get(last, value):
            # One searcher's or policy's options in the file mean nothing to another.
            for option in node.keys() - _COMMON[key]:
                if f"{parents[0]}.{option}" not in self.changed:
                    del node[option]
        if key in ("robot.model", "robot.urdf", "robot.mjcf") and value is not None:
            for source in ("model", "urdf", "mjcf"):
                node.pop(source, None)
        node[last] = value
        if value is None:
            del node[last]
        self.changed.append(key)
        self._anchor_paths(Path.cwd())

    def moved_to(self, folder: Path) -> Json:
        """The data, typed, for a file in another folder. Relative paths stay so, for when the project is copied."""
        data = self.config().model_dump(mode="json", exclude_unset=True)
        relative = () if self.file in shipped_configs().values() else self._relative
        change_paths(
            data,
            lambda p: os.path.relpath(p, folder) if p in relative or p.is_relative_to(folder) else str(p),
        )
        return data

    def config(self) -> Config:
        with self.blamed():
            return validate(Config, self._data)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Add the file and line to any error that names a key."""
        try:
            yield
        except InputError as error:
            if not error.key:
                raise
            parts = error.key.split(".")
            keys = [".".join(parts[:count]) for count in range(len(parts), 0, -1)]
            line = next((f", line {self._lines[key]}" for key in keys if key in self._lines), "")
            if any(
                key == changed or changed.startswith(f"{error.key}.")
                for key in keys
                for changed in self.changed
            ):
                line = ", as overridden"
            located = type(error)(f"{self.name}{line}: {error}")
            for note in getattr(error, "__notes__", ()):
                located.add_note(note)
            raise located from None

    def _anchor_paths(self, folder: Path) -> None:
        def anchored(path: Path) -> str:
            # Path.expanduser raises on a name such as ~robot.urdf.
            written = Path(os.path.expanduser(path))  # noqa: PTH111
            whole = os.path.normpath(folder / written)
            if not written.is_absolute():
                self._relative.add(Path(whole))
            return whole

        change_paths(self._data, anchored)


def change_paths(data: Json, change: Callable[[Path], str]) -> None:
    """Change every path in a config's data, in place."""
    # A user's own policy may mean anything by `file`.
    is_onnx = isinstance(policy := data.get("policy"), dict) and policy.get("name") == "onnx"
    for *section, key in (*_PATHS, *[("policy", "file")] * is_onnx):
        values = data.get(section[0]) if section else data
        if isinstance(values, dict) and key in values:
            values[key] = _each(values[key], change)


def _each(value: Any, change: Callable[[Path], str]) -> Any:
    """Change a path, or each of a mapping's."""
    if isinstance(value, dict):
        return {name: _each(path, change) for name, path in value.items()}
    return change(Path(value)) if isinstance(value, str | Path) else value
