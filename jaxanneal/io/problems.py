"""From a file of any format to a model."""

import contextlib
import os
import re
from pathlib import Path

from jaxanneal._runtime.arrays import as_count, check_choice
from jaxanneal.core.model import Model
from jaxanneal.families.labels.potts import as_levels
from jaxanneal.io import foreign
from jaxanneal.io.base import KINDS, Problem, Request
from jaxanneal.io.formats.cnf import read_clauses
from jaxanneal.io.formats.dimacs_graphs import read_dimacs
from jaxanneal.io.formats.matrix_market import read_market
from jaxanneal.io.formats.metis import is_metis, read_metis
from jaxanneal.io.formats.npy import read_npy
from jaxanneal.io.formats.programmes.opb import read_opb
from jaxanneal.io.formats.qaplib import is_qaplib, read_qaplib
from jaxanneal.io.formats.qubo import read_binary
from jaxanneal.io.formats.tsplib import is_tsplib, read_tsplib
from jaxanneal.io.formats.uai import read_uai
from jaxanneal.io.lines import FormatError, Lines, open_lines, quote, suffix_of
from jaxanneal.io.tables.detection import read_table

FORMATS = (
    "gset",
    "sparse",
    "bqp",
    "qubo",
    "tsplib",
    "csv",
    "edges",
    "matrix",
    "dimacs",
    "mtx",
    "coo",
    "npy",
    "cnf",
    "wcnf",
    "lp",
    "mps",
    "opb",
    "gml",
    "graphml",
    "qaplib",
    "metis",
    "uai",
)
_SUFFIXES = {
    **dict.fromkeys((".tsp", ".atsp", ".tour"), "tsplib"),
    **dict.fromkeys((".gset", ".mc", ".rud"), "gset"),
    **{".csv": "csv", ".tsv": "csv", ".sparse": "sparse", ".qs": "sparse"},
    **{".cnf": "cnf", ".wcnf": "wcnf", ".lp": "lp", ".mps": "mps"},
    **{".opb": "opb", ".wbo": "opb", ".gml": "gml", ".graphml": "graphml", ".metis": "metis", ".uai": "uai"},
}
_MINIMISED = {"tsp": "a tour", "colouring": "a colouring", "clauses": "the weight of false clauses"}
_MINIMISED |= {"qap": "the cost of an assignment", "partition": "a partition's cut", "network": "a network's energy"}
_ONLY_KIND = {"sparse": "qubo", "bqp": "qubo", "qubo": "qubo", "tsplib": "tsp", "qaplib": "qap", "uai": "a network"}
_ONLY_KIND |= {"cnf": "clauses", "wcnf": "clauses", **dict.fromkeys(("lp", "mps", "opb"), "a programme")}
_DIMACS = {"qubo": "qubo", "cnf": "cnf", "wcnf": "wcnf"} | dict.fromkeys(("edge", "edges", "col"), "dimacs")
_SIGNS = {  # of the formats that have no header, in a file whose name does not tell
    "mps": re.compile(r"^ROWS\n(\*.*\n)*[NLGE]\s", re.MULTILINE),
    "lp": re.compile(
        r"\A(\\.*\n)*(min|max)(imi[sz]e)?\b(?s:.*)^(subject to|st|s\.t\.|bin(ary|aries)?)$",
        re.MULTILINE | re.IGNORECASE,
    ),
    "wcnf": re.compile(r"\A(c.*\n)*([\d \t-]+\s0\n)*h(\s+-?[1-9]\d*){2,}\s+0$", re.MULTILINE),
}
_OPENINGS = {  # of formats whose own comments or brackets would hide them from the signs above
    "opb": re.compile(r"\A\s*\* #variable=|\A(?>\*.*|\s)*+(min|max):(\s*[-+]?\d+(\s+~?x\d+)+)+\s*;(?!\s*\w+:)"),
    "graphml": re.compile(r"\A\s*<(?s:.*)graphml"),
    "gml": re.compile(r'\A(?>#.*|\s|\w+\s+("[^"]*"|[\d.]+))*+graph\s*\['),
}
_EDGE_LINE = re.compile(r"e\s+\d+\s+\d+(\s+[-+.\de]+)?|n\s+\d+\s+[-+.\de]+", re.IGNORECASE)
_VARTYPE = re.compile(r"^\s*#.*vartype\s*[:=]\s*(spin|binary)\b", re.IGNORECASE | re.MULTILINE)


def read(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    kind: str | None = None,
    problem: int = 1,
    maximize: bool = False,
    colours: int | None = None,
    parts: int | None = None,
    imbalance: float | None = None,
    evidence: str | os.PathLike[str] | None = None,
) -> Model:
    r"""The model in a file, whose lowest energy is the file's best solution. See `read_problem`.

    >>> import pathlib, jaxanneal as ja
    >>> _ = pathlib.Path("path.gset").write_text("3 2\n1 2 1\n2 3 5\n")
    >>> ja.io.read("path.gset")
    Ising(3 sites, 2 edges, states -1/+1)
    """
    return read_problem(
        path,
        format,
        kind=kind,
        problem=problem,
        maximize=maximize,
        colours=colours,
        parts=parts,
        imbalance=imbalance,
        evidence=evidence,
    ).model


def read_problem(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    kind: str | None = None,
    problem: int = 1,
    maximize: bool = False,
    colours: int | None = None,
    parts: int | None = None,
    imbalance: float | None = None,
    evidence: str | os.PathLike[str] | None = None,
) -> Problem:
    r"""Read a file. Text may be compressed with gzip, xz, bzip2 or zstd.

    Args:
        format: one of `io.FORMATS`. By default the first lines and the file's name decide.
        kind: what a bare graph, matrix or table means: "maxcut", "qubo", "ising", "tsp", "colouring", "qap",
            "independent-set", "clique" or "partition".
        problem: which of the problems in a "bqp" file, from 1.
        maximize: maximise a QUBO, an Ising model or a programme. Cuts and "bqp" files always are.
        colours: colour a graph with this many, and count the conflicts. By default a colouring is to use the fewest.
        parts, imbalance: split a graph, as `partition` does. By default into 2 parts of equal size.
        evidence: the evidence file of a UAI network. The model then allows only the states that agree with it.

    Raises:
        FormatError: naming the file, the cause and any line at fault.

    >>> import pathlib, jaxanneal as ja
    >>> _ = pathlib.Path("friends.csv").write_text("source,target\nAda,Bo\nBo,Cy\n")
    >>> problem = ja.io.read_problem("friends.csv", kind="independent-set")
    >>> problem.sense, ja.solve(0, problem).objective
    ('max', 2.0)
    """
    for name, value, choices in ("format", format, FORMATS), ("kind", kind, KINDS):
        if value is not None:
            check_choice(name, value, choices)
    if colours is not None:
        if kind not in (None, "colouring"):
            raise ValueError(f"a number of colours is for a colouring, not {kind}; leave one of the two out")
        kind = "colouring"
        colours = as_levels("colours", colours)
    if parts is not None or imbalance is not None:
        if kind not in (None, "partition"):
            raise ValueError(f"parts and an imbalance are for a partition, not {kind}; leave one of the two out")
        kind = "partition"
        parts = None if parts is None else as_levels("parts", parts)
    request = Request(format, kind, as_count("problem", problem), maximize, colours, parts, imbalance, evidence)
    name = os.fspath(path)
    try:
        if format == "npy" or (format is None and Path(name).suffix.lower() == ".npy"):
            found = read_npy(name, request)
        else:
            with open_lines(path) as lines:
                found = _read_text(lines, request)
    except ValueError as error:
        if format is None and (cause := foreign.by_suffix(suffix_of(name))):
            raise FormatError(f"{name}: {cause}") from None
        raise error if isinstance(error, FormatError) else FormatError(f"{name}: {error}") from None
    if evidence is not None and found.format != "uai":
        raise ValueError(f"evidence is for a UAI network, but {path} is {found.format}; leave it out")
    if request.problem > 1 and found.format != "bqp":
        raise ValueError(f"there is no problem {problem}: {path} holds 1")
    if maximize and found.kind in _MINIMISED:
        raise ValueError(f"{_MINIMISED[found.kind]} is always minimised; leave maximize out")
    return found


def holds_a_problem(path: Path) -> bool:
    """Whether a file that is not empty is named like a problem's, or can be read as one."""
    suffix = suffix_of(path.name)
    if suffix in _SUFFIXES.keys() - {".csv", ".tsv", ".tour"} or foreign.by_suffix(suffix):
        return path.stat().st_size > 0
    for kind in None, "maxcut", "qubo", "tsp":
        with contextlib.suppress(FormatError, ModuleNotFoundError):
            return read_problem(path, kind=kind).model.size > 2  # any two words could be an edge
    return False


def _read_text(lines: Lines, request: Request) -> Problem:
    ahead = lines.peek()[:10_000]
    format = request.format or _detect(lines, ahead, request.kind)
    kind = request.kind
    stated = _ONLY_KIND.get(format or "")
    if format == "coo" and (vartype := _VARTYPE.search("\n".join(ahead))):
        stated = "ising" if vartype[1].lower() == "spin" else "qubo"
    if stated and kind not in (None, stated):
        raise lines.error(f"this {format} file says that it is {stated}, not {kind}; leave --as out")
    if kind == "qap" and format != "qaplib":
        raise lines.error(f"an assignment is read from a QAPLIB file, not from {format}; leave --as or --format out")
    request = request._replace(kind=stated or kind)
    if format == "uai":
        return read_uai(lines, request)
    if format == "qaplib":
        return read_qaplib(lines)
    if format == "metis":
        return read_metis(lines, request)
    if format == "tsplib":
        return read_tsplib(lines, lines.expect("its header"))
    if format in ("cnf", "wcnf"):
        return read_clauses(lines, format)
    if format in ("lp", "mps"):
        from jaxanneal.io.formats.programmes import lp, mps  # they need SciPy, which is slow to import

        return (lp.read_lp if format == "lp" else mps.read_mps)(lines, request.maximize)
    if format == "opb":
        return read_opb(lines, request.maximize)
    if format in ("gml", "graphml"):
        from jaxanneal.io.formats.networks import read_network  # it needs NetworkX

        return read_network(lines, format, request)
    if format in (None, "gset", "sparse", "bqp", "qubo"):
        return read_binary(lines, format, request)
    if format in ("mtx", "dimacs"):
        return (read_market if format == "mtx" else read_dimacs)(lines, request)
    return read_table(lines, request._replace(format="coo") if format == "coo" else request)


def _detect(lines: Lines, ahead: list[str], kind: str | None) -> str | None:
    """The format, "csv" for any bare table, or None for a header `n m` that could be "gset" or "sparse"."""
    if re.match(r"\s*%%?matrixmarket", "".join(ahead[:9])[:99], re.IGNORECASE):
        return "mtx"
    if _VARTYPE.search("\n".join(line[:999] for line in ahead[:20])):
        return "coo"
    start = "\n".join(ahead[:200])[:20_000]
    if _SUFFIXES.get(lines.suffix) == "opb":
        return "opb"
    for format, sign in _OPENINGS.items():
        if sign.search(start) and lines.suffix != ".lp":
            return format
    if cause := foreign.by_text(start):
        raise ValueError(cause)
    meant = list(filter(None, map(lines.meaning, ahead)))
    if meant and re.fullmatch(r"(markov|bayes)(\s+\d+){3,}", " ".join(meant[:4])[:200].rstrip(), re.IGNORECASE):
        return "uai"
    opening = next((line for line in meant if line[0] not in "cC"), "")
    if match := re.match(r"p\s+(\w+)\s+\S+\s+\d", opening, re.IGNORECASE):
        if match[1].lower() not in _DIMACS:
            raise ValueError(f"the DIMACS problem {quote(match[1])} is not supported, only edge, qubo, cnf and wcnf")
        return _DIMACS[match[1].lower()]
    uncommented = [line for line in meant if line[0] not in "cC"]
    if all(map(_EDGE_LINE.fullmatch, uncommented)) and any(line[0] in "eE" for line in uncommented):
        if len(uncommented) < len(meant) and all(len(line.split()) == 3 for line in meant):
            return "csv"  # its nodes are named `e`, `cat` and so on
        return "dimacs"
    if kind == "qap" or (kind is None and is_qaplib(meant, lines.suffix)):
        return "qaplib"
    if kind != "tsp" and _SUFFIXES.get(lines.suffix) is None and is_metis(lines, ahead):
        return "metis"
    rows = [line.split() for line in meant[:3]]
    named = _SUFFIXES.get(lines.suffix)
    shape = [len(row) for row in rows]
    if named not in (None, "gset") or (named == "gset" and shape[1:2] != [2]):
        return named
    for format, sign in _SIGNS.items():
        if sign.search("\n".join(line[:999] for line in meant)):
            return format
    if meant and is_tsplib(meant[0]):
        return "tsplib"
    if not meant or kind == "tsp" or not all(map(str.isdigit, rows[0])):
        return "csv"
    if shape[0] == 1 and shape[1:2] in ([], [2]) and kind in (None, "qubo") and (3 in shape or kind is None):
        return "bqp"
    if shape[:2] == [2, 3] or (shape == [2] and (kind is None or rows[0][1] == "0")):
        return None
    return "gset" if shape[0] == 3 and kind is None and _is_padded_header(rows[0], meant) else "csv"


def _is_padded_header(first: list[str], ahead: list[str]) -> bool:
    """Whether `n m x` counts the lines below it, as far as they can be seen."""
    return len(first[1]) < 10 and (
        int(first[1]) == len(ahead) - 1 > 1 or (first[2] == "0" and int(first[1]) > len(ahead) > 999)
    )
