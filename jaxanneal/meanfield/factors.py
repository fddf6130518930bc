"""Mean field for a factor graph. Means are [n, labels, R], and the sites of one colour move together."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal import schedules
from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, check_choice
from jaxanneal._runtime.compiling.jit import bounded_jit
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.kernels.factors import FactorKernel, factor_kernel
from jaxanneal.kernels.state import State
from jaxanneal.meanfield.iteration import MeanFieldResult, iterate, leading_axis
from jaxanneal.meanfield.labels import as_chances, implicit_logs, label_softmax, uneven_start
from jaxanneal.models.factor_graph import FactorGraph, Scopes
from jaxanneal.models.sites import sum_into
from jaxanneal.sweeps import noise as noises
from jaxanneal.sweeps.labels.factors import colours_of

_PENALTY = 100.0  # of a forbidden entry, as a multiple of the largest finite one or of T, since -inf has no mean
_STRAY = 1e-6  # the chance of forbidden combinations above which the free energy is inf
_START = 0.1  # the log odds of the labels of a random start
_SURE = 20.0  # those of a start that the user gives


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
                total += sum_into(sites, jnp.pad(own, ((0, 0), (0, means.shape[1] - own.shape[1]))), len(means))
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
class FactorMeanField(FactorKernel):
    """The kernel of `mean_field_anneal`. Its data are the means, and its position is each site's likeliest label."""

    noise: Array | float = 0.0
    keeps_last_state = True

    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        state = super().init(key, replicas, start, clamp)
        lean = self._chosen(state) * (_START if start is None else _SURE)
        return state.replace(data=jax.nn.softmax(lean, 1, where=self._allowed(state)))

    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        draws = jnp.arange(state.data[..., 0].size, dtype=jnp.uint32).reshape(state.data.shape[:2])
        push = self.noise * noises.independent(noises.uniform, key, state.stream)(draws)
        temperature = jnp.asarray(temperature, float)
        means = FactorEquations.of(self.model, temperature).sweep(
            state.data, self._allowed(state), temperature, 0, push
        )
        moved = abs(means - state.data).sum(1).mean(0) / 2
        return state.replace(position=means.argmax(1).astype(state.position.dtype), data=means), moved

    def positions(self, state: State) -> PyTree:
        return state.position.T, jnp.moveaxis(state.data, -1, 0)

    def cooling_range(self) -> tuple[jax.Array, jax.Array]:
        hot, cold = schedules.temperature_range(factor_kernel(self.model, "gibbs", "systematic", "auto"))
        return 2 * hot, cold

    def resumed(self, earlier: Any) -> Array:
        return earlier.final_states

    def split(self, positions: PyTree) -> tuple[jax.Array, jax.Array]:
        return positions

    def _chosen(self, state: State) -> jax.Array:
        return jax.nn.one_hot(state.position, self.biases.shape[1], axis=1)

    def _allowed(self, state: State) -> jax.Array:
        allowed = jnp.asarray(self.biases)[:-1, :, None] > -jnp.inf
        return allowed if state.held is None else jnp.where(state.held[:, None], self._chosen(state) > 0, allowed)


def factor_mean_field(
    model: FactorGraph, scan: str = "systematic", noise: Array | float = 0.0, sweep: str = "auto"
) -> FactorMeanField:
    check_choice("sweep for the means of a factor graph", sweep, ("auto", "coloured"))
    check_choice("scan for the means of a factor graph", scan, ("systematic",))
    return FactorMeanField(**vars(factor_kernel(model, "gibbs", scan, sweep)), noise=noise)
