"""Markov kernels. Each makes one sweep of many replicas at a given temperature.

Start with `base`, the protocol, and `spin`, its simplest use. `choice` finds the kernel for a model, and `compose`
joins kernels. `shared` has their common parts. The other files and folders each hold one algorithm.
"""

from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.families.factors import kernel as factors
from jaxanneal.families.functions import langevin  # noqa: F401
from jaxanneal.families.functions import memory_kernel as memory  # noqa: F401
from jaxanneal.families.labels import colouring_kernel as colouring
from jaxanneal.families.labels import partition_kernel as partition
from jaxanneal.families.labels.kernel import LabelKernel
from jaxanneal.families.permutations import assignment_kernel as assignment
from jaxanneal.families.permutations import tour_kernel as tour
from jaxanneal.families.rows.kernels import constrained  # noqa: F401
from jaxanneal.families.spins import kernel as spin
from jaxanneal.families.spins.kernel import SpinKernel
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.capabilities import Bookkeeping, Equilibrium, Searching, Sharing, Sizing
from jaxanneal.kernels.choice import as_kernel, default_kernel, gibbs, metropolis
from jaxanneal.kernels.state import State

__all__ = [
    "Bookkeeping",
    "Equilibrium",
    "Kernel",
    "LabelKernel",
    "Searching",
    "Sharing",
    "Sizing",
    "SpinKernel",
    "State",
    "as_kernel",
    "default_kernel",
    "gibbs",
    "metropolis",
    "pytree",
    "static",
]
