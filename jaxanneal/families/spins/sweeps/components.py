"""The connected components of a graph whose bonds differ by replica. Each is named by its largest site."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.devices import Hardware, hardware
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.adjacency import adjacency_of
from jaxanneal.core.graphs import Graph
from jaxanneal.core.site_loop import UNROLL, in_sequence, in_turn, negated_row, rows

_WORD = 32


@pytree
class Clusters:
    """A graph's tables, in the model's own numbering. An accelerator has only the edges.

    Attributes:
        starts, neighbours, slots: padded rows as in `SiteLoop`, with each slot's edge plus one.
        order: the sites from the last to the first, and back.
    """

    edges: Array
    starts: PyTree = None
    neighbours: PyTree = None
    slots: PyTree = None
    order: PyTree = None

    def across(
        self, function: Callable[[jax.Array, jax.Array], jax.Array], first: jax.Array, second: jax.Array
    ) -> jax.Array:
        """`function` of the values [n, R] at the first and at the second end of each edge, [edges, R]."""
        if self.order is None:
            return function(first[self.edges[:, 0]], second[self.edges[:, 1]])

        def one(edge: jax.Array, results: jax.Array) -> jax.Array:  # a CPU would gather them one replica at a time
            ends = rows(self.edges, edge).astype(jnp.uint32)
            return lax.dynamic_update_index_in_dim(
                results, function(rows(first, ends[0]), rows(second, ends[1])), edge, 0
            )

        blank = jnp.zeros((len(self.edges), first.shape[1]), jax.eval_shape(function, first, second).dtype)
        return in_turn(len(self.edges), one, lax.optimization_barrier(blank), first)

    def find(self, bonded: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
        """The name of each site's cluster [n, R], and whether a replica's are complete [R], given bonds [edges, R]."""
        kind = jnp.int16 if size < 2**15 and self.order is not None else jnp.int32
        replicas = bonded.shape[1]
        names = lax.optimization_barrier(lax.broadcasted_iota(kind, (size, replicas), 0))
        if not len(self.edges):
            return names, jnp.ones(replicas, bool)
        if self.order is not None:
            return self._unite(bonded, self._spread(bonded, names)), jnp.ones(replicas, bool)
        # A fixed number of rounds waits for no host. That they have sufficed depends on the bonds alone.
        names = lax.fori_loop(0, size.bit_length() + 2, lambda _, names: self._hook(bonded, names), names)
        return names, ~jnp.any(bonded & self.across(jnp.not_equal, names, names), 0)

    def _hook(self, bonded: jax.Array, names: jax.Array) -> jax.Array:
        """The site that names one end of a bond takes the other's name if that is larger, and sites follow theirs."""
        first = names[self.edges[:, 0]]
        second = names[self.edges[:, 1]]
        columns = jnp.arange(names.shape[1])
        names = names.at[jnp.minimum(first, second), columns].max(jnp.where(bonded, jnp.maximum(first, second), 0))
        for _ in range(3):
            names = jnp.take_along_axis(names, names, 0, mode="promise_in_bounds")
        return names

    def _spread(self, bonded: jax.Array, names: jax.Array) -> jax.Array:
        """Each site in turn takes the largest name among its bonded neighbours, for all replicas at once.

        A name runs along any path that follows the order of a pass, so a few passes settle most bonds.
        """
        masks = jnp.pad(-bonded.astype(jnp.int8), ((1, 0), (0, 0)))
        order = self.order

        def visit(place: jax.Array, names: jax.Array) -> jax.Array:
            def offer(chunk: jax.Array, name: jax.Array) -> jax.Array:
                for slot in (chunk * UNROLL + k for k in range(UNROLL)):
                    mask = rows(masks, rows(self.slots, slot)).astype(name.dtype)
                    name = jnp.maximum(name, rows(names, rows(self.neighbours, slot)) & mask)
                return name

            site = rows(order, place)
            own = jnp.maximum(rows(names, site), site.astype(names.dtype))  # LLVM would unroll a plain copy
            name = lax.fori_loop(rows(self.starts, site), rows(self.starts, site + 1), offer, own)
            return lax.dynamic_update_index_in_dim(names, name, site, 0)

        return in_turn(len(order), visit, names, names)

    def _unite(self, bonded: jax.Array, names: jax.Array) -> jax.Array:
        """The bonds that are left, one replica at a time, by Rem's union-find. A name is a site's parent."""
        replicas = names.shape[1]
        cells = names.astype(jnp.uint32) * replicas + jnp.arange(replicas, dtype=jnp.uint32)
        ends = self.edges.ravel().astype(jnp.uint32)

        def note(edge: jax.Array, carry: PyTree) -> PyTree:
            left = rows(bonded, edge) & (rows(names, rows(ends, 2 * edge)) != rows(names, rows(ends, 2 * edge + 1)))
            word = jnp.where(edge % _WORD == 0, 0, carry[1]) | left.astype(jnp.uint32) << edge % _WORD
            return lax.dynamic_update_index_in_dim(carry[0], word, edge // _WORD, 0), word

        words = lax.optimization_barrier(jnp.zeros((-(-len(bonded) // _WORD), replicas), jnp.uint32))
        words = in_turn(len(bonded), note, (words, words[0]), names)[0].ravel()  # a bit for each bond that is left

        def climb(carry: PyTree) -> PyTree:
            """The cell with the lower parent takes the other's, and its old parent is next."""
            parents, first, second, above, other = carry
            low = jnp.where(above < other, first, second)
            high = jnp.where(above < other, second, first)
            parents = lax.dynamic_update_index_in_dim(parents, jnp.maximum(above, other), low, 0)
            onward = jnp.minimum(above, other)
            return parents, onward, high, rows(parents, onward), jnp.maximum(above, other)

        def unite(turn: jax.Array, parents: jax.Array) -> jax.Array:
            block = lax.div(turn, np.uint32(replicas))
            replica = lax.rem(turn, np.uint32(replicas))

            def each_bit(_: jax.Array, carry: PyTree) -> PyTree:
                parents, word = carry
                edge = block * _WORD + lax.population_count(~word & (word - 1))
                pair = [-negated_row(parents, rows(ends, 2 * edge + end) * replicas + replica) for end in (0, 1)]
                start = parents, *pair, *(-negated_row(parents, cell) for cell in pair)
                return lax.while_loop(lambda now: now[3] != now[4], climb, start)[0], word & (word - 1)

            word = rows(words, turn)
            return lax.fori_loop(np.uint32(0), lax.population_count(word), in_sequence(each_bit), (parents, word))[0]

        def settle(turn: jax.Array, parents: jax.Array) -> jax.Array:
            first = (np.uint32(len(names) - 1) - turn) * replicas  # its parents are later, and so point to roots
            roots = parents.at[lax.dynamic_slice_in_dim(parents, first, replicas)].get(mode="promise_in_bounds")
            return lax.dynamic_update_slice_in_dim(parents, roots, first, 0)

        parents = in_turn(len(words), unite, cells.ravel(), names)
        return in_turn(len(names), settle, parents, names).reshape(names.shape) // replicas


def clusters_of(graph: Graph) -> Clusters:
    return _tables(graph, hardware())


@functools.lru_cache(maxsize=8)
def _tables(graph: Graph, devices: Hardware) -> Clusters:
    if not devices.cpu or not graph.num_edges:
        return Clusters(graph.edges)
    sites = np.arange(graph.num_sites, dtype=np.uint32)
    adjacency = adjacency_of(graph.edges, graph.num_sites)
    chunks = -(-adjacency.degrees // UNROLL)
    neighbours, slots = adjacency.padded(0, chunks * UNROLL, int(chunks.sum()) * UNROLL)
    return Clusters(
        graph.edges, np.r_[0, np.cumsum(chunks)].astype(np.uint32), neighbours, slots, np.r_[sites[::-1], sites]
    )
