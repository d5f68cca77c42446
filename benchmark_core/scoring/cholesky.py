"""Symmetric matrices in float32 or float64: their inverses, products and packed storage.

These are SciPy's LAPACK routines, called through its C interface: its Python wrappers hold the
interpreter's lock, so two threads could not use them at once.
"""

import ctypes
import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_blas, cython_lapack


def inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """The upper triangular Z for which Z Z' is the inverse of `matrix`, (n, n), which it replaces.

    Only the upper triangle is read. Raises `LinAlgError` if the matrix is not positive definite.
    """
    _lapack("potrf", matrix, "L")
    _lapack("trtri", matrix, "L", "N")
    for k, row in enumerate(matrix):
        row[:k] = 0
    return matrix


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Replaces the upper triangle of `matrix` with that of its inverse."""
    _lapack("potrf", matrix, "L")
    _lapack("potri", matrix, "L")
    return matrix


def times_inverse(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Z Z' columns, (n, column), for Z from `inverse_factor`."""
    out = np.array(columns, factor.dtype, order="C")
    n, width = out.shape
    if factor.shape != (n, n):
        raise ValueError(f"A factor of shape {factor.shape} can't multiply {n} rows.")
    for transposed in "TN":
        one = np.ones(1, factor.dtype)
        _call("trmm", "R", "L", transposed, "N", width, n, one, factor, n, out, width)
    return out


def symmetric_times(upper: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows`, (row, n), times the symmetric matrix that has this upper triangle."""
    rows = np.ascontiguousarray(rows, upper.dtype)
    (count, n), out = rows.shape, np.empty_like(rows)
    if upper.shape != (n, n):
        raise ValueError(f"A matrix of shape {upper.shape} can't multiply {n} columns.")
    one, zero = np.ones(1, upper.dtype), np.zeros(1, upper.dtype)
    _call("symm", "L", "L", n, count, one, upper, n, rows, n, zero, out, n)
    return out


def pack(symmetric: np.ndarray) -> np.ndarray:
    """The upper triangle of (n, n), row after row."""
    n, symmetric = len(symmetric), np.ascontiguousarray(symmetric)
    packed = np.empty(n * (n + 1) // 2, symmetric.dtype)
    _call("trttp", "L", n, symmetric, n, packed, 0)
    return packed


def unpack(packed: np.ndarray) -> np.ndarray:
    """(n, n) with that upper triangle. The rest is undefined."""
    n = math.isqrt(2 * len(packed))
    upper = np.empty((n, n), packed.dtype)
    _call("tpttr", "L", n, packed, upper, n, 0)
    return upper


def _lapack(name: str, matrix: np.ndarray, *options: str) -> None:
    """Fortran sees a C matrix transposed, so its lower triangle is our upper one."""
    n, failed = len(matrix), np.zeros(1, np.int64)
    if matrix.shape != (n, n):
        raise ValueError(f"A matrix of shape {matrix.shape} has no inverse.")
    _call(name, *options, n, matrix, n, failed)
    if failed.any():
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def _call(name: str, *arguments: str | int | np.ndarray) -> None:
    """The routine for the precision of the first array. All arguments go by reference."""
    first = next(own for own in arguments if isinstance(own, np.ndarray))
    arrays = [np.array(own, "S1") if isinstance(own, str) else np.asarray(own) for own in arguments]
    if not all(own.flags.c_contiguous for own in arrays):
        raise ValueError("LAPACK needs contiguous arrays.")
    routine = _routine({"f": "s", "d": "d"}[first.dtype.char] + name)
    routine(*(ctypes.c_void_p(own.ctypes.data) for own in arrays))


@cache
def _routine(name: str) -> Callable[..., None]:
    capsule = ctypes.py_object((cython_lapack.__pyx_capi__ | cython_blas.__pyx_capi__)[name])
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None)(address)
