"""Named arrays as a NumPy archive, with nothing pickled: a network's weights, or a learner's checkpoint."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from robotrl.errors import InputError
from robotrl.files import write_whole

FORMAT = 1
_HEADERS_BYTES = 100_000
# A damaged header can claim any size.
_DAMAGE = OSError, ValueError, LookupError, EOFError, TypeError, MemoryError, zipfile.BadZipFile, zlib.error


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    data = io.BytesIO()
    # NumPy's own compression is several times slower, and floats gain little from any.
    with zipfile.ZipFile(data, "w", compresslevel=1) as archive:
        for name, value in ({"format": FORMAT} | arrays).items():
            array = np.asarray(value)
            archive.compression = zipfile.ZIP_STORED if array.dtype.kind == "f" else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
    write_whole(path, data.getvalue())


@contextmanager
def opened(path: Path, max_bytes: int, newest_format: int) -> Iterator[Mapping[str, Any]]:
    """An archive's arrays. Whatever fails while they are read is put down to damage."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            if sum(item.file_size for item in stored.zip.infolist()) > max(max_bytes, path.stat().st_size):
                raise InputError(f"{path} unpacks to over {max_bytes / 1e6:.3g} MB; is it the right file?")
            if stored["format"] > newest_format:
                raise InputError(f"{path} has format {stored['format']}; upgrade robotrl to open it")
            yield stored
    except _DAMAGE:
        raise InputError(f"{path} is missing or damaged; restore it") from None


def read_arrays(path: Path, max_bytes: int) -> dict[str, Any]:
    with opened(path, max_bytes + _HEADERS_BYTES, FORMAT) as stored:
        return {name: stored[name] for name in stored if name != "format"}
