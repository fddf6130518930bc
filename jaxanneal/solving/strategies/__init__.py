"""Strategies decide how `solve` spends its runs.

Start with `base`, the protocol, and `plain`, which has the two simplest. Each other file holds one strategy, and
registers it for the models that it suits.
"""

from jaxanneal.solving.strategies.base import Strategy
from jaxanneal.solving.strategies.choice import default_strategy
from jaxanneal.solving.strategies.fewest_colours import FewerColours
from jaxanneal.solving.strategies.multilevel import Multilevel
from jaxanneal.solving.strategies.plain import IndependentRuns, SingleRun
from jaxanneal.solving.strategies.reheating import Reheating, RunLengths
from jaxanneal.solving.strategies.renormalisation import Renormalisation
from jaxanneal.solving.strategies.scouting import Scouting
from jaxanneal.solving.strategies.tour_breeding import TourBreeding

__all__ = [
    "FewerColours",
    "IndependentRuns",
    "Multilevel",
    "Reheating",
    "Renormalisation",
    "RunLengths",
    "Scouting",
    "SingleRun",
    "Strategy",
    "TourBreeding",
    "default_strategy",
]
