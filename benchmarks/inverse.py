"""Inverse problems: a planted Ising model against scikit-learn's L1 logistic regressions, and a planted Potts model."""

import numpy as np
from common import finish, once, start, timed, verdict
from inverse_peer import SOLVERS, regressions

import jaxanneal as ja


def regular(random, size, degree):
    """A random regular graph, by pairing stubs until there is no loop or repeated edge."""
    while True:
        edges = np.sort(random.permutation(np.repeat(np.arange(size), degree)).reshape(-1, 2))
        if (edges[:, 0] < edges[:, 1]).all() and len(np.unique(edges, axis=0)) == len(edges):
            return edges


def draw(model, count):
    return np.asarray(ja.sample(0, model, 1.0, samples=1, replicas=count, burn_in=300).values).reshape(count, -1)


def planted_model():
    random = np.random.default_rng(0)
    return ja.ising(random.choice([-0.4, 0.4], 200), graph=regular(random, 100, 4))


def planted_spins():
    """Samples of a planted model, and the relative error of a matrix of couplings."""
    model = planted_model()
    true = model.matrix()
    return draw(model, 5120), lambda matrix: np.linalg.norm(matrix - true) / np.linalg.norm(true)


def best_strength(samples, error):
    return min((0.005, 0.01, 0.02, 0.04, 0.1), key=lambda each: error(regressions(samples, each, "liblinear")))


def spins():
    true = planted_model().matrix()
    samples, error = planted_spins()
    strength = best_strength(samples, error)
    peers = {solver: once(lambda solver=solver: regressions(samples, strength, solver)) for solver in SOLVERS}
    print(*(f"{solver}: {error(found):.3f} in {seconds:.2f} s;" for solver, (seconds, found) in peers.items()))
    theirs, best = min(seconds for seconds, _ in peers.values()), peers["liblinear"][1]
    first, (ours, found) = once(lambda: ja.inverse_ising(samples))[0], timed(lambda: ja.inverse_ising(samples))
    matrix = found.model.matrix()
    print(f"error {error(matrix):.3f} in {ours:.2f} s ({first:.1f} s with compilation), {found.steps} gradients")
    print(f"scikit-learn at its best strength: {error(best):.3f} in {theirs:.2f} s")
    verdict("no larger an error", error(matrix) <= error(best))
    verdict(f"every edge ({found.model.graph.num_edges} found)", (np.sign(matrix) == np.sign(true))[true != 0].all())
    verdict(f"3 times sooner ({theirs / ours:.1f})", theirs >= 3 * ours)


def labels():
    random = np.random.default_rng(0)
    edges = regular(random, 75, 4)
    model = ja.potts(
        random.normal(0, 0.5, (len(edges), 21, 21)), random.normal(0, 0.5, (75, 21)), graph=edges, levels=21
    )
    samples = draw(model, 3000)
    seconds, found = once(lambda: ja.inverse_potts(samples, 21))
    i, j = np.triu_indices(75, 1)
    top = np.argsort(-found.scores[i, j])[: len(edges)]
    share = np.mean(model.matrix()[i[top], j[top]] > 0)
    print(f"{found.steps} gradients, l2 = {found.l2:.3g}")
    verdict(f"90% of the top {len(edges)} pairs are edges ({share:.0%})", share >= 0.9)
    verdict(f"under 60 s with compilation ({seconds:.1f})", seconds < 60)


if __name__ == "__main__":
    start()
    spins()
    labels()
    finish()
