"""Coordinates in a CSV file, as a spreadsheet saves them."""

import csv
import dataclasses
import itertools
import re

import numpy as np

from jaxanneal.io.base import MAX_CITIES, TourProblem
from jaxanneal.io.lines import Lines, quote
from jaxanneal.models.tsp import FARTHEST, tsp

_DELIMITERS = "\t;,| "  # ties go to the first, so that 1,5;2,5 is two numbers
_PREVIEW = 50
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SUMMARY = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)
_HEADINGS = {
    **{"x": "x", "easting": "x", "y": "y", "northing": "y", "z": "z"},
    **{"lat": "lat", "latitude": "lat", "lon": "lon", "long": "lon", "lng": "lon", "longitude": "lon"},
}


@dataclasses.dataclass(slots=True)
class _Row:
    number: int
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_table(lines: Lines) -> TourProblem:
    """One city for each row. docs/formats.md says how the columns are told apart."""
    delimiter, rows = _split(lines)
    axes, named, rows = _find_header(rows)
    rows = [row for row in rows if _count_numbers(row.cells) >= 2 or not row[0].startswith("#")]
    if not rows:
        raise lines.error("the file has no rows of coordinates")
    width = max(len(row.cells) for row in rows)
    filled = [column for column in range(width) if 2 * sum(bool(row[column]) for row in rows) >= len(rows)]
    numeric = [column for column in filled if 2 * _count_numbers([row[column] for row in rows]) >= len(rows)]
    spherical = "lat" in axes
    columns = [axes[axis] for axis in (("lat", "lon") if spherical else "xyz") if axis in axes]
    columns = columns or _guess_columns(lines, rows, numeric)
    for row in rows:  # an unquoted comma in a name or a number would shift the columns
        if _count_numbers(row.cells[named or max(filled + columns) + 1 :]):
            raise lines.error("this row has a number past the last column; is a comma or a cell too many?", row.number)
    points = _parse(lines, rows, columns, delimiter)
    for index in np.flatnonzero(spherical & (abs(points[:, 0]) > 90))[:1]:
        raise lines.error(f"latitude {points[index, 0]:g} is not between -90 and 90", rows[index].number)
    labels = [column for column in filled if column not in numeric + columns] or [0] * (
        0 not in columns and 0 in filled
    )
    names = tuple(row[labels[0]] for row in rows) if labels else None
    if names and _SUMMARY.fullmatch(names[-1]):
        raise lines.error(f"{quote(names[-1])} looks like a summary, not a city; delete or rename it", rows[-1].number)
    for row in rows:
        if labels and "\N{REPLACEMENT CHARACTER}" in row[labels[0]]:
            raise lines.error("this name is not in UTF-8; save the file as CSV UTF-8", row.number)
    return TourProblem(tsp(points, metric="great-circle" if spherical else "euclidean"), "min", "csv", names=names)


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)


def _split(lines: Lines) -> tuple[str, list[_Row]]:
    """The delimiter that finds coordinates in most rows, and the rows that are not blank."""
    text = lines.verbatim()
    preview = list(itertools.islice(text, _PREVIEW))

    def score(delimiter: str) -> int:
        return sum(_count_numbers(line.replace('"', "").split(delimiter)) >= 2 for line in preview)

    delimiter, rows = max(_DELIMITERS, key=score), []
    reader = csv.reader(itertools.chain(preview, text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(_Row(reader.line_num, cells))
            if len(rows) > MAX_CITIES + 1:
                raise lines.error(f"there are more than the limit of {MAX_CITIES:,} cities")
    except csv.Error as error:
        raise lines.error(f"this is not a CSV file ({error})", reader.line_num) from None
    return delimiter, rows


def _find_header(rows: list[_Row]) -> tuple[dict[str, int], int, list[_Row]]:
    """The column of each axis that a header names, its width, and the rows below it and any titles."""
    for index, row in enumerate(rows[:_PREVIEW]):
        axes: dict[str, int] = {}
        for column, cell in enumerate(row.cells):
            for word in re.findall("[a-z]+", re.sub("coord(inate)?s?|pos(ition)?", " ", cell.lower())):
                if word in _HEADINGS and column not in axes.values():
                    axes.setdefault(_HEADINGS[word], column)
        for pair in ({"x", "y"}, {"lat", "lon"}):
            if pair <= axes.keys() and _count_numbers(row.cells) < 2:
                return {axis: axes[axis] for axis in {*pair, "z"} & axes.keys()}, len(row.cells), rows[index + 1 :]
    return {}, 0, list(itertools.dropwhile(lambda row: not _count_numbers(row.cells), rows))


def _guess_columns(lines: Lines, rows: list[_Row], numeric: list[int]) -> list[int]:
    if len(numeric) == 3:
        ids = [row[numeric[0]].lstrip("0") or "0" for row in rows]
        if any(sorted(ids) == sorted(map(str, range(first, first + len(rows)))) for first in (0, 1)):
            return numeric[1:]
    if len(numeric) != 2:
        cure = "add a header that names the coordinates x and y (and z), or lat and lon"
        raise lines.error(f"expected two columns of numbers, found {len(numeric)}; {cure}", rows[0].number)
    return numeric


def _parse(lines: Lines, rows: list[_Row], columns: list[int], delimiter: str) -> np.ndarray:
    cells = [(row[column], row.number) for row in rows for column in columns]
    for cell, number in cells:
        if not _NUMBER.fullmatch(cell):
            raise lines.error(
                f"expected a plain number as a coordinate, found {quote(cell) if cell else 'none'}", number
            )
    commas = [(cell, number) for cell, number in cells if "," in cell]
    mixed = any("." in cell for cell, _ in cells)
    if commas and (mixed or (delimiter != ";" and all(_GROUPED.fullmatch(cell) for cell, _ in commas))):
        cause = f"the comma in {quote(commas[0][0])} could mark decimals or thousands; write a point, or no separator"
        raise lines.error(cause, commas[0][1])
    values = np.array([cell.replace(",", ".").replace("\N{MINUS SIGN}", "-") for cell, _ in cells], float)
    for index in np.flatnonzero(~(abs(values) <= FARTHEST))[:1]:
        raise lines.error(f"the coordinate {quote(cells[index][0])} is not within {FARTHEST:g}", cells[index][1])
    return values.reshape(len(rows), -1)
