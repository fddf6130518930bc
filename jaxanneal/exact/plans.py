"""From an order of elimination to steps on stacks of tables.

Each variable has a table over itself and its neighbours when it goes, with the axes in the order of elimination.
Summing out the first axis leaves a message for the table of the next. Tables of one shape that do not depend on each
other form one step, so a large tree needs few steps.
"""

import collections
import functools
import math
from typing import NamedTuple

import numpy as np

from jaxanneal.exact.orders import Order, find_order
from jaxanneal.families.factors.factor_graph import Scopes

MOST_IN_A_TABLE = 2**26
MOST_IN_ALL = 2**29
_MOST_IN_A_STEP = 2**22  # entries, unless it is one table


class Input(NamedTuple):
    """Some tables that are added into those of a step.

    Attributes:
        is_message: whether `source` numbers an earlier step. Otherwise it numbers a group of factors.
        rows, targets: which tables of the source, and to which of the step's each is added.
        axes: the axis of the step's tables that each axis of the source's stands for.
    """

    is_message: bool
    source: int
    axes: tuple[int, ...]
    rows: np.ndarray
    targets: np.ndarray


class Step(NamedTuple):
    """Tables of one `shape` over `variables` [tables, axes]. The `inputs` are listed from the smallest."""

    variables: np.ndarray
    shape: tuple[int, ...]
    inputs: list[Input]


def order_of(scopes: Scopes, most: float = MOST_IN_ALL, tries: int = 24) -> Order:
    """The best of so many `tries`. An order whose tables have far over `most` entries is not worth improving."""
    return _found_order(scopes, most, tries)


@functools.lru_cache(maxsize=8)
def _found_order(scopes: Scopes, most: float, tries: int) -> Order:
    return find_order(scopes.edges(), scopes.levels, most, tries)


def fits(order: Order, most: float = MOST_IN_ALL) -> bool:
    return order.largest <= 1.01 * MOST_IN_A_TABLE and order.total <= most


@functools.lru_cache(maxsize=8)
def plan_of(scopes: Scopes, most: float = MOST_IN_ALL, tries: int = 24) -> list[Step]:
    order = np.array(order_of(scopes, most, tries).variables, int)
    ranks = np.argsort(order)
    factors = [ranks[group].tolist() for group in scopes.groups]  # from here on, variables go by their ranks
    cliques, depths = _cliques(len(order), factors)
    levels = scopes.levels[order].tolist()

    alike = collections.defaultdict(list)
    for variable, clique in enumerate(cliques):
        alike[depths[variable], tuple(levels[each] for each in clique)].append(variable)
    steps: list[Step] = []
    places = [(0, 0)] * len(order)  # the step and the row of each variable's table
    for (_, shape), variables in sorted(alike.items()):
        count = max(_MOST_IN_A_STEP // math.prod(shape), 1)
        for first in range(0, len(variables), count):
            own = variables[first : first + count]
            for row, variable in enumerate(own):
                places[variable] = len(steps), row
            steps.append(Step(order[[cliques[variable] for variable in own]], shape, []))

    links = collections.defaultdict(list)

    def link(is_message: bool, source: int, row: int, scope: list[int]) -> None:
        step, target = places[min(scope)]
        links[step, is_message, source, tuple(map(cliques[min(scope)].index, scope))].append((row, target))

    for source, group in enumerate(factors):
        for row, scope in enumerate(group):
            link(False, source, row, scope)
    for variable, clique in enumerate(cliques):
        if len(clique) > 1:
            link(True, *places[variable], clique[1:])
    for (step, is_message, source, axes), pairs in sorted(links.items(), key=lambda item: len(item[0][3])):
        steps[step].inputs.append(Input(is_message, source, axes, *np.transpose(pairs)))
    return steps


def _cliques(size: int, factors: list[list[list[int]]]) -> tuple[list[list[int]], list[int]]:
    """The variables of each one's table, and the length of the longest chain of messages that leads to it."""
    members = [{variable} for variable in range(size)]
    for group in factors:
        for scope in group:
            members[min(scope)].update(scope)
    cliques = []
    depths = [0] * size
    for variable in range(size):
        cliques.append(clique := sorted(members[variable]))
        if len(clique) > 1:
            members[clique[1]].update(clique[1:])
            depths[clique[1]] = max(depths[clique[1]], depths[variable] + 1)
    return cliques, depths
