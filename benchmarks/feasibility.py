"""A large set cover, sudokus and a roster beside CP-SAT, and solving again with new numbers.

Arguments pick among cover, sudoku, roster and selection.
"""

import heapq
import multiprocessing
import sys
import time

import constraint_peers as peers
import jax
import numpy as np
from common import finish, once, start, verdict
from programmes import SUDOKUS, random_cover, roster, sudoku

import jaxanneal as ja

SECONDS = 20
SEEDS = range(5)


def greedy_cover(costs, A):
    """Take the column with the least cost for each newly covered row, until all are covered."""
    A = A.tocsc()
    uncovered = np.ones(A.shape[0], bool)
    queue = [
        (cost / count, column)
        for column, (cost, count) in enumerate(zip(costs, np.diff(A.indptr), strict=True))
        if count
    ]
    heapq.heapify(queue)
    total = 0
    while queue:
        price, column = heapq.heappop(queue)
        rows = A.indices[A.indptr[column] : A.indptr[column + 1]]
        if (count := uncovered[rows].sum()) and costs[column] / count > price:
            heapq.heappush(queue, (costs[column] / count, column))
        elif count:
            uncovered[rows] = False
            total += costs[column]
    return total


def cover(pool):
    costs, A = random_cover(50_000, 50_000)
    feasible_at = []

    def note(found):
        if found.feasible:
            feasible_at.append(found.seconds)

    found = ja.solve(0, ja.constrained(costs, A, lower=1), time_limit=SECONDS, cache=False, callback=note)
    greedy = greedy_cover(costs, A)
    print(
        f"cover: feasible at {feasible_at[0]:.2f} s; {found.objective:,.0f} in {found.seconds:.1f} s; greedy {greedy:,}"
    )
    verdict("the cover is feasible within 2 s", feasible_at[0] <= 2)
    verdict("it is cheaper than the greedy one", found.feasible and found.objective < greedy)


def until_feasible(pool, name, model):
    """The first seed compiles."""
    jax.clear_caches()
    found = [ja.solve(seed, model, time_limit=SECONDS, target=1e9, cache=False) for seed in SEEDS]
    print(f"{name}: feasible after {', '.join(f'{each.seconds:.1f}' for each in found)} s")
    seconds, state = once(lambda: pool.apply(peers.cp_sat, (peers.plain(model), SECONDS)))
    print(f"  CP-SAT: {'nothing' if state is None else model.host_energy(state)} in {seconds:.1f} s, with its set-up")
    verdict(f"{name} is feasible on {len(SEEDS)} seeds", all(each.feasible for each in found))


def sudokus(pool):
    for name, puzzle in SUDOKUS.items():
        until_feasible(pool, name, sudoku(puzzle))


def rostering(pool):
    until_feasible(pool, "the roster", model := roster())
    jax.clear_caches()
    print(f"  our cost in {SECONDS} s: {ja.solve(0, model, time_limit=SECONDS, cache=False).objective}")


def swap_descent(Q, x):
    """The cost x'Qx after making the best exchange until none gains. Q is symmetric."""
    x = x.astype(float)
    while True:
        on, off = np.flatnonzero(x), np.flatnonzero(x == 0)
        fields = 2 * Q @ x
        changes = (Q.diagonal() - fields)[on, None] + (Q.diagonal() + fields)[off] - 2 * Q[np.ix_(on, off)]
        leaving, entering = np.unravel_index(changes.argmin(), changes.shape)
        if changes.min() > -1e-9:
            return x @ Q @ x
        x[[on[leaving], off[entering]]] = 0, 1


def selection(pool):
    """Choose 50 of 500. Each solve has new numbers and starts from the last answer. Building the model is timed."""
    random = np.random.default_rng(0)
    Q = random.normal(size=(500, 500))
    state = np.arange(500) < 50
    seconds = []
    gains = []
    for turn in range(21):
        Q = Q + 0.2 * random.normal(size=Q.shape)
        began = time.perf_counter()
        model = ja.constrained(ja.qubo(Q), np.ones((1, 500)), 50, 50)
        found = ja.solve(turn, model, start=state)
        seconds.append(time.perf_counter() - began)
        descended = swap_descent((Q + Q.T) / 2, state)
        gains.append(100 * (descended - found.objective) / abs(descended))
        state = found.best_state
    print(f"selection: the slowest of 20 took {max(seconds[1:]):.2f} s, after a first solve of {seconds[0]:.1f} s")
    print(f"  better than swap descent by {min(gains[1:]):.2f} to {max(gains[1:]):.2f}%")
    verdict("each takes under 0.5 s", max(seconds[1:]) < 0.5)
    verdict("each is no worse than swap descent", min(gains[1:]) > -1e-4)


if __name__ == "__main__":
    start()
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # OR-Tools and highspy cannot share a process
        for name, run in {"cover": cover, "sudoku": sudokus, "roster": rostering, "selection": selection}.items():
            if name in (sys.argv[1:] or [name]):
                run(pool)
    finish()
