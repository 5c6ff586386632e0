"""Named arrays as a NumPy archive, with nothing pickled: a network's weights, or a learner's checkpoint."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from robotrl.errors import InputError
from robotrl.files import write_whole

FORMAT = 1
_HEADERS_BYTES = 100_000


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


def read_arrays(path: Path, max_bytes: int) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > max_bytes + _HEADERS_BYTES:
                raise ValueError("it is too large")
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        if (found := arrays.pop("format")) > FORMAT:
            raise InputError(f"{path} has format {found}; upgrade robotrl to open it")
    except (OSError, ValueError, KeyError, EOFError, TypeError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is missing or damaged; restore it") from None
    return arrays
