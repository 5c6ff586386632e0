"""Discard what C code prints: PyBullet writes its banner and warnings straight to the terminal."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def hushed() -> Iterator[None]:
    saved = {fd: os.dup(fd) for fd in (1, 2)}
    try:
        with Path(os.devnull).open("wb") as sink:
            for fd in saved:
                os.dup2(sink.fileno(), fd)
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        for fd, copy in saved.items():
            os.dup2(copy, fd)
            os.close(copy)
