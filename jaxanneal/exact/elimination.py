"""Variable elimination, in logarithms.

A pass forward sums out one variable after another. It leaves the law of each, given those that go later. A pass back
through those laws gives marginals or draws. With a maximum in place of the sum, the draws are ground states.

Concrete tables are summed by NumPy in float64, so nothing is compiled. The same code runs in JAX on traced tables.

Barren variables may be dropped first. Such a variable is in just one factor, whose sum over it does not depend on the
others. In a Bayesian network, those are the variables with no observed descendant.
"""

import collections
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array, is_traced, namespace
from jaxanneal._runtime.host import float_type
from jaxanneal.core.model import in_float64
from jaxanneal.exact.plans import Input, Step
from jaxanneal.families.factors.factor_graph import FactorGraph, Scopes, padded, sum_rows

_ROUNDING = 1e-5  # in a sum of chances that were written with six digits


class Eliminated(NamedTuple):
    """The `total`, which is ln Z or the highest gain, and for each step the `laws` of its variables, if wanted.

    A law is shaped like the step's tables.
    """

    total: Any
    laws: list[Any]


def over_temperature(model: FactorGraph, temperature: Array) -> FactorGraph:
    """The model with its energy divided by T. Its gradient is not NaN where a table is -inf."""
    temperature = temperature if is_traced(temperature) else np.asarray(temperature, float)

    def divided(table: Array) -> Array:
        return namespace(table, temperature).where(table > -np.inf, _finite(table) / temperature, -np.inf)

    return FactorGraph(tuple(map(divided, model.tables)), -divided(-model.offset), model.scopes)


def eliminate(model: FactorGraph, steps: list[Step], reduce: Callable[[Any], tuple[Array, Any]]) -> Eliminated:
    """The pass forward, at T = 1. The total includes the offset.

    `reduce(gains)` removes the second axis of a step's tables, and returns the message and the laws.
    """
    xp = namespace(model)
    model = in_float64(model) if xp is np else model
    tables = model.tables
    totals = [-xp.asarray(model.offset)]
    messages: dict[int, Array] = {}
    last_uses = {each.source: number for number, step in enumerate(steps) for each in step.inputs if each.is_message}
    laws = []
    for number, step in enumerate(steps):
        gains = xp.zeros((len(step.variables), *[1] * len(step.shape)))
        for each in step.inputs:
            gains = gains + _spread(step, each, (messages if each.is_message else tables)[each.source])  # type: ignore[index]
        for each in step.inputs:
            if each.is_message and last_uses[each.source] == number:
                messages.pop(each.source, None)
        if gains.shape[1:] != step.shape:
            gains = gains + xp.zeros(step.shape)
        message, law = reduce(gains)
        if len(step.shape) == 1:
            totals.append(message.sum())
        elif is_traced(message):  # float32 would lose digits as the messages grow
            shift = _finite(jax.lax.stop_gradient(message).max(tuple(range(1, message.ndim)), keepdims=True))
            totals.append(shift.sum())
            message = message - shift
        messages[number] = message
        laws.append(law)
    return Eliminated(xp.stack(totals).sum(), laws)


def marginals(model: FactorGraph, steps: list[Step], laws: list[Array], of_factors: bool) -> tuple[Array, list[Any]]:
    """The chance of each label of each variable, [n, labels], and, if wanted, of each entry of the model's tables."""
    found = []
    entries: list[Any] = [0.0] * len(model.tables) * of_factors
    given: list[Any] = [0.0] * len(steps)  # for each step, the chances of the later variables of its tables
    for number, step in reversed(list(enumerate(steps))):
        later = given.pop()
        chances = laws[number] * later[:, None] if len(step.shape) > 1 else laws[number]
        own = chances.reshape(*chances.shape[:2], -1).sum(2)
        found.append(padded(own / own.sum(1, keepdims=True), len(model.alphabet)))
        for each in step.inputs:
            if each.is_message or of_factors:
                rows = _take(_summed_onto(chances, each.axes), each.targets)
                rows = rows.transpose(0, *np.argsort(np.argsort(each.axes)) + 1)
                count = len(steps[each.source].variables if each.is_message else model.tables[each.source])
                totals = given if each.is_message else entries
                totals[each.source] = totals[each.source] + _placed(rows, each.rows, count)
    order = np.concatenate([step.variables[:, 0] for step in reversed(steps)])
    return namespace(found).concatenate(found)[np.argsort(order)], entries


def draws(steps: list[Step], laws: list[Array], fractions: Array) -> Array:
    """Labels [n, samples], given a uniform draw above 0 and up to 1 for each."""
    xp = namespace(laws, fractions)
    labels: Any = xp.zeros(fractions.shape, np.int32)
    for step, law in reversed(list(zip(steps, laws, strict=True))):
        own = step.variables[:, 0]
        bounds = xp.cumsum(rows_of_laws(step, law, labels).astype(fractions.dtype), 1)
        new = (bounds[:, :-1] < fractions[own, None] * bounds[:, -1:]).sum(1).astype(np.int32)
        if xp is np:
            labels[own] = new
        else:
            labels = labels.at[own].set(new)
    return labels


def rows_of_laws(step: Step, laws: Array, labels: Array) -> Array:
    """The entries [tables, labels, samples] of a step's laws, given the `labels` [n, samples] of later variables."""
    xp = namespace(laws, labels)
    places = xp.zeros((len(step.variables), 1), np.int32)
    for variables, count in zip(step.variables.T[1:], step.shape[1:], strict=True):
        places = places * count + labels[variables]
    return xp.take_along_axis(xp.asarray(laws).reshape(*laws.shape[:2], -1), places[:, None], 2)


def _finite(values: Array) -> Array:
    return namespace(values).where(values > -np.inf, values, 0)


def log_sum(gains: Any, keep_law: bool = True) -> tuple[Array, Any]:
    if is_traced(gains):
        highest = _finite(jax.lax.stop_gradient(gains).max(1))
        weights = jax.numpy.exp(gains - highest[:, None])
        total = weights.sum(1)
        divisor = jax.numpy.where(total > 0, total, 1)
        return jax.numpy.where(total > 0, highest + jax.numpy.log(divisor), -np.inf), weights / divisor[:, None]
    # The same in place, since fresh memory for a large table costs as much as the arithmetic.
    highest = gains.max(1)
    np.maximum(highest, -1e300, out=highest)
    weights = np.subtract(gains, highest[:, None], out=gains)
    total = np.exp(weights, out=weights).sum(1)
    law = None
    if keep_law:
        law = np.divide(weights, np.maximum(total, 1)[:, None], out=np.empty(weights.shape, float_type()))
    with np.errstate(divide="ignore"):
        return np.add(np.log(total, out=total), highest, out=total), law


def maximum(gains: Array) -> tuple[Array, Array]:
    """The laws mark the best labels."""
    highest = gains.max(1)
    return highest, gains == highest[:, None]


def maximum_with_regrets(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The laws say how much each label loses against the best one. They take eight times the memory of `maximum`."""
    highest = gains.max(1)
    return highest, np.subtract(_finite(highest)[:, None], gains, out=gains)


def _spread(step: Step, each: Input, source: Array) -> Array:
    """An input's tables, summed for each table of the step, with an axis of length 1 where they have none."""
    tables = _take(source, each.rows).transpose(0, *np.argsort(each.axes) + 1)
    shape = [count if axis in each.axes else 1 for axis, count in enumerate(step.shape)]
    return _placed(tables, each.targets, len(step.variables)).reshape(-1, *shape)


def _summed_onto(chances: Any, axes: tuple[int, ...]) -> Array:
    """Sum out the other axes of tables [count, ...]. Adding slices is faster than NumPy's own sum over short axes."""
    if is_traced(chances) or chances.size < 2**12:
        return chances.sum(tuple(axis + 1 for axis in range(chances.ndim - 1) if axis not in axes))
    kept = 1
    for axis in range(chances.ndim - 1):
        if axis in axes:
            kept += 1
        else:
            chances = functools.reduce(np.add, np.moveaxis(chances, kept, 0))
    return chances


def _take(tables: Array, rows: np.ndarray) -> Array:
    return tables if _is_whole(rows, len(tables)) else tables[rows]


def _placed(tables: Array, rows: np.ndarray, count: int) -> Array:
    return tables if _is_whole(rows, count) else sum_rows(rows, tables, count)


def _is_whole(rows: np.ndarray, count: int) -> bool:
    return len(rows) == count and (count == 1 or bool((rows == np.arange(count)).all()))


def without_barren_variables(graph: FactorGraph, temperature: Array) -> FactorGraph:
    """A graph with the same ln Z at that temperature, in which each barren variable has one label and no factor."""
    if is_traced(graph, temperature) or temperature == np.inf:
        return graph
    factors_of = collections.defaultdict(set)
    for group, scopes in enumerate(graph.scopes.groups):
        for row, scope in enumerate(scopes.tolist()):
            for variable in scope:
                factors_of[variable].add((group, row))

    levels = graph.levels.copy()
    offset = graph.offset
    kept = [np.ones(len(scopes), bool) for scopes in graph.scopes.groups]
    waiting = list(factors_of)
    while waiting:
        variable = waiting.pop()
        if len(factors_of[variable]) != 1:
            continue
        ((group, row),) = factors_of[variable]
        scope = graph.scopes.groups[group][row].tolist()
        log_sums = np.logaddexp.reduce(np.asarray(graph.tables[group][row]) / float(temperature), scope.index(variable))
        if np.isfinite(log_sums).all() and np.ptp(log_sums) <= _ROUNDING:
            offset = offset - float(temperature) * log_sums.mean()
            levels[variable] = 1
            kept[group][row] = False
            for other in scope:
                factors_of[other].remove((group, row))
            waiting += scope

    groups = [(scopes[own], tables[own]) for (scopes, tables), own in zip(graph.groups, kept, strict=True) if own.any()]
    return FactorGraph(tuple(tables for _, tables in groups), offset, Scopes(levels, [scopes for scopes, _ in groups]))
