"""The table of published files, published.toml."""

import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from benchmark_core import Download, locate


def _download(folder: str, url: str, line: str) -> Download:
    name, size, digest, *renamed = line.split()
    return Download(
        f"{folder}/{name}",
        f"{url}/{renamed[0] if renamed else name}",
        digest if ":" in digest else f"sha256:{digest}",
        None if size == "?" else int(size),
    )


@cache
def _table() -> dict[str, list[dict[str, str]]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def downloads(dataset: str) -> list[Download]:
    return [
        _download(source["folder"], source["url"], line)
        for source in _table()[dataset]
        for line in source["files"].splitlines()
    ]


def files(dataset: str, wanted: Callable[[str], bool] = lambda _: True) -> dict[str, Path]:
    """Verified copies of a dataset's files, by their path below its folder, in sorted order."""
    chosen = sorted((d for d in downloads(dataset) if wanted(d.path)), key=lambda d: d.path)
    paths = locate(chosen, dataset)
    return {d.path.split("/", 1)[1]: path for d, path in zip(chosen, paths, strict=True)}
