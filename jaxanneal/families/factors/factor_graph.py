"""Factor graphs: tables over any number of variables, each variable with its own number of labels."""

import collections
import functools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, as_array, is_traced, namespace
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import Content, pytree, static
from jaxanneal.core.finite import FiniteModel, check_finite_model, over_states, split_clamp, sum_into
from jaxanneal.core.model import in_float64, summed_in_float64
from jaxanneal.families.labels.potts import MOST_LABELS, as_labels, label_type

_LARGEST = 1e25  # sums of entries must stay far inside float32


class Scopes(Content):
    """Which variables the factors are on. It is immutable, and compared by content.

    Attributes:
        levels: the number of labels of each variable, [n].
        groups: the variables of factors whose tables have one shape, [factors, variables in each] for each shape.
    """

    def __init__(self, levels: ArrayLike, groups: Iterable[ArrayLike]) -> None:
        self.levels = np.array(levels, np.int32)
        self.groups = tuple(np.array(group, np.int32, order="C") for group in groups)
        self._seal(self.levels, *self.groups)

    @property
    def exists(self) -> np.ndarray:
        """Which of the labels up to the highest each variable has, [n, labels]. There are always two columns."""
        return np.arange(self.levels.max(initial=2)) < self.levels[:, None]

    def edges(self) -> np.ndarray:
        """Each pair of variables that share a factor, [pairs, 2]. A pair may be repeated."""
        pairs = [group[:, np.transpose(np.triu_indices(group.shape[1], 1))].reshape(-1, 2) for group in self.groups]
        return np.concatenate([np.zeros((0, 2), np.int32), *pairs])


@pytree
class FactorGraph(FiniteModel):
    """E(x) = offset - the sum over factors of table[x[variables]], as built by `factor_graph`.

    Attributes:
        tables: those of one shape are stacked, in the order in which they were given: [factors, *shape] for each.
        offset: a scalar.
        scopes: its `levels` has the number of labels of each variable. Its `groups` has the variables of `tables`.

    >>> import numpy as np, jaxanneal as ja
    >>> model = ja.factor_graph([2, 3], [((0, 1), np.zeros((2, 3)))])
    >>> model.levels.tolist(), [tables.shape for tables in model.tables]
    ([2, 3], [(1, 2, 3)])
    """

    tables: tuple[Array, ...]
    offset: Array
    scopes: Scopes = static()

    @property
    def num_sites(self) -> int:
        return len(self.scopes.levels)

    @property
    def levels(self) -> np.ndarray:
        return self.scopes.levels

    @property
    def alphabet(self) -> np.ndarray:
        most = int(self.levels.max(initial=2))
        return np.arange(most, dtype=label_type(most))

    @property
    def batched(self) -> bool:
        return np.ndim(self.offset) > 0 or any(table.ndim != 1 + group.shape[1] for group, table in self.groups)

    @property
    def groups(self) -> list[tuple[np.ndarray, Array]]:
        """The variables and the tables of each shape."""
        return list(zip(self.scopes.groups, self.tables, strict=True))

    def as_states(self, name: str, values: ArrayLike) -> Array:
        labels = as_labels(name, values, self.num_sites, len(self.alphabet))
        if not is_traced(labels):
            for *row, site in np.argwhere(labels >= self.levels)[:1]:
                label = labels[*row, site]
                raise ValueError(f"{name} has the label {label} at site {site}, which has only {self.levels[site]}")
        return labels

    def as_clamp(self, clamp: Clamp) -> tuple[Array, Array]:
        mask, values = split_clamp(clamp, self.num_sites, lambda name, values: values)
        labels = self.as_states("the clamp's values", namespace(mask, values).where(mask, values, 0))
        if not is_traced(self, mask, labels):
            for *row, site in np.argwhere(mask & np.isinf(self.biases()[np.arange(self.size), labels]))[:1]:
                raise ValueError(f"the clamp has the label {labels[*row, site]} at site {site}, where -inf forbids it")
        return mask, labels

    def features(self, states: jax.Array) -> jax.Array:
        return jax.nn.one_hot(states.astype(int), len(self.alphabet), dtype=float)

    def biases(self) -> Array:
        """The factors on one variable, summed, [n, labels]. A label that a variable does not have gets -inf."""
        total: Any = np.where(self.scopes.exists, 0.0, -np.inf)
        for group, table in self.groups:
            if group.shape[1] == 1:
                total = total + sum_rows(group[:, 0], padded(table, len(self.alphabet)), self.size)
        return total

    def gain(self, labels: Array) -> Array:
        """The sum of the factors in one state."""
        xp = namespace(self, labels)
        entries = (xp.asarray(table)[np.arange(len(group)), *labels[group.T]] for group, table in self.groups)
        return sum((each.sum() for each in entries), xp.where(xp.all(labels < self.levels), 0.0, -np.inf))

    def energy(self, states: ArrayLike) -> jax.Array:
        return summed_in_float64(_energy, check_finite_model(self), self.as_states("states", states))

    def host_energy(self, state: ArrayLike) -> float:
        model = in_float64(self)
        return float(model.offset - model.gain(np.asarray(self.as_states("state", state))))

    def feasible(self, states: ArrayLike) -> Array:
        states = self.as_states("states", states)
        if is_traced(self, states):
            return self.energy(states) < np.inf
        return np.vectorize(self.host_energy, [float], signature="(n)->()")(np.asarray(states)) < np.inf

    def violated(self, state: ArrayLike) -> np.ndarray:
        """The factors that forbid the state, counted through `tables` in their order."""
        labels = np.asarray(state)
        entries = (np.asarray(table)[np.arange(len(group)), *labels[group.T]] for group, table in self.groups)
        return np.flatnonzero(np.isinf(np.concatenate([[], *entries])))

    @functools.cached_property
    def rounding(self) -> float:
        tables = [np.nan_to_num(table, neginf=0).reshape(len(table), -1) for table in in_float64(self.tables)]
        total = sum(abs(table).max(1).sum() for table in tables) + abs(float(self.offset))
        return 0.0 if total < 2**21 and not any((table % 1).any() for table in tables) else float(total) * 2.0**-23

    def __repr__(self) -> str:
        return f"FactorGraph({self.size} variables, {sum(map(len, self.scopes.groups))} factors)"


@bounded_jit()
def _energy(model: FactorGraph, states: jax.Array) -> jax.Array:
    return -over_states(model.gain, sum(group.size for group in model.scopes.groups), states) + model.offset


def padded(values: Array, labels: int) -> Array:
    """`values` [k, some labels], with more columns of zeros so that it has so many `labels`."""
    return namespace(values).pad(values, ((0, 0), (0, labels - values.shape[1])))


def sum_rows(rows: np.ndarray, values: Array, size: int) -> Array:
    """The total of `values` [k, ...] in each of `size` rows. Concrete values are summed on the host."""
    if is_traced(values):
        return sum_into(rows, values, size)
    totals = np.zeros((size, *values.shape[1:]), values.dtype)
    np.add.at(totals, rows, np.asarray(values))
    return totals


@with_default_promotion
def factor_graph(levels: ArrayLike, factors: Iterable[tuple[ArrayLike, ArrayLike]]) -> FactorGraph:
    """A Markov random field, with E(x) = minus the sum over factors of table[x[variables]].

    A state gives each variable a label from 0. The tables are logarithms of potentials, and -inf forbids a combination.

    Args:
        levels: the number of labels of each variable, from 1 to 256. If it is one number for all, the variables run up
            to the highest that a factor names.
        factors: pairs `(variables, table)`. The table has an axis for each variable, and may be traced. Many factors
            of one shape can be one pair: variables [count, k], with tables [count, ...] or one table for all.

    >>> import numpy as np, jaxanneal as ja
    >>> odd = np.where(np.indices((2, 2, 2)).sum(0) % 2, 0, -np.inf)
    >>> model = ja.factor_graph(2, [((0, 1, 2), odd), ((0,), [0, 1]), ((1,), [0, 2])])
    >>> ja.exact.ground_state(model).tolist()
    [1, 1, 1]
    """
    stacks = [_as_stack(number, factor) for number, factor in enumerate(factors)]
    levels = _as_levels(levels, 1 + max((int(variables.max(initial=-1)) for variables, _ in stacks), default=-1))
    by_shape = collections.defaultdict(list)
    offset: Any = np.zeros(())
    for number, (variables, tables) in enumerate(stacks):
        for row in np.flatnonzero((levels[variables] != tables.shape[1:]).any(1))[:1]:
            cause = f"factor {number} has a table of shape {list(tables.shape[1:])}"
            raise ValueError(f"{cause}, but its variables have {levels[variables[row]].tolist()} labels")
        if not variables.shape[1]:
            offset = offset - tables.sum()
        elif len(variables):
            by_shape[tables.shape[1:]].append((variables, tables))
    groups = [np.concatenate([variables for variables, _ in own]) for own in by_shape.values()]
    stacked = tuple(namespace(own).concatenate([table for _, table in own]) for own in by_shape.values())
    for table in (*stacked, -offset):
        if not is_traced(table) and not ((abs(table) <= _LARGEST) | np.isneginf(table)).all():
            raise ValueError(f"a table holds NaN, +inf or a number beyond {_LARGEST:g}; only -inf may be infinite")
    model = FactorGraph(stacked, offset, Scopes(levels, groups))
    if not is_traced(model):
        if np.isinf(offset):
            raise ValueError("a factor on no variables is -inf, so no state is possible")
        for site in np.flatnonzero(np.isinf(model.biases()).all(1))[:1]:
            raise ValueError(f"every label of variable {site} is forbidden; allow at least one")
    return model


def _as_stack(number: int, factor: Any) -> tuple[np.ndarray, Array]:
    """One of the user's factors as variables [count, k] and tables [count, ...]."""
    if not isinstance(factor, tuple | list) or len(factor) != 2:
        raise TypeError(f"factor {number} must be a pair (variables, table)")
    variables = np.atleast_1d(factor[0])
    if variables.ndim > 2 or (variables.size and (variables.dtype.kind not in "iu" or variables.min() < 0)):
        raise ValueError(f"the variables of factor {number} must be whole numbers from 0")
    tables = as_array("a table", factor[1])
    if tables.dtype == bool:
        raise TypeError(f"factor {number} has a table of booleans; use np.where(allowed, 0, -np.inf)")
    width = variables.shape[-1]
    if tables.ndim not in (width, width + variables.ndim - 1) or (
        tables.ndim > width and len(tables) != len(variables)
    ):
        raise ValueError(f"factor {number} is on {width} variables, but its table has shape {list(tables.shape)}")
    variables = np.atleast_2d(variables).astype(np.int64)
    if width > 1 and not np.diff(np.sort(variables)).all():
        raise ValueError(f"factor {number} names a variable twice")
    shape = len(variables), *tables.shape[tables.ndim - width :]
    return variables, namespace(tables).broadcast_to(tables.astype(float), shape)


def _as_levels(levels: ArrayLike, named: int) -> np.ndarray:
    counts = np.asarray(as_array("levels", levels))
    if counts.ndim > 1 or ((counts < 1) | (counts > MOST_LABELS) | (counts % 1 != 0)).any():
        raise ValueError(f"levels must be a whole number from 1 to {MOST_LABELS}, or one for each variable")
    if counts.ndim and named > len(counts):
        raise ValueError(f"a factor names variable {named - 1}, but levels lists only {len(counts)}")
    if not (size := len(counts) if counts.ndim else named):
        raise ValueError("there are no variables; give a factor, or list the levels")
    return np.broadcast_to(counts, size).astype(np.int32)
