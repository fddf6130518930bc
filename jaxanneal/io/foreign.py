"""Formats that are not read, so that an error can name them."""

import re

_BY_FIRST_BYTES = {
    b"PK\x03\x04": "a zip archive, such as an Excel workbook or an .npz file; unpack it, or save it as CSV or .npy",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook; save it as CSV",
    b"7z\xbc\xaf": "a 7z archive; unpack it",
    b"Rar!\x1a": "a RAR archive; unpack it",
    b"%PDF-": "a PDF document",
    b"\x89HDF": "an HDF5 file; save the matrix as .npy",
    b"MATLAB 5.0": "a MATLAB file; save the matrix as .npy or Matrix Market",
    b"PAR1\x15": "a Parquet table; save it as CSV",
    b"DIMOD": "one of dimod's binary files; load it with dimod, and see jaxanneal.interop.dimod",
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), "a pickle, which is never loaded"),
}
_BY_TEXT = {
    r'\A\s*\{(?s:.*)"(variable_domain|quadratic_terms|linear_terms)"': "bqpjson; write it as a .qubo or COO file",
    r'\A\s*(\{\s*"|\[\s*[\[{"])': "JSON; write it as an edge list, a matrix or an LP file",
    r"\A\s*((\w+\((<[^>]*>, )?)?[{[]\s*[('[]|\{\s*\d+\s*:)": (
        "a printed Python dictionary, list or array; write a line 'i j value' for each entry, or save it as .npy"
    ),
    r"\A\s*<(\?xml|!DOCTYPE|\w+[\s>])(?!(?s:.*)<graphml)": "XML that is not GraphML; write it as GraphML or LP",
    r"(?i)\A(?>/\*(?s:.*?)\*/|//.*|\s)*+(min|max)(imi[sz]e)?\s*:[^;]*;": (
        "in lp_solve's LP dialect; write it as MPS, with lp_solve -S3 -parse -wfmps"
    ),
    r"(?i)\A(?>%.*|\s)*+\*(vertices\s+\d|network\s)": "a Pajek network; write it as GraphML or an edge list",
    r"\A\s*(strict\s+)?(di)?graph\s*(\S+\s*)?\{": "in Graphviz's DOT language; write it as GraphML or an edge list",
    r"\A[gb]\d+ \d+ \d+ \d+\s+# problem": "an AMPL .nl file; write it as LP or MPS",
    r"\A\s*\((set-logic|set-info|declare-)": "SMT-LIB; write it as CNF or OPB",
    r"\A\s*(>\S.*\n[A-Za-z.-]{9}|# STOCKHOLM)": "an alignment, which ja.io.read_fasta reads",
}
_BY_SUFFIX = {
    ".qplib": "in QPLIB's own format; use the same instance as LP or OPB",
    ".fzn": "FlatZinc; write it as LP or MPS",
    ".mzn": "MiniZinc; write it as LP or MPS",
    ".mod": "an AMPL or MathProg model; write it as LP or MPS",
    ".gms": "a GAMS model; write it as LP or MPS",
    ".wcsp": "in toulbar2's WCSP format",
    ".hgr": "an hMETIS hypergraph; write it as a METIS graph or an edge list",
    ".g6": "graph6; write it as an edge list",
    ".s6": "sparse6; write it as an edge list",
    ".tar": "a tar archive; unpack it",
    ".safetensors": "a safetensors file, which ja.load reads if jaxanneal saved it",
}


def by_first_bytes(start: bytes) -> str | None:
    return _message(next((name for mark, name in _BY_FIRST_BYTES.items() if start.startswith(mark)), None))


def by_text(opening: str) -> str | None:
    return _message(next((name for sign, name in _BY_TEXT.items() if re.search(sign, opening)), None))


def by_suffix(suffix: str) -> str | None:
    """A name proves nothing, so this is asked only after the file has failed to be read."""
    return _message(_BY_SUFFIX.get(suffix))


def _message(name: str | None) -> str | None:
    return name and f"this format is not read: the file is {name}"
