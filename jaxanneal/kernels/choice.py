"""The kernel that a driver picks for a model."""

import functools
from collections.abc import Callable

from jaxanneal.core.model import Model, as_model
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.spin import gibbs, metropolis
from jaxanneal.models.ising import Ising

Rule = Callable[..., Kernel]


@functools.singledispatch
def default_kernel(model: Model, rule: Rule = gibbs) -> Kernel:
    """The kernel that drivers and `solve` use for a model, looked up by the model's type.

    Add yours with `default_kernel.register(YourModel, lambda model, rule: YourKernel(model))`. `rule` is the kernel
    that the driver would like for spins, such as `gibbs`; other models may ignore it.

    >>> import jaxanneal as ja
    >>> ja.kernels.default_kernel(ja.ising(1.0, graph=ja.graphs.lattice(6)), ja.metropolis).size
    6
    """
    name = type(as_model(model)).__name__
    raise TypeError(f"{name} has no kernel; pass one, or give it one with ja.kernels.default_kernel.register")


def by_drivers_rule(model: Model, rule: Rule = gibbs) -> Kernel:
    """The default kernel of a model whose sites have two values: the rule that the driver asks for."""
    return rule(model)


default_kernel.register(Ising, by_drivers_rule)


def as_kernel(problem: Model | Kernel, spin_rule: Rule) -> Kernel:
    """`problem` if it is a kernel, or else the kernel of that model."""
    if isinstance(problem, Kernel):
        return problem.for_devices().alone()
    if callable(problem) and not isinstance(problem, Model):
        raise TypeError("an energy function needs a move and a start; pass ja.hastings(energy, propose, start)")
    return default_kernel(problem, spin_rule)


def as_exact_kernel(problem: Model | Kernel, spin_rule: Rule = gibbs) -> Kernel:
    """A kernel whose states follow the Boltzmann law."""
    kernel = as_kernel(problem, spin_rule)
    if not kernel.exact:
        raise ValueError(
            f"{kernel!r} is not `exact`: it takes shortcuts that break the Boltzmann law, so it can only search"
        )
    return kernel


def as_search_kernel(problem: Model | Kernel) -> Kernel:
    """A kernel that finds minima as fast as it can."""
    return as_kernel(problem, metropolis).for_annealing()
