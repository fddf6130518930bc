"""A sweep of all the moves, which can keep the best state that it passes through."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal.core import noise
from jaxanneal.core.site_loop import in_sequence, in_turn, random_sites, rows
from jaxanneal.families.rows.sweeps.layout import RowLayout, Walker, energy_of
from jaxanneal.families.rows.sweeps.moves import Conditions, Mover
from jaxanneal.families.rows.sweeps.plan import Batch

Move = Callable[[Mover, jax.Array, jax.Array, Walker], tuple[Walker, jax.Array]]


class Score(NamedTuple):
    """Running totals, [R] each, and the best of them so far: the fewest violated rows, and then the lowest energy.

    `energy` counts from the start of the walk. `turn` is how many turns of the batch at hand led to the best, or 0.
    """

    energy: jax.Array
    violated: jax.Array
    moves: jax.Array
    best_energy: jax.Array
    best_violated: jax.Array
    turn: jax.Array

    def after(self, turn: jax.Array, tally: jax.Array) -> "Score":
        energy, moves, violated = tally.sum(0) if tally.ndim == 3 else tally
        energy = self.energy + energy
        violated = self.violated + violated
        better = (violated < self.best_violated) | ((violated == self.best_violated) & (energy < self.best_energy))
        best = (jnp.where(better, new, old) for new, old in zip((energy, violated, turn + 1), self[3:], strict=True))
        return Score(energy, violated, self.moves + moves, *best)


class Walk(NamedTuple):
    """Replicas on their way and, if it is wanted, the `best` state that each has been in after any move."""

    walker: Walker
    score: Score
    best: PyTree = None

    @staticmethod
    def start(layout: RowLayout, walker: Walker, record: bool = False) -> "Walk":
        zero = jnp.zeros(walker.values.shape[1])
        violated = sum((side.sum(0) for side in layout.sides(walker.excess)), zero)
        score = Score(zero, violated, zero, zero, violated, zero.astype(jnp.uint32))
        return Walk(walker, score, walker.values if record else None)


def sweep(
    layout: RowLayout, conditions: Conditions, key: jax.Array, walk: Walk, scan: str = "systematic", back: bool = False
) -> Walk:
    """Each kind of move in turn. Making the same moves `back` in reverse makes the whole sweep reversible."""
    stages: list[tuple[Move, Batch, jax.Array]] = []
    for number, batch in enumerate(layout.flips):
        items = jnp.asarray(batch.items)
        order = noise.sweep_key(key, np.array(-2 - number))
        stages.append((Mover.flip, batch, items[random_sites(order, len(items))] if scan == "random" else items))
    stages += [(Mover.redraw, batch, jnp.asarray(batch.items)) for batch in layout.redraws]
    for batch in layout.swaps:
        assert layout.grids is not None
        lines = layout.grids.draw(noise.sweep_key(key, np.array(-1000)), len(batch.items))
        stages.append((Mover.swap, batch, lines[..., None] if batch.widths else lines))
    returns = [(move, batch, items[::-1]) for move, batch, items in stages[::-1]] * back
    for batch in layout.exchanges:
        assert layout.pools is not None
        pairs = layout.pools.draw(noise.sweep_key(key, np.array(0)), len(batch.items))
        pairs = jnp.concatenate([pairs, pairs[::-1]]) if back else pairs
        stages.append((Mover.exchange, batch, pairs[..., None] if batch.widths else pairs))

    for number, (move, batch, items) in enumerate(stages + returns, 1):
        law = noise.gumbel if move is Mover.redraw else conditions.law
        source = noise.independent(law, noise.sweep_key(key, np.array(number)), conditions.stream)
        places = np.arange(items.shape[-1], dtype=np.uint32) if batch.widths else np.uint32(0)
        mover = Mover(layout.within(batch), conditions, source, batch.longest)
        walk = _run(move, mover, items, len(items) if batch.used is None else batch.used, places, walk)
    return walk._replace(walker=layout.recounted(walk.walker))


def flip_costs(layout: RowLayout, conditions: Conditions, walker: Walker) -> jax.Array:
    """What each flip would add to the energy, in no order and with zeros for padding."""

    def of_batch(mover: Mover, items: Array) -> jax.Array:
        def cost(sites: jax.Array) -> jax.Array:
            return energy_of(mover.price(walker, sites, mover.read(walker, sites)[1]))

        return lax.map(in_sequence(cost), items).ravel()

    movers = [(Mover(layout.within(batch), conditions, noise.raw, 1), batch.items) for batch in layout.flips]
    return jnp.concatenate([jnp.zeros(1), *(of_batch(*each) for each in movers)])


def _run(move: Move, mover: Mover, items: jax.Array, turns: Any, places: np.ndarray | np.uint32, walk: Walk) -> Walk:
    """The best state is not copied at each record. It is rebuilt from the turn in which the last one was set."""
    before = walk.walker.values
    logged = move is Mover.exchange and walk.best is not None

    def step(turn: jax.Array, carry: PyTree) -> PyTree:
        walker, score, log = carry
        walker, tally = move(mover, turn * places.size + places, lax.optimization_barrier(rows(items, turn)), walker)
        if logged:
            log = lax.dynamic_update_index_in_dim(log, (tally[..., 1, :] > 0).ravel(), turn, 0)
        return walker, score.after(turn, tally), log

    log = lax.optimization_barrier(jnp.zeros((len(items), before.shape[1]), bool)) if logged else None
    first = walk.score._replace(turn=0 * walk.score.turn)
    walker, score, log = in_turn(turns, step, (walk.walker, first, log), before)
    if walk.best is None:
        return Walk(walker, score)
    if move is Mover.swap:  # only the state at the end of the batch is kept
        tally = jnp.stack([score.energy - first.energy, score.moves - first.moves, score.violated - first.violated])
        score = first.after(jnp.uint32(0), tally)
        return Walk(walker, score, jnp.where(score.turn > 0, walker.values, walk.best))
    if logged:
        made = log & (jnp.arange(len(items), dtype=jnp.uint32)[:, None] < score.turn)
        then = before.at[items[:, :2].ravel()].add(jnp.repeat(made, 2, 0).astype(jnp.int8)) & 1
    else:
        then = jnp.where(_turns(mover.layout, items, move is Mover.redraw)[:, None] < score.turn, walker.values, before)
    return Walk(walker, score, jnp.where(score.turn > 0, then, walk.best))


def _turns(layout: RowLayout, items: Array, grouped: bool) -> jax.Array:
    """The turn in which each site was visited, [n]. For the others it does not matter."""

    def placed(count: int, places: Array, turns: jax.Array) -> jax.Array:
        return jnp.zeros(count, jnp.uint32).at[places].set(turns, mode="drop")

    turns = lax.broadcasted_iota(jnp.uint32, items.shape, 0)
    if grouped and (groups := layout.groups) is not None:
        turns = placed(len(groups.counts), items, turns)[groups.owners]
        items = groups.members
    return placed(layout.num_sites, items, turns)
