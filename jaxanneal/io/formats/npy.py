"""NumPy's `.npy` files."""

import tokenize

import numpy as np

from jaxanneal.io.base import MAX_CITIES, MAX_TABLED_CITIES, Problem, Request
from jaxanneal.io.lines import quote
from jaxanneal.io.meanings import ANY_KIND, from_matrix
from jaxanneal.io.tables.cities import as_cities


def read_npy(path: str, request: Request) -> Problem:
    try:
        with np.errstate(all="ignore"):
            array = np.lib.format.open_memmap(path, "r")  # which unpickles nothing, and reads only the header
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(f"this is not a whole .npy file of numbers ({quote(str(error))})") from None
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(f"expected a matrix of real numbers, not {array.dtype} of shape {list(array.shape)}")
    rows, columns = array.shape
    if rows > (MAX_CITIES if columns < 4 else MAX_TABLED_CITIES):
        raise ValueError(f"{rows:,} rows are past the limit of {MAX_TABLED_CITIES:,}, or {MAX_CITIES:,} for cities")
    if rows != columns and (request.kind != "tsp" or columns not in (2, 3)):
        raise ValueError(f"expected a square matrix or the coordinates of cities, with {ANY_KIND}")
    with np.errstate(invalid="ignore"):  # a NaN may be of the signalling kind
        values = np.array(array, float) + 0.0
    if request.kind == "tsp" and (
        rows != columns or rows == 2 or (rows == 3 and len(np.unique(values.diagonal())) > 1)
    ):
        return as_cities(values, False, None, "npy", "its columns")
    return from_matrix(values, None, "npy", request)
