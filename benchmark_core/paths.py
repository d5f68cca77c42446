"""Where v1bench keeps files, and how it writes them."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("V1BENCH_CACHE") or user_cache_path("v1bench")).expanduser()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path that replaces `path` only once the block has written it whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")
