"""Allowing for the rounding of rows whose numbers came in a narrow type, such as JAX's float32."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

_TYPED_DIGITS = 8  # characters up to which a decimal was probably typed, and so rounded only once


class Typed(NamedTuple):
    """Numbers as the user probably meant them, in float64, and the share of each by which it may still be off."""

    values: np.ndarray
    doubt: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return self.doubt * np.where(self.doubt > 0, abs(self.values), 0)


def as_typed(values: np.ndarray, dtype: np.dtype) -> Typed:
    """Each number of type `dtype` as the shortest decimal that rounds to it. So 0.1 in float32 becomes 0.1 again.

    Whole numbers, and numbers that the type cannot hold, stay as they are.
    """
    values = np.array(values, float)
    doubt = np.zeros(values.shape)
    if not jnp.issubdtype(dtype, jnp.floating) or np.dtype(dtype).itemsize >= 8:
        return Typed(values, doubt)
    with np.errstate(over="ignore"):
        rounded = (values != np.rint(values)) & (values.astype(dtype) == values)
    distinct, which = np.unique(values[rounded], return_inverse=True)
    texts = distinct.astype(np.float16 if dtype == np.float16 else np.float32).astype(str)
    decimals = texts.astype(float)
    roundings = np.where(np.strings.str_len(texts) <= _TYPED_DIGITS, 0.5, 2) * (decimals != distinct)
    values[rounded] = decimals[which]
    doubt[rounded] = roundings[which] * float(jnp.finfo(dtype).eps)
    return Typed(values, doubt)


def rounding_of_rows(owners: np.ndarray, entries: Typed, lower: Typed, upper: Typed) -> np.ndarray:
    """By how much rounding may move each row's load against its bounds, for variables from 0 to 1.

    Only loads near a bound matter, and the entries that make up such a load cannot be much larger than the bound.
    """
    count = len(lower.values)
    positive, negative = (np.bincount(owners, np.maximum(sign * entries.values, 0), count) for sign in (1, -1))
    bound = np.maximum(*(np.where(np.isfinite(side.values), abs(side.values), 0) for side in (lower, upper)))
    doubt = np.zeros(count)
    np.maximum.at(doubt, owners, entries.doubt)
    near_a_bound = doubt * (bound + 2 * np.minimum(positive, negative))
    return np.minimum(np.bincount(owners, entries.errors, count), near_a_bound) + np.maximum(lower.errors, upper.errors)
