"""A model of spins, bound to a sweep.

The index tables are leaves and the graph is left out, so models of equal shape share a compilation.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, check_choice, is_traced, namespace
from jaxanneal._runtime.compiling.jit import bounded_jit
from jaxanneal._runtime.compiling.memo import remembered
from jaxanneal._runtime.devices import ACCELERATOR, CPU, hardware
from jaxanneal._runtime.host import extended, frozen, to_host
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.models import graphs
from jaxanneal.models.ising import Ising, check_model
from jaxanneal.sweeps.noise import POOLED_FROM
from jaxanneal.sweeps.numbering import Numbering
from jaxanneal.sweeps.ordering import adjacency_of, bucket, is_well_connected, ordering, roomy
from jaxanneal.sweeps.reading import UNROLL
from jaxanneal.sweeps.sites import empty_tally
from jaxanneal.sweeps.spins.base import Sweep, Update, columns
from jaxanneal.sweeps.spins.byte_loop import NarrowSites, narrow_sites
from jaxanneal.sweeps.spins.colour_blocks import colour_blocks
from jaxanneal.sweeps.spins.panels import Panels
from jaxanneal.sweeps.spins.sparse import SiteLoop, rows_of, site_loop
from jaxanneal.sweeps.spins.unrolled_panels import UnrolledPanels

SWEEPS = ("auto", "sparse", "coloured", "dense")
SMALL_MODEL = 256  # sites up to which a padded layout has slots for every pair, so its shape ignores the graph
ROOMY = 16  # slots for each site in a layout with `room`
_SMALLEST_SHAPE = 128  # sites


@pytree
class Layout(Numbering):
    """A model in spins -1/+1 and in visiting order, whatever its own encoding and numbering.

    Attributes:
        sweep: the couplings between spins.
        biases: the biases on spins, [n]. For `run` and `fields` they may be [n, R].
        own_biases: the biases in the model's encoding, from which energies are computed without cancellation.
        narrow: the sites whose fields fit in a byte, if the sweep is the site loop and there are many sites.
    """

    sweep: Sweep
    biases: Array
    own_biases: Array
    offset: Array
    sites: Array
    ranks: Array
    binary: bool = static()
    narrow: NarrowSites | None = None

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

    def padded(self) -> "Layout":
        """This concrete layout of the site loop, with the idle sites of `padded_numbering`."""
        assert isinstance(self.sweep, SiteLoop)
        sites, ranks = self.padded_numbering()
        size = len(sites)
        return Layout(
            self.sweep.padded(size),
            extended(self.biases, size, 0),
            extended(self.own_biases, size, 0),
            self.offset,
            sites,
            ranks,
            self.binary,
            self.narrow and self.narrow.padded(size),
        )


def choose_sweep(model: Ising, platform: str | None = None) -> str:
    """The sweep for a platform, by default that of the devices in use."""
    size = model.num_sites
    kind = hardware() if platform is None else CPU if platform == "cpu" else ACCELERATOR
    return kind.sweep(size, size - 1 if model.graph is None else 2 * model.graph.num_edges / max(size, 1))


def lay_out(model: Ising, sweep: str = "auto", slots: int = 0, *, simultaneous: bool = False) -> Layout:
    """Bind `model` to the named sweep, with room for `slots` couplings. All three visit the sites in one order.

    A `simultaneous` layout is only for fields. On an accelerator it has no colours, and so needs fewer launches.
    """
    check_model(model)
    check_choice("sweep", sweep, SWEEPS)
    sweep = choose_sweep(model) if sweep == "auto" else sweep
    if sweep == "sparse" and hardware().cpu:
        return _lay_out_site_loop(model, slots)
    return _lay_out(model, sweep, slots, simultaneous)


@remembered
def _lay_out_site_loop(model: Ising, slots: int) -> Layout:
    return _lay_out(model, "sparse", slots, simultaneous=False)


def _lay_out(model: Ising, sweep: str, slots: int, simultaneous: bool) -> Layout:
    cpu = hardware().cpu
    options = (True,) if simultaneous and not cpu else ()
    sites = np.arange(model.num_sites, dtype=np.int32) if model.graph is None else ordering(model.graph, *options).sites
    tables: Any
    if sweep == "dense" or not model.num_sites:
        tables = (Panels if cpu else UnrolledPanels)(sites)
        couplings = model.matrix()
    else:
        graph = model.graph or _complete(model.num_sites)
        tables = site_loop(graph, slots) if sweep == "sparse" and cpu else colour_blocks(graph, *options)
        couplings = model.couplings if model.graph else model.matrix()[tuple(graph.edges.T)]
        spare = bucket(max(graph.num_edges + 1, slots)) - graph.num_edges - 1
        # Edge 0 is the zero that pads rows.
        couplings = namespace(couplings).concatenate([np.zeros(1), couplings, np.zeros(spare)])
    ranks = np.argsort(sites).astype(np.int32)
    return _load(Layout(tables, model.biases, model.biases, model.offset, sites, ranks, model.binary), couplings)


def lay_out_padded(model: Ising, room: int | None = None) -> Layout:
    """Bind a concrete model on a graph, with idle sites added at the end so that it has one of a few shapes.

    The site loop skips the idle sites. Without `room`, the layout has `padded_size` sites. With it, the layout has
    that many sites, and `ROOMY` slots for each.
    """
    assert model.graph is not None
    count = model.num_sites
    size = room or padded_size(count)
    slots = size**2 if size <= SMALL_MODEL else ROOMY * size if room else 0
    biases = np.append(model.biases, np.zeros(size - count))
    if not hardware().cpu or (not slots and choose_sweep(model) == "dense"):
        padded = dataclasses.replace(model, biases=biases, graph=graphs.Graph(model.graph.edges, size))
        return lay_out(padded, "dense" if size <= SMALL_MODEL else "auto", slots)

    sites = np.arange(size, dtype=np.int32)
    if slots and is_well_connected(model.graph):
        loop = rows_of(adjacency_of(model.graph.edges, count), slots)
    else:
        sites[:count] = ordering(model.graph).sites
        loop = rows_of(ordering(model.graph).adjacency, slots)
    starts = np.append(loop.starts, np.full(size - count, loop.starts[-1]))
    loop = dataclasses.replace(loop, starts=starts, used=np.array(count, np.uint32))
    couplings = np.zeros(len(loop.neighbours) // 2 + 1)
    couplings[1 : 1 + len(model.couplings)] = model.couplings
    ranks = np.argsort(sites).astype(np.int32)
    return _load(Layout(loop, biases, biases, np.asarray(model.offset, float), sites, ranks, model.binary), couplings)


def padded_size(count: int) -> int:
    """The sites in the shape that holds `count`."""
    return roomy(count, _SMALLEST_SHAPE)


def room_needed(model: Ising) -> float:
    """The least `room` that is sure to hold a model on a graph. Each edge takes two slots, and rows are padded."""
    slots = 2 * len(model.couplings) + (UNROLL - 1) * model.size
    return max(model.size, slots / ROOMY)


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
    narrow = narrow_sites(sweep, biases) if len(biases) >= POOLED_FROM else None
    return dataclasses.replace(layout, sweep=sweep, biases=biases, narrow=narrow)
