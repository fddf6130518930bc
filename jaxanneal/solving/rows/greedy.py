"""Greedy repair and improvement of one state of a constrained model, on the host.

Each round ranks all the flips that would help, and makes every one whose effect no better flip can change. That gives
what one flip at a time would give on a cover or a knapsack, in far fewer rounds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxanneal.core.model import in_float64
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.polynomials import Polynomial

_MOST_ROUNDS = 200
_MOST_WORK = 2**22  # entries in all the rounds that a repair is expected to need; a slower one is left to the search
_NOTHING = 1e-7  # of a row's violation, in units of its mean coefficient


class Greedy:
    """Flips on one model. The sites in `held` never move, and the work ends early once `stop()` is true."""

    def __init__(self, model: Constrained, held: np.ndarray, stop: Callable[[], object] = bool) -> None:
        limits = model.limits
        rows = limits.rows
        self.objective = in_float64(model.objective)
        self.rows = rows
        self.held = held
        self.stop = stop
        self.lower = limits.lower - limits.tolerance
        self.upper = limits.upper + limits.tolerance
        self.unit = np.where(rows.lengths > 0, rows.total(abs(rows.values)), 1) / np.maximum(rows.lengths, 1)
        self.ties = np.random.default_rng(0).random(model.size)

    def repaired(self, state: np.ndarray) -> np.ndarray:
        """Make the flips that remove the most violation for their cost, until none removes any."""

        def rank(costs: np.ndarray, flips: "_Flips") -> np.ndarray:
            relief = -flips.total(flips.added_violation(0))
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.where(relief > _NOTHING, np.where(costs > 0, costs / relief, costs - relief), np.inf)

        return self._rounds(state, rank, only_violated=True)

    def improved(self, state: np.ndarray) -> np.ndarray:
        """Make the flips that gain the most for the room that they use, until none gains without a violation."""

        def rank(costs: np.ndarray, flips: "_Flips") -> np.ndarray:
            fits = flips.total(flips.added_violation(0) > 0) == 0
            return np.where(fits & (costs < 0), costs / (flips.total(flips.share_of_room()) + _NOTHING), np.inf)

        return self._rounds(state, rank, only_violated=False)

    def _rounds(self, state: np.ndarray, rank: Callable[..., np.ndarray], only_violated: bool) -> np.ndarray:
        rows = self.rows
        state = state.astype(np.int8)
        loads = rows.total(rows.values * state[rows.sites])
        for _ in range(_MOST_ROUNDS):
            costs = self.objective.flip_costs(state)
            violation = self._violation(loads)
            if only_violated:
                movable = np.bincount(rows.sites[(violation > 0)[rows.owners]], minlength=len(state)) > 0
            else:
                movable = costs < 0
            movable &= ~self.held
            if not movable.any() or self.stop():
                break
            flips = _Flips.of(self, state, loads, np.flatnonzero(movable[rows.sites]))
            flips = flips.where(flips.may_matter()) if only_violated else flips
            ranks = np.where(movable, rank(costs, flips), np.inf)
            chosen = ranks < np.inf
            if not chosen.any():
                break
            places = np.argsort(np.lexsort((self.ties, ranks)))
            chosen &= flips.where(chosen[flips.sites]).undisturbed(places)
            chosen &= _first_in_their_terms(self.objective, np.where(chosen, places, len(places)))
            changed = np.flatnonzero(chosen[rows.sites])
            steps = rows.values[changed] * (1 - 2 * state[rows.sites[changed]])
            loads = loads + np.bincount(rows.owners[changed], steps, rows.count)
            state[chosen] ^= 1
            left = self._violation(loads).sum()
            if only_violated and left * len(flips.sites) > _MOST_WORK * (violation.sum() - left):
                break
        return state

    def _violation(self, loads: np.ndarray) -> np.ndarray:
        return np.maximum(np.maximum(loads - self.upper, self.lower - loads), 0) / self.unit


class _Flips(NamedTuple):
    """Some entries of the rows, in the rows' order. Loads are in units of each row's mean coefficient.

    Attributes:
        steps: what a flip of each entry's site would add to its row's load.
        headroom, legroom: by how much that load may rise, and fall.
    """

    sites: np.ndarray
    owners: np.ndarray
    steps: np.ndarray
    headroom: np.ndarray
    legroom: np.ndarray
    size: int

    @staticmethod
    def of(greedy: Greedy, state: np.ndarray, loads: np.ndarray, entries: np.ndarray) -> "_Flips":
        sites = greedy.rows.sites[entries]
        owners = greedy.rows.owners[entries]
        steps = greedy.rows.values[entries] * (1 - 2 * state)[sites] / greedy.unit[owners]
        rooms = ((room / greedy.unit)[owners] for room in (greedy.upper - loads, loads - greedy.lower))
        return _Flips(sites, owners, steps, next(rooms), next(rooms), len(state))

    def where(self, kept: np.ndarray) -> "_Flips":
        entries = np.flatnonzero(kept)
        return _Flips._make([*(column[entries] for column in self[:-1]), self.size])

    def may_matter(self) -> np.ndarray:
        """The entries of the rows that are violated, or that some of these flips together would violate."""
        rise, fall = (np.bincount(self.owners, np.maximum(sign * self.steps, 0))[self.owners] for sign in (1, -1))
        return (rise > self.headroom) | (fall > self.legroom)

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each site, the sum of one value for each of its entries."""
        return np.bincount(self.sites, values, self.size)

    def added_violation(self, moved: np.ndarray | float) -> np.ndarray:
        """What each flip would add to its row's violation, if other flips had first `moved` the load."""

        def violation(shift: np.ndarray | float) -> np.ndarray:
            return np.maximum(shift - self.headroom, 0) + np.maximum(-shift - self.legroom, 0)

        return violation(moved + self.steps) - violation(moved)

    def share_of_room(self) -> np.ndarray:
        return abs(self.steps) / np.maximum(np.where(self.steps > 0, self.headroom, self.legroom), _NOTHING)

    def undisturbed(self, places: np.ndarray) -> np.ndarray:
        """The sites whose effect on each row is the same, whichever of the sites with lower `places` flip too.

        A violation is convex in the load, so it is enough to try the highest and the lowest load that those could give.
        """
        order = np.argsort(self.owners.astype(np.int64) * self.size + places[self.sites])
        counts = np.bincount(self.owners)
        firsts = (np.cumsum(counts) - counts)[self.owners]
        alone = self.added_violation(0)
        disturbed = np.zeros(len(order), bool)
        for side in (np.maximum, np.minimum):
            steps = side(self.steps[order], 0)
            if not steps.any():
                continue
            before = np.cumsum(steps) - steps
            moved = np.empty(len(order))
            moved[order] = before - before[firsts]
            disturbed |= abs(self.added_violation(moved) - alone) > _NOTHING
        return self.total(disturbed) == 0


def _first_in_their_terms(objective: Polynomial, places: np.ndarray) -> np.ndarray:
    """The sites that have the lowest of `places` in each of their terms. Flips of those do not change each other."""
    terms = objective.terms
    later = places[terms.sites] > terms.reduce(np.minimum, places[terms.sites], 0)[terms.owners]
    return np.bincount(terms.sites, later, len(places)) == 0
