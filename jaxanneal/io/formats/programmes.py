"""Integer programmes in LP and MPS files, which highspy parses."""

import dataclasses
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from jaxanneal._runtime.arrays import ArrayLike
from jaxanneal._runtime.extras import needs
from jaxanneal.io.base import Problem, counted
from jaxanneal.io.lines import SAVE_AS_UTF8, Lines, quote
from jaxanneal.io.triplets import check_size
from jaxanneal.models.rows.integers import Encoding, encode

with needs("mip"):
    import highspy

MAX_BYTES = 2**30


@dataclasses.dataclass(frozen=True)
class Programme(Problem):
    """The model's states are bits, which `encoding` turns into the variables that `names` lists."""

    encoding: Encoding = dataclasses.field(repr=False)
    names: tuple[str, ...] = dataclasses.field(repr=False)
    row_names: tuple[str, ...] = dataclasses.field(repr=False)
    kind: str = dataclasses.field(default="programme", kw_only=True)

    def objective(self, state: ArrayLike) -> float:
        return (1 if self.sense == "min" else -1) * self.model.host_energy(state)

    def describe(self, state: ArrayLike) -> dict[str, Any]:
        violated = [self.row_names[row] for row in self.model.violated(state)]
        found = {"solution": self.encoding.decode(state).tolist(), "names": list(self.names)}
        return found | ({"violated": violated} if violated else {})


def read_programme(lines: Lines, format: str, maximize: bool) -> Programme:
    parsed = _parse(lines, format)
    lp = parsed.lp_
    hessian = parsed.hessian_
    size = lp.num_col_
    names = tuple(lp.col_names_)
    table = lp.a_matrix_
    check_size(lines, size, len(table.value_), "the file has")
    if not size:
        raise ValueError("the file has no variables; it is empty or truncated")
    kinds = lp.integrality_ or [highspy.HighsVarType.kContinuous] * size
    if others := [
        (name, kind) for name, kind in zip(names, kinds, strict=True) if kind != highspy.HighsVarType.kInteger
    ]:
        name, kind = others[0]
        raise ValueError(
            f"the variable {quote(name)} is {re.sub('(?<=i)(?=[CI])', '-', kind.name[1:]).lower()}"
            + f", as are {len(others) - 1:,} more" * (len(others) > 1)
            + "; only binary and bounded integer variables can be annealed"
        )
    A = sparse.csc_array((table.value_, table.index_, table.start_), (lp.num_row_, size))
    Q = sparse.csc_array((size, size))
    if hessian.dim_:  # one triangle of H, in x'Hx / 2
        Q = sparse.csc_array((hessian.value_, hessian.index_, hessian.start_), (size, size))
        Q = Q - sparse.diags_array(Q.diagonal() / 2)
    sign = -1 if maximize or lp.sense_ == highspy.ObjSense.kMaximize else 1
    encoding = encode(names, lp.col_lower_, lp.col_upper_)
    model = encoding.model(sign * lp.offset_, sign * np.array(lp.col_cost_), sign * Q, A, lp.row_lower_, lp.row_upper_)
    summary = f"{counted(size, 'variable')} in {counted(model.size, 'bit')}, and {counted(lp.num_row_, 'row')}"
    return Programme(
        model, "min" if sign > 0 else "max", format, encoding, names, tuple(lp.row_names_), summary=summary
    )


def _parse(lines: Lines, format: str) -> Any:
    """HiGHS gets a clean copy. Where it warns, it has left something out, so that is refused too."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"file.{format}")
        log = Path(folder, "log")
        highs = highspy.Highs()
        with copy.open("wb") as file:
            while block := lines.take():
                if file.write("\n".join([*block, ""]).encode(errors="surrogateescape")) and file.tell() > MAX_BYTES:
                    raise lines.error(f"the file is over the limit of {MAX_BYTES:,} bytes")
        options: dict[str, Any] = {
            "log_to_console": False,
            "log_file": str(log),
            "small_matrix_value": 1e-12,
            "large_matrix_value": 1e20,
        }
        for name, value in options.items():
            highs.setOptionValue(name, value)
        status = highs.readModel(str(copy))
        highs.setOptionValue("log_file", "")
        said = log.read_text("utf-8", "surrogateescape").replace(str(copy), "the file")
        if status != highspy.HighsStatus.kOk or re.search("^WARNING.*ignor", said, re.MULTILINE | re.IGNORECASE):
            raise _complaint(lines, format, said)
    try:
        model = highs.getModel()
        _ = model.lp_.col_names_, model.lp_.row_names_
    except UnicodeDecodeError:
        raise ValueError(SAVE_AS_UTF8) from None
    return model


def _complaint(lines: Lines, format: str, log: str) -> ValueError:
    """One line from what HiGHS has logged."""
    causes = re.findall(r"^(?:ERROR|WARNING):\s*(.*)", log, re.MULTILINE)[:1] + re.findall(r"\^ (.*)", log)[:1]
    cause = ascii(": ".join(causes)[:300])[1:-1] if causes else "it is truncated or damaged"
    cause = f"not a readable {format.upper()} file: {cause}"
    line = re.search(r"^ *(\d+) \|", log, re.MULTILINE)
    return lines.error(cause, int(line[1])) if line else ValueError(cause)
