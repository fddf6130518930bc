"""Which units are connected, and sums over those connections."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array
from jaxanneal.core.finite import sum_into
from jaxanneal.core.graphs import Graph
from jaxanneal.learning.conditionals.base import matmul

MATMUL_GAIN = 64  # a matmul does about this many products in the time of one gathered product


class Cut(NamedTuple):
    """A graph's edges, sorted by whether their ends are among its first, clamped units.

    Attributes:
        fixed, across, inner: the indices of the edges with two clamped ends, with one, and with none.
        rest: the graph of the free units.
    """

    fixed: np.ndarray
    across: np.ndarray
    inner: np.ndarray
    rest: Graph


def fully_connected(inputs: int, size: int) -> Graph:
    """Every pair but those of two inputs, which could not affect Q(y|x)."""
    i, j = np.nonzero(np.arange(size)[:, None] < np.arange(inputs, size))
    return Graph(np.column_stack([i, j + inputs]), size)


def layered(inputs: int, outputs: int, layers: Sequence[int]) -> Graph:
    """Inputs, hidden layers and outputs in a chain. Without inputs, the chain starts at the outputs."""
    size = inputs + outputs + sum(layers)
    first, last, *hidden = np.split(np.arange(size), np.cumsum([inputs, outputs, *layers])[:-1])
    chain = [first, *hidden, last] if inputs else [last, *hidden]
    pairs = [np.stack(np.meshgrid(a, b, indexing="ij"), -1).reshape(-1, 2) for a, b in itertools.pairwise(chain)]
    return Graph(np.sort(np.concatenate([np.zeros((0, 2), int), *pairs]), 1), size)


@functools.lru_cache(maxsize=16)
def cut(graph: Graph, first: int) -> Cut:
    """Each edge of `graph` must name its lower unit first."""
    free_ends = (graph.edges >= first).sum(1)
    fixed, across, inner = (np.flatnonzero(free_ends == count) for count in range(3))
    return Cut(fixed, across, inner, Graph(graph.edges[inner] - first, graph.num_sites - first))


def products(edges: np.ndarray, left: jax.Array, right: jax.Array) -> jax.Array:
    """The mean over rows of left_i right_j, for each edge (i, j)."""
    i, j = edges.T
    if left.shape[1] * right.shape[1] <= MATMUL_GAIN * len(edges):
        return matmul(left.T, right)[i, j] / len(left)
    return jnp.mean(left[:, i] * right[:, j], 0)


def pull(edges: np.ndarray, couplings: Array, left: jax.Array, width: int) -> jax.Array:
    """The sum of coupling * left_i over the edges (i, j) into each j below `width`, for each row."""
    i, j = edges.T
    if left.shape[1] * width <= MATMUL_GAIN * len(edges):
        return matmul(left, jnp.zeros((left.shape[1], width), left.dtype).at[i, j].set(couplings))
    return jnp.transpose(sum_into(j, left.T[i] * couplings[:, None], width))


def pull_within(graph: Graph, couplings: Array, values: jax.Array) -> jax.Array:
    """The same from both ends of each edge: the field of its neighbours on each unit of `graph`, for each row."""
    return pull(np.r_[graph.edges, graph.edges[:, ::-1]], jnp.tile(couplings, 2), values, graph.num_sites)
