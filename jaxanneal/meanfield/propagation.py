"""Belief propagation on the factor graph of any model with local terms.

Messages go from factors to their variables. They are gains, in units of energy, so that T = 0 is max-product. Labels
come first in every array, and the factors last: a message is [labels, factors].
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, as_count, as_finite, as_temperature, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.control import repeat
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.host import float_type
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static, summary
from jaxanneal.core.finite import check_finite_model
from jaxanneal.exact.answers import as_means
from jaxanneal.families.factors.conversion import Local, as_factor_graph, is_local
from jaxanneal.families.factors.factor_graph import FactorGraph, Scopes

_NEVER = -1e30  # stands for -inf, whose differences and gradients would be NaN
_ITERATIONS_PER_CHECK = 4
_TIES = 1e-5  # at T = 0, labels whose gains differ by this share of a typical one count as equally good

Messages = tuple[tuple[jax.Array, ...], ...]


@pytree
class Beliefs:
    """What `belief_propagation` found.

    Attributes:
        means: as `mean_field` gives them: [n] in the model's encoding, or for labels their chances, [n, levels]. At
            T = 0 they are those of the best state. If a site's labels tie there, its mean lies between them.
        log_z: the Bethe estimate of ln Z. It is exact on a tree, and otherwise no bound. It is not finite at T = 0.
        free_energy: -T `log_z`. At T = 0, on a tree, it is the lowest energy.
        residual: the largest relative change of a message in one more iteration.
        converged: whether that is within the tolerance. If the messages forbid every label of some site, it is False
            and the means are NaN.
        iterations: how many were made.

    >>> import jaxanneal as ja
    >>> chain = ja.ising(1.0, 0.2, graph=ja.graphs.lattice(40, periodic=False))
    >>> beliefs = ja.belief_propagation(chain, 2.0)
    >>> bool(beliefs.converged), round(float(beliefs.means[20]), 2)
    (True, 0.26)
    """

    means: jax.Array
    log_z: jax.Array
    free_energy: jax.Array
    residual: jax.Array
    converged: jax.Array
    iterations: jax.Array

    def __repr__(self) -> str:
        return summary(self, "means", "log_z", "converged")


class _Wiring(NamedTuple):
    """Index tables.

    Attributes:
        variables: of the factors on two or more, [variables in each, factors] for each group.
        inboxes: for each tier of sites with like degrees, where their messages lie among all, [slots, sites].
        places: where each site lies among those of all the tiers.
    """

    variables: tuple[Array, ...]
    inboxes: tuple[Array, ...]
    places: Array


@functools.lru_cache(maxsize=8)
def _wiring_of(scopes: Scopes) -> _Wiring:
    variables = tuple(np.ascontiguousarray(group.T, np.uint32) for group in scopes.groups if group.shape[1] > 1)
    owners = np.concatenate([np.zeros(0, int), *(each.ravel() for each in variables)])
    order = np.append(np.argsort(owners, stable=True), len(owners))
    degrees = np.bincount(owners, minlength=len(scopes.levels))
    starts = np.cumsum(degrees) - degrees
    tiers = np.ceil(np.log2(np.maximum(degrees, 4)))
    inboxes = []
    for tier in np.unique(tiers):
        own = tiers == tier
        slots = np.arange(max(degrees[own].max(), 1))[:, None]
        inboxes.append(order[np.where(slots < degrees[own], starts[own] + slots, -1)].astype(np.uint32))
    return _Wiring(variables, tuple(inboxes), np.argsort(np.argsort(tiers, stable=True)).astype(np.uint32))


@pytree
class _Network:
    """The `tables` [*shape, factors] and `biases` [labels, n] of a model at a temperature."""

    wiring: _Wiring
    tables: tuple[jax.Array, ...]
    biases: jax.Array
    temperature: jax.Array
    forbids: bool = static()

    def blank(self) -> Messages:
        return tuple(tuple(jnp.zeros((count, table.shape[-1])) for count in table.shape[:-1]) for table in self.tables)

    def soft_maximum(self, gains: list[jax.Array]) -> jax.Array:
        """T ln sum exp(gain / T) over a list of arrays, and at T = 0 their maximum."""
        highest = functools.reduce(jnp.maximum, gains)
        coldness = 1 / jnp.maximum(self.temperature, 1e-18)
        return highest + self.temperature * jnp.log(sum(jnp.exp((gain - highest) * coldness) for gain in gains))

    def over_axis(self, gains: jax.Array, axis: int = 0) -> jax.Array:
        if gains.shape[axis] <= 8:  # XLA fuses slices, but not reductions
            return self.soft_maximum(list(jnp.unstack(gains, axis=axis)))
        highest = gains.max(axis, keepdims=True)
        weights = jnp.exp((gains - highest) / jnp.maximum(self.temperature, 1e-18))
        return highest.squeeze(axis) + self.temperature * jnp.log(weights.sum(axis))

    def totals(self, messages: Messages) -> tuple[jax.Array, Any]:
        """For each label of each site, its gain from the messages that allow it, and the number that forbid it."""
        labels = len(self.biases)
        flat = [jnp.pad(each, ((0, labels - len(each)), (0, 0))) for group in messages for each in group]
        everything = jnp.concatenate([*flat, jnp.zeros((labels, 1))], 1)

        def by_site(values: jax.Array) -> jax.Array:
            tiers = [_columns(values, inbox).sum(1) for inbox in self.wiring.inboxes]
            return tiers[0] if len(tiers) == 1 else _columns(jnp.concatenate(tiers, 1), self.wiring.places)

        if not self.forbids:
            return self.biases + by_site(everything), None
        gains = _allowed_part(self.biases) + by_site(_allowed_part(everything))
        return gains, _is_never(self.biases) + by_site(_is_never(everything).astype(float))

    def cavities(self, messages: Messages, gains: jax.Array, bans: Any) -> list[list[jax.Array]]:
        """What each variable tells each of its factors: its totals without that factor's own message."""

        def cavity(sites: Array, message: jax.Array) -> jax.Array:
            own = _columns(gains[: len(message)], sites)
            if not self.forbids:
                return own - message
            is_banned = _columns(bans[: len(message)], sites) > _is_never(message)
            return jnp.where(is_banned, _NEVER, own - _allowed_part(message))

        return [list(map(cavity, *pair)) for pair in zip(self.wiring.variables, messages, strict=True)]

    def update(self, messages: Messages) -> Messages:
        """All the messages after one iteration, each with a highest gain of 0."""
        cavities = lax.optimization_barrier(self.cavities(messages, *self.totals(messages)))

        def message(table: jax.Array, cavities: list[jax.Array], kept: int) -> jax.Array:
            gains = lax.optimization_barrier(self.summed(table, cavities, kept))
            relative = gains - functools.reduce(jnp.maximum, gains) if len(gains) <= 8 else gains - gains.max(0)
            return jnp.where(_is_never(gains), _NEVER, relative) if self.forbids else relative

        pairs = zip(self.tables, cavities, strict=True)
        return tuple(tuple(message(table, own, kept) for kept in range(len(own))) for table, own in pairs)

    def summed(self, table: jax.Array, cavities: list[jax.Array], kept: int | None) -> jax.Array:
        """A table with all its variables but one, or all, summed out under their cavities."""
        for axis in reversed(range(len(cavities))):
            if axis != kept:
                others = [each for each in range(table.ndim - 1) if each != axis]
                table = self.over_axis(table + jnp.expand_dims(cavities[axis], others), axis)
        return table


def _columns(values: jax.Array, places: Array) -> jax.Array:
    return values.at[:, places].get(mode="promise_in_bounds")


def _is_never(gains: jax.Array) -> jax.Array:
    return gains < _NEVER / 2


def _allowed_part(gains: jax.Array) -> jax.Array:
    return jnp.where(_is_never(gains), 0, gains)


def _iterate(step: Any, start: PyTree, distance: Any, controls: PyTree) -> tuple[PyTree, jax.Array, jax.Array]:
    """Repeat x <- step(x) with damping until the `distance` moved is small. Returns x, that distance and the count."""
    damping, tolerance, limit = controls
    per_check = _ITERATIONS_PER_CHECK * (1 if hardware().cpu else 4)

    def once(_: jax.Array, carry: PyTree) -> PyTree:
        old = carry[0]
        return jax.tree.map(
            lambda new, old: jnp.where(_is_never(new), new, new + damping * (old - new)), step(old), old
        ), old

    def advance(carry: PyTree) -> PyTree:
        until = jnp.minimum(carry[2] + per_check, limit)
        new, old = repeat(carry[2], until, per_check, once, (carry[0], carry[0]))
        return new, distance(new, old) / (1 - damping), until

    first = start, jnp.full((), jnp.inf, float), jnp.zeros_like(limit)
    return lax.while_loop(lambda carry: (carry[1] > tolerance) & (carry[2] < limit), advance, first)


def _largest(tree: PyTree) -> jax.Array:
    return functools.reduce(jnp.maximum, (abs(leaf).max() for leaf in jax.tree.leaves(tree)), jnp.zeros(()))


@jax.custom_jvp
def _implicit(network: _Network, messages: Messages, controls: PyTree) -> Messages:
    """`messages`, with the derivative that they have as a solution of m = update(m)."""
    return messages


@_implicit.defjvp
def _implicit_jvp(primals: PyTree, tangents: PyTree) -> tuple[Messages, Messages]:
    network, _, controls = primals
    messages = _implicit(*primals)
    push = jax.jvp(lambda network: network.update(messages), (network,), (tangents[0],))[1]
    feedback = jax.linearize(network.update, messages)[1]

    def solve(matrix: Any, vector: PyTree) -> PyTree:
        def step(x: PyTree) -> PyTree:
            return jax.tree.map(lambda x, image, wanted: x - image + wanted, x, matrix(x), vector)

        def distance(new: PyTree, old: PyTree) -> jax.Array:
            return _largest(jax.tree.map(jnp.subtract, new, old)) / (_largest(new) + 1e-30)

        return _iterate(step, vector, distance, controls)[0]

    return messages, lax.custom_linear_solve(lambda x: jax.tree.map(jnp.subtract, x, feedback(x)), push, solve, solve)


@bounded_jit(static=(0,))
def _propagate(
    forbids: bool, graph: FactorGraph, wiring: _Wiring, barred: Array, temperature: Array, controls: PyTree
) -> Beliefs:
    """`barred` marks the labels that a clamp rules out, [n, labels]. It is data, so new evidence compiles nothing."""
    tables = tuple(jnp.maximum(jnp.moveaxis(table, 0, -1), _NEVER) for table in graph.tables if table.ndim > 2)
    biases = jnp.where(barred, _NEVER, jnp.maximum(graph.biases(), _NEVER)).T
    network = _Network(wiring, tables, biases, jnp.asarray(temperature, float), forbids)
    fixed = lax.stop_gradient(network)
    typical = _largest([abs(_allowed_part(table)).mean() for table in (*fixed.tables, fixed.biases)]) + 1e-30

    def distance(new: Messages, old: Messages) -> jax.Array:
        scale = jnp.maximum(fixed.temperature, typical / 8)
        return _largest(jax.tree.map(lambda new, old: (new - old) / (scale + abs(old)), new, old))

    messages, residual, iterations = _iterate(fixed.update, fixed.blank(), distance, lax.stop_gradient(controls))
    messages = _implicit(network, messages, lax.stop_gradient(controls)) if messages else messages

    gains, bans = network.totals(messages)
    beliefs = gains if bans is None else jnp.where(bans > 0, _NEVER, gains)
    of_sites = network.over_axis(beliefs)
    is_empty = _is_never(of_sites).any() | jnp.isinf(graph.offset)
    cavities = network.cavities(messages, gains - of_sites, bans)
    of_factors = (network.summed(table, own, None).sum() for table, own in zip(tables, cavities, strict=True))
    free_energy = jnp.where(is_empty, jnp.inf, graph.offset - sum(of_factors, of_sites.sum()))
    warmth = jnp.where(temperature > 0, temperature, _TIES * typical)
    chances = jax.nn.softmax(jnp.maximum(beliefs - beliefs.max(0), -200 * warmth) / warmth, 0).T
    converged = (residual <= controls[1]) & ~is_empty
    return Beliefs(
        jnp.where(is_empty, jnp.nan, chances), -free_energy / temperature, free_energy, residual, converged, iterations
    )


@with_default_promotion
def belief_propagation(
    model: Local,
    temperature: ArrayLike = 1.0,
    *,
    damping: ArrayLike = 0.5,
    clamp: Clamp | None = None,
    tolerance: ArrayLike | None = None,
    max_iterations: int = 2000,
) -> Beliefs:
    """Marginals and the Bethe ln Z, by passing messages along the factors. Check `converged` in the result.

    It is exact on a tree. On other graphs it finds a stationary point of the Bethe free energy. All messages start
    even, and are updated at once. So on a model with a symmetry, such as spins with no biases, it stays at the
    symmetric point even where that is unstable; add a small bias to leave it.

    The results are differentiable in the model and the temperature. The derivative is that of the fixed point, so it
    is right only where the messages converged.

    Args:
        model: spins, labels, a factor graph, or products and short rows.
        temperature: a scalar. At 0 this is max-product.
        damping: the share of its old value that a message keeps, from 0 to below 1. A tree needs none.
        clamp: `(mask, values)`, [n].
        tolerance: the residual at which to stop: by default 1e-5, or 1e-10 in 64-bit mode.
        max_iterations: when to give up. A message crosses one factor in each.

    >>> import jaxanneal as ja
    >>> chain = ja.ising(1.0, 0.2, graph=ja.graphs.lattice(40, periodic=False))
    >>> round(float(ja.belief_propagation(chain, 2.0).log_z), 2), round(float(ja.exact.log_z(chain, 2.0)), 2)
    (32.93, 32.93)
    """
    if not is_local(check_finite_model(model)):
        raise TypeError(f"belief propagation needs a sum of small tables, which {model!r} is not; use sample")
    temperature = as_temperature("temperature", temperature)
    damping = as_finite("damping", damping)
    clamp = None if clamp is None else model.as_clamp(clamp)
    if temperature.ndim or damping.ndim or (clamp is not None and clamp[0].ndim != 1):
        raise ValueError("give one temperature, one damping and one clamp; use jax.vmap for several")
    if not is_traced(temperature) and np.isinf(temperature):
        raise ValueError("temperature must be finite")
    if not is_traced(damping) and not 0 <= damping < 1:
        raise ValueError(f"damping must be from 0 to below 1, not {damping}")
    default = 1e-10 if float_type() == np.float64 else 1e-5
    tolerance = as_finite("tolerance", default if tolerance is None else tolerance)
    graph = as_factor_graph(model)
    held, values = clamp or (np.zeros(model.size, bool), np.zeros(model.size))
    barred = held[:, None] & (values[:, None] != model.alphabet)
    forbids = clamp is not None or not graph.scopes.exists.all()
    forbids = forbids or any(is_traced(each) or np.isinf(each).any() for each in graph.tables)
    controls = damping, tolerance, as_count("max_iterations", max_iterations)
    found = _propagate(bool(forbids), graph, _wiring_of(graph.scopes), barred, temperature, controls)
    return dataclasses.replace(found, means=as_means(model, found.means))
