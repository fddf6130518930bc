"""The exact answers that users ask for, each by the cheaper of enumeration and elimination."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import (
    Array,
    ArrayLike,
    Clamp,
    KeyLike,
    PyTree,
    as_count,
    as_key,
    as_temperature,
    is_traced,
    namespace,
)
from jaxanneal._runtime.host import float_type, to_device
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core.finite import check_finite_model
from jaxanneal.exact import enumeration
from jaxanneal.exact.elimination import over_temperature, without_barren_variables
from jaxanneal.exact.enumeration import Enumerable, Held, Moments, most_sites, space_of
from jaxanneal.exact.plans import MOST_IN_A_TABLE, MOST_IN_ALL, fits, order_of
from jaxanneal.exact.precision import as_result, needs_float64_under_a_trace, precisely
from jaxanneal.exact.staging import draws_of, log_z_of, marginals_of
from jaxanneal.families.factors.conversion import as_factor_graph, is_local
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.permutations.assignment import QuadraticAssignment
from jaxanneal.families.spins.ising import Ising, on_a_graph

_FEW_STATES = 2**20  # up to so many, enumeration is quick and compiles only a small loop
_TABLE_COST = 8  # an entry of a table costs about as much as so many enumerated states


@with_default_promotion
def log_z(model: Enumerable, temperature: ArrayLike = 1.0, *, clamp: Clamp | None = None) -> jax.Array:
    """ln Z, where Z is the sum of exp(-E/T) over all states. Its gradient in the model gives the means of its terms.

    A concrete value beyond 8,192 is NumPy's float64, so that the difference of two keeps its digits.

    >>> import jaxanneal as ja
    >>> round(float(ja.exact.log_z(ja.ising([[0, 1], [1, 0]]), 1.0)), 4)  # ln(4 cosh 1)
    1.8201
    """
    temperature = _as_scalar(temperature)
    clamp = _checked(model, clamp)
    if graph := _to_eliminate(model, clamp, _FEW_STATES, lambda graph: without_barren_variables(graph, temperature)):
        return as_result(_eliminated(log_z_of, graph, temperature))
    return as_result(_enumerated(enumeration.enumerated_log_z, model, clamp, temperature))


@with_default_promotion
def moments(model: Enumerable, temperature: ArrayLike = 1.0, *, clamp: Clamp | None = None) -> Moments:
    """The `means` and the `correlations` of the Boltzmann law. For labels they are the marginals of sites and pairs.

    Only enumeration gives the correlations of all pairs, so they are None beyond 2^30 states, or 2^20 for a factor
    graph. Those of the pairs that share a term are the gradient of `log_z`.

    >>> import jaxanneal as ja
    >>> round(float(ja.exact.moments(ja.ising([[0, 1], [1, 0]]), 1.0).correlations[0, 1]), 4)  # tanh 1
    0.7616
    """
    temperature = _as_scalar(temperature)
    clamp = _checked(model, clamp)
    if graph := _to_eliminate(model, clamp, _FEW_STATES if isinstance(model, FactorGraph) else math.inf):
        total, chances = _eliminated(marginals_of, graph, temperature)
        means = jnp.asarray(as_means(model, chances), float)
        return _unless_empty(Moments(means, None), total == -np.inf)  # type: ignore[arg-type]
    sums = functools.partial(enumeration.enumerated_moments, float_type())
    return to_device(_unless_empty(*_enumerated(sums, model, clamp, temperature)))


@with_default_promotion
def ground_state(model: Enumerable, *, clamp: Clamp | None = None) -> jax.Array:
    """A state [n] of the lowest energy.

    >>> import jaxanneal as ja
    >>> ja.exact.ground_state(ja.qubo([[-1, 3], [0, -2]])).tolist()
    [0, 1]
    """
    clamp = _checked(model, clamp)
    if graph := _to_eliminate(model, clamp, _FEW_STATES):
        best = functools.partial(draws_of, maximum=True)
        return _as_states(model, *_eliminated(best, graph, np.ones(()), np.full((model.size, 1), 1e-3)))[0]
    state = _unless_empty(*_enumerated(enumeration.enumerated_ground_state, model, clamp))
    return to_device(state.astype(model.alphabet.dtype))


@with_default_promotion
def sample(
    key: KeyLike, model: Enumerable, temperature: ArrayLike = 1.0, *, samples: int = 1, clamp: Clamp | None = None
) -> jax.Array:
    """Independent draws from the Boltzmann law, [samples, n].

    >>> import jaxanneal as ja
    >>> strip = ja.ising(1.0, graph=ja.graphs.lattice((4, 50), periodic=False))
    >>> ja.exact.sample(0, strip, 2.0, samples=3).shape
    (3, 200)
    """
    temperature = _as_scalar(temperature)
    clamp = _checked(model, clamp)
    graph = _to_eliminate(model, clamp, _FEW_STATES)
    fractions = 1 - jax.random.uniform(as_key(key), (model.size if graph else 2, as_count("samples", samples)))
    if graph:
        return _as_states(model, *_eliminated(draws_of, graph, temperature, fractions))
    drawn = _unless_empty(*_enumerated(enumeration.enumerated_draws, model, clamp, temperature, fractions))
    return to_device(drawn.astype(model.alphabet.dtype))


def as_means(model: Any, chances: Array) -> Array:
    """The chances [n, labels] of the labels of `as_factor_graph(model)`, as the model's own means."""
    return chances if isinstance(model, Potts | FactorGraph) else (chances * model.alphabet).sum(-1)


def _enumerated(function: Callable[..., PyTree], model: Enumerable, *args: PyTree) -> PyTree:
    # A product of matrices is quickest, but JAX cannot transform one in float64 from outside 64-bit mode.
    if isinstance(model, Ising) and needs_float64_under_a_trace(model):
        return precisely(function, on_a_graph(model), *args)
    return precisely(function, model.for_enumeration(), *args)


def _eliminated(function: Callable[..., PyTree], graph: FactorGraph, temperature: Array, *args: PyTree) -> PyTree:
    """Call one of the functions in `staging` at a temperature."""
    whole = needs_float64_under_a_trace(graph)

    def at(graph: FactorGraph, temperature: Array, *args: PyTree) -> PyTree:
        return function(over_temperature(graph, temperature), whole, *args)

    return precisely(at, graph, temperature, *args) if whole else at(graph, temperature, *args)


def _as_states(model: Enumerable, total: Array, labels: Array) -> jax.Array:
    return jnp.asarray(namespace(labels).asarray(model.alphabet)[_unless_empty(labels, total == -np.inf).T])


def _to_eliminate(
    model: Enumerable, clamp: Held, few_states: float, narrowed: Callable[[FactorGraph], FactorGraph] | None = None
) -> FactorGraph | None:
    """The model as a narrow factor graph, or None to enumerate. Up to `few_states` are enumerated in any case.

    `narrowed(graph)` may give a smaller graph with the same answer, which is tried if the whole is too wide.
    """
    states = space_of(model).total if model.size <= most_sites(model) else None
    if states is not None and (states <= few_states or not is_local(model)):
        return None
    too_many = f"{model.size} sites are too many to enumerate (the limit is {most_sites(model)})"
    if not is_local(model):
        raise ValueError(f"{too_many}, and this model is no sum of small tables to eliminate; use sample, ais or solve")
    graph = as_factor_graph(model, clamp)
    order = order_of(graph.scopes)
    if fits(order) and (states is None or _TABLE_COST * order.total < states):
        return graph
    if states is not None:
        return None
    if narrowed is not None and fits(order := order_of((graph := narrowed(graph)).scopes)):
        return graph
    raise ValueError(
        f"{too_many}, and the best order of elimination found has width {order.width}. Its largest table has "
        f"{_power(order.largest)} entries and all have {_power(order.total)}, where the limits are "
        f"{_power(MOST_IN_A_TABLE)} and {_power(MOST_IN_ALL)}. Use sample, ais, belief_propagation or solve"
    )


def _power(count: float) -> str:
    return f"2^{math.log2(count):.3g}" if count < 2.0**1000 else "over 2^1000"


def _unless_empty(result: PyTree, empty: Array) -> PyTree:
    if not is_traced(empty) and empty:
        raise ValueError("no state is feasible, with the clamp if there is one; solve names the rows in the way")
    return result


def _as_scalar(temperature: ArrayLike) -> Array:
    temperature = as_temperature("temperature", temperature, positive=True)
    if temperature.ndim:
        raise ValueError("temperature must be a scalar; use jax.vmap for several")
    return temperature


def _checked(model: Enumerable, clamp: Clamp | None) -> Held:
    if not isinstance(model, QuadraticAssignment):
        check_finite_model(model)
    if clamp is not None:
        clamp = model.as_clamp(clamp)
        if clamp[0].ndim != 1:
            raise ValueError("the clamp must have shape [n]; use jax.vmap for several")
    return clamp
