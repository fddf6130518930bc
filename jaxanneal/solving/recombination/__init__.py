"""Making one better state from several, on the host and in float64.

Start with `base`, the protocol. Each other file holds the recombination of one kind of model, and registers it.
"""

from jaxanneal.solving.recombination import labels, spins, tours
from jaxanneal.solving.recombination.base import Recombination, default_recombination, recombine

__all__ = ["Recombination", "default_recombination", "labels", "recombine", "spins", "tours"]
