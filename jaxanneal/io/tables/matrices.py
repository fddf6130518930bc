"""A square matrix in a table, with or without labels."""

import contextlib

import numpy as np

from jaxanneal.io.base import Request
from jaxanneal.io.lines import quote
from jaxanneal.io.tables.sheets import Row, Sheet, count_numbers, plain

_EMPTY = {"", "-", "na", "n/a", "nan", "none", "null"}
_INFINITE = {"inf", "+inf", "infinity", "\N{INFINITY}"}


def find_matrix(sheet: Sheet, rows: list[Row], request: Request) -> tuple[np.ndarray, list[str] | None] | None:
    """The matrix, with NaN in its empty cells, and its labels; or None if the rows are something else."""
    width = max(len(row.cells) for row in rows)
    if len(rows) > width + 9:
        return None
    while len(rows) > 1 and sum(map(_is_value, filter(None, rows[0].cells))) < 2 and _is_title(rows):
        rows = rows[1:]
    used = [column for column in range(width) if any(row[column] for row in rows)]
    rows, names = _without_labels([Row(row.number, row.cells[used[0] : used[-1] + 1]) for row in rows])
    size = len(rows)
    lengths = [len(row.cells) for row in rows]
    if not size or lengths not in ([size] * size, [*range(1, size + 1)]):
        return None
    cells = [row[column] for row in rows for column in range(size)]
    if size < 4 and not all(map(_is_value, cells)):
        return None
    matrix = _values(sheet, cells, np.repeat([row.number for row in rows], size)).reshape(size, size)
    if request.format == "matrix":
        return matrix, names
    if size > 3 and names is None and request.kind is not None:
        _check_layout(matrix, lengths[0] < size, request.kind)
    return (matrix, names) if size > 3 or _is_meant(matrix, names, request) else None


def _check_layout(matrix: np.ndarray, is_triangle: bool, kind: str) -> None:
    """Refuse a matrix with no labels that could as well be laid out in another way."""
    cure = "or give --format matrix to read it as it stands"
    if matrix[0, 0] in (0, 1) and (np.diff(matrix[:, 0]) == 1).all():
        raise ValueError(f"the first column could be entries, or the rows' numbers; delete those numbers, {cure}")
    ends = matrix.diagonal()
    if is_triangle and kind not in ("qubo", "ising") and np.nan_to_num(ends, posinf=0).any() and np.ptp(ends):
        raise ValueError(
            "each row of this triangle could end on the diagonal, or just before it; "
            f"if before, put a row with a 0 on top and add a 0 to every other row, {cure}"
        )


def _is_value(cell: str) -> bool:
    return cell.lower() in _EMPTY or cell.lower() in _INFINITE or bool(count_numbers([cell]))


def _is_title(rows: list[Row]) -> bool:
    filled = [cell for cell in rows[0].cells if cell]
    return len(filled) < len(rows[-1].cells) - 1 and (not _is_value(filled[0]) or filled == [str(len(rows) - 1)])


def _without_labels(rows: list[Row]) -> tuple[list[Row], list[str] | None]:
    top = rows[0].cells
    left = [row[0] for row in rows]
    heads, sides = (
        [plain(name).casefold() for name in names] for names in (top[len(top) != len(rows) - 1 :], left[1:])
    )
    cornered = len(heads) < len(top)  # R leaves the corner out
    if sorted(heads) == sorted(sides) and len({*heads}) == len(sides) and not (cornered and count_numbers(top[:1])):
        order = [heads.index(name) + 1 for name in sides]
        body = [row.cells[1:] if heads == sides else [row[column] for column in order] for row in rows[1:]]
        return [Row(row.number, cells) for row, cells in zip(rows[1:], body, strict=True)], left[1:]
    if len([name for name in {*heads} & {*sides} if not _is_value(name)]) > 1 and len(top) > 3:
        odd = min({*heads} ^ {*sides}, default="a repeated name")
        raise ValueError(f"the rows and the columns of the matrix must have the same names, but differ in {quote(odd)}")
    counts = [[str(first + index) for index in range(len(top))] for first in (0, 1)]
    if len(top) == len(rows) - 1 and (not count_numbers(top) or top in counts[: 1 + (len(top) > 3)]):
        return rows[1:], top
    if not any(map(_is_value, left)):
        return [Row(row.number, row.cells[1:]) for row in rows], left
    return rows, None


def _values(sheet: Sheet, cells: list[str], places: np.ndarray) -> np.ndarray:
    with contextlib.suppress(ValueError):
        if sheet.delimiter != ";":
            return np.array(cells, float)
    values = np.array(
        [np.inf if cell.lower() in _INFINITE else np.nan if cell.lower() in _EMPTY else 0 for cell in cells], float
    )
    given = np.flatnonzero(values == 0)
    values[given] = sheet.numbers([cells[index] for index in given], places[given].tolist(), "an entry")
    return values


def _is_meant(matrix: np.ndarray, names: list[str] | None, request: Request) -> bool:
    """Whether two or three columns, which could also list cities or edges, are a matrix."""
    size = len(matrix)
    diagonal = np.nan_to_num(matrix.diagonal())
    ends = matrix[:, :2]
    if request.kind in (None, "tsp"):
        return size == 3 and (not diagonal.any() or bool((diagonal == np.nan_to_num(matrix).max()).all()))
    matrix = np.nan_to_num(matrix)
    shaped = (matrix == matrix.T).all() or not np.tril(matrix, -1).any() or not np.triu(matrix, 1).any()
    if not (np.isfinite(ends) & (ends >= 0) & (ends == np.floor(ends))).all():
        return True
    if request.kind not in ("qubo", "ising"):  # a graph
        return bool(shaped and not diagonal.any() and (names is None or (matrix == matrix.T).all()))
    if request.kind == "ising" and not shaped:
        return False
    if size < 3 or names is not None or len(np.unique(np.sort(ends), axis=0)) < 3 or not matrix[:, 2].all():
        return True
    raise ValueError("three rows of three could be a matrix or a list 'i j value'; give --format matrix or edges")
