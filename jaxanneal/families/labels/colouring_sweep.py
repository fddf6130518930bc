"""A heat bath for colouring on a CPU, which weighs 32 colours in each word.

Three sets of bits say which colours a node's neighbours have at least once, twice and three times. A colour with three
conflicts or more is never taken, so this is for annealing only.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal.core.noise import Source, fraction, scramble
from jaxanneal.core.site_loop import UNROLL, Pricing, rows, visit_sites, visiting
from jaxanneal.families.labels.layout import row_and_label
from jaxanneal.families.spins.sweeps.sparse import SiteLoop

WORD = 32  # colours in one uint32


def _nth_bit(words: list[jax.Array], rank: jax.Array) -> jax.Array:
    """The place of the set bit that has `rank` others below it."""
    word = words[0]
    place = jnp.zeros_like(rank)
    for later in words[1:]:
        passed = rank >= (count := lax.population_count(word))
        word = jnp.where(passed, later, word)
        place = place + WORD * passed
        rank = rank - count * passed
    for width in (16, 8, 4, 2, 1):
        passed = rank >= (count := lax.population_count(word & (2**width - 1)))
        word = jnp.where(passed, word >> width, word)
        place = place + width * passed
        rank = rank - count * passed
    return place


def sweep_colours(
    loop: SiteLoop, allowed: Array, odds: jax.Array, source: Source, colours: jax.Array, held: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    """One sweep. `allowed` has a bit for each colour, [words], and each conflict multiplies a chance by `odds`.

    Returns the colours, and the change in conflicts and twice the moves made, [2, R].
    """
    firsts = WORD * np.arange(len(allowed), dtype=np.uint32)[:, None]

    def price(colours: jax.Array, _: None, site: jax.Array, visit: jax.Array) -> PyTree:
        span, old = row_and_label(loop, colours, site)
        old = old.astype(jnp.uint32)

        def add(chunk: jax.Array, carry: PyTree) -> PyTree:
            once, twice, thrice, own = carry
            for slot in (chunk * UNROLL + k for k in range(UNROLL)):
                other = rows(colours, rows(loop.neighbours, slot)).astype(jnp.uint32)
                real = (rows(loop.weights.weight, slot) != 0).astype(jnp.uint32)
                bit = real << (other - firsts)
                thrice = thrice | twice & bit
                twice = twice | once & bit
                once = once | bit
                own += jnp.where(other == old, real, 0)
            return once, twice, thrice, own

        none = jnp.zeros((len(allowed), len(old)), jnp.uint32)
        once, twice, thrice, own = lax.fori_loop(span[0], span[1], add, (none, none, none, none[0]))
        sets = [list(bits & allowed[:, None]) for bits in (~once, once & ~twice, twice & ~thrice)]
        free, one, two = lax.optimization_barrier([jnp.int32(sum(map(lax.population_count, words))) for words in sets])
        # In units of the chance of a colour with the fewest conflicts, so that nothing underflows.
        second = jnp.where(free > 0, odds, 1)
        third = jnp.where(free + one > 0, second * odds, 1)
        bits = source(visit)
        mark = fraction(bits) * (free + one * second + two * third)
        conflicts = lax.optimization_barrier(
            (mark > free).astype(jnp.int32) + ((mark > free + one * second) & (two > 0))
        )
        count, *words = (lax.select_n(conflicts, *choices) for choices in [(free, one, two), *zip(*sets, strict=True)])
        rank = (scramble(bits, np.uint32(1)) >> 8) * count.astype(jnp.uint32) >> 24
        moves = count > 0 if held is None else (count > 0) & ~rows(held, site)
        new = jnp.where(moves, _nth_bit(words, rank), old).astype(jnp.uint8)
        return lax.optimization_barrier((new, conflicts - own.astype(jnp.int32)))

    def tally(old: jax.Array, new: jax.Array, priced: PyTree) -> jax.Array:
        return jnp.where(old == new, 0, jnp.where(np.arange(2)[:, None] == 0, priced[1], 2)).astype(float)

    span = np.uint32(0), loop.visits
    return visit_sites(Pricing(price, tally), lambda *at: at[3][0], colours, visiting(None, len(colours)), span)[::2]
