"""The public 0/1 programmes that are in no format of the product, and made ones, as models to minimise."""

import itertools

import numpy as np
import scipy.sparse
from common import data

import jaxanneal as ja

NO_REST = (2, 0), (2, 1), (1, 0)  # a shift, and one that may not follow it on the next day
SUDOKUS = {  # Arto Inkala's of 2012 and 2006, and one with 17 givens
    "Inkala 2012": "8..........36......7..9.2...5...7.......457.....1...3...1....68..85...1..9....4..",
    "AI Escargot": "1....7.9..3..2...8..96..5....53..9...1..8...26....4...3......1..4......7..7...3..",
    "17 givens": ".......1.4.........2...........5.4.7..8...3....1.9....3..4..2...5.1........8.6...",
}


def numbers(name):
    """A function that takes the next so many numbers of a file."""
    words = iter(data(name).read_text().split())
    return lambda count: np.array(list(itertools.islice(words, count)), float).astype(int)


def knapsack(name, problem):
    take = numbers(name)
    take(1)
    for _ in range(problem):
        size, count, _ = take(3)
        profits, weights, capacities = take(size), take(count * size).reshape(count, size), take(count)
    return ja.constrained(-profits, weights, upper=capacities)


def assignment(name):
    take = numbers(name)
    agents, jobs = take(2)
    costs, needs, capacities = take(agents * jobs), take(agents * jobs), take(agents)
    A = np.r_[np.tile(np.eye(jobs), agents), np.eye(agents).repeat(jobs, 1) * needs]
    return ja.constrained(costs, A, np.r_[np.ones(jobs), np.full(agents, -np.inf)], np.r_[np.ones(jobs), capacities])


def cover(name):
    take = numbers(name)
    count, size = take(2)
    costs, A = take(size), np.zeros((count, size))
    for row in A:
        row[take(take(1)[0]) - 1] = 1
    return ja.constrained(costs, A, lower=1)


def sparse_rows(rows, size):
    """A matrix with a 1 at each of the columns that a row lists."""
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    return scipy.sparse.csr_array((np.ones(len(owners)), (owners, np.concatenate(rows))), (len(rows), size))


def sudoku(puzzle):
    """A variable for each cell and digit, an equation for each cell, line and box, and one for each given digit."""
    x = np.arange(729).reshape(9, 9, 9)
    boxes = x.reshape(3, 3, 3, 3, 9).transpose(0, 2, 4, 1, 3)
    rows = [row for lines in (x, x.swapaxes(1, 2), x.transpose(1, 2, 0), boxes) for row in lines.reshape(81, 9)]
    rows += [[9 * cell + int(digit) - 1] for cell, digit in enumerate(puzzle) if digit != "."]
    return ja.constrained(np.zeros(729), sparse_rows(rows, 729), 1, 1)


def roster(people=30, days=28, seed=0):
    """Early, late and night shifts with exact demands, limits on work and rest, and a random cost for each shift."""
    x = np.arange(people * days * 3).reshape(people, days, 3)
    rules = []  # the variables, the lower bound and the upper bound
    for day in range(days):
        rules += [(x[:, day, shift], need, need) for shift, need in enumerate(people * np.array([8, 7, 5]) // 30)]
    for own in x:
        rules += [(shifts, 0, 1) for shifts in own]
        rules += [([own[day, late], own[day + 1, early]], 0, 1) for day in range(days - 1) for late, early in NO_REST]
        rules += [(own[day : day + 6].ravel(), 0, 5) for day in range(days - 5)]
        rules += [(own[day : day + 4, 2], 0, 3) for day in range(days - 3)]
        rules += [(own.ravel(), 18, 19), (own[:, 2], 3, 6), (own[np.arange(days) % 7 >= 5].ravel(), 0, 6)]
    rows, lower, upper = zip(*rules, strict=True)
    return ja.constrained(
        np.random.default_rng(seed).integers(10, size=x.size), sparse_rows(rows, x.size), lower, upper
    )


def load(name, problem=1):
    readers = {"mknap": lambda name: knapsack(name, problem), "gap": assignment, "scp": cover}
    return readers.get(name.split("/")[0], lambda name: ja.io.read(data(name)))(name)
