"""A table with a city in each row. docs/formats.md says how the columns are told apart."""

import re

import numpy as np

from jaxanneal.families.permutations.tsp import FARTHEST, tsp
from jaxanneal.io.base import Request, TourProblem, counted
from jaxanneal.io.lines import quote
from jaxanneal.io.meanings import ANY_KIND
from jaxanneal.io.tables.headings import find_axes
from jaxanneal.io.tables.sheets import Row, Sheet, count_numbers

_SUMMARY = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")


def as_cities(
    points: np.ndarray, spherical: bool, names: tuple[str, ...] | None, format: str, source: str
) -> TourProblem:
    metric = "great-circle" if spherical else "euclidean"
    summary = f"{counted(len(points), 'city', 'cities')}, {metric} distances from {source}, as a tour"
    return TourProblem(tsp(points, metric=metric), "min", format, names=names, summary=summary)


def find_header(sheet: Sheet) -> tuple[dict[str, int], Row]:
    """The column of each axis that a header names, and that header."""
    remark = sheet.remark
    last = sheet.preview[-1]
    fits = len(remark.cells) == len(last.cells) and not {"and", "by", "vs"} & {*remark.cells}
    for row in [*sheet.preview[:50], *[remark] * fits]:
        if count_numbers(row.cells) < 2 and (axes := find_axes(row.cells)):
            below = [other for other in sheet.preview if other.number > row.number]
            if not below or any(count_numbers(other[column] for column in axes.values()) for other in below):
                return axes, row
    return {}, Row(0, [])


def read_cities(sheet: Sheet, request: Request) -> TourProblem:
    lines = sheet.lines
    axes, header = find_header(sheet)
    rows = [row for row in sheet.rows if row.number > header.number]
    if not axes:
        axes, rows = _pandas_header(sheet, _without_titles(rows))
    if not rows:
        raise lines.error(f"the file has no rows of coordinates; if it is a graph, give {ANY_KIND}")
    width = max(len(row.cells) for row in rows)
    some = rows[:: 1 + len(rows) // 2000]
    filled = [column for column in range(width) if 2 * sum(bool(row[column]) for row in some) >= len(some)]
    numeric = [column for column in filled if 2 * count_numbers(row[column] for row in some) >= len(some)]
    axes = axes or _guess_axes(sheet, rows, numeric, request)
    spherical = "lat" in axes
    columns = list(axes.values())
    end = len(header.cells) or max(filled + columns) + 1
    for row in rows if width > end else ():  # an unquoted comma in a name or a number would shift the columns
        if count_numbers(row.cells[end:]):
            raise lines.error("this row has a number past the last column; is a comma or a cell too many?", row.number)
    points = _coordinates(sheet, rows, axes)
    labels = [column for column in filled if column not in numeric + columns] or sorted({0} & {*filled} - {*columns})
    names = tuple(row[labels[0]] for row in rows) if labels else None
    if names and _SUMMARY.fullmatch(names[-1]):
        raise lines.error(f"{quote(names[-1])} looks like a summary, not a city; delete or rename it", rows[-1].number)
    for row in rows if labels else ():
        lines.check_text(row[labels[0]], row.number)
    source = " and ".join(quote(header[column]) if header.cells else str(column + 1) for column in columns)
    return as_cities(points, spherical, names, "csv", f"columns {source}")


def _without_titles(rows: list[Row]) -> list[Row]:
    """The rows after any title. A title holds no number except a year or the count of the cities."""
    first = next((index for index, row in enumerate(rows) if count_numbers(row.cells) >= 2), len(rows))
    for index in range(first, 0, -1):
        cells = [cell for cell in rows[index - 1].cells if cell and not _YEAR.fullmatch(cell)]
        if (cells and not count_numbers(cells)) or cells == [str(len(rows) - index)]:
            return rows[index:]
    return rows


def _pandas_header(sheet: Sheet, rows: list[Row]) -> tuple[dict[str, int], list[Row]]:
    """pandas heads the columns of an array 0, 1 and 2, after an empty cell if it writes the index."""
    top = rows[0].cells if rows and sheet.delimiter != " " else []
    indexed = top[:1] == [""] and len(rows) > 1 and bool(rows[1][0])
    if top[indexed:] not in (["0", "1"], ["0", "1", "2"]) or len(rows) == 1:
        return {}, rows
    if not indexed and not all("." in cell for row in rows[1:] for cell in row.cells):
        if len(top) == 3 and rows[1][0] == "1":
            return {}, rows
        cause = f"{quote(','.join(top))} could be a city, or the header that pandas writes"
        raise sheet.lines.error(f"{cause}; put the header x,y above it, or in its place", rows[0].number)
    return dict(zip("xyz", range(indexed, len(top)), strict=False)), rows[1:]


def _guess_axes(sheet: Sheet, rows: list[Row], numeric: list[int], request: Request) -> dict[str, int]:
    if len(numeric) == 3:
        ids = [row[numeric[0]] for row in rows]
        ids = ids if count_numbers(ids) == len(ids) else []
        whole = sheet.numbers(ids, [row.number for row in rows], "a number", small=True)
        if any(np.array_equal(np.sort(whole), np.arange(len(rows)) + first) for first in (0, 1)):
            numeric = numeric[1:]
        elif request.kind == "tsp" and ids:
            if (whole % 1).any() or whole.min() < 0 or not (_are_roads(rows, numeric) or (np.diff(whole) > 0).all()):
                return dict(zip("xyz", numeric, strict=True))
            cause = "the first column could be a coordinate, or could number cities or the ends of roads"
            raise sheet.lines.error(f"{cause}; add a header: x y z, id x y, or from to distance", rows[0].number)
    if len(numeric) != 2:
        cure = f"add a header that names the coordinates x and y (and z) or lat and lon, or give {ANY_KIND}"
        raise sheet.lines.error(f"expected two columns of numbers, found {len(numeric)}; {cure}", rows[0].number)
    if not any(mark in rows[0][numeric[0]] for mark in "°º"):
        return dict(zip("xy", numeric, strict=True))
    return dict(zip(("lat", "lon"), numeric[::-1] if rows[0][numeric[0]][-1] in "EW" else numeric, strict=True))


def _are_roads(rows: list[Row], numeric: list[int]) -> bool:
    """Whether two columns could be the ends of roads: no loop, and no fewer rows than the numbers in them."""
    ends = [(row[numeric[0]], row[numeric[1]]) for row in rows]
    cities = {city for pair in ends for city in pair}
    return all(one != other for one, other in ends) and all(map(str.isdigit, cities)) and len(cities) <= len(rows)


def _coordinates(sheet: Sheet, rows: list[Row], axes: dict[str, int]) -> np.ndarray:
    cells = [row[column] for row in rows for column in axes.values()]
    places = [r.number for r in rows for _ in axes]
    points = sheet.numbers(cells, places, "a coordinate", small="lat" in axes).reshape(len(rows), -1)
    names, limits = (("latitude", "longitude"), (90, 360)) if "lat" in axes else (["coordinate"] * 3, [FARTHEST] * 3)
    for row, axis in np.argwhere(~(abs(points) <= limits[: len(axes)]))[:1]:
        raise sheet.lines.error(f"{names[axis]} {points[row, axis]:g} is not within {limits[axis]:g}", rows[row].number)
    return points
