"""`solve`, which spends a budget of time on the drivers.

Start with `solver`, and then `budget`, the one loop under it. In that loop a strategy plans each run, a method makes
it, and a `Search` keeps the best state. Each family has a file or a folder here, which registers its presolve, first
answers, strategy and recombination. `penalties` finds the rows that are hidden in a QUBO.
"""

from jaxanneal.solving import factors  # noqa: F401
from jaxanneal.solving.labels.fewest_colours import FewerColours
from jaxanneal.solving.labels.multilevel import Multilevel
from jaxanneal.solving.methods import Plan, Run
from jaxanneal.solving.permutations.tour_breeding import TourBreeding
from jaxanneal.solving.recombination import Recombination, default_recombination
from jaxanneal.solving.rows.scouting import Scouting
from jaxanneal.solving.search import Search
from jaxanneal.solving.solution import CompilationWarning
from jaxanneal.solving.spins.renormalisation import Renormalisation
from jaxanneal.solving.strategies import IndependentRuns, Reheating, RunLengths, SingleRun, Strategy, default_strategy

__all__ = [
    "CompilationWarning",
    "FewerColours",
    "IndependentRuns",
    "Multilevel",
    "Plan",
    "Recombination",
    "Reheating",
    "Renormalisation",
    "Run",
    "RunLengths",
    "Scouting",
    "Search",
    "SingleRun",
    "Strategy",
    "TourBreeding",
    "default_recombination",
    "default_strategy",
]
