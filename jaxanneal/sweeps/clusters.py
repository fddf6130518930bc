"""The connected components of a graph whose bonds differ by replica. Each is named by its largest site."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, PyTree, pytree
from jaxanneal.devices import Hardware, hardware
from jaxanneal.models.graphs import Graph
from jaxanneal.sweeps.base import UNROLL
from jaxanneal.sweeps.ordering import adjacency_of
from jaxanneal.sweeps.sites import in_turn, rows

_ORIGINS = 4
_PASSES = 32  # between two rounds of hooking, which cost about as much


@pytree
class Clusters:
    """A graph's tables, in the model's own numbering. An accelerator has only the edges.

    Attributes:
        starts, neighbours, slots: padded rows as in `SiteLoop`, with each slot's edge plus one.
        orders: the sites by their distance from each of a few origins, outward and then inward.
    """

    edges: Array
    starts: PyTree = None
    neighbours: PyTree = None
    slots: PyTree = None
    orders: PyTree = None

    def ends(self, values: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Values [n, R] at the two ends of each edge."""
        return values[self.edges[:, 0]], values[self.edges[:, 1]]

    def find(self, bonded: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
        """The name of each site's cluster [n, R], and whether a replica's are complete [R], given bonds [edges, R]."""
        kind, replicas = jnp.int16 if size < 2**15 and self.orders is not None else jnp.int32, bonded.shape[1]
        names = lax.optimization_barrier(lax.broadcasted_iota(kind, (size, replicas), 0))
        if not len(self.edges):
            return names, jnp.ones(replicas, bool)
        if self.orders is not None:
            return self._spread(bonded, names), jnp.ones(replicas, bool)
        # A fixed number of rounds waits for no host. That they have sufficed depends on the bonds alone.
        names = lax.fori_loop(0, size.bit_length() + 2, lambda _, names: self._hook(bonded, names), names)
        return names, ~jnp.any(bonded & jnp.not_equal(*self.ends(names)), 0)

    def _hook(self, bonded: jax.Array, names: jax.Array) -> jax.Array:
        """The site that names one end of a bond takes the other's name if that is larger, and sites follow theirs."""
        first, second = self.ends(names)
        columns = jnp.arange(names.shape[1])
        names = names.at[jnp.minimum(first, second), columns].max(jnp.where(bonded, jnp.maximum(first, second), 0))
        for _ in range(3):
            names = jnp.take_along_axis(names, names, 0, mode="promise_in_bounds")
        return names

    def _spread(self, bonded: jax.Array, names: jax.Array) -> jax.Array:
        """Each site in turn takes the largest name among its bonded neighbours, for all replicas at once.

        A name runs along any path that follows the order of a pass, so the passes change direction.
        """
        masks, zero = jnp.pad(-bonded.astype(jnp.int8), ((1, 0), (0, 0))), jnp.zeros(names.shape[1], jnp.int32)

        def one_pass(carry: PyTree) -> PyTree:
            names, before, _, turn = carry
            order = rows(self.orders, turn % len(self.orders))

            def visit(place: jax.Array, carry: PyTree) -> PyTree:
                (names, total), site = carry, rows(order, place)

                def offer(chunk: jax.Array, name: jax.Array) -> jax.Array:
                    for slot in (chunk * UNROLL + k for k in range(UNROLL)):
                        mask = rows(masks, rows(self.slots, slot)).astype(name.dtype)
                        name = jnp.maximum(name, rows(names, rows(self.neighbours, slot)) & mask)
                    return name

                own = jnp.maximum(rows(names, site), site.astype(names.dtype))  # LLVM would unroll a plain copy
                name = lax.fori_loop(rows(self.starts, site), rows(self.starts, site + 1), offer, own)
                return lax.dynamic_update_index_in_dim(names, name, site, 0), total + name

            names, total = in_turn(len(names), visit, (names, zero), names)
            return names, total, jnp.any(total != before), turn + 1  # names only rise

        def stage(carry: PyTree) -> PyTree:
            names, *rest = lax.while_loop(lambda now: now[2] & (now[3] < carry[3] + _PASSES), one_pass, carry)
            return lax.fori_loop(0, rest[1].astype(int), lambda _, names: self._hook(bonded, names), names), *rest

        return lax.while_loop(lambda carry: carry[2], stage, (names, zero - 1, jnp.array(True), np.uint32(0)))[0]


def clusters_of(graph: Graph) -> Clusters:
    return _tables(graph, hardware())


@functools.lru_cache(maxsize=8)
def _tables(graph: Graph, devices: Hardware) -> Clusters:
    if not devices.cpu or not graph.num_edges:
        return Clusters(graph.edges)
    from scipy.sparse import csgraph, csr_array  # slow to import

    size, adjacency = graph.num_sites, adjacency_of(graph.edges, graph.num_sites)
    matrix = csr_array((np.ones(graph.num_edges), graph.edges.T), (size, size))
    parts, random, orders = csgraph.connected_components(matrix, directed=False)[1], np.random.default_rng(0), []
    for _ in range(_ORIGINS):
        shuffled = random.permutation(size)
        origins = shuffled[np.unique(parts[shuffled], return_index=True)[1]]
        distances = csgraph.dijkstra(matrix, False, origins, unweighted=True, min_only=True)
        orders += [(outward := np.argsort(distances, kind="stable"))[::-1], outward]
    chunks = -(-adjacency.degrees // UNROLL)
    neighbours, slots = adjacency.padded(0, chunks * UNROLL, int(chunks.sum()) * UNROLL)
    return Clusters(
        graph.edges, np.r_[0, np.cumsum(chunks)].astype(np.uint32), neighbours, slots, np.array(orders, np.uint32)
    )
