"""Models. Each is an energy over states, and nothing here is random.

Start with `base`, the protocol, and `ising`. `encodings` builds Ising models from couplings, QUBOs and cuts.
"""

from jaxanneal.models.base import Model, energy, feasible
from jaxanneal.models.ising import Ising
from jaxanneal.models.tsp import TSP

__all__ = ["TSP", "Ising", "Model", "energy", "feasible"]
