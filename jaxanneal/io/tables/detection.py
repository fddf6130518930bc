"""Telling what a bare table holds: cities, edges or a matrix."""

from jaxanneal.io.base import Problem, Request
from jaxanneal.io.lines import Lines
from jaxanneal.io.meanings import ANY_KIND, from_matrix
from jaxanneal.io.tables import cities, edges
from jaxanneal.io.tables.matrices import find_matrix
from jaxanneal.io.tables.sheets import Sheet, count_numbers

_WIDEST_LIST = 4  # an index, two ends and a weight


def read_table(lines: Lines, request: Request = Request()) -> Problem:  # noqa: B008
    sheet = Sheet(lines)
    try:
        return _read(sheet, request)
    except ValueError:
        for row in sheet.preview:  # another encoding is the likelier cause of whatever went wrong
            lines.check_text("".join(row.cells), row.number)
        raise


def _read(sheet: Sheet, request: Request) -> Problem:
    lines = sheet.lines
    format, kind = request[:2]
    if format in ("edges", "coo"):
        return edges.read_edges(sheet, request, format)
    if format != "matrix":
        if kind in (None, "tsp") and cities.find_header(sheet)[0]:
            return cities.read_cities(sheet, request)
        if header := edges.find_header(sheet):
            if kind is None and any(word in " ".join(header.cells).lower() for word in ("dist", "length", "km")):
                raise lines.error("these could be roads or a graph to cut; give --as tsp or --as maxcut", header.number)
            return edges.read_edges(sheet, request._replace(kind=kind or "maxcut"))
    wide = min(len(row.cells) for row in sheet.preview[-2:]) > _WIDEST_LIST and len(sheet.preview) > 1
    if not sheet.attributed and (found := find_matrix(sheet, sheet.rows if wide else sheet.preview, request)):
        for name in found[1] or ():
            lines.check_text(name, sheet.preview[0].number)
        return from_matrix(*found, "matrix", request)
    if format == "matrix" or (wide and kind not in (None, "tsp")):
        raise lines.error(
            f"expected a square matrix, but the last row has {len(sheet.rows[-1].cells)} cells; is it whole?"
        )
    if kind not in (None, "tsp") or (kind == "tsp" and (sheet.attributed or _are_named_roads(sheet))):
        return edges.read_edges(sheet, request)
    if kind == "tsp" or format == "csv" or lines.suffix in (".csv", ".tsv"):
        return cities.read_cities(sheet, request)
    raise lines.error(
        f"these rows could be the edges of a graph, terms or cities; give {ANY_KIND}", sheet.preview[0].number
    )


def _are_named_roads(sheet: Sheet) -> bool:
    last = sheet.preview[-1]
    return len(last.cells) == 3 and count_numbers(last.cells) == count_numbers(last.cells[2:]) == 1
