"""A model bound to a sweep: index tables as leaves and no graph, so problems of equal shape share a compilation."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, check_choice, namespace, pytree, static
from jaxanneal._cache import cached_jit
from jaxanneal.devices import ACCELERATOR, CPU, hardware
from jaxanneal.models import graphs
from jaxanneal.models.ising import Ising, check_model
from jaxanneal.sweeps.base import WIDE, Sweep, Update, columns, empty_tally
from jaxanneal.sweeps.coloured import colour_blocks
from jaxanneal.sweeps.dense import Panels
from jaxanneal.sweeps.narrow import NarrowSites, narrow_sites
from jaxanneal.sweeps.noise import POOLED_FROM
from jaxanneal.sweeps.ordering import adjacency_of, bucket, is_well_connected, ordering
from jaxanneal.sweeps.packed import PackedRows, packed_rows
from jaxanneal.sweeps.sites import looped
from jaxanneal.sweeps.sparse import SiteLoop, rows_of, site_loop
from jaxanneal.sweeps.unrolled import UnrolledPanels

SWEEPS = ("auto", "sparse", "coloured", "dense")
ROOMY = 16
_Result = TypeVar("_Result")


class Numbering:
    """A model in visiting order. `sites` has the model's number of each site, and `ranks` is its inverse."""

    sites: Array
    ranks: Array

    @property
    def num_sites(self) -> int:
        return self.sites.shape[-1]

    def inward(self, values: Array, replicas: int) -> jax.Array:
        """[n] or [R, n] in the model's numbering to [n, R] in visiting order."""
        return jnp.broadcast_to(values, (replicas, self.num_sites)).T[self.sites]

    def unbatched(
        self, function: Callable[..., _Result], replicas: int, random: bool = False
    ) -> Callable[..., _Result]:
        """`function`, as a loop under `vmap` where a batch axis would slow it down.

        That is so on a CPU once the replicas fill a vector, and for a `random` order, which would need scatters.
        """
        return looped(function) if random or (replicas >= WIDE and hardware().cpu) else function


@pytree
class Layout(Numbering):
    """A model in spins -1/+1 and in visiting order, whatever its own encoding and numbering.

    Attributes:
        sweep: the couplings between spins.
        biases: the biases on spins, [n]. For `run` and `fields` they may be [n, R].
        own_biases: the biases in the model's encoding, from which energies are computed without cancellation.
        narrow: for the site loop on many sites, those that fit in bytes.
        packed: and its rows for packed replicas, where degrees are low.
    """

    sweep: Sweep
    biases: Array
    own_biases: Array
    offset: Array
    sites: Array
    ranks: Array
    binary: bool = static()
    narrow: NarrowSites | None = None
    packed: PackedRows | None = None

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
        """With `function` of each coupling and bias. It is good only for the fields of floats."""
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


def choose_sweep(model: Ising, platform: str | None = None) -> str:
    """The sweep for a platform, by default that of the devices in use."""
    size, kind = model.num_sites, hardware() if platform is None else CPU if platform == "cpu" else ACCELERATOR
    return kind.sweep(size, size - 1 if model.graph is None else 2 * model.graph.num_edges / max(size, 1))


def lay_out(model: Ising, sweep: str = "auto", slots: int = 0, *, simultaneous: bool = False) -> Layout:
    """Bind `model` to the named sweep, with room for `slots` couplings. All three visit the sites in one order.

    A `simultaneous` layout is only for fields. On an accelerator it has no colours, and so needs fewer launches.
    """
    check_model(model)
    check_choice("sweep", sweep, SWEEPS)
    sweep, cpu = choose_sweep(model) if sweep == "auto" else sweep, hardware().cpu
    options = (True,) if simultaneous and not cpu else ()
    sites = np.arange(model.num_sites, dtype=np.int32) if model.graph is None else ordering(model.graph, *options).sites
    tables: Any
    if sweep == "dense" or not model.num_sites:
        tables, couplings = (Panels if cpu else UnrolledPanels)(sites), model.matrix()
    else:
        graph = model.graph or _complete(model.num_sites)
        tables = site_loop(graph, slots) if sweep == "sparse" and cpu else colour_blocks(graph, *options)
        couplings = model.couplings if model.graph else model.matrix()[tuple(graph.edges.T)]
        spare = bucket(max(graph.num_edges + 1, slots)) - graph.num_edges - 1
        couplings = namespace(couplings).concatenate(
            [np.zeros(1), couplings, np.zeros(spare)]
        )  # edge 0 is the zero that pads rows
    ranks = np.argsort(sites).astype(np.int32)
    return _load(Layout(tables, model.biases, model.biases, model.offset, sites, ranks, model.binary), couplings)


def lay_out_padded(model: Ising, room: int | None = None) -> Layout:
    """A concrete model on a graph, with idle sites added at the end so that it has one of a few shapes.

    Every model of up to 128 sites gets one shape, and so does every one of up to 256. Larger sizes go up by eighths.
    With `room`, it has that many sites, and slots for a mean degree of `ROOMY`. The site loop skips idle sites.
    """
    assert model.graph is not None
    count, size = model.num_sites, room or padded_size(model.num_sites)
    slots, biases = (
        size**2 if size <= 256 else ROOMY * size if room else 0,
        np.append(model.biases, np.zeros(size - count)),
    )
    if not hardware().cpu or (not slots and choose_sweep(model) == "dense"):
        padded = dataclasses.replace(model, biases=biases, graph=graphs.Graph(model.graph.edges, size))
        return lay_out(padded, "dense" if size <= 256 else "auto", slots)
    sites = np.arange(size, dtype=np.int32)
    if slots and is_well_connected(model.graph):
        loop = rows_of(adjacency_of(model.graph.edges, count), slots)
    elif slots:
        loop, sites[:count] = rows_of(ordering(model.graph).adjacency, slots), ordering(model.graph).sites
    else:
        loop, sites[:count] = site_loop(model.graph), ordering(model.graph).sites
    starts = np.append(loop.starts, np.full(size - count, loop.starts[-1]))
    loop = dataclasses.replace(loop, starts=starts, used=np.array(count, np.uint32))
    couplings = np.zeros(len(loop.neighbours) // 2 + 1)
    couplings[1 : 1 + len(model.couplings)] = model.couplings
    return _load(
        Layout(
            loop,
            biases,
            biases,
            np.asarray(model.offset, float),
            sites,
            np.argsort(sites).astype(np.int32),
            model.binary,
        ),
        couplings,
    )


def padded_size(count: int) -> int:
    size = max(128, 1 << (count - 1).bit_length())
    return size if size <= 256 else count + -count % (size // 8)


_complete = functools.lru_cache(maxsize=8)(graphs.complete)


@cached_jit()
def _load(empty: Layout, couplings: jax.Array) -> Layout:
    # Where the caller's jit closes over the model, XLA would otherwise fold all this as constants, very slowly.
    empty, couplings = lax.optimization_barrier((empty, couplings))
    biases = jnp.asarray(empty.own_biases)[empty.sites]
    sweep = empty.sweep.load(couplings / 4 if empty.binary else couplings)
    layout = dataclasses.replace(empty, sweep=sweep, biases=biases, own_biases=biases)
    if layout.binary:  # x = (s + 1)/2
        biases = biases / 2 + layout.coupled(jnp.ones((layout.num_sites, 1)))[:, 0]
    narrow = narrow_sites(sweep, biases) if isinstance(sweep, SiteLoop) and len(biases) >= POOLED_FROM else None
    packed = packed_rows(sweep, biases) if isinstance(sweep, SiteLoop) and sweep.degree else None
    return dataclasses.replace(layout, biases=biases, narrow=narrow, packed=packed)
