"""The public 0/1 programmes that are in no format of the product, and made ones, as models to minimise."""

import itertools

import numpy as np
from common import data

import jaxanneal as ja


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


def load(name, problem=1):
    readers = {"mknap": lambda name: knapsack(name, problem), "gap": assignment, "scp": cover}
    return readers.get(name.split("/")[0], lambda name: ja.io.read(data(name)))(name)
