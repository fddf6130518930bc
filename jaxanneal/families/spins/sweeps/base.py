"""What the sweeps over spins share: their protocol, and the pricing of a flip by its field."""

import abc
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._runtime.arrays import Array
from jaxanneal.core.joining import beside_replicas
from jaxanneal.core.site_loop import UNROLL, Index, Pricing, Rule, rows, visit_sites

Update = Rule  # for spins, whose price is their field
Threshold = Callable[[jax.Array, jax.Array], jax.Array | float]


class Sweep(abc.ABC):
    """The couplings W, laid out for one kind of loop."""

    @property
    @abc.abstractmethod
    def work(self) -> int:
        """The rough cost of one sweep of one replica, in updates of an isolated site."""

    @abc.abstractmethod
    def load(self, couplings: jax.Array) -> "Sweep":
        """Fill a sweep that has only its index tables."""

    @abc.abstractmethod
    def fields(self, spins: jax.Array) -> jax.Array:
        """W @ spins, [n, R]."""

    def alignment(self, spins: jax.Array, biases: Array) -> jax.Array:
        """s'(Ws + b), [R]."""
        return jnp.sum(spins * (self.fields(spins) + columns(biases)), 0)

    @abc.abstractmethod
    def run(
        self, update: Update, spins: jax.Array, biases: Array, key: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        """Update the sites in order or, given a key, at random. Returns the spins and their `tally`."""


def columns(biases: Array) -> Array:
    """Biases [n], or [n, R] where each replica has its own, in a shape that adds to [n, R]."""
    return beside_replicas(biases, 1)


def tally(old: jax.Array, new: jax.Array, field: jax.Array) -> jax.Array:
    """The change in energy and the distance moved (2 for a flip), stacked as [2, ...].

    One select makes both. Two kernels that read a large array side by side stop XLA from fusing the loop.
    """
    change = (old - new).astype(field.dtype)
    return jnp.where(lax.broadcasted_iota(jnp.int32, (2, *change.shape), 0) == 0, change * field, jnp.abs(change))


def weighted_sum(
    spins: jax.Array,
    neighbours: Array,
    weights: Array,
    begin: jax.Array,
    end: jax.Array,
    total: jax.Array | None = None,
) -> jax.Array:
    """Add weight * spins[neighbour] to `total`, for the slots in chunks `begin` to `end`.

    The sum has the weights' type.
    """

    def add(chunk: jax.Array, total: jax.Array) -> jax.Array:
        slots = [chunk * UNROLL + k for k in range(UNROLL)]
        terms = [(rows(weights, slot), rows(spins, rows(neighbours, slot)).astype(weights.dtype)) for slot in slots]
        if jnp.issubdtype(weights.dtype, jnp.floating):
            return sum((weight * spin for weight, spin in terms), total)
        # Processors cannot multiply bytes. But -1 has every bit set, and +1 only the one that 2w lacks.
        return total + sum(weight for weight, _ in terms) - sum(spin & 2 * weight for weight, spin in terms)

    return lax.fori_loop(begin, end, add, jnp.zeros(spins.shape[1], weights.dtype) if total is None else total)


def walk(
    update: Update,
    field_at: Callable[[jax.Array, jax.Array, jax.Array], jax.Array],
    spins: jax.Array,
    site_of: Callable[[jax.Array], jax.Array],
    begin: Index,
    end: Index,
    count: Callable[[jax.Array, jax.Array, jax.Array], jax.Array] = tally,
) -> tuple[jax.Array, jax.Array]:
    """`visit_sites` for spins, which are priced by `field_at(spins, site, visit)`."""
    pricing = Pricing(lambda spins, _, site, visit: field_at(spins, site, visit), count)
    return visit_sites(pricing, update, spins, site_of, (begin, end))[::2]


def flip_if(passes: Callable[[jax.Array, jax.Array, jax.Array], jax.Array], held: jax.Array | None) -> Rule:
    """Flip each free spin for which `passes(sites, visits, dE)`, where dE = 2 s f."""

    def rule(sites: jax.Array, visits: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
        flip = passes(sites, visits, 2 * old * field)
        return jnp.where(flip if held is None else flip & ~rows(held, sites), -old, old)

    return rule


def flip_below(threshold: Threshold, held: jax.Array | None) -> Rule:
    """Flip each free spin whose dE is below `threshold(sites, visits)`."""
    return flip_if(lambda sites, visits, change: change < threshold(sites, visits), held)
