"""A model of spins, bound to a sweep.

The index tables are leaves and the graph is left out, so models of equal shape share a compilation.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, check_choice, is_traced, namespace
from jaxanneal._runtime.compiling import bounded_jit, remembered, remembered_on_host
from jaxanneal._runtime.devices import ACCELERATOR, CPU, hardware
from jaxanneal._runtime.host import extended, frozen, to_host
from jaxanneal._runtime.pytrees import dispensable, per_replica, pytree, static
from jaxanneal.core import graphs
from jaxanneal.core.noise import POOLED_FROM
from jaxanneal.core.ordering import Numbering, ordering
from jaxanneal.core.padding import Room, bucket
from jaxanneal.core.site_loop import empty_tally
from jaxanneal.families.spins.ising import Ising, check_model
from jaxanneal.families.spins.sweeps.base import Sweep, Update, columns
from jaxanneal.families.spins.sweeps.byte_loop import NarrowSites, narrow_sites
from jaxanneal.families.spins.sweeps.colour_blocks import colour_blocks
from jaxanneal.families.spins.sweeps.panels import Panels
from jaxanneal.families.spins.sweeps.sparse import SiteLoop, site_loop
from jaxanneal.families.spins.sweeps.unrolled_panels import UnrolledPanels

SWEEPS = ("auto", "sparse", "coloured", "dense")


@pytree
class Layout(Numbering):
    """A model in spins -1/+1 and in visiting order, whatever its own encoding and numbering.

    Attributes:
        sweep: the couplings between spins.
        biases: the biases on spins, [n].
        own_biases: the biases in the model's encoding, from which energies are computed without cancellation.
        narrow: the sites whose fields fit in a byte, if the sweep is the site loop and there are many sites.
    """

    sweep: Sweep
    biases: Array = per_replica()
    own_biases: Array = per_replica()
    offset: Array = per_replica()
    sites: Array
    ranks: Array
    binary: bool = static()
    narrow: NarrowSites | None = dispensable(default=None)

    def coupled(self, spins: jax.Array) -> jax.Array:
        """Ws, [n, R]."""
        return self.sweep.fields(spins) if self.num_sites else jnp.zeros(spins.shape)

    def fields(self, spins: jax.Array) -> jax.Array:
        """Ws + b, [n, R]."""
        return self.coupled(spins) + columns(self.biases)

    def strengths(self) -> jax.Array:
        """The largest field that each site can feel, [n, 1]."""
        return self.mapped(jnp.abs).fields(jnp.ones((self.num_sites, 1)))

    def mapped(self, function: Callable[[jax.Array], jax.Array]) -> "Layout":
        """A layout with `function` applied to each coupling and bias. It serves only for the fields of float spins."""
        return jax.tree.map(lambda leaf: function(leaf) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf, self)

    def energy(self, spins: jax.Array) -> jax.Array:
        """The model's energy less its offset, [R]."""
        values, half = (self.encode(spins), 2.0) if self.binary else (spins, 0.5)  # W for 0/1 is 4 W for spins
        return -half * self.sweep.alignment(values, self.own_biases / half)

    def run(self, update: Update, spins: jax.Array, key: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
        """One sweep; see `Sweep.run`."""
        return self.sweep.run(update, spins, self.biases, key) if self.num_sites else (spins, empty_tally(spins))

    def encode(self, spins: jax.Array) -> jax.Array:
        """Spins, or their means, in the model's encoding."""
        return ((spins + 1) / 2).astype(spins.dtype) if self.binary else spins

    def outward(self, spins: jax.Array) -> jax.Array:
        """[n, R] in visiting order to [R, n] in the model's numbering and encoding."""
        return self.encode(spins)[self.ranks].T

    @remembered_on_host
    def padded(self, room: Room) -> "Layout":
        """This concrete layout with idle sites. Its sweep is the site loop, or an accelerator's panels."""
        sweep = cast(SiteLoop, self.sweep).padded(room)
        biases, own_biases = (extended(each, room.sites, 0) for each in (self.biases, self.own_biases))
        layout = Layout(sweep, biases, own_biases, self.offset, *self.padded_numbering(room.sites), self.binary)
        return _with_byte_loop(layout)


def choose_sweep(model: Ising, platform: str | None = None) -> str:
    """The sweep for a platform, by default that of the devices in use."""
    size = model.num_sites
    kind = hardware() if platform is None else CPU if platform == "cpu" else ACCELERATOR
    return kind.sweep(size, size - 1 if model.graph is None else 2 * model.graph.num_edges / max(size, 1))


def lay_out(model: Ising, sweep: str = "auto", *, simultaneous: bool = False) -> Layout:
    """Bind `model` to the named sweep. All three visit the sites in one order.

    A `simultaneous` layout is only for fields. On an accelerator it has no colours, and so needs fewer launches.
    """
    check_model(model)
    check_choice("sweep", sweep, SWEEPS)
    sweep = choose_sweep(model) if sweep == "auto" else sweep
    if sweep == "sparse" and hardware().cpu:
        return _lay_out_site_loop(model)
    return _lay_out(model, sweep, simultaneous)


@remembered
def _lay_out_site_loop(model: Ising) -> Layout:
    return _lay_out(model, "sparse", simultaneous=False)


def _lay_out(model: Ising, sweep: str, simultaneous: bool) -> Layout:
    cpu = hardware().cpu
    options = (True,) if simultaneous and not cpu else ()
    sites = np.arange(model.num_sites, dtype=np.int32) if model.graph is None else ordering(model.graph, *options).sites
    tables: Any
    if sweep == "dense" or not model.num_sites:
        tables = (Panels if cpu else UnrolledPanels)(sites)
        couplings = model.matrix()
    else:
        graph = model.graph or _complete(model.num_sites)
        tables = site_loop(graph) if sweep == "sparse" and cpu else colour_blocks(graph, *options)
        couplings = model.couplings if model.graph else model.matrix()[tuple(graph.edges.T)]
        spare = bucket(graph.num_edges + 1) - graph.num_edges - 1
        # Edge 0 is the zero that pads rows.
        couplings = namespace(couplings).concatenate([np.zeros(1), couplings, np.zeros(spare)])
    ranks = np.argsort(sites).astype(np.int32)
    return _load(Layout(tables, model.biases, model.biases, model.offset, sites, ranks, model.binary), couplings)


_complete = functools.lru_cache(maxsize=8)(graphs.complete)


def _load(empty: Layout, couplings: Array) -> Layout:
    """Fill a layout that has only its index tables: on the host if they are the site loop's, and all is concrete."""
    if not isinstance(empty.sweep, SiteLoop) or is_traced(empty, couplings):
        return _load_compiled(empty, couplings)
    with np.errstate(over="ignore", invalid="ignore"):  # of multiples that fit no narrow type, and are never read
        return frozen(_fill(*to_host((empty, couplings))))


@bounded_jit()
def _load_compiled(empty: Layout, couplings: jax.Array) -> Layout:
    # Where the caller's jit closes over the model, XLA would otherwise fold all this as constants, very slowly.
    return _fill(*lax.optimization_barrier((empty, couplings)))


def _fill(empty: Layout, couplings: Any) -> Layout:
    own_biases = empty.own_biases[empty.sites]
    sweep = empty.sweep.load(couplings / 4 if empty.binary else couplings)
    layout = dataclasses.replace(empty, sweep=sweep, biases=own_biases, own_biases=own_biases)
    biases = own_biases
    if not isinstance(sweep, SiteLoop):
        if layout.binary:  # x = (s + 1)/2
            biases = own_biases / 2 + layout.coupled(jnp.ones((layout.num_sites, 1)))[:, 0]
        return dataclasses.replace(layout, biases=biases)
    if layout.binary:
        biases = own_biases / 2 + sweep.row_sums(sweep.weights)
    if isinstance(couplings, np.ndarray):
        sweep = sweep.only_floats()
    return _with_byte_loop(dataclasses.replace(layout, sweep=sweep, biases=biases))


def _with_byte_loop(layout: Layout) -> Layout:
    if not isinstance(layout.sweep, SiteLoop) or layout.num_sites < POOLED_FROM:
        return layout
    sweep = layout.sweep.only_floats() if isinstance(layout.biases, np.ndarray) else layout.sweep
    with np.errstate(over="ignore", invalid="ignore"):  # of multiples that fit no byte, and are never read
        return dataclasses.replace(layout, sweep=sweep, narrow=narrow_sites(sweep, layout.biases))
