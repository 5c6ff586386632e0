"""Read users' files within a limit, and write ours whole or not at all."""

import json
import os
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from robotrl.errors import InputError

MAX_CONTAINERS = 1_000_000

_Parsed = TypeVar("_Parsed")
_Model = TypeVar("_Model", bound=BaseModel)


def read_limited(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes / 1e6:g} MB; is it the right file?")
    return data


def parse_json(text: str) -> Any:
    """Raises ValueError. An empty object takes 25 times more memory than text, so they are counted first."""
    if text.count("{") + text.count("[") > MAX_CONTAINERS:
        raise ValueError(f"it holds over {MAX_CONTAINERS} objects and lists")
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deep") from None


def write_whole(path: Path, data: bytes) -> None:
    """After a crash the file holds its old content or its new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{cell}" if cell.lstrip()[:1] in ("=", "+", "-", "@") else cell


def read_stored(path: Path, max_bytes: int, kind: type[_Model], newest: int) -> _Model:
    """A JSON file of ours, in a format up to the `newest`."""
    try:
        data = parse_json(read_limited(path, max_bytes).decode("utf-8-sig"))
        if data["format"] > newest:
            raise InputError(f"{path} has format {data['format']}; upgrade robotrl to open it")
        return kind.model_validate(data)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged; restore or delete it") from None


def read_validated(path: Path, max_bytes: int, kind: TypeAdapter[_Parsed], what: str) -> _Parsed:
    """A JSON file that another program wrote, and that should be `what`."""
    try:
        return kind.validate_python(parse_json(read_limited(path, max_bytes).decode("utf-8-sig", "replace")))
    except ValidationError as errors:
        error = errors.errors()[0]
        problem = f"{'.'.join(map(str, error['loc'])) or 'the file'}: {error['msg']}"
    except ValueError as error:
        problem = str(error)
    raise InputError(f"{path} is not {what} ({problem})")
