"""The kernel that a driver picks for a model."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from jaxanneal._runtime.arrays import check_choice
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core.finite import FiniteModel, check_finite_model
from jaxanneal.core.model import Model, as_model
from jaxanneal.kernels.acceptance import Accept, Acceptance
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.binding import bound_to

SCANS = ("systematic", "random")
Rule = Callable[..., Kernel]


@with_default_promotion
def gibbs(model: Model, *, scan: str = "systematic", sweep: str = "auto") -> Any:
    """The Gibbs (Glauber) kernel: a visited spin becomes +1 with probability sigmoid(2 f / T).

    For labels it is the heat bath, which draws from softmax(f / T). Labels have no dense sweep.
    Products, clauses and constraints have one sweep of their own.

    Args:
        scan: "systematic" visits each site once; "random" draws n sites.
        sweep: "sparse" (the site loop), "coloured" (colour blocks), "dense" (matmul panels) or "auto".
            An accelerator has no site loop, and takes colour blocks for it.

    >>> import jaxanneal as ja
    >>> ja.gibbs(ja.ising(1.0, graph=ja.graphs.lattice((8, 8))), sweep="coloured")
    gibbs(64 sites, scan='systematic', ColourBlocks)
    """
    return _bind(model, "gibbs", scan, sweep)


@with_default_promotion
def metropolis(model: Model, *, accept: Accept | None = None, scan: str = "systematic", sweep: str = "auto") -> Any:
    """The Metropolis kernel: a proposed flip passes with probability min(1, exp(-dE / T)).

    A visit proposes a flip three times in four, which makes the chain ergodic; `anneal` always proposes.
    For labels it proposes one of the others. `scan` and `sweep` are as for `gibbs`.

    Args:
        accept: for spins and labels, your own rule `accept(change, temperature)`, which gives the probability that a
            move passes. It is a JAX function of two numbers. It is compiled in, so define it once; it may close over
            traced values. The chain keeps the Boltzmann law if accept(d, T) = exp(-d/T) accept(-d, T). The drivers
            that need that law refuse a rule that plainly breaks this.

    >>> import jaxanneal as ja
    >>> ja.metropolis(ja.ising(1.0, graph=ja.graphs.lattice(6)), scan="random", sweep="dense")
    metropolis(6 sites, scan='random', Panels)
    >>> import jax
    >>> def barker(change, temperature):
    ...     return jax.nn.sigmoid(-change / temperature)
    >>> ja.metropolis(ja.ising(1.0, graph=ja.graphs.lattice(6)), accept=barker).exact
    True
    """
    return _bind(model, "metropolis", scan, sweep, accept)


def slightly_lazy_metropolis(model: Model) -> Any:
    """Metropolis that proposes fifteen times in sixteen. It forgets slowly near T = inf, but fastest when cold."""
    return _bind(model, "slightly_lazy", "systematic", "auto")


def _bind(model: Model, rule: str, scan: str, sweep: str, accept: Accept | None = None) -> Any:
    check_choice("scan", scan, SCANS)
    kernel = site_kernel(check_finite_model(model), rule, scan, sweep)
    if accept is not None:
        if not hasattr(kernel, "acceptance"):
            raise TypeError(f"accept is for models from ising, qubo, maxcut and potts, not {type(model).__name__}")
        kernel = dataclasses.replace(kernel, acceptance=Acceptance.of(accept))
    return bound_to(kernel, model, _bind, rule, scan, sweep, accept)


@functools.singledispatch
def site_kernel(model: FiniteModel, rule: str, scan: str, sweep: str) -> Any:
    """The kernel that `gibbs` and `metropolis` return, looked up by the model's type."""
    raise TypeError(f"expected a model from potts, ising, qubo or maxcut, not {type(model).__name__}")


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
        flaw = getattr(kernel, "imbalance", None) or "it takes shortcuts that break the Boltzmann law"
        raise ValueError(f"{kernel!r} is not `exact`, so it can only search: {flaw}")
    return kernel


def as_search_kernel(problem: Model | Kernel) -> Kernel:
    """A kernel that finds minima as fast as it can."""
    return as_kernel(problem, metropolis).for_annealing()
