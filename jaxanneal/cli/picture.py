"""`--plot`."""

import io
from pathlib import Path

import jax
import numpy as np

from jaxanneal._runtime.messages import needs
from jaxanneal.drivers.anneal import Trace
from jaxanneal.families.permutations.assignment import QuadraticAssignment
from jaxanneal.io.base import Problem, TourProblem
from jaxanneal.io.graph_problems import GraphProblem
from jaxanneal.io.writing import write_atomically
from jaxanneal.solving.solver import Solution

with needs("plot"):
    from matplotlib.figure import Figure

    from jaxanneal import plot

_KINDS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_POINTS = 4000
_MOST_EDGES = 100_000


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in _KINDS:
        raise ValueError(f"--plot {path} must end in one of {', '.join(_KINDS)}")


def save_picture(path: Path, problem: Problem, found: Solution, name: str, title: str) -> None:
    """The answer if it has a picture, else the best run as it cooled, else a histogram. `name` names the objective."""
    figure = Figure((7, 5), layout="constrained")
    sign = 1 if problem.sense == "min" else -1
    ax = figure.subplots()
    if isinstance(problem, TourProblem) and problem.model.coordinates is not None:
        plot.tour(problem.model, found.best_state, names=problem.names and [*map(_printable, problem.names)], ax=ax)
    elif isinstance(problem, GraphProblem) and problem.graph.num_edges <= _MOST_EDGES:
        plot.graph(problem.graph, found.best_state, ax=ax)
    elif isinstance(problem.model, QuadraticAssignment):
        plot.assignment(problem.model, found.best_state, ax=ax)
    elif found.trace is not None:
        sweeps = len(found.trace.energy)
        kept = np.linspace(0, sweeps - 1, min(sweeps, _POINTS)).astype(int)
        course = jax.tree.map(lambda leaf: np.asarray(leaf)[kept], found.trace)
        signed = Trace(course.temperature, sign * course.energy, sign * course.best_energy, course.acceptance)
        plot.trace(signed, against="temperature", ax=ax).set_ylabel(name)
        ax.axhline(found.objective, color="gray", linestyle=":", label="the answer")
        ax.legend(loc="best")
    else:
        finite = found.best_energies[np.isfinite(found.best_energies)]
        values = sign * finite if found.feasible and finite.size else [found.objective]
        plot.energies(values, ax=ax).set_xlabel(name)
    ax.set_title(_printable(title), parse_math=False)
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower(), dpi=120)
    write_atomically(path, content.getvalue())


def _printable(text: str) -> str:
    """Control characters would break an SVG file, and a file name's stray bytes the font."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
