"""Sizes past which a user's file is refused, from its header alone. See docs/own-data.md."""

import math
from collections.abc import Sequence

import psutil

from benchmark_core import InputError

GB = 10**9
MAX_STIMULI = 1_000_000
MAX_IMAGE_PIXELS = 50_000_000
MAX_IMAGE_BYTES = GB
MAX_ARRAY_BYTES = 40 * GB
MAX_ZIP_BYTES = 500 * GB
MAX_TABLE_BYTES = 2 * GB
MAX_TABLE_CELLS = 200_000_000
LAZY_BYTES = GB  # larger sets of images are decoded on access


def refuse_past(what: str, size: int, limit: int, remedy: str) -> None:
    if size > limit:
        raise InputError(f"{what}: {size:,} is past the limit of {limit:,}. {remedy}")


def check_array(what: str, shape: Sequence[int], itemsize: int) -> None:
    """Call before an array is read or made."""
    size, what = math.prod(map(int, shape)) * itemsize, f"Bytes in {what}, of shape {tuple(shape)}"
    refuse_past(what, size, MAX_ARRAY_BYTES, "Save the part that you need.")
    memory = psutil.virtual_memory().total
    refuse_past(what, size, memory, "That is this machine's memory; save the part that you need.")
