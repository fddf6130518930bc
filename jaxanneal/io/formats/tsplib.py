"""TSPLIB's problems and tours."""

import itertools
import os
import re
from pathlib import Path

import numpy as np

from jaxanneal._runtime.arrays import ArrayLike, as_array
from jaxanneal.families.permutations.tsp import FARTHEST, as_tours, tsp
from jaxanneal.io.base import MAX_CITIES, MAX_TABLED_CITIES, TourProblem, counted
from jaxanneal.io.lines import Lines, open_lines, quote
from jaxanneal.io.writing import write_atomically

_AXES = {"EUC_2D": 2, "CEIL_2D": 2, "ATT": 2, "GEO": 2, "EUC_3D": 3, "MAN_2D": 2, "MAN_3D": 3, "MAX_2D": 2, "MAX_3D": 3}
# A triangle by columns is the other triangle by rows. The number says how far from the diagonal it starts.
_TRIANGLES = {
    **dict.fromkeys(("UPPER_ROW", "LOWER_COL"), (np.triu_indices, 1)),
    **dict.fromkeys(("LOWER_ROW", "UPPER_COL"), (np.tril_indices, -1)),
    **dict.fromkeys(("UPPER_DIAG_ROW", "LOWER_DIAG_COL"), (np.triu_indices, 0)),
    **dict.fromkeys(("LOWER_DIAG_ROW", "UPPER_DIAG_COL"), (np.tril_indices, 0)),
}
_KEYWORD = re.compile(r"([A-Za-z_]{3,})(?:\s*:\s*|\s+|$)(.*)")
_OPENING = re.compile(r"(NAME|TYPE|COMMENT|DIMENSION)\s*:|(EDGE_WEIGHT|NODE_COORD|DISPLAY_DATA|TOUR)_", re.IGNORECASE)


def is_tsplib(first_line: str) -> bool:
    return bool(_OPENING.match(first_line))


class _File:
    """The keywords and the sections of a file, of one of the `types`."""

    def __init__(self, lines: Lines, first_line: str, types: tuple[str, ...]) -> None:
        self.lines = lines
        self.types = types
        self.keywords: dict[str, tuple[str, int]] = {}
        self.sections: dict[str, np.ndarray] = {}
        self.first = 1
        for line in itertools.chain([first_line], lines):
            match = _KEYWORD.fullmatch(line)
            if match is None and line == "-1" and self.sections:  # may close any section
                continue
            if match is None:
                cure = "; is DIMENSION too small?" if self.sections else ""
                raise lines.error(f"expected a keyword, found {quote(line)}{cure}")
            key = match[1].upper()
            value = match[2]
            if key == "EOF":
                break
            if key in self.sections:
                raise lines.error(f"{key} comes twice")
            if key.endswith("_SECTION"):
                self.sections[key] = self._section(key, value)
            else:
                self._keyword(key, (value.split() or [""])[0].upper())

    def _keyword(self, key: str, value: str) -> None:
        if key == "TYPE" and value not in self.types:
            cure = "; a tour has no distances, so give the problem's file, and this as its start" * (value == "TOUR")
            raise self.lines.error(f"TYPE {quote(value)} is not supported here, only {' and '.join(self.types)}{cure}")
        if (
            key in ("DIMENSION", "EDGE_WEIGHT_TYPE", "EDGE_WEIGHT_FORMAT")
            and self.keywords.get(key, [value])[0] != value
        ):
            raise self.lines.error(f"{key} comes twice, with different values")
        self.keywords[key] = value, self.lines.number

    def choice(self, key: str, allowed: tuple[str, ...]) -> str:
        if key not in self.keywords:
            raise self.lines.error(f"{key} is missing from the header; it may be {', '.join(allowed)}")
        value, number = self.keywords[key]
        if value not in allowed:
            raise self.lines.error(f"{key} {quote(value)} is not supported; choose from {', '.join(allowed)}", number)
        return value

    def metric(self) -> str:
        return self.choice("EDGE_WEIGHT_TYPE", (*_AXES, "EXPLICIT"))

    def size(self, limit: int) -> int:
        if "DIMENSION" not in self.keywords:
            raise self.lines.error("DIMENSION is missing from the header")
        value, number = self.keywords["DIMENSION"]
        if not (value.isascii() and value.isdigit() and value.strip("0")):
            raise self.lines.error(f"DIMENSION must be a whole number from 1, not {quote(value)}", number)
        if len(value) > 18 or int(value) > limit:
            raise self.lines.error(f"DIMENSION claims more than the limit of {limit:,} cities", number)
        return int(value)

    def _section(self, key: str, rest: str) -> np.ndarray:
        if key == "TOUR_SECTION" and "TOUR" in self.types:
            return self._tour(rest)
        if key == "FIXED_EDGES_SECTION":
            return self._fixed_edges(rest)
        if key == "EDGE_WEIGHT_SECTION":
            return self._matrix(rest)
        if key in ("NODE_COORD_SECTION", "DISPLAY_DATA_SECTION"):
            return self._coordinates(key, _AXES.get(self.metric()) if key == "NODE_COORD_SECTION" else None)
        raise self.lines.error(f"{key} is not supported here")

    def _numbers(self, text: str, where: str) -> np.ndarray:
        try:
            numbers = np.array(text.split(), float)
        except ValueError:
            word = next(word for word in text.split() if not _is_number(word))
            if word.upper() == "EOF" or word.upper().rstrip(":").endswith("_SECTION"):
                raise self.lines.error(
                    f"found {word} before {where}; the file is truncated, or DIMENSION too large"
                ) from None
            hint = "; separate numbers with spaces and write decimals with a point" if set(word) & set(",;") else ""
            raise self.lines.error(f"expected a number, found {quote(word)}{hint}") from None
        if not (abs(numbers) <= FARTHEST).all():
            raise self.lines.error(f"a value here is not a finite number within {FARTHEST:g}")
        return numbers

    def _coordinates(self, key: str, axes: int | None) -> np.ndarray:
        """The rows in the order of their numbers. With no `axes` they are for display only."""
        size = self.size(MAX_CITIES)
        rows = []
        numbers = []
        for done in range(size):
            where = f"city {done + 1} of the {size} in {key}"
            rows.append(self._numbers(self.lines.expect(where), where))
            numbers.append(self.lines.number)
            if axes and len(rows[-1]) != axes + 1:
                raise self.lines.error(f"expected a city's number and {axes} coordinates, found {len(rows[-1])} values")
        if axes is None:
            return np.zeros(0)
        table = np.array(rows)
        return table[np.argsort(self._cities(table[:, 0], np.array(numbers))), 1:]

    def _cities(self, ids: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """`ids`, read on the lines `numbers`, as a permutation from 0. Some programs write them so."""
        self.first = int(ids.min() != 0 or ids.max() >= len(ids))
        for row in np.flatnonzero(~np.isin(ids, np.arange(len(ids)) + self.first))[:1]:
            allowed = f"{self.first} to {len(ids) - 1 + self.first}"
            raise self.lines.error(f"city {ids[row]:.15g} is out of range: the cities are {allowed}", numbers[row])
        for row in np.setdiff1d(np.arange(len(ids)), np.unique(ids, return_index=True)[1])[:1]:
            raise self.lines.error(f"city {ids[row]:.15g} comes twice", numbers[row])
        return ids.astype(np.int32) - self.first

    def _matrix(self, rest: str) -> np.ndarray:
        size = self.size(MAX_TABLED_CITIES)
        layout = self.choice("EDGE_WEIGHT_FORMAT", ("FULL_MATRIX", *_TRIANGLES))
        count = size**2 if layout == "FULL_MATRIX" else size * (size + 1) // 2 - size * abs(_TRIANGLES[layout][1])
        parts = [self._numbers(rest, "the distances")]
        done = len(parts[0])
        while done < count:
            where = f"distance {done + 1} of {count}"
            parts.append(self._numbers(self.lines.expect(where), where))
            done += len(parts[-1])
        if done > count:
            raise self.lines.error(f"there are more than the {count} distances of a {layout} of {size} cities")
        if layout == "FULL_MATRIX":
            return np.concatenate(parts).reshape(size, size)
        indices, offset = _TRIANGLES[layout]
        matrix = np.zeros((size, size))
        matrix[indices(size, offset)] = np.concatenate(parts)
        return matrix + matrix.T

    def _fixed_edges(self, rest: str) -> np.ndarray:
        size = self.size(MAX_TABLED_CITIES)
        ends = self._numbers(rest, "the fixed edges").tolist()
        while ends[-1:] != [-1] and len(ends) <= 2 * size:
            ends += self._numbers(self.lines.expect("the -1 after the fixed edges"), "their closing -1").tolist()
        if ends.pop() != -1 or len(ends) % 2:
            raise self.lines.error(f"expected up to {size} pairs of cities as fixed edges, and then -1")
        return np.reshape(ends, (-1, 2))

    def _tour(self, rest: str) -> np.ndarray:
        size = self.size(MAX_CITIES) if "DIMENSION" in self.keywords else None
        ids: list[float] = []
        numbers: list[int] = []
        for line in itertools.chain([rest] if rest else [], self.lines):
            found = [-1.0] if line.upper() == "EOF" else self._numbers(line, "the end of the tour").tolist()
            cities = found[: found.index(-1)] if -1 in found else found
            ids += cities
            numbers += [self.lines.number] * len(cities)
            if len(ids) > (size or MAX_CITIES) + 1 or set(found[len(cities) :]) - {-1}:
                raise self.lines.error(f"expected one tour of at most {size or MAX_CITIES:,} cities, but there is more")
            if cities != found:
                break
        else:
            if size is None:
                raise self.lines.error("the file ends before the -1 that closes the tour; it is truncated")
        if len(ids) > 1 and ids[0] == ids[-1]:  # some programs return to the start
            ids.pop()
        if not ids or len(ids) != (size or len(ids)):
            raise self.lines.error(f"the tour has {len(ids)} cities, but DIMENSION is {size or 'missing'}")
        return self._cities(np.array(ids), np.array(numbers))

    def section(self, key: str) -> np.ndarray:
        if key not in self.sections:
            raise self.lines.error(f"the file has no {key}; it is truncated, or of another kind")
        return self.sections[key]


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def read_tsplib(lines: Lines, first_line: str) -> TourProblem:
    file = _File(lines, first_line, ("TSP", "ATSP"))
    fixed = file.sections["FIXED_EDGES_SECTION"] - file.first if "FIXED_EDGES_SECTION" in file.sections else None
    if file.metric() == "EXPLICIT":
        model = tsp(distances=file.section("EDGE_WEIGHT_SECTION"), fixed=fixed)
    else:
        model = tsp(file.section("NODE_COORD_SECTION"), metric=file.metric(), fixed=fixed)
    parts = [counted(model.size, "city", "cities"), f"{file.metric()} distances"]
    parts += [] if fixed is None else [counted(len(fixed), "fixed edge")]
    return TourProblem(model, "min", "tsplib", file.first, summary=", ".join([*parts, "as a tour"]))


def read_tour(path: str | os.PathLike[str]) -> np.ndarray:
    """The tour in a TSPLIB `.tour` file, as a state: its cities are numbered from 0.

    >>> import jaxanneal as ja
    >>> ja.io.write_tour("best.tour", [0, 2, 1])
    >>> ja.io.read_tour("best.tour").tolist()
    [0, 2, 1]
    """
    with open_lines(path) as lines:
        return _File(lines, lines.expect("its header"), ("TOUR",)).section("TOUR_SECTION")


def write_tour(path: str | os.PathLike[str], tour: ArrayLike, *, comment: str | None = None) -> None:
    """Save a state, whose cities are numbered from 0, as a TSPLIB `.tour` file, whose cities are numbered from 1.

    >>> import pathlib, jaxanneal as ja
    >>> ja.io.write_tour("best.tour", [0, 2, 1])
    >>> pathlib.Path("best.tour").read_text().split()[-6:]
    ['TOUR_SECTION', '1', '3', '2', '-1', 'EOF']
    """
    tour = as_array("tour", tour)
    if tour.ndim != 1 or not tour.size:
        raise ValueError(f"tour must be one list of cities, not of shape {list(tour.shape)}")
    header = {"NAME": Path(path).name, "COMMENT": comment, "TYPE": "TOUR", "DIMENSION": str(len(tour))}
    lines = [f"{key} : {' '.join(value.split())}" for key, value in header.items() if value]
    lines += ["TOUR_SECTION", *map(str, (as_tours("tour", tour, len(tour)) + 1).tolist()), "-1", "EOF", ""]
    write_atomically(path, "\n".join(lines).encode(errors="replace"))
