"""The flags."""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from jaxanneal import __version__
from jaxanneal.families.labels.potts import MOST_LABELS
from jaxanneal.io import FORMATS, KINDS
from jaxanneal.solving.methods import METHODS
from jaxanneal.solving.top import MOST_ANSWERS

MAX_SWEEPS = 10**8


def _number(kind: Callable[[str], float], allowed: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            if allowed(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, not {text!r}")

    return convert


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    count = _number(int, lambda value: 1 <= value <= MAX_SWEEPS, f"a whole number from 1 to {MAX_SWEEPS:,}")
    seed = _number(int, lambda value: value >= 0, "a whole number from 0")
    seconds = _number(float, lambda value: 0 < value < math.inf, "a positive number of seconds")
    finite = _number(float, math.isfinite, "a finite number")

    parser = argparse.ArgumentParser(prog="jaxanneal", description="Stochastic machines in JAX.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    # Abbreviations would stop working whenever a flag is added.
    about = "find a good solution of a graph problem, a QUBO, a tour, an assignment, clauses or a programme in a file"
    add = commands.add_parser("solve", help=about, description=about, allow_abbrev=False).add_argument
    add("file", type=Path, help="a graph, a matrix, cities, clauses, a programme or a network, which may be compressed")
    add("--as", dest="kind", choices=KINDS, help="what a bare graph, matrix or table means")
    colours = _number(int, lambda value: 2 <= value <= MOST_LABELS, f"a whole number from 2 to {MOST_LABELS}")
    add("--colours", "--colors", type=colours, metavar="K", help="colour a graph with K colours (default: the fewest)")
    add("--parts", type=colours, metavar="K", help="split a graph into K parts of equal size (default: 2)")
    share = _number(float, lambda value: 0 <= value < math.inf, "a number from 0, such as 0.03")
    add("--imbalance", type=share, metavar="X", help="let a part be larger by the share X (default: 0)")
    add("--evidence", type=Path, metavar="F", help="the evidence file of a UAI network")
    add("--format", choices=FORMATS, help="by default the header and the file's name decide")
    add("--problem", type=count, default=1, metavar="K", help="which problem of a bqp file, from 1")
    add(
        "--maximize",
        action="store_true",
        help="maximise a QUBO, an Ising model or a programme (cuts and bqp always are)",
    )
    add(
        "--method",
        choices=METHODS,
        default="auto",
        help="default: auto, which anneals or, on a large dense glass, bifurcates",
    )
    add(
        "--sweeps",
        type=count,
        metavar="N",
        help="sweeps in a run (default: 1000, more for tours, or fitted to --time-limit)",
    )
    add(
        "--replicas",
        type=count,
        metavar="N",
        help="replicas in a run (default: 256, fewer for tours and huge problems)",
    )
    add("--seed", type=seed, default=0, metavar="N", help="default: 0")
    add("--time-limit", type=seconds, metavar="S", help="keep improving the answer for S seconds")
    add("--target", type=finite, metavar="V", help="stop once the objective is V or better")
    answers = _number(int, lambda value: 1 <= value <= MOST_ANSWERS, f"a whole number from 1 to {MOST_ANSWERS:,}")
    add("--top", type=answers, default=1, metavar="K", help="report the K best distinct answers that are found")
    add("--start", type=Path, metavar="F", help="an earlier --output to start from; the answer is never worse")
    add("--json", action="store_true", help="print the report as one JSON object")
    add("--output", type=Path, metavar="F", help="also save the answer in F: as a .tour, as .csv, or else as JSON")
    add("--plot", type=Path, metavar="F", help="draw the tour or the cooling in F, such as run.png (needs matplotlib)")
    add("--no-cache", action="store_true", help="neither read nor keep compiled programs")
    return parser.parse_args(argv)
