"""An append-only file of JSON lines, with one writer.

A record counts once its newline is written, and a `synced` one is then on disk. A last line
without its newline was torn by a crash: readers skip it, and the next writer cuts it off.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path

from robotrl.errors import InputError
from robotrl.files import sync_folder
from robotrl.types import Json


def read_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each whole line with its number, as far as the file went when reading began."""
    with path.open("rb") as file:
        left = os.fstat(file.fileno()).st_size
        for number, line in enumerate(file, 1):
            left -= len(line)
            if left < 0 or not line.endswith(b"\n"):
                return
            yield number, line


class Journal:
    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        try:
            # The system drops this lock when the process ends, however it ends.
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise InputError(f"another process is writing {path.parent}; wait for it, or end it") from None
        self.size = sum(len(line) for _, line in read_lines(path))
        sync_folder(path.parent)

    def append(self, record: Json, synced: bool = True) -> None:
        data = json.dumps(record, allow_nan=False, separators=(",", ":")).encode() + b"\n"
        if os.fstat(self._file.fileno()).st_size != self.size:
            self._file.truncate(self.size)
        written = 0
        while written < len(data):
            written += self._file.write(data[written:])
        if synced:
            os.fsync(self._file.fileno())
        self.size += len(data)

    def close(self) -> None:
        self._file.close()
