"""The site loop wholly in bytes, for couplings and biases that are small multiples of one unit.

A flip's cost is then a whole number, so the noise can be rounded up to one beforehand without changing any decision.
No float is left in the loop, and a vector register holds four times as many replicas.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.host import library
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.noise import Law, Source
from jaxanneal.core.site_loop import Pricing, Reader, empty_tally, rows, visit_sites
from jaxanneal.families.spins.sweeps.base import weighted_sum
from jaxanneal.families.spins.sweeps.sparse import SiteLoop

_LARGEST = 126  # the largest field, in units, that fits in a byte together with its rounded noise
_SPAN = 256  # visits whose changes in energy are sure to add up within int16

Visit = Callable[[jax.Array, jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
"""`visit(spins, begin, end) -> (spins, tally)`, the ordinary loop over some sites."""


@pytree
class NarrowSites:
    """Which sites have fields that fit in a byte.

    A few sites that do not fit, such as hubs, take the ordinary loop without slowing down the others.

    Attributes:
        biases: the biases, in units.
        wide: for each site, the first site from it on that does not fit, [n + 1].
        narrow: for each site, the first site from it on that fits, [n + 1].
        all_fit: True if every site is known to fit, so that the ordinary loop need not be compiled.
    """

    biases: Array
    wide: Array
    narrow: Array
    all_fit: bool = static(default=False)

    def run(
        self,
        loop: SiteLoop,
        limits: Source,
        held: jax.Array | None,
        spins: jax.Array,
        otherwise: Visit,
        applies: jax.Array | None = None,
    ) -> tuple[jax.Array, jax.Array]:
        """A systematic sweep that flips each spin whose s f, in units, is below `limits(site)`.

        `otherwise` visits the stretches of sites that do not fit in bytes, or all of them if `applies` is False.
        """

        def price(spins: jax.Array, _: None, site: jax.Array, __: jax.Array) -> jax.Array:
            read = Reader()
            begin = read(loop.starts, site)
            end = read(loop.starts, site + 1)
            bias = read(self.biases, site)
            return weighted_sum(spins, loop.neighbours, loop.multiples[0], begin, end, jnp.full(spins.shape[1], bias))

        def rule(site: jax.Array, _: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
            flip = jnp.where(old > 0, field, -field) < limits(site)
            return jnp.where(flip if held is None else flip & ~rows(held, site), -old, old)

        def tally(old: jax.Array, new: jax.Array, field: jax.Array) -> jax.Array:
            first = lax.broadcasted_iota(jnp.int32, (2, len(old)), 0) == 0
            return jnp.where(old == new, 0, jnp.where(first, jnp.where(old > 0, field, -field), 1)).astype(jnp.int16)

        def stretch(carry: PyTree) -> PyTree:
            begin, spins, whole, total = carry
            middle = jnp.minimum(jnp.minimum(rows(self.wide, begin), begin + _SPAN), count)
            end = jnp.minimum(rows(self.narrow, middle), count)
            if applies is not None:
                middle, end = jnp.where(applies, middle, begin), jnp.where(applies, end, count)
            spins, _, part = visit_sites(
                Pricing(price, tally), rule, spins, lambda site: site, (begin, middle), None, np.int16
            )
            if self.all_fit and applies is None:
                return middle, spins, whole + part, total
            spins, rest = otherwise(spins, middle, end)
            return end, spins, whole + part, total + rest

        count = loop.visits
        zeros = empty_tally(spins)
        start = jnp.uint32(0), spins, zeros.astype(jnp.int32), zeros
        _, spins, whole, total = lax.while_loop(lambda carry: carry[0] < count, stretch, start)
        return spins, total + jnp.stack([whole[0] * loop.unit, whole[1].astype(total.dtype)]) * 2


def narrow_sites(loop: SiteLoop, biases: Array) -> NarrowSites | None:
    """The table for a loaded loop. On the host, it is None if no site that has neighbours fits."""
    xp = library(biases)
    multiples = xp.round(biases / loop.unit)
    fits = (multiples * loop.unit == biases) & (loop.totals + abs(multiples) <= _LARGEST)
    if xp is np and not (loop.multiples and (fits & (np.asarray(loop.totals) > 0)).any()):
        return None

    def next_site_with(flags: Array) -> Array:
        places = xp.where(xp.append(flags, True), xp.arange(len(biases) + 1, dtype=np.uint32), np.uint32(len(biases)))
        return np.minimum.accumulate(places[::-1])[::-1] if xp is np else lax.cummin(places, reverse=True)

    all_fit = xp is np and bool(fits.all())
    return NarrowSites(multiples.astype(np.int8), next_site_with(~fits), next_site_with(fits), all_fit)


def in_units(limits: Array, unit: Array | float) -> jax.Array:
    """Round limits on dE up to whole units. A flip that costs 2 k units is below its limit if k is below the result."""
    whole = jnp.round(jnp.clip(limits / unit / 2, -_LARGEST - 1, _LARGEST))
    return jnp.where(limits == limits, whole + (2 * (whole * unit) < limits), -_LARGEST - 1).astype(jnp.int8)


def limits_of_rule(chances: Callable[[jax.Array], jax.Array], unit: Array) -> tuple[Law, jax.Array]:
    """For a rule that gives the `chances` of changes in energy: the limits in units for draws between 0 and 1.

    Also returns whether they apply, which they do if no dearer flip has a higher chance.
    """
    rising = jnp.clip(jnp.nan_to_num(chances(2 * unit * jnp.arange(_LARGEST, -_LARGEST - 1, -1))), 0, 1)

    def limits(draws: jax.Array) -> jax.Array:
        def count(place: jax.Array, limits: jax.Array) -> jax.Array:
            return limits - (rows(rising, place) < draws)

        first = jnp.full(draws.shape, _LARGEST + 1)
        return lax.fori_loop(np.uint32(0), np.uint32(len(rising)), count, first, unroll=23).astype(jnp.int8)

    return limits, jnp.all(rising[1:] >= rising[:-1])
