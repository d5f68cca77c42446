"""Arrays whose axes a manifest names. Nothing here guesses which axis is which."""

from collections.abc import Sequence

import numpy as np

from benchmark_core import InputError
from v1bench_datasets.limits import check_array
from v1bench_datasets.readers.base import Source, nearest
from v1bench_datasets.readers.tables import Table


def check_names(
    axes: Sequence[str] | None, known: Sequence[str], needed: Sequence[str], what: str
) -> list[str]:
    if axes is None:
        raise InputError(
            f"Name the axes of {what}, in order, from {', '.join(known)}. "
            "`v1bench inspect FILE` shows its shape."
        )
    for name in axes:
        if name not in known:
            raise InputError(f"{what} has the unknown axis {name!r}. {nearest(name, known)}")
        if axes.count(name) > max(1, needed.count(name)):
            raise InputError(f"The axes of {what} have {name!r} too often.")
    for name in needed:
        if axes.count(name) < needed.count(name):
            raise InputError(f"The axes of {what}, {list(axes)}, lack a {name!r}.")
    return list(axes)


def fit(array: np.ndarray, count: int, what: str, matlab: bool) -> np.ndarray:
    """With `count` axes. Those of length 1 may go unnamed, if it is clear which they are."""
    if array.ndim > count and sum(n != 1 for n in array.shape) == count:
        return array.squeeze()
    if matlab and array.ndim < count:
        return array.reshape(array.shape + (1,) * (count - array.ndim))
    if array.ndim != count and not (count <= 1 and array.size == 1):
        raise InputError(f"{what} has shape {array.shape}, but `axes` names {count} for it.")
    return array if array.ndim == count else array.reshape((1,) * count)


def describe(source: Source, variable: str | None) -> str:
    return f"{variable!r} in {source.path}" if variable else str(source.path)


def numbers(source: Source, variable: str | None, axes: Sequence[str]) -> np.ndarray:
    """A variable with one axis for each name. The axes of cells come before their contents'."""
    what = describe(source, variable)
    if isinstance(source, Table):
        array = source.numbers(range(len(source.columns)))
    else:
        array = source.read(variable or source.only())
    array = _regular(array, axes, what, source.matlab)
    if array.dtype.kind not in "biuf" or not array.size:
        raise InputError(f"{what} must hold real numbers, but is {array.dtype} {array.shape}.")
    return array


def _regular(array: np.ndarray, axes: Sequence[str], what: str, matlab: bool) -> np.ndarray:
    if array.dtype != object:
        return fit(array, len(axes), what, matlab)
    outer = array.squeeze().shape
    inner = axes[len(outer) :]
    items = {
        index: _regular(np.asarray(item), inner, f"A cell of {what}", matlab)
        for index, item in np.ndenumerate(array.reshape(outer))
        if isinstance(item, np.ndarray) and item.size
    }
    if (
        len(outer) > len(axes)
        or not items
        or any(i.dtype.kind not in "biuf" for i in items.values())
    ):
        raise InputError(
            f"{what} must hold numbers with the axes {list(axes)}; it is {outer} cells."
        )
    shapes = np.array([item.shape for item in items.values()], int)
    for name, lengths in zip(inner, shapes.T, strict=True):
        if name != "repeat" and np.ptp(lengths):
            raise InputError(
                f"The cells of {what} have {lengths.min()} to {lengths.max()} along {name!r}. "
                "Only `repeat` may vary: check that the axes aren't swapped."
            )
    shape = (*outer, *shapes.max(axis=0))
    check_array(what, shape, 8)
    out = np.full(shape, np.nan)
    for index, item in items.items():
        out[(*index, *map(slice, item.shape))] = item
    return out


def arrange(array: np.ndarray, axes: Sequence[str], order: Sequence[str]) -> np.ndarray:
    """Transposed to `order`, with length 1 for the axes that it lacks."""
    names = [*axes, *(name for name in order if name not in axes)]
    array = array.reshape(array.shape + (1,) * (len(names) - len(axes)))
    return array.transpose([names.index(name) for name in order])
