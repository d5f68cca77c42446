"""Hashes of arrays, values and files that are the same on every machine."""

import hashlib
import json
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

LENGTH = 24


def digest(*parts: Any) -> str:
    """A hash of arrays and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            hasher.update(f"{part.dtype.str}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            value = part.tolist() if isinstance(part, np.ndarray) else part
            hasher.update(json.dumps(value, sort_keys=True).encode() + b"\0")
    return hasher.hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    """A hash of a file's bytes, or of a folder's files."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return digest([(file.relative_to(path).as_posix(), file_digest(file)) for file in files])
    status = path.stat()
    settled = time.time() - max(status.st_mtime, status.st_ctime) > 2  # past any clock's tick
    stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return (_bytes_digest if settled else _bytes_digest.__wrapped__)(path.absolute(), stamp)


@lru_cache(maxsize=4096)
def _bytes_digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:LENGTH]
