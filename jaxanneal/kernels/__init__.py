"""The protocol of a Markov kernel, which makes one sweep of many replicas at a given temperature.

Start with `base` and `state`. `choice` finds the kernel for a model, and `compose` joins kernels. The kernels
themselves are in `families`.
"""

from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.kernels.base import Bookkeeping, Equilibrium, Kernel, Searching, Sharing, Sizing
from jaxanneal.kernels.choice import as_kernel, default_kernel, gibbs, metropolis
from jaxanneal.kernels.state import State, keep_better

__all__ = [
    "Bookkeeping",
    "Equilibrium",
    "Kernel",
    "Searching",
    "Sharing",
    "Sizing",
    "State",
    "as_kernel",
    "default_kernel",
    "gibbs",
    "keep_better",
    "metropolis",
    "pytree",
    "static",
]
