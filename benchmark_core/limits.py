"""Sizes past which input is refused. Each is well above Sensorium's and NSD's."""

from benchmark_core.errors import InputError

MAX_STIMULI = 1_000_000
MAX_IMAGE_PIXELS = 50_000_000
MAX_IMAGE_SIDE = 16_384
MAX_RESPONSES = 5_000_000_000  # values in one session


def refuse_past(what: str, size: int, limit: int, remedy: str) -> None:
    if size > limit:
        raise InputError(f"{what}: {size:,} is past the limit of {limit:,}. {remedy}")
