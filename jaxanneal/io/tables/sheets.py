"""Rows of cells, as spreadsheets, pandas and NumPy write them."""

import contextlib
import csv
import dataclasses
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np

from jaxanneal.io.base import MAX_CITIES
from jaxanneal.io.lines import COMMENT_MARKS, Lines, quote
from jaxanneal.io.tables.headings import find_ends

NUMBER = re.compile(r"([-+\N{MINUS SIGN}]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?)(?: ?[°º] ?([NSEW]?))?", re.ASCII)
_DELIMITERS = "\t;,| "  # ties go to the first, so that 1,5;2,5 is two numbers
_PREVIEW = 200  # rows from which the delimiter and the header are decided
_MOST_CELLS = 5001**2  # a matrix of 5,000 rows with its labels
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_ATTRIBUTES = re.compile(r"[ \t,;]\{(?=\}|').*\}\s*$")  # NetworkX writes a dictionary after each edge
_ERROR_CELL = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_REMARK = re.compile(r" (#|%|//) .*")
_WEIGHT = re.compile(r"""[{ ]'weight': (?:np\.\w+\()?([^,)}]+)""")


@dataclasses.dataclass(slots=True)
class Row:
    number: int
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def count_numbers(cells: Iterable[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell.strip())) for cell in cells)


def plain(name: str) -> str:
    """One spelling for names that look alike: accents composed, and any space an ordinary one."""
    return " ".join(unicodedata.normalize("NFC", name).split())


class Sheet:
    """A table that is about to be read.

    Attributes:
        delimiter: what separates the cells.
        preview: the first rows. Looking at them does not consume them.
        remark: the last comment above those rows, split into cells. NumPy and SNAP write their headers as comments.
        attributed: whether the rows end in NetworkX's dictionaries of attributes.
    """

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        ahead = lines.peek()
        body = [_ATTRIBUTES.sub("", line) for line in ahead[: 10 * _PREVIEW] if not _is_comment(line)][:_PREVIEW]
        self.attributed = any(map(_ATTRIBUTES.search, ahead[:_PREVIEW]))

        def score(delimiter: str) -> tuple[bool, int, int]:
            rows = [line[:999].replace('"', "").split(None if delimiter == " " else delimiter) for line in body]
            named = any(find_ends(row) for row in rows[:5])
            return named, sum(count_numbers(row) >= 2 for row in rows), sum(len(row) >= 2 for row in rows)

        self.delimiter = max(_DELIMITERS, key=score)
        self.preview = list(itertools.islice(self.split(ahead, 0), _PREVIEW))
        if not self.preview:
            raise lines.error("the file has no rows; it is empty, or every line is a comment")
        above = [(number, line) for number, line in enumerate(ahead[: self.preview[0].number - 1]) if line.strip()]
        remarks = [*self.split([above[-1][1].lstrip('#%/ "')], above[-1][0])] if above else []
        self.remark = remarks[0] if remarks else Row(0, [])

    def split(self, text: Iterable[str], before: int) -> Iterator[Row]:
        """The rows that are neither blank nor comments, of lines that follow line `before`."""

        def cleaned() -> Iterator[str]:
            for line in text:
                if _is_comment(line) and (self.delimiter not in ",;" or line.lstrip()[:1] == "#"):
                    line = ""
                elif self.attributed and (found := _ATTRIBUTES.search(line)):
                    weight = _WEIGHT.search(found[0])
                    line = line[: found.start()] + self.delimiter + (weight[1] if weight else "1")
                if self.delimiter == " ":
                    line = _REMARK.sub("", line.replace("\t", " ")).strip()
                yield line + "\n"

        reader = csv.reader(cleaned(), delimiter=self.delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]) and not (
                    before + reader.line_num == 1 and cells[0][:4] == "sep="
                ):
                    yield Row(before + reader.line_num, cells)
        except csv.Error as error:
            raise self.lines.error(f"this is not a CSV file ({error})", before + reader.line_num) from None

    @functools.cached_property
    def rows(self) -> list[Row]:
        """All of them, which reads the file."""
        rows = []
        cells = 0
        for row in self.split(self.lines.verbatim(), 0):
            rows.append(row)
            if len(rows) > MAX_CITIES + 1 or (cells := cells + len(row.cells)) > _MOST_CELLS:
                raise self.lines.error(f"the table is past the limit of {MAX_CITIES:,} rows, or 5,000 by 5,000 cells")
        return rows

    def numbers(self, cells: list[str], places: list[int], what: str, small: bool = False) -> np.ndarray:
        """The values of `cells`, which are on the lines `places`.

        `what` names a cell in error messages. If the values are known to be `small`, a comma or a point cannot mark
        thousands.
        """
        others = (cell for row in self.preview for cell in row.cells if "," in cell and not _GROUPED.fullmatch(cell))
        rival = "." if self.delimiter == ";" or count_numbers(others) else ","
        with contextlib.suppress(ValueError):
            if rival == "," and not "".join(cells).strip("0123456789.eE+-"):
                return np.array(cells, float)
        found = list(map(NUMBER.fullmatch, cells))
        if None in found:
            cell = cells[found.index(None)]
            number = places[found.index(None)]
            raise self.lines.error(
                f"expected a plain number as {what}, found {quote(cell) if cell else 'none'}", number
            )
        texts = [match[1] for match in found if match]
        marked = {mark: [index for index, cell in enumerate(texts) if mark in cell] for mark in ",."}
        if all(marked.values()) or (not small and all(_GROUPED.fullmatch(texts[index]) for index in marked[rival])):
            for index in marked[rival][:1]:
                cause = f"the {'comma' if rival == ',' else 'point'} in {quote(cells[index])} could mark decimals"
                raise self.lines.error(f"{cause} or thousands; write one kind of decimal mark alone", places[index])
        values = np.array([cell.replace(",", ".").replace("\N{MINUS SIGN}", "-") for cell in texts], float)
        return np.where([bool(match and match[5] in ("S", "W")) for match in found], -abs(values), values)


def _is_comment(line: str) -> bool:
    return (line.lstrip().startswith(COMMENT_MARKS) and not _ERROR_CELL.match(line)) or not line.strip()
