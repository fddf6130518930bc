"""The sweep for quadratic assignment, which offers every pair of items a swap of their places.

On a CPU the replicas take turns. Each keeps a table of what every item would cost at every place, so a swap is priced
from four entries. Only the few swaps that are made pay for updating the table. An accelerator moves all the replicas
together, and prices each swap afresh.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree, namespace
from jaxanneal._runtime.compiling import remembered_on_host
from jaxanneal._runtime.control import select
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.unstable import as_one_step, looped
from jaxanneal.core import noise
from jaxanneal.core.padding import round_up
from jaxanneal.core.site_loop import apart, rows
from jaxanneal.families.permutations.assignment import QuadraticAssignment

_MOST_UPDATES = 2**27  # of a table's entries in one sweep of a search, which would otherwise take many seconds
_MANY_ITEMS = 320  # from which that limit applies

Limits = Callable[[jax.Array], jax.Array]


class Tables(NamedTuple):
    """A model in the form E(p) = offset + sum costs[i, p[i]] + sum flows[k, i, j] distances[k, p[i], p[j]] / 2.

    Attributes:
        flows, distances: one symmetric pair of matrices or, for an asymmetric model, a matrix and its transpose,
            [1 or 2, n, n]. Their diagonals are 0, and their typical entries have been moved into the costs.
        used: how many items move. Any others only fill a shape.
    """

    flows: Array
    distances: Array
    costs: Array
    offset: Array
    used: Array

    @property
    def num_pairs(self) -> Any:
        return self.used * (self.used - 1) // 2

    def energy(self, places: Any) -> Any:
        """Of one state [n], without the offset."""
        xp = namespace(self, places)
        between = xp.asarray(self.distances)[0, places][:, places]
        linear = xp.take_along_axis(self.costs, places[:, None], 1).sum()
        return xp.sum(self.flows[0] * between) * (len(self.flows) / 2) + linear

    def fields(self, places: Any) -> Any:
        """What each item would cost at each place if the others stayed where they are, [n, n]."""
        xp = namespace(self, places)
        exactly = {} if xp is np else {"precision": "highest"}
        terms = zip(self.flows, self.distances, strict=True)
        return self.costs + sum(xp.matmul(flows, distances.T[places], **exactly) for flows, distances in terms)

    def swap_costs(self, places: Any, count: int | None = None) -> Any:
        """What each swap among the first `count` items, or all, would add to the energy of one state."""
        own = places[:count]
        part = self._replace(
            flows=self.flows[:, :count], distances=self.distances[:, own], costs=self.costs[:count, own]
        )
        at = part.fields(places)
        moved = at - at.diagonal()[:, None]
        flows, distances = part.mutual()
        return moved + moved.T + flows[:, :count] * distances[:, own]

    def mutual(self) -> tuple[Array, Array]:
        """The two matrices whose entries' product corrects the fields for the swapped pair's own term."""
        return self.flows.sum(0) * (2 / len(self.flows)), self.distances.sum(0)

    @remembered_on_host
    def padded(self) -> "Tables":
        """These concrete tables with idle items, so that models of nearly one size share a program."""
        extra = round_up(max(len(self.costs), 16), 4, 8) - len(self.costs)
        flows, distances = (np.pad(each, [(0, 0), (0, extra), (0, extra)]) for each in self[:2])
        return self._replace(flows=flows, distances=distances, costs=np.pad(self.costs, (0, extra)))


def lay_out_assignment(model: QuadraticAssignment) -> Tables:
    xp = namespace(model)
    size = model.size
    apart = 1 - np.eye(size)
    # A constant in all flows, or all distances, only adds a constant. Taking it out spares float32 its digits.
    typical_flow, typical_distance = (_typical(each) for each in (model.flows, model.distances))
    flows = (model.flows - typical_flow) * apart
    distances = (model.distances - typical_distance) * apart
    costs = model.costs + xp.outer(model.flows.diagonal(), model.distances.diagonal())
    least = costs.min(1, keepdims=True)
    offset = least.sum() + typical_flow * (model.distances * apart).sum() + typical_distance * flows.sum()
    if model.symmetric:
        pairs = (flows + flows.T)[None], (distances + distances.T)[None] / 2
    else:
        pairs = xp.stack([flows, flows.T]), xp.stack([distances, distances.T])
    return Tables(*pairs, costs - least, xp.asarray(offset), np.array(size, np.uint32))


def _typical(matrix: Array) -> Any:
    """The median of the entries or, in a large matrix, of some of them."""
    entries = namespace(matrix).sort(matrix[:: -(-len(matrix) // _MANY_ITEMS)].ravel())
    return entries[len(entries) // 2]


class Walk(NamedTuple):
    """Where one replica is, and the lowest state that it has passed through. Energies count from the sweep's start."""

    places: jax.Array
    change: jax.Array
    moves: jax.Array
    best: jax.Array
    best_change: jax.Array

    @staticmethod
    def start(places: jax.Array) -> "Walk":
        zero = jnp.zeros(())
        return Walk(places, zero, zero, places, zero)

    def swapped(
        self, first: jax.Array, second: jax.Array, here: jax.Array, there: jax.Array, cost: jax.Array
    ) -> "Walk":
        """After item `first` has gone from `here` to `there`, and `second` the other way."""
        items = lax.iota(jnp.uint32, len(self.places))
        places = jnp.where(items == first, there, jnp.where(items == second, here, self.places))
        change = self.change + cost
        best = jnp.where(change < self.best_change, places, self.best)
        return Walk(places, change, self.moves + 1, best, jnp.minimum(change, self.best_change))


def sweep(
    tables: Tables,
    law: noise.Law,
    passes: Array | int,
    key: jax.Array,
    places: jax.Array,
    temperatures: jax.Array,
    stream: jax.Array,
    held: jax.Array | None,
) -> Walk:
    """Some `passes` over all pairs, for replicas [n, R]. The `Walk` has the replica axis first.

    On a CPU, a search of many items starts at a random pair, and ends after a limited number of swaps.
    """
    is_limited = law is noise.exponential and len(places) > _MANY_ITEMS

    def all_replicas(tables: Tables, passes: Any, key: jax.Array, replicas: PyTree) -> Walk:
        pairs = lax.optimization_barrier(_pairs(len(tables.costs)))

        def one(replica: PyTree) -> Walk:
            places, temperature, stream, held = replica
            source = noise.independent(law, key, stream[None])

            def limits(turn: jax.Array) -> jax.Array:
                """The most that each swap may cost in a pass. The noise does not depend on any padding."""
                draws = source(turn * tables.num_pairs + lax.iota(jnp.uint32, pairs.shape[1]))[:, 0]
                allowed = (draws > -jnp.inf) & (True if held is None else ~held[pairs].any(0))
                return jnp.where(allowed, temperature * draws, -jnp.inf)

            if not hardware().cpu:
                return _afresh(tables, pairs, passes, limits, places)
            first = noise.independent(noise.raw, key, ~stream[None])(jnp.uint32(0))[0] if is_limited else None
            return _with_fields(tables, pairs, passes, limits, places, first)

        return lax.map(one, replicas) if hardware().cpu else jax.vmap(one)(replicas)

    replicas = places.T, temperatures, stream, None if held is None else held.T
    if not hardware().cpu:
        return all_replicas(tables, passes, key, replicas)
    return looped(all_replicas)(tables, np.uint32(passes) if isinstance(passes, int) else passes, key, replicas)


def _pairs(size: int) -> jax.Array:
    """All pairs of items, [2, pairs], with those among the first items first."""
    return jnp.asarray(np.array(np.tril_indices(max(size, 2), -1), np.uint32))


def _entry(matrix: Array, row: jax.Array, column: jax.Array) -> jax.Array:
    return lax.dynamic_slice(matrix, (row, column), (1, 1))[0, 0]


def _with_fields(
    tables: Tables, pairs: jax.Array, passes: Any, limits_of: Limits, places: jax.Array, start: jax.Array | None
) -> Walk:
    """If the swaps are limited, `start` is a random number that chooses the first pair."""
    most = np.inf if start is None else _MOST_UPDATES // tables.flows.size
    mutual_flows, mutual_distances = tables.mutual()
    flows_to, distances_to = ([matrix.T for matrix in each] for each in tables[:2])
    firsts, seconds = pairs
    count = jnp.asarray(tables.num_pairs)

    def next_swap(fields: jax.Array, places: jax.Array, limits: jax.Array, pair: jax.Array) -> PyTree:
        """Price the pairs from `pair` on, until one passes. Returns the next pair, the cost, and whether one did."""

        def price(carry: PyTree) -> PyTree:
            pair = carry[0]
            first = rows(firsts, pair)
            second = rows(seconds, pair)
            here = rows(places, first)
            there = rows(places, second)
            cost = _entry(fields, first, there) - _entry(fields, first, here)
            cost += _entry(fields, second, here) - _entry(fields, second, there)
            cost += _entry(mutual_flows, first, second) * _entry(mutual_distances, here, there)
            return pair + 1, cost, cost < rows(limits, pair)

        none = pair, jnp.zeros(()), jnp.array(False)
        return lax.while_loop(lambda carry: (carry[0] < count) & ~carry[2], price, none)

    def one_pass(turn: jax.Array, carry: PyTree) -> PyTree:
        limits = limits_of(turn)

        def swap(carry: PyTree) -> PyTree:
            fields, walk, (pair, cost, _) = carry
            first = rows(firsts, pair - 1)
            second = rows(seconds, pair - 1)
            here, there = apart(lambda places, *items: [rows(places, item) for item in items])(
                walk.places, first, second
            )
            for flows, distances in zip(flows_to, distances_to, strict=True):
                by_item = rows(flows, first) - rows(flows, second)
                by_place = rows(distances, there) - rows(distances, here)
                fields += by_item[:, None] * by_place[None, :]
            walk = walk.swapped(first, second, here, there, cost)
            return fields, walk, next_swap(fields, walk.places, limits, pair)

        def loop(fields: jax.Array, walk: Walk) -> PyTree:
            first = jnp.uint32(0) if start is None else jnp.where(turn == 0, start % count, 0)
            found = next_swap(fields, walk.places, limits, first)
            return lax.while_loop(lambda carry: carry[2][2] & (carry[1].moves < most), swap, (fields, walk, found))[:2]

        return as_one_step(loop)(*carry)

    return lax.fori_loop(np.uint32(0), passes, one_pass, (tables.fields(places), Walk.start(places)))[1]


def _afresh(tables: Tables, pairs: jax.Array, passes: Any, limits_of: Limits, places: jax.Array) -> Walk:
    flows, distances, costs = map(jnp.asarray, tables[:3])
    mutual_flows, mutual_distances = map(jnp.asarray, tables.mutual())

    def offer(walk: Walk, move: PyTree) -> tuple[Walk, None]:
        (first, second), limit = move
        here = walk.places[first]
        there = walk.places[second]
        by_place = (distances[:, there] - distances[:, here])[:, walk.places]
        cost = jnp.sum((flows[:, first] - flows[:, second]) * by_place)
        cost += costs[first, there] - costs[first, here] + costs[second, here] - costs[second, there]
        cost += mutual_flows[first, second] * mutual_distances[here, there]
        return select(
            (cost < limit) & (first < tables.used), walk.swapped(first, second, here, there, cost), walk
        ), None

    def one_pass(turn: jax.Array, walk: Walk) -> Walk:
        return lax.scan(offer, walk, (pairs.T, limits_of(turn.astype(jnp.uint32))))[0]

    return lax.fori_loop(0, passes, one_pass, Walk.start(places))
