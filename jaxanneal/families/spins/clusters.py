"""Kernels that move whole clusters of spins or labels."""

import abc
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree, is_traced
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import alias, pytree, static
from jaxanneal._runtime.unstable import looped
from jaxanneal.core import graphs, noise
from jaxanneal.core.finite import SiteModel, check_sites
from jaxanneal.core.model import Model
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.spins.ising import check_model, in_spins
from jaxanneal.families.spins.site_kernel import SiteKernel
from jaxanneal.families.spins.sweeps.components import Clusters, clusters_of
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.binding import BoundKernel, bound_to, unbound
from jaxanneal.kernels.choice import gibbs
from jaxanneal.kernels.compose import Composite
from jaxanneal.kernels.state import State
from jaxanneal.kernels.temperatures import not_compiled, range_of


@pytree
class ClusterKernel(BoundKernel):
    """A kernel that moves clusters. It leaves everything but `step` to `sites`, the model's kernel for single sites."""

    sites: SiteKernel
    clusters: Clusters

    uses_streams = True
    offset = alias("sites.offset")
    size = alias("sites.size")
    form = alias("sites.form")
    prepare = alias("sites.prepare")
    descend = alias("sites.descend")
    log_volume = alias("sites.log_volume")
    draw_at_infinity = alias("sites.draw_at_infinity")

    @property
    def work(self) -> int:
        return 8 * self.size + 2 * len(self.clusters.edges)

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        return self.sites.init(key, replicas, start, clamp)

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return self.sites.energy(state)

    def measure(self, state: State) -> jax.Array:
        return state.energy  # it is computed afresh after every sweep

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return self.sites.positions(state)

    @not_compiled
    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        return range_of(self.sites)

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        move = looped(type(self)._move) if hardware().cpu else type(self)._move
        old, held = jax.tree.map(lambda leaf: leaf[self.sites.layout.ranks], (state.position, state.held))
        new = move(unbound(self), key, old, held, state.stream, jnp.asarray(temperature, float))
        moved = jnp.sum(new != old, 0, float)
        return state.replace(position=lax.optimization_barrier(new)[self.sites.layout.sites]), moved / max(self.size, 1)

    @abc.abstractmethod
    def _move(
        self, key: jax.Array, values: jax.Array, held: PyTree, stream: jax.Array, temperature: jax.Array
    ) -> jax.Array:
        """New values [n, R], in the model's own numbering."""


@pytree
class SwendsenWang(ClusterKernel):
    """The kernel that `swendsen_wang` returns.

    Attributes:
        couplings: one for each edge, between spins -1/+1 or equal labels.
        biases: [n] for spins and [n, levels] for labels, or None if there are none.
        levels: the number of labels, or 0 for spins.
        alike: whether labels are known to attract. If so each cluster is offered any label. If not, all are offered
            one reflection of the labels, a -> r - a, which keeps every bond's energy.
    """

    couplings: Array
    biases: Array | None
    levels: int = static()
    alike: bool = static()

    def _move(
        self, key: jax.Array, values: jax.Array, held: PyTree, stream: jax.Array, temperature: jax.Array
    ) -> jax.Array:
        def draws(law: noise.Law, number: int, visits: jax.Array) -> jax.Array:
            return noise.by_replica(law, noise.sweep_key(key, np.array(number)), stream)(visits)

        def label(bits: jax.Array) -> jax.Array:
            return (bits % self.levels).astype(jnp.int32)

        # An edge may bond if moving only one of its ends would cost energy.
        equal = self.clusters.across(jnp.equal, values, values)
        attracts = self.couplings[:, None] > 0
        if not self.levels:
            offered = -values
            holds = equal == attracts
        elif self.alike:
            holds = equal
        else:
            offered = ((draws(label, 0, jnp.uint32(0)) - values) % self.levels).astype(values.dtype)
            holds = (equal != self.clusters.across(jnp.equal, offered, values)) & (equal == attracts)
        strengths = (1 if self.levels else 2) * jnp.abs(self.couplings)[:, None]
        unbonded = lax.optimization_barrier(jnp.where(strengths > 0, jnp.exp(-strengths / temperature), 1))
        bonded = holds & (draws(noise.fraction, 1, jnp.arange(len(strengths))[:, None]) > unbonded)
        names, complete = self.clusters.find(bonded, self.size)
        if self.alike:
            offered = draws(label, 2, names).astype(values.dtype)

        # A cluster draws once, by its name. Flipping on a coin, or by the heat bath, keeps the chain from cycling.
        draw = draws(noise.exponential if self.alike else noise.logistic, 3, names)
        costs = self._costs(values, offered, held)
        if costs is None:
            taken = draws(noise.coin, 3, names) > 0 if not self.alike else True
        elif hardware().cpu:
            totals = _pooled(lambda cells: cells.add(costs), names, 0.0)
            taken = jnp.where(totals == 0, draw > 0, totals < temperature * draw)
        else:  # a GPU adds floats in any order, so each site has a veto of its own, which is exact too
            vetoes = (costs > temperature * draws(noise.exponential, 4, jnp.arange(self.size)[:, None])) | (
                costs == jnp.inf
            )
            taken = (draw > 0) & (_pooled(lambda cells: cells.max(vetoes.astype(jnp.int32)), names, 0) == 0)
        return jnp.where(taken & complete, offered, values)

    def _costs(self, values: jax.Array, offered: jax.Array, held: jax.Array | None) -> jax.Array | None:
        """What the offer costs each site alone."""
        costs = None
        if self.biases is not None and not self.levels:
            costs = 2 * self.biases[:, None] * values
        elif self.biases is not None:
            old, new = (
                jnp.take_along_axis(jnp.asarray(self.biases), each.astype(jnp.int32), 1) for each in (values, offered)
            )
            costs = old - new
        return (
            costs if held is None else jnp.where(held & (offered != values), jnp.inf, 0.0 if costs is None else costs)
        )

    def __repr__(self) -> str:
        return f"swendsen_wang({self.size} sites)"


@pytree
class Houdayer(ClusterKernel):
    """The kernel that `houdayer` returns."""

    pairs = True

    def alone(self) -> Kernel:
        return Composite((self.sites, self), None)

    def _move(
        self, key: jax.Array, values: jax.Array, held: PyTree, stream: jax.Array, temperature: jax.Array
    ) -> jax.Array:
        first = values[:, ::2]
        second = values[:, 1::2]
        differ = first != second
        names, complete = self.clusters.find(self.clusters.across(jnp.logical_and, differ, differ), self.size)
        swapped = noise.by_replica(noise.coin, key, stream[::2])(names) > 0
        swapped &= complete & (temperature[::2] == temperature[1::2] if temperature.size > 1 else True)
        if held is not None:
            swapped &= _pooled(lambda cells: cells.max((held[:, ::2] | held[:, 1::2]).astype(jnp.int32)), names, 0) == 0
        return jnp.stack([jnp.where(swapped, second, first), jnp.where(swapped, first, second)], -1).reshape(
            values.shape
        )

    def __repr__(self) -> str:
        return f"houdayer({self.size} sites)"


def _pooled(combine: PyTree, names: jax.Array, empty: float) -> jax.Array:
    """For each site, what `combine` makes of the cells of its cluster, [n, R]."""
    cells = jnp.full(names.shape, empty, type(empty)).at[names, jnp.arange(names.shape[1])]
    return jnp.take_along_axis(combine(cells), names, 0, mode="promise_in_bounds")


def _graph_of(model: SiteModel) -> graphs.Graph:
    """Of a dense model, the pairs that are coupled, or all of them if that is not known."""
    if model.graph is not None:
        return model.graph
    if is_traced(model.couplings):
        return graphs.complete(model.size)
    return graphs.Graph(np.argwhere(np.triu(np.asarray(model.couplings), 1)), model.size)


@with_default_promotion
def swendsen_wang(model: Model) -> Kernel:
    """The Swendsen-Wang kernel: bond satisfied edges at random, and redraw each cluster as one.

    It takes spins, and labels with the identity as their table, with any graph, signs, biases and clamps. It ends
    critical slowing down in ferromagnets. On a frustrated model it is exact, but no faster than `gibbs`.

    >>> import jaxanneal as ja
    >>> magnet = ja.ising(1.0, graph=ja.graphs.lattice((16, 16)))
    >>> run = ja.sample(0, ja.swendsen_wang(magnet), 2.269, samples=500, burn_in=50)
    >>> bool(ja.estimate(abs(run.values.mean(-1))).autocorrelation_time < 10)
    True
    """
    return bound_to(_swendsen_wang(check_sites(model)), model, swendsen_wang)


@functools.singledispatch
def _swendsen_wang(model: SiteModel) -> SwendsenWang:
    spins = in_spins(check_model(model))
    graph = _graph_of(model)
    couplings = spins.couplings if model.graph is not None else spins.matrix()[tuple(graph.edges.T)]
    return SwendsenWang(gibbs(model), clusters_of(graph), couplings, _if_any(spins.biases), 0, False)


@_swendsen_wang.register
def _on_labels(model: Potts) -> SwendsenWang:
    if model.compatibility is not None or model.couplings.ndim != 1:
        raise ValueError("swendsen_wang needs labels whose table is the identity; use gibbs, perhaps with houdayer")
    alike = not is_traced(model.couplings) and bool((np.asarray(model.couplings) >= 0).all())
    return SwendsenWang(
        gibbs(model), clusters_of(model.graph), model.couplings, _if_any(model.biases), model.levels, alike
    )


def _if_any(biases: Array) -> Array | None:
    return biases if is_traced(biases) or np.any(np.asarray(biases)) else None


@with_default_promotion
def houdayer(model: Model) -> Kernel:
    """Houdayer's move: where two replicas differ, they trade each connected patch on a coin. Their total energy stays.

    Replicas 0 and 1 are a pair, 2 and 3 and so on, if they have one temperature; in `parallel_tempering`, ladders are.
    It cannot mix by itself, so `cycle` it with another kernel; a driver that gets it alone adds `gibbs`. It helps on
    glasses in two dimensions, where the patches are small. It takes spins and any labels.

    >>> import jaxanneal as ja, numpy as np
    >>> grid = ja.graphs.lattice((8, 8))
    >>> glass = ja.ising(np.random.default_rng(0).normal(size=grid.num_edges), graph=grid)
    >>> kernel = ja.cycle(ja.gibbs(glass), ja.houdayer(glass))
    >>> ja.parallel_tempering(0, kernel, [0.3, 0.6, 1.2], sweeps=100).values.shape
    (100, 42, 3, 64)
    """
    return bound_to(Houdayer(gibbs(model), clusters_of(_graph_of(check_sites(model)))), model, houdayer)
