"""What the sweeps share: their protocol, and the loop that visits one site at a time."""

import abc
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxanneal._arrays import Array

UNROLL = 4
WIDE = 8  # replicas that fill a vector register

Update = Callable[[jax.Array, jax.Array, jax.Array, jax.Array], jax.Array]
"""`update(sites, visits, old, field) -> new`, for one site (values [R]) or several unconnected ones ([k, R]).

`visits` numbers the draws of a sweep, and so selects their noise.
"""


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


def rows(array: Array, index: jax.Array) -> jax.Array:
    """`array[index]`. One unsigned index becomes a bare dynamic slice, which keeps a loop a single kernel."""
    return jnp.asarray(array)[index] if jnp.ndim(index) else lax.dynamic_index_in_dim(array, index, keepdims=False)


def columns(biases: Array) -> Array:
    """Biases [n], or [n, R] where each replica has its own, in a shape that adds to [n, R]."""
    return biases[:, None] if biases.ndim == 1 else biases


def one_kernel(loop: Callable[[jax.Array], Any], spins: jax.Array) -> Any:
    """`loop(spins)`, marked for JAX before 0.12 to compile into one CPU kernel even without `configure_cpu`.

    A marked loop cannot be batched; `Layout.unbatched` sees to that for `WIDE` replicas or more. Few sites are not
    marked either: XLA crashes on a marked loop that it has simplified away. It may also crash on a constant that
    the loop closes over as a JAX array, so give those as NumPy scalars.
    """
    if jax.__version_info__ >= (0, 12) or min(spins.shape) < WIDE or jax.default_backend() != "cpu":
        return loop(spins)
    return set_xla_metadata(jax.jit(loop)(spins), xla_cpu_small_call="true", inlineable="false")


def tally(old: jax.Array, new: jax.Array, field: jax.Array) -> jax.Array:
    """The change in energy and the distance moved (2 for a flip), stacked as [2, ...].

    One select makes both. Two kernels that read a large array side by side stop XLA from fusing the loop.
    """
    change = (old - new).astype(field.dtype)
    return jnp.where(lax.broadcasted_iota(jnp.int32, (2, *change.shape), 0) == 0, change * field, jnp.abs(change))


def empty_tally(spins: jax.Array) -> jax.Array:
    return jnp.zeros((2, spins.shape[1]))


def random_sites(key: jax.Array, count: int) -> jax.Array:
    """`count` draws from `range(count)`. All replicas share them; an order per replica would need a scatter."""
    return jax.random.randint(key, (count,), 0, count).astype(jnp.uint32)


def visiting(key: jax.Array | None, count: int) -> Callable[[jax.Array], jax.Array]:
    """The sites of given visits: in turn or, with a key, at random."""
    return (lambda visits: visits) if key is None else functools.partial(rows, random_sites(key, count))


def weighted_sum(
    spins: jax.Array,
    neighbours: Array,
    weights: Array,
    begin: jax.Array,
    end: jax.Array,
    total: jax.Array | None = None,
) -> jax.Array:
    """`total` plus weight * spins[neighbour] over slots `UNROLL * begin` to `UNROLL * end`, in the weights' type."""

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
    begin: Any,
    end: Any,
    count: Callable[[jax.Array, jax.Array, jax.Array], jax.Array] = tally,
) -> tuple[jax.Array, jax.Array]:
    """Make visits `begin` to `end` in turn, to the sites `site_of(visit)`, with `field_at(spins, site, visit)`."""

    def step(visit: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        spins, opposite, total = carry
        site, old = site_of(visit), -opposite
        field = field_at(spins, site, visit)
        spins = lax.dynamic_update_index_in_dim(spins, update(site, visit, old, field), site, 0)
        # `old` is carried, and `new` read back, so that nothing needs the array as it was before the write.
        # Otherwise XLA copies all of it at every visit. It is carried negated since LLVM unrolls a plain copy of 64
        # replicas, and then moves them one at a time.
        return spins, -rows(spins, site_of(visit + 1)), total + count(old, rows(spins, site), field)

    def loop(spins: jax.Array) -> tuple[jax.Array, ...]:
        return lax.fori_loop(begin, end, step, (spins, -rows(spins, site_of(begin)), empty_tally(spins)))

    spins, _, total = one_kernel(loop, spins)
    return spins, total


class Reader:
    """Reads scalars inside one loop body, each seeming to XLA to wait for the one before.

    XLA will not make one kernel of a body that could read large arrays in parallel. The false dependency is a zero
    that XLA cannot see through and LLVM can, so it costs nothing.
    """

    def __init__(self) -> None:
        self.zero: Any = np.uint32(0)

    def __call__(self, array: Array, index: Any) -> jax.Array:
        return self.after(lax.optimization_barrier(rows(array, index + self.zero)))

    def after(self, value: jax.Array) -> jax.Array:
        """Make later reads wait for `value`."""
        self.zero = ~(value.astype(jnp.uint32) | 1) & 1
        return value
