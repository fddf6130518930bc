"""Programmes in the MPS format, free or fixed."""

import collections
import math
import re
from collections.abc import Callable

from jaxanneal.io.base import counted
from jaxanneal.io.formats.programmes.draft import Draft, Programme
from jaxanneal.io.lines import FormatError, Lines, quote

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([ed][-+]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_FIXED_FIELDS = (1, 4), (4, 12), (14, 22), (24, 39), (39, 47), (49, None)
_SENSE_COMMENT = re.compile(r"\*SENSE:(Max|Min)imize\s*$")  # as PuLP writes it; any other comment means nothing
_COMMENT = re.compile(r"\*|\s*(//|[#%](\s|$)|$)")
# PuLP 4 says `*SENSE:Maximize` but negates the objective, and earlier versions do not. Only their numbers differ:
# 2.000000000000e0 from version 4 on, and 2.000000000000e+00 before.
_PULP_4_NUMBER = re.compile(r"\s-?\d\.\d{12}e(\d+|-\d)\s*$")
_ROWS = ("ROWS", "LAZYCONS", "USERCUTS", "DELAYEDROWS", "MODELCUTS")
_WITH_A_WORD = ("OBJSENSE", "OBJSENS", "OBJNAME", "LAZYCONS", "QSECTION", "QCMATRIX", "CSECTION")
_UNSUPPORTED = {
    **dict.fromkeys(("SOS", "SETS"), "special ordered sets"),
    **dict.fromkeys(("PWLOBJ", "PWLNAM", "PWLCON"), "piecewise linear functions"),
    "QCMATRIX": "quadratic rows",
    "CSECTION": "cones",
    "INDICATORS": "indicator constraints",
    "GENCONS": "general constraints",
    "SCENARIOS": "scenarios",
}
_HEADINGS = {"NAME", "COLUMNS", "RHS", "RANGES", "BOUNDS", "QUADOBJ", "QMATRIX", "ENDATA"}
_HEADINGS |= {*_ROWS, *_WITH_A_WORD, *_UNSUPPORTED}
_OBJECTIVE = -1  # in place of a row's number
_UNUSED = -2


def read_mps(lines: Lines, maximize: bool) -> Programme:
    """A file that cannot be read as free MPS is tried in fixed columns, where a name may have spaces."""
    text = list(lines.verbatim())
    try:
        draft = _Reader(lines, str.split).read(text)
    except FormatError as error:
        try:
            draft = _Reader(lines, _fixed_fields).read(text)
        except FormatError:
            raise error from None
    return draft.problem("mps", maximize)


def _fixed_fields(line: str) -> list[str]:
    if line[12:14].strip() or line[22:24].strip() or line[47:49].strip() or line[:1].strip() or "'MARKER'" in line:
        return line.split()
    return [field for begin, end in _FIXED_FIELDS if (field := line[begin:end].strip())]


class _Reader:
    def __init__(self, lines: Lines, split: Callable[[str], list[str]]) -> None:
        self.lines = lines
        self.split = split
        self.draft = Draft(lines)
        self.section = ""
        self.sense: str | None = None
        self.objective_name: str | None = None
        self.rows: dict[str, int] = {}
        self.kinds: list[str] = []  # of the rows
        self.limits: dict[str, dict[int, float]] = {"RHS": {}, "RANGES": {}}
        self.marked = False  # whether the columns at hand are integers
        self.bound_sets: dict[tuple[int, str], str] = {}  # the set that each side of a column's bounds came from
        self.pairs: set[tuple[int, int]] = set()  # of a triangle of products
        self.whole_matrix: dict[tuple[int, int], float] = collections.defaultdict(float)  # the entries of QMATRIX

    def read(self, text: list[str]) -> Draft:
        self.lines.number = 0
        for self.lines.number, line in enumerate(text, 1):
            if not self._is_comment(line) and not self._heading(line):
                self._data(line)
        if self.section != "ENDATA":
            raise self.lines.error(f"the file ends before ENDATA; it is {'truncated' if text else 'empty'}")
        if _OBJECTIVE not in self.rows.values() and self.objective_name is not None:
            raise self.lines.error(f"OBJNAME names {quote(self.objective_name)}, which is no N row")
        self._check_symmetry()
        self._set_row_bounds()
        self._set_sense(text)
        draft = self.draft
        for column, integer in enumerate(draft.integer):  # by convention, an integer with no bounds is binary
            if integer and (column, "lower") not in self.bound_sets and (column, "upper") not in self.bound_sets:
                draft.upper[column] = 1
        if unused := [*self.rows.values()].count(_UNUSED):
            draft.notes.append(f"{counted(unused, 'free row')} ignored")
        return draft

    def _is_comment(self, line: str) -> bool:
        """An indented line that starts with `#` or `%` may also be the entries of a column or a set of that name."""
        if not _COMMENT.match(line):
            return False
        words = line.split()
        if not line[:1].isspace() or len(words) not in (3, 5):
            return True
        is_known = words[1] in self.rows or words[1] in self.draft.columns
        return not (is_known and _NUMBER.fullmatch(words[2]))

    def _heading(self, line: str) -> bool:
        """Start a section, if the line is a heading. A column may be called NAME or RHS too."""
        word, *rest = line.split()
        word = word.upper()
        takes_more = (word == "NAME" and self.section in ("", "OBJSENSE", "ENDATA")) or (
            word in _WITH_A_WORD and len(rest) == 1
        )
        if word not in _HEADINGS or (rest and not takes_more):
            return False
        if self.section == "OBJNAME" and self.objective_name is None and line[0].isspace():
            return False
        if word == "ROWS" and self.draft.columns:
            raise self.lines.error("the file holds a second programme; give one at a time")
        if word == "QSECTION" and rest and self.rows.get(rest[0]) != _OBJECTIVE:
            word = "QCMATRIX"
        self.section = "OBJSENSE" if word == "OBJSENS" else word
        if rest and self.section in ("OBJSENSE", "OBJNAME"):
            self._data(rest[0])
        return True

    def _data(self, line: str) -> None:
        section = self.section
        words = self.split(line)
        if section == "OBJSENSE" and len(words) == 1 and words[0].lower()[:3] in ("max", "min"):
            self.sense = words[0].lower()[:3]
        elif section == "OBJNAME" and len(words) == 1 and not self.rows:
            self.objective_name = words[0]
        elif section in _ROWS and (len(words) == 2 or (len(words) == 3 and section == "LAZYCONS")):
            self._row(words[0].upper(), words[1])
        elif section == "COLUMNS" and len(words) in (3, 5):
            self._column(words)
        elif section in self.limits and 2 <= len(words) <= 5:
            self._limit(words[len(words) % 2 :])
        elif section == "BOUNDS" and 2 <= len(words) <= 4:
            self._bound(words[0].upper(), words[1:])
        elif section in ("QUADOBJ", "QSECTION", "QMATRIX") and len(words) in (3, 5):
            for other, value in zip(words[1::2], words[2::2], strict=True):
                self._product(self._known_column(words[0]), self._known_column(other), self._coefficient(value))
        elif section in _UNSUPPORTED:
            raise self.lines.error(f"{_UNSUPPORTED[section]} are not supported; write them as linear rows")
        elif section != "ENDATA":
            place = f"in the section {section}" if section else "before the first section"
            raise self.lines.error(f"not a readable MPS file: {quote(line.strip())} has no meaning {place}")

    def _row(self, kind: str, name: str) -> None:
        if kind not in ("N", "L", "G", "E") or name in self.rows:
            cause = f"two rows are named {quote(name)}" if name in self.rows else f"{quote(kind)} is no kind of row"
            raise self.lines.error(f"not a readable MPS file: {cause}")
        if kind != "N":
            self.rows[name] = self.draft.add_row(name, -math.inf, math.inf)
            self.kinds.append(kind)
        else:
            self.objective_name = self.objective_name or name
            self.rows[name] = _OBJECTIVE if name == self.objective_name else _UNUSED

    def _column(self, words: list[str]) -> None:
        draft = self.draft
        if words[1].strip("'\"").upper() == "MARKER" and words[1] not in self.rows:
            if (marker := words[2].strip("'\"").upper()) not in ("INTORG", "INTEND"):
                raise self.lines.error(f"the marker {quote(marker)} is not supported")
            self.marked = marker == "INTORG"
            return
        column = draft.column(words[0])
        draft.integer[column] |= self.marked
        for name, word in zip(words[1::2], words[2::2], strict=True):
            row = self._known_row(name)
            value = self._coefficient(word)
            if row == _OBJECTIVE:
                draft.costs[column] += value
            elif row != _UNUSED:
                draft.entries.add(row, column, value)

    def _limit(self, words: list[str]) -> None:
        given = self.limits[self.section]
        for name, word in zip(words[::2], words[1::2], strict=True):
            row = self._known_row(name)
            value = self._number(word)
            if row != _UNUSED and given.setdefault(row, value) != value:
                raise self.lines.error(f"the row {quote(name)} has two values in {self.section}; keep one set")

    def _bound(self, kind: str, words: list[str]) -> None:
        """The words are the name of the set, which may be left out, the column, and any value."""
        draft = self.draft
        if kind in ("SC", "SI"):
            raise self.lines.error("semi-continuous variables are not supported; write them as rows on integers")
        has_value = kind in ("UP", "LO", "FX", "UI", "LI")
        if not (has_value or kind in ("FR", "MI", "PL", "BV")) or len(words) <= has_value:
            raise self.lines.error(f"not a readable MPS file: {quote(' '.join([kind, *words]))} is no bound")
        named = len(words) == 3 or (len(words) == 2 and not has_value and words[0] not in draft.columns)
        named |= len(words) == 2 and not has_value and words[1] in draft.columns
        column = draft.column(words[named])
        value = self._number(words[-1]) if has_value else math.nan
        lower = {"LO": value, "LI": value, "FX": value, "FR": -math.inf, "MI": -math.inf, "BV": 0}.get(kind)
        upper = {"UP": value, "UI": value, "FX": value, "FR": math.inf, "PL": math.inf, "BV": 1}.get(kind)
        if kind in ("UP", "UI") and value < 0 and (column, "lower") not in self.bound_sets:
            draft.lower[column] = -math.inf
        for side, bounds, bound in ("lower", draft.lower, lower), ("upper", draft.upper, upper):
            if bound is not None:
                if self.bound_sets.setdefault((column, side), words[0] * named) != words[0] * named:
                    raise self.lines.error(f"{quote(words[named])} has bounds in two sets; keep one set")
                bounds[column] = bound
        draft.integer[column] |= kind in ("BV", "UI", "LI")

    def _product(self, first: int, second: int, value: float) -> None:
        """The objective has half of x'Hx. QMATRIX lists all of H, and the other sections one triangle."""
        if self.section == "QMATRIX":
            self.whole_matrix[first, second] += value
            value /= 2
        elif first == second:
            value /= 2
        elif (second, first) in self.pairs:
            raise self.lines.error(f"{self.section} lists this pair both ways; list it once, or use QMATRIX")
        else:
            self.pairs.add((first, second))
        self.draft.products.add(first, second, value)

    def _check_symmetry(self) -> None:
        names = list(self.draft.columns)
        for (first, second), value in self.whole_matrix.items():
            if not math.isclose(value, self.whole_matrix.get((second, first), 0.0), rel_tol=1e-6):
                raise self.lines.error(
                    f"QMATRIX must be symmetric, but is not at {quote(names[first])} and {quote(names[second])}; "
                    "list each pair both ways, or name the section QUADOBJ if it holds one triangle"
                )

    def _set_row_bounds(self) -> None:
        draft = self.draft
        draft.offset = -draft.coefficient(self.limits["RHS"].get(_OBJECTIVE, 0.0))
        for row, kind in enumerate(self.kinds):
            bound = self.limits["RHS"].get(row, 0.0)
            span = self.limits["RANGES"].get(row, 0.0 if kind == "E" else math.inf)
            other = bound + (span if kind == "E" else abs(span) if kind == "G" else -abs(span))
            if math.isnan(other):  # an infinite bound, and no range
                other = -bound
            draft.row_lower[row], draft.row_upper[row] = sorted((bound, other))

    def _set_sense(self, text: list[str]) -> None:
        draft = self.draft
        comments = [found[1].lower() for line in text[:100] if (found := _SENSE_COMMENT.match(line))]
        draft.maximise = (self.sense or "".join(comments[:1])) == "max"
        if draft.maximise and self.sense is None and any(map(_PULP_4_NUMBER.search, text)):
            draft.costs = [-cost for cost in draft.costs]
            draft.offset = -draft.offset
            draft.notes.append("the objective negated back, since PuLP 4 wrote the file")

    def _known_row(self, name: str) -> int:
        if name not in self.rows:
            raise self.lines.error(f"not a readable MPS file: there is no row {quote(name)}")
        return self.rows[name]

    def _known_column(self, name: str) -> int:
        if name not in self.draft.columns:
            raise self.lines.error(f"not a readable MPS file: there is no column {quote(name)}")
        return self.draft.columns[name]

    def _coefficient(self, word: str) -> float:
        return self.draft.coefficient(self._number(word))

    def _number(self, word: str) -> float:
        if not _NUMBER.fullmatch(word):
            raise self.lines.error(f"not a readable MPS file: expected a number, found {quote(word)}")
        return float(word.lower().replace("d", "e"))
