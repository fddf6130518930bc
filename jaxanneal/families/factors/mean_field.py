"""Mean field for a factor graph. Means are [n, labels, R], and the sites of one colour move together."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, check_choice
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.finite import sum_into
from jaxanneal.core.fixed_points import MeanFieldResult, iterate, leading_axis
from jaxanneal.families.factors.blocks import colours_of
from jaxanneal.families.factors.factor_graph import FactorGraph, Scopes, padded
from jaxanneal.families.factors.kernel import FactorKernel, factor_kernel
from jaxanneal.families.labels.mean_field import as_chances, implicit_logs, label_softmax, refuse_tap, uneven_start
from jaxanneal.families.labels.mean_field_kernel import OfChances
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.state import State

_PENALTY = 100.0  # of a forbidden entry, as a multiple of the largest finite one or of T, since -inf has no mean
_STRAY = 1e-6  # the chance of forbidden combinations above which the free energy is inf


@pytree
class FactorEquations:
    """A `model` with finite tables on two variables or more, and its `biases` [n, labels]."""

    model: FactorGraph
    biases: jax.Array

    @staticmethod
    def of(model: FactorGraph, temperature: Array | float) -> "FactorEquations":
        groups = [(group, jnp.asarray(table)) for group, table in model.groups if group.shape[1] > 1]
        sizes = [jnp.where(table > -jnp.inf, jnp.abs(table), 0).max() for table in model.tables]
        floor = -_PENALTY * lax.stop_gradient(functools.reduce(jnp.maximum, sizes, jnp.max(temperature)))
        scopes = Scopes(model.levels, [group for group, _ in groups])
        soft = FactorGraph(tuple(jnp.maximum(table, floor) for _, table in groups), model.offset, scopes)
        biases = jnp.asarray(model.biases())
        return FactorEquations(soft, jnp.where(biases > -jnp.inf, biases, 0))

    def pull(self, means: jax.Array) -> jax.Array:
        """The mean sum of each site's factors for each of its labels, given everyone's chances [n, labels]."""
        total = jnp.zeros_like(means)
        for group, table in self.model.groups:
            for axis, sites in enumerate(group.T):
                own = _averaged(group, table, means, axis)
                total += sum_into(sites, padded(own, means.shape[1]), len(means))
        return total

    def sweep(
        self, means: jax.Array, allowed: jax.Array, temperature: Array, damping: Array | float, push: PyTree = 0
    ) -> jax.Array:
        colours = colours_of(self.model.scopes)

        def visit(colour: jax.Array, means: jax.Array) -> jax.Array:
            new = label_softmax(self._fields(means), allowed, temperature, push)
            return jnp.where((colour == colours)[:, None, None], new + damping * (means - new), means)

        return lax.fori_loop(0, int(colours.max()) + 1, visit, means)

    def residual(self, means: jax.Array, allowed: jax.Array, temperature: Array) -> jax.Array:
        return jnp.max(abs(label_softmax(self._fields(means), allowed, temperature) - means), (0, 1))

    def _fields(self, means: jax.Array) -> jax.Array:
        return jax.vmap(self.pull, 2, 2)(means) + self.biases[..., None]


def _averaged(group: np.ndarray, table: Any, means: jax.Array, kept: int | None = None) -> jax.Array:
    """Each table's mean over all its variables but one, or over all."""
    for axis in reversed(range(group.shape[1])):
        if axis != kept:
            others = [each for each in range(1, table.ndim) if each != axis + 1]
            table = jnp.sum(table * jnp.expand_dims(means[group[:, axis], : table.shape[axis + 1]], others), axis + 1)
    return table


def solve_factors(
    model: FactorGraph, temperature: Array, start: ArrayLike | None, tap: bool, clamp: Clamp | None, controls: PyTree
) -> MeanFieldResult:
    start = as_chances(start, model.scopes.exists.shape, tap)
    clamp = None if clamp is None else model.as_clamp(clamp)
    shape = leading_axis(temperature.shape, () if clamp is None else clamp[0].shape[:-1], np.shape(start)[:-2])  # type: ignore[arg-type]
    return _solve(shape, model, temperature, start, clamp, controls)


@bounded_jit(static=(0,))
def _solve(
    shape: tuple[int, ...], model: FactorGraph, temperature: Array, start: PyTree, clamp: PyTree, controls: PyTree
) -> MeanFieldResult:
    temperature = jnp.broadcast_to(temperature, shape or 1)
    system = FactorEquations.of(model, temperature)
    allowed = model.biases() > -jnp.inf
    if clamp is not None:
        allowed = jnp.where(clamp[0][..., None], model.features(clamp[1]) > 0, allowed)
    allowed = jnp.broadcast_to(allowed, (len(temperature), *system.biases.shape))
    start = uneven_start(start, system.biases, allowed, temperature)
    inward = (jnp.moveaxis(array, 0, -1) for array in (start, allowed))
    problem: PyTree = lax.stop_gradient((system, *inward, temperature, controls))
    means, outcome = iterate(*problem)
    means, logs = implicit_logs(system, temperature, jnp.moveaxis(means, -1, 0), allowed)

    def free_energy(means: jax.Array, logs: jax.Array, temperature: jax.Array) -> jax.Array:
        gain = sum(_averaged(group, table, means).sum() for group, table in system.model.groups)
        stray = sum(_averaged(group, table == -jnp.inf, means).sum() for group, table in model.groups)
        finite = model.offset - gain - jnp.sum(means * (system.biases - temperature * logs))
        return jnp.where(stray > _STRAY, jnp.inf, finite)

    result = MeanFieldResult(means, jax.vmap(free_energy)(means, logs, temperature), *outcome)
    return result if shape else jax.tree.map(lambda leaf: leaf[0], result)


@pytree
class FactorMeanField(OfChances, FactorKernel):
    noise: Array | float = 0.0
    damping: Array | float = 0.0

    keeps_last_state = True

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        return self._leaning(super().init(key, replicas, start, clamp), start)

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        return self._step(key, state, jnp.asarray(temperature, float))

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        equations = FactorEquations.of(self.model, temperature)
        means = equations.sweep(state.data, self._allowed(state), temperature, self.damping, self._push(key, state))
        state, moved = self._moved_to(means, state)
        return state, moved / self.size

    @with_default_promotion
    def positions(self, state: State) -> PyTree:
        return state.position.T, jnp.moveaxis(state.data, -1, 0)

    @property
    def _site_biases(self) -> Array:
        return self.biases[:-1]

    def _heat_bath(self) -> Kernel:
        return factor_kernel(self.model, "gibbs", "systematic", "auto")


def factor_mean_field(
    model: FactorGraph, scan: str = "systematic", sweep: str = "auto", tap: bool = False, **settings: Any
) -> FactorMeanField:
    refuse_tap(tap)
    check_choice("sweep for the means of a factor graph", sweep, ("auto", "coloured"))
    check_choice("scan for the means of a factor graph", scan, ("systematic",))
    return FactorMeanField(**vars(factor_kernel(model, "gibbs", scan, sweep)), **settings)
