"""Lists of edges or terms with no header that counts them, as NetworkX, SNAP, pandas and dimod write them."""

import collections
import contextlib
import itertools
import re
from typing import NamedTuple

import numpy as np

from jaxanneal.core.graphs import Graph
from jaxanneal.io.base import Problem, Request
from jaxanneal.io.lines import COMMENT_MARKS, Lines, quote
from jaxanneal.io.meanings import CUTS, from_entries, one_way
from jaxanneal.io.tables.headings import find_ends, find_weights
from jaxanneal.io.tables.sheets import Row, Sheet, count_numbers, plain
from jaxanneal.io.triplets import LARGEST_VALUE, Triplets, check_size

_PANDAS_HEADERS = ["0", "1"], ["0", "1", "2"]
_WHOLE = re.compile(r"(0|[1-9][0-9]{0,14})(\.0*)?")


class _Columns(NamedTuple):
    """Where the two ends and any weight are, among `width` columns below `header`."""

    header: Row
    ends: tuple[int, int]
    weight: int | None
    width: int


def find_header(sheet: Sheet) -> Row | None:
    """The row that names the two ends of the edges, if there is one.

    A row such as `u v` is an edge, and no header, if the rows below it have nodes with similar names.
    """
    for index, row in enumerate(sheet.preview[:5]):
        if ends := find_ends(row.cells):
            below = {other[end].rstrip("0123456789") for other in sheet.preview[index + 1 :] for end in (0, *ends)}
            return None if below & {row[end].rstrip("0123456789") for end in ends} else row
    fits = len(sheet.remark.cells) == len(sheet.preview[0].cells)
    return sheet.remark if fits and find_ends(sheet.remark.cells) else None


def read_edges(sheet: Sheet, request: Request, format: str = "edges") -> Problem:
    lines = sheet.lines
    columns, counts = _find_columns(sheet, request)
    for _ in itertools.islice(lines.verbatim(), columns.header.number):
        pass
    parts: list[tuple[np.ndarray, ...]] = [(np.zeros((0, 2), np.int64), np.zeros(0), np.zeros(0, int))]
    while block := lines.take():
        parts.append(_load(sheet, columns, block) or _parse(sheet, columns, block))
        check_size(lines, 0, sum(len(part[1]) for part in parts), "the file has")
    named = any(part[0].dtype == object for part in parts)
    parts = [
        (ends.astype(str).astype(object) if named and ends.dtype != object else ends, *rest) for ends, *rest in parts
    ]
    ends, values, numbers = (np.concatenate(field) for field in zip(*parts, strict=True))
    if not len(ends):
        raise lines.error("the file has no edges")
    if named:
        entries = _by_name(lines, ends, values, numbers, columns.header, request)
    else:
        entries = _by_number(lines, ends, values, numbers, counts, request)
    check_size(lines, entries.graph.num_sites, 0, "the file has")
    notes = [f"weights from {quote(columns.header[columns.weight])}"] if find_header(sheet) and columns.weight else []
    if _starts_like_pandas(sheet) and not columns.header.cells and request.format != "edges":
        notes.append(f"the first row {quote(','.join(sheet.preview[0].cells))} as an edge and not as pandas' header")
    if request.kind == "tsp" and columns.weight is None:
        raise lines.error("these roads have no lengths; add a column of distances", numbers[0])
    if request.kind in CUTS and (half := one_way(entries)) is not None:
        entries = half
        notes = [*notes, "each listed both ways"]
    return from_entries(entries, format, request, *notes)


def _find_columns(sheet: Sheet, request: Request) -> tuple[_Columns, Row | None]:
    """The columns, and a first row that can only count the nodes and the edges."""
    if header := find_header(sheet):
        rows = [row for row in sheet.preview if row.number > header.number]
        ends = find_ends(header.cells) or (0, 1)
        others = [column for column in range(len(header.cells)) if column not in ends]
        weights = find_weights(
            header.cells, [c for c in others if header[c].lower() == "weight" or count_numbers(row[c] for row in rows)]
        )
        if len(weights) > 1:
            cause = f"the weights could be {quote(header[weights[0]])} or {quote(header[weights[1]])}"
            raise sheet.lines.error(f"{cause}; name one of them weight", header.number)
        return _Columns(header, ends, weights[0] if weights else None, len(header.cells)), None

    rows = sheet.preview
    header = Row(0, [])
    counts = None
    last = rows[len(rows) // 2]
    used = [column for column, cell in enumerate(last.cells) if cell]
    numeric = [column for column in used if count_numbers([last[column]])]
    while len(rows) > 1 and (len([*filter(None, rows[0].cells)]) < 2 or (numeric and not count_numbers(rows[0].cells))):
        header = rows[0]
        rows = rows[1:]
    if rows[0].cells in (["", "0", "1"], ["", "0", "1", "2"]) and last[0]:  # pandas, with its index
        header = rows[0]
        rows = rows[1:]
        used = used[1:]
    elif len(used) == 3 and len(cells := [*filter(None, rows[0].cells)]) == 2 and all(map(_WHOLE.fullmatch, cells)):
        header = counts = Row(rows[0].number, cells)
    elif not header.cells and sheet.delimiter in ",;" and request.format != "edges" and _may_be_header(rows):
        cause = f"{quote(','.join(rows[0].cells))} could be a header or an edge"
        raise sheet.lines.error(f"{cause}; name the columns source and target, or give --format edges", rows[0].number)
    if len(used) not in (2, 3):
        cause = f"expected 'node node', 'node node weight' or a square matrix, found {len(used)} columns"
        raise sheet.lines.error(f"{cause}; to pick among columns, name them source, target and weight", last.number)
    return _Columns(header, (used[0], used[1]), used[2] if used[2:] else None, used[-1] + 1), counts


def _starts_like_pandas(sheet: Sheet) -> bool:
    return sheet.delimiter in ",;" and sheet.preview[0].cells in _PANDAS_HEADERS


def _may_be_header(rows: list[Row]) -> bool:
    """Whether the first row could be a header as well as an edge.

    It could if its cells are words that name no node below, or if it is the 0,1 that pandas writes and an unlikely
    edge.
    """
    first = rows[0].cells
    pairs = [{cell.removesuffix(".0") for cell in row.cells[:2]} for row in rows[1:]]
    if first in _PANDAS_HEADERS:
        doubled = any(row.cells[:2] in (["0", "1"], ["0.0", "1.0"]) for row in rows[1:])
        has_decimals = len(rows) > 1 and all("." in row.cells[-1] for row in rows[1:])
        return doubled or has_decimals or (len(first) == 3 and not any("0" in pair for pair in pairs))
    return not count_numbers(first) and not any(pair & {*first} for pair in pairs)


def _load(sheet: Sheet, columns: _Columns, block: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The ends, weights and line numbers of a block, read by NumPy. None if it has quotes, comments or empty cells.

    A node with a leading zero, such as 007, is a name and not a number.
    """
    text = "\n" + "\n".join(block)
    if (
        sheet.delimiter == ";"
        or sheet.attributed
        or not text.strip()
        or any(mark in text for mark in ('"', *COMMENT_MARKS))
    ):
        return None
    padded = any(re.search(f"[{mark}]0[0-9]", text) for mark in ("\n", sheet.delimiter))
    for node in [np.float64] * (not padded) + [np.object_]:
        kinds = [node if c in columns.ends else float if c == columns.weight else object for c in range(columns.width)]
        with contextlib.suppress(ValueError):
            table = np.loadtxt(block, [("", kind) for kind in kinds], None, sheet.delimiter.strip() or None, ndmin=1)
            ends = np.column_stack([table[f"f{column}"] for column in columns.ends])
            values = np.ones(len(table)) if columns.weight is None else table[f"f{columns.weight}"].copy()
            fit = all(map(str.strip, ends.flat)) if ends.dtype == object else (ends.clip(0, 1e15).round() == ends).all()
            if fit and len(table) == len(block) and (abs(values) <= LARGEST_VALUE).all():
                return _numbered(ends), values, sheet.lines.numbers_of(block)
    return None


def _numbered(ends: np.ndarray) -> np.ndarray:
    """Names as whole numbers, if all are."""
    whole = ends.dtype != object or all(_WHOLE.fullmatch(name.strip()) for name in ends.flat)
    return ends.astype(float).astype(np.int64) if whole else ends


def _parse(sheet: Sheet, columns: _Columns, block: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lines = sheet.lines
    first, second = columns.ends
    ends = list[str]()
    weights = []
    numbers = []
    for row in sheet.split(block, lines.number - len(block)):
        if not (row[first] and row[second]) or any(row.cells[columns.width :]):
            cause = f"expected an edge in {columns.width} columns, found {quote(sheet.delimiter.join(row.cells))}"
            raise lines.error(cause, row.number)
        ends += row[first], row[second]
        weights.append("1" if columns.weight is None else row[columns.weight])
        numbers.append(row.number)
    values = sheet.numbers(weights, numbers, "a weight")
    for index in np.flatnonzero(~(abs(values) <= LARGEST_VALUE))[:1]:
        raise lines.error(f"the weight {quote(weights[index])} is not within {LARGEST_VALUE:g}", numbers[index])
    return _numbered(np.array(ends, np.object_).reshape(-1, 2)), values, np.array(numbers, int)


def _by_name(
    lines: Lines, ends: np.ndarray, values: np.ndarray, numbers: np.ndarray, header: Row, request: Request
) -> Triplets:
    """The entries of a file whose nodes are names, which are numbered in the order in which they first appear."""
    sites: dict[str, int] = {}
    spelt = collections.defaultdict[str, int](itertools.count().__next__)
    edges = np.fromiter(map(spelt.__getitem__, ends.flat), np.int32, ends.size)
    edges = np.array([sites.setdefault(plain(name), len(sites)) for name in spelt])[edges]
    firsts = numbers[np.searchsorted(np.maximum.accumulate(edges), np.arange(len(sites))) // 2]
    uses = np.bincount(edges)
    numbered = 2 * sum(map(str.isdigit, sites)) > len(sites)
    heads = header.cells if len(header.cells) == 2 else []
    for name, site in sites.items():
        if name.isascii() and name[0].isalpha() and not numbered and name not in heads:
            continue
        lines.check_text(name, firsts[site])
        fraction = not name[0].isalpha() and count_numbers([name]) and not name.lstrip("-").isdigit()
        if request.format != "edges" and (fraction or (numbered and uses[site] == 1 and not name.isdigit())):
            cause = f"expected a node's number, found {quote(name)}"
            raise lines.error(f"{cause}; give --format edges if that is a name, or --as tsp for cities", firsts[site])
        if name in heads:
            raise lines.error(f"{quote(name)} is both a heading and a node; add the header source target", firsts[site])
    return Triplets(Graph(edges.reshape(-1, 2), len(sites)), values, None, tuple(sites))


def _by_number(
    lines: Lines, ends: np.ndarray, values: np.ndarray, numbers: np.ndarray, counts: Row | None, request: Request
) -> Triplets:
    """The entries of a file whose nodes are numbers, in rising order.

    They are all that a header counts, or those that appear.
    """
    nodes = None
    if counts is not None:
        nodes, claimed = (int(float(cell)) for cell in counts.cells)
        if claimed != len(ends):
            raise lines.error(f"the header counts {claimed:,} edges, not these {len(ends):,}; is the file truncated?")
    elif request.format not in ("edges", "coo") and _starts_with_counts(lines, ends, values, numbers[0]):
        nodes = ends[0, 0]
        ends = ends[1:]
        values = values[1:]
        numbers = numbers[1:]
    if nodes is not None:
        check_size(lines, nodes, 0)
        first = int(ends.min() > 0 or ends.max() >= nodes)
        for row in np.flatnonzero(((ends < first) | (ends >= first + nodes)).any(1))[:1]:
            raise lines.error(f"a node is out of range: the header allows {first} to {first + nodes - 1}", numbers[row])
        return Triplets(Graph(ends - first, nodes), values)
    if ends.max() > 8 * ends.size:
        names, edges = np.unique(ends, return_inverse=True)
    else:
        seen = np.bincount(ends.ravel()) > 0
        names = np.flatnonzero(seen)
        edges = (np.cumsum(seen, dtype=np.int32) - 1)[ends]
    return Triplets(Graph(edges.reshape(-1, 2), len(names)), values, None, names)


def _starts_with_counts(lines: Lines, ends: np.ndarray, values: np.ndarray, number: int) -> bool:
    """Whether the first row is `nodes edges` and not an edge. If it could be either, that is an error."""
    nodes, second = ends[0]
    rest = ends[1:]
    unweighted = (values == 1).all()
    if nodes == len(rest) > 2 and nodes != second and rest.max() == second and rest.min() > 0:
        cause = f"'{nodes} {second}' could be an edge, or count the edges and then the nodes, as in hMETIS"
        raise lines.error(f"{cause}; give --format edges for an edge, or delete the line", number)
    if len(rest) < 2 or rest.max() > nodes or (rest.max() == nodes and rest.min() == 0):
        return False
    if second == len(rest) and (unweighted or values[0] == 0):
        repeated = (np.sort(rest) == np.sort(ends[0])).all(1).any()
        if not unweighted or second >= nodes or rest.max() < nodes or repeated:
            return True
    if second == len(rest) or second > nodes or (second == nodes and values[0] == len(rest) > 2):
        third = "" if unweighted else f" with the third number {values[0]:g}"
        cause = f"'{nodes} {second}'{third} could be an edge, or a header that counts the nodes and the edges"
        raise lines.error(f"{cause}; give --format edges for an edge, or delete the line", number)
    return False
