"""The site loop, with its two replaceable parts: how a move is priced, and the rule that decides it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxanneal._arrays import Array, PyTree, chex
from jaxanneal.devices import hardware

WIDE = 8  # replicas that fill a vector register
Index = jax.Array | np.uint32

Rule = Callable[[jax.Array, jax.Array, jax.Array, PyTree], jax.Array]
"""`rule(sites, visits, old, price) -> new`, for one site (values [R]) or several unconnected ones ([k, R]).

`visits` numbers the draws of a sweep, and so selects their noise.
"""


class Pricing(NamedTuple):
    """What a move costs. Like a rule, each function may hold only dynamic slices and elementwise arithmetic.

    Attributes:
        price: `(values, running, site, visit) -> price`, such as a site's field [R], or one for each label.
        tally: `(old, new, price) -> [2, R]`, the change in energy and the distance moved.
        update: `(running, site, old, new) -> running`, for a price that is read from running totals.
    """

    price: Callable[[jax.Array, PyTree, jax.Array, jax.Array], PyTree]
    tally: Callable[[jax.Array, jax.Array, PyTree], jax.Array]
    update: Callable[[PyTree, jax.Array, jax.Array, jax.Array], PyTree] = lambda running, *_: running


def visit_sites(
    pricing: Pricing,
    rule: Rule,
    values: jax.Array,
    site_of: Callable[[jax.Array], jax.Array],
    span: tuple[Index, Index],
    running: PyTree = None,
    kind: type = float,
) -> tuple[jax.Array, PyTree, jax.Array]:
    """Make a `span` of visits to the sites `site_of(visit)`. Returns the values [n, R], `running` and the tally,
    which is of that `kind`.
    """
    chex.assert_rank(values, 2)

    def step(visit: jax.Array, carry: PyTree) -> PyTree:
        values, opposite, running, total = carry
        site, old = site_of(visit), -opposite
        price = pricing.price(values, running, site, visit)
        values = lax.dynamic_update_index_in_dim(values, rule(site, visit, old, price), site, 0)
        # `old` is carried, and `new` read back, so that nothing needs the array as it was before the write.
        # Otherwise XLA copies all of it at every visit. It is carried negated since LLVM unrolls a plain copy of 64
        # replicas, and then moves them one at a time.
        opposite, new = -rows(values, site_of(visit + 1)), rows(values, site)
        return values, opposite, pricing.update(running, site, old, new), total + pricing.tally(old, new, price)

    def loop(values: jax.Array) -> PyTree:
        first = -rows(values, site_of(span[0]))  # type: ignore[arg-type]
        return lax.fori_loop(*span, step, (values, first, running, empty_tally(values).astype(kind)))

    values, _, running, total = one_kernel(loop, values)
    return values, running, total


def empty_tally(values: jax.Array) -> jax.Array:
    return jnp.zeros((2, values.shape[1]))


def rows(array: Array, index: Index) -> jax.Array:
    """`array[index]`. One unsigned index becomes a bare dynamic slice, which keeps a loop a single kernel."""
    return jnp.asarray(array)[index] if jnp.ndim(index) else lax.dynamic_index_in_dim(array, index, keepdims=False)


def one_kernel(loop: Callable[[jax.Array], PyTree], spins: jax.Array) -> PyTree:
    """`loop(spins)`, marked for JAX before 0.12 to compile into one CPU kernel even without `configure_cpu`.

    A marked loop cannot be batched; `Layout.unbatched` sees to that for `WIDE` replicas or more. Few sites are not
    marked either: XLA crashes on a marked loop that it has simplified away. It may also crash on a constant that
    the loop closes over as a JAX array, so give those as NumPy scalars.
    """
    return (as_one_step(loop) if _needs_mark(*spins.shape) else loop)(spins)


def _needs_mark(*sizes: int) -> bool:
    return jax.__version_info__ < (0, 12) and min(sizes) >= WIDE and hardware().cpu


def in_sequence(body: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """A loop's body as one step. From JAX 0.12 on, a loop whose steps could run side by side is not one kernel.

    It is for `fori_loop`. As the whole body of a `while_loop`, XLA may wrongly move it out of the loop.
    """
    return body if jax.__version_info__ < (0, 12) or not hardware().cpu else as_one_step(body)


def as_one_step(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Marked as a CPU kernel of its own, which nothing is fused into or out of. It cannot be batched."""
    return lambda *args: set_xla_metadata(jax.jit(function)(*args), xla_cpu_small_call="true", inlineable="false")


def looped(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`function`, as a loop under `vmap`."""
    sequential = jax.custom_batching.sequential_vmap(function)
    return lambda *args: sequential(*lax.stop_gradient(args))


def in_turn(count: Any, body: Callable[[jax.Array, PyTree], PyTree], carry: PyTree, values: jax.Array | None) -> PyTree:
    """`lax.fori_loop` over unsigned turns, as one kernel on a CPU. `values` may tell that it is too small to mark."""

    def step(turn: jax.Array, carry: PyTree) -> PyTree:
        return in_sequence(body)(turn.astype(jnp.uint32), carry)

    def loop(carry: PyTree) -> PyTree:
        return lax.fori_loop(np.uint32(0), np.uint32(count) if isinstance(count, int) else count, step, carry)

    return (as_one_step(loop) if _needs_mark(WIDE, *(() if values is None else (count, *values.shape))) else loop)(
        carry
    )


def apart(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`function`, finished before whatever uses it begins. Before JAX 0.12 a barrier does not stop fusion."""
    return (
        (lambda *args: lax.optimization_barrier(function(*args)))
        if jax.__version_info__ >= (0, 12)
        else as_one_step(function)
    )


def negated_row(array: jax.Array, index: jax.Array) -> jax.Array:
    """Read once, before any write. LLVM would unroll a plain copy of 64 replicas, and move them one at a time."""
    if index.ndim:
        return lax.optimization_barrier(-rows(array, index))
    return apart(lambda array, index: -rows(array, index))(array, index)
