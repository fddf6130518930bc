"""The kernel that a driver picks for a model."""

from collections.abc import Callable

from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.spin import gibbs, metropolis
from jaxanneal.kernels.tour import tour_moves
from jaxanneal.models import TSP, Ising, Model


def as_kernel(problem: Model | Kernel, spin_rule: Callable[[Ising], Kernel]) -> Kernel:
    """`problem` if it is a kernel, or else the kernel of that model."""
    if isinstance(problem, Kernel):
        return problem
    if callable(problem):
        raise TypeError("an energy function needs a move and a start; pass ja.hastings(energy, propose, start)")
    return tour_moves(problem) if isinstance(problem, TSP) else spin_rule(problem)


def as_exact_kernel(problem: Model | Kernel, spin_rule: Callable[[Ising], Kernel] = gibbs) -> Kernel:
    """A kernel whose states follow the Boltzmann law."""
    kernel = as_kernel(problem, spin_rule)
    if not kernel.exact:
        raise ValueError(f"{kernel!r} takes shortcuts that break the Boltzmann law, so it can only search for minima")
    return kernel


def as_search_kernel(problem: Model | Kernel) -> Kernel:
    """A kernel that finds minima as fast as it can."""
    return as_kernel(problem, metropolis).for_annealing()
