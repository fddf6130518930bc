"""`--plot`."""

import io
from pathlib import Path

import jax
import numpy as np

from jaxanneal._atomic import write_atomically
from jaxanneal._extras import needs
from jaxanneal.cli.search import Search
from jaxanneal.drivers.anneal import Trace
from jaxanneal.models import TSP

with needs("plot"):
    from matplotlib.figure import Figure

    from jaxanneal import plot

_KINDS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_POINTS = 4000


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in _KINDS:
        raise ValueError(f"--plot {path} must end in one of {', '.join(_KINDS)}")


def save_picture(path: Path, search: Search, name: str, title: str) -> None:
    """A tour on its map, else the best run as it cooled, else a histogram. `name` is that of the objective."""
    figure, model, run = Figure((7, 5), layout="constrained"), search.problem.model, search.shown
    ax = figure.subplots()
    if isinstance(model, TSP) and model.coordinates is not None:
        plot.tour(model, search.state, names=getattr(search.problem, "names", None), ax=ax)
    elif run is not None and run.trace is not None:
        kept = np.linspace(0, run.sweeps - 1, min(run.sweeps, _POINTS)).astype(int)
        course = jax.tree.map(lambda leaf: np.asarray(leaf)[kept], run.trace)
        signed = Trace(
            course.temperature, search.sign * course.energy, search.sign * course.best_energy, course.acceptance
        )
        plot.trace(signed, against="temperature", ax=ax).set_ylabel(name)
        ax.axhline(search.objective, color="gray", linestyle=":", label="the answer")
        ax.legend(loc="best")
    else:
        plot.energies([search.objective] if run is None else search.sign * run.energies, ax=ax).set_xlabel(name)
    ax.set_title(title, parse_math=False)
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower(), dpi=120)
    write_atomically(path, content.getvalue())
