"""The public 0/1 programmes that are in no format of the product, and made ones, as models to minimise."""

import itertools
import re

import numpy as np
import scipy.sparse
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


def opb(name):
    def terms(text):
        found = re.findall(r"([-+]?\d+)((?: +x\d+)+)", text)
        return [(tuple(int(k) - 1 for k in re.findall(r"\d+", sites)), int(value)) for value, sites in found]

    objective, *lines = [line for line in data(name).read_text().splitlines() if line.strip() and line[0] != "*"]
    rows = [re.fullmatch(r"(.*?)(>?=) *([-+]?\d+) *; *", line).groups() for line in lines]
    entries = np.array([(value, row, sites[0]) for row, line in enumerate(rows) for sites, value in terms(line[0])])
    lower = np.array([float(row[2]) for row in rows])
    upper = np.where([row[1] == "=" for row in rows], lower, np.inf)
    A = scipy.sparse.coo_array((entries[:, 0], entries.T[1:]))
    return ja.constrained(ja.polynomial(dict(terms(objective))), A, lower, upper)


def load(name, problem=1):
    readers = {"mknap": lambda name: knapsack(name, problem), "gap": assignment, "scp": cover, "qplib": opb}
    return readers.get(name.split("/")[0], lambda name: ja.io.read(data(name)))(name)
