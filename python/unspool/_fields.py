"""The named arrays of a batch, and how NumPy's dtypes travel as the library's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from unspool._errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = "NDArray[Any]"

# For "sequences", "context" and "states", the dtype of each name.
Layout: TypeAlias = "dict[str, dict[str, np.dtype[Any]]]"

_SHARED = {"f4", "f8", "i1", "u1", "i2", "i4", "i8", "b1"}


def stored(name: str, array: Array) -> Array:
    """The array as the library takes it. Values are only copied there, so a dtype that it lacks,
    such as float16, goes as integers of the same size."""
    dtype = array.dtype
    if dtype.hasobject or dtype.kind in "SU" or dtype.itemsize not in (1, 2, 4, 8):
        raise ArgumentError(f"'{name}' must hold numbers of 1, 2, 4 or 8 bytes, not {dtype}")
    array = np.require(array, requirements=["C", "A"])
    if dtype.isnative and f"{dtype.kind}{dtype.itemsize}" in _SHARED:
        return array
    return array.view(f"i{dtype.itemsize}")


def converted(name: str, value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """`value` as stored for a field of `dtype`. Floats may be rounded; integers must be kept."""
    given = np.asarray(value)
    if given.dtype == dtype:
        return stored(name, given)
    whole = given.dtype.kind in "iu" and dtype.kind in "iu"
    if given.size and not whole and not np.can_cast(given.dtype, dtype, "same_kind"):
        raise ArgumentError(f"'{name}' is {dtype}, so it cannot take {given.dtype}")
    array = given.astype(dtype)
    if whole and not np.array_equal(array, given):
        raise ArgumentError(f"'{name}' is {dtype}, which cannot hold these values")
    return stored(name, array)
