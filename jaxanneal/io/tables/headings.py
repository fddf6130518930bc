"""What the headings of a table say about its columns."""

import itertools
import re

_AXES = {
    **{"x": "x", "easting": "x", "y": "y", "northing": "y", "z": "z"},
    **{"lat": "lat", "latitude": "lat", "lon": "lon", "long": "lon", "lng": "lon", "longitude": "lon"},
}
_FILLER = re.compile(r"co-?ord(inate)?s?|pos(ition)?|decimal|deg(rees?)?|\b(dd|wgs( 84)?|in|k?m|axis|[nsew])\b")
_ENDS = re.findall(
    r"(\w+)/(\w+)",
    "source/target source/destination source/dest source/sink src/dst src/dest src/tgt src/target from/to "
    "origin/destination origin/dest start/end tail/head parent/child sender/receiver u/v i/j row/col row/column",
)
_NODE = r"node|vertex|city|site|user|person|protein|gene|airport|station|variable|var|endpoint|numeric|id|index|name"
_WEIGHTS = {"weight", "weights", "w", "value", "bias", "coupling", "cost", "distance", "dist", "length", "capacity"}
_NO_WEIGHTS = {"", "id", "index", "key", "unnamed", "label", "type", "time", "timestamp", "date", "year"}


def _spaced(heading: str) -> str:
    """`stopLat_2` as `stop lat 2`."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:99]).lower()))


def find_axes(cells: list[str]) -> dict[str, int]:
    """The column of each coordinate, or an empty dictionary.

    A heading that is just an axis's name is preferred to one that only contains it. Headings with other words in them
    are preferred if those words agree, as in `stop lat` and `stop lon`.
    """
    found: dict[str, list[tuple[int, list[str]]]] = {axis: [] for axis in _AXES.values()}
    for column, cell in enumerate(cells):
        words = _FILLER.sub(" ", re.sub("(l[a-z]+itude)", r" \1", _spaced(cell))).split()
        for word in [word for word in words if word in _AXES][:1]:
            found[_AXES[word]].append((column, [other for other in words if other != word]))
    ranked: dict[tuple[int, bool], list[dict[str, int]]] = {}
    for first, second in ("x", "y"), ("lat", "lon"):
        for (one, rest), (other, also) in itertools.product(found[first][:9], found[second][:9]):
            rank = bool(rest) + bool(also) + 2 * (rest != also)
            heights = [column for column, own in found["z"] if own in (rest, []) and first == "x"]
            third = {"z": heights[0]} if heights else {}
            ranked.setdefault((rank, first != "x"), []).append({first: one, second: other} | third)
    best = ranked[min(ranked)] if ranked else [{}]
    if len(best) > 1:
        pair, rival = (" and ".join(repr(cells[column][:40]) for column in axes.values()) for axes in best[:2])
        raise ValueError(f"the coordinates could be {pair}, or {rival}; rename one pair x and y, or lat and lon")
    return best[0]


def find_ends(cells: list[str]) -> tuple[int, int] | None:
    """The columns of the two ends of an edge, if the headings name them."""
    spaced = list(map(_spaced, cells[:50]))
    names = [re.sub(rf"\b({_NODE})\b|node|id$| ", "", name) for name in spaced]
    marked = [name if name != whole else "" for name, whole in zip(names, spaced, strict=True)]
    for own, pairs in (names, _ENDS), (marked, [("0", "1"), ("1", "2"), ("a", "b")]):
        for first, second in pairs:
            if first in own and second in own:
                return own.index(first), own.index(second)
    return None


def find_weights(cells: list[str], columns: list[int]) -> list[int]:
    """Those of some columns of numbers that may be the weights of edges."""
    words = {column: (_spaced(cells[column]) or "id").split() for column in columns}
    whole = [column for column in columns if words[column] in (["weight"], ["weights"])]
    named = [column for column in columns if _WEIGHTS & {*words[column]}]
    return whole or named or [column for column in columns if not _NO_WEIGHTS & {*words[column]}]
