"""What `ja.fit(key, machine, data)` learns with no settings, on three seeds and held-out rows.

    python benchmarks training [PART ...]

The first seed of each machine includes compilation.
"""

import sys

import jax
import numpy as np
from common import finish, once, start, verdict
from support import sequences
from support.clusters import clusters
from support.density import digits, table

import jaxanneal as ja

SEEDS = range(3)
MOST_SECONDS = 180


def trained(name, build, rows, **options):
    """The result for each seed. `build(seed)` gives the machine."""
    seconds, results = zip(*(once(lambda: ja.fit(seed, build(seed), rows, **options)) for seed in SEEDS), strict=True)  # noqa: B023
    verdict(f"{name} trains in {MOST_SECONDS} s ({listed(seconds, 0)})", max(seconds) <= MOST_SECONDS)
    return results


def listed(values, digits=2):
    return ", ".join(f"{value:.{digits}f}" for value in values)


def scores(hidden, train, test, name, **options):
    """The machines, and their held-out log-likelihoods."""
    results = trained(name, lambda seed: ja.rbm(seed, train.shape[1], hidden), train, **options)
    machines = [result.machine for result in results]
    if np.sum(hidden) <= 20:
        return machines, np.array([ja.log_likelihood(machine, test) for machine in machines])
    found = [ja.estimate_log_likelihood(0, machine, test, replicas=32) for machine in machines]
    print(f"{name}: standard errors of {listed(each.stderr for each in found)}")
    return machines, np.array([each.log_likelihood for each in found])


def wide():
    found = scores(500, *np.split(digits(), [9000]), "MNIST with 500")[1]
    verdict(f"MNIST with 500 hidden units reaches -88 ({listed(found)})", found.min() >= -88)


def narrow():
    found = scores(20, *np.split(digits(), [8000]), "MNIST with 20")[1]
    verdict(f"MNIST with 20 hidden units reaches an exact -138 ({listed(found)})", found.min() >= -138)


def deep():
    train, test = np.split(digits(), [9000])
    shallow = scores(200, train, test, "MNIST with 200")[1]
    machines, found = scores([200, 100], train, test, "MNIST with [200, 100]")
    verdict(f"[200, 100] beats 200 by 2 nats ({listed(found)} against {listed(shallow)})", (found - shallow).min() >= 2)
    live = [np.mean(np.std(ja.hidden_features(0, machine, test)[:, 200:], 0) > 0.1) for machine in machines]
    verdict(f"most top units vary by over 0.1 with the image (shares of {listed(live)})", min(live) > 0.5)


def mushrooms():
    train, test = table("mushrooms.train"), table("mushrooms.test")
    found = scores(100, train, test, "mushrooms")[1]
    verdict(f"mushrooms with 100 hidden units reaches -11.5 ({listed(found)})", found.min() >= -11.5)
    steps = 5 * ja.rbm(0, 112, 100).settings.steps
    longer = scores(100, train, test, f"mushrooms for {steps} steps", steps=steps)[1]
    verdict(f"five times the steps cost at most half a nat ({listed(longer)})", (found - longer).max() <= 0.5)


def records():
    """Every record of one run against enumeration. The runs differ in their seeds."""
    labels, levels, _ = sequences.load()
    runs = {
        "MNIST, 20": (ja.rbm(0, 784, 20), digits()[:8000]),
        "mushrooms, 20": (ja.rbm(1, 112, 20), table("mushrooms.train")),
        "nltcs, 20": (ja.rbm(2, 16, 20), table("nltcs.train")),
        "RF00379, 16": (ja.rbm(3, labels.shape[1], 16, units="categorical", levels=levels), labels),
    }
    for seed, (name, (machine, rows)) in enumerate(runs.items()):
        history = ja.fit(seed, machine, rows, observe=lambda machine: machine).history
        exact = jax.lax.map(lambda machine: ja.log_likelihood(machine, rows), history.values)  # noqa: B023
        error = np.max(abs(history.log_likelihood - exact), where=~history.flagged, initial=0)
        flagged = f"{history.flagged.sum()} of {len(exact)} flagged"
        verdict(
            f"{name}: records are within 0.5 nat ({error:.2f}, {flagged})", error <= 0.5 >= 5 * history.flagged.mean()
        )


def blank_potts(sites, levels):
    pairs = ja.graphs.complete(sites)
    return ja.potts(np.zeros((pairs.num_edges, levels, levels)), graph=pairs, levels=levels)


def shares():
    """Each seed has data of its own."""
    cases = {  # the clusters, sites, levels and noise, and the machine
        "RBM of 8": ((2, 150, 2, 0.02), lambda seed: ja.rbm(seed, 150, 8)),
        "RBM of 64": ((7, 250, 2, 0.03), lambda seed: ja.rbm(seed, 250, 64)),
        "RBM of 50": ((20, 120, 2, 0.04), lambda seed: ja.rbm(seed, 120, 50)),
        "Potts model of 24": ((2, 24, 4, 0.03), lambda _: blank_potts(24, 4)),
        "Potts model of 30": ((20, 30, 5, 0.05), lambda _: blank_potts(30, 5)),
        "categorical RBM of 32": ((10, 50, 4, 0.04), lambda seed: ja.rbm(seed, 50, 32, units="categorical", levels=4)),
    }
    for name, (shape, build) in cases.items():
        errors = []
        for seed in SEEDS:
            data = clusters(seed + 10, *shape, rows=1500)
            drawn = ja.generate(seed, ja.fit(seed, build(seed), data.rows).machine, 2000)
            errors.append(abs(data.shares(drawn) - data.shares(data.rows)).max())
        verdict(
            f"{name} on {shape[0]} clusters has their shares within 0.05 ({listed(errors, 3)})", max(errors) <= 0.05
        )


def encoder():
    codes = np.eye(4, dtype=bool)
    for statistics in ja.Exact(), ja.Sampled(), ja.MeanField():
        solved = 0
        for seed in range(10):
            machine = ja.boltzmann_machine(seed, inputs=4, outputs=4, hidden=[2])
            machine = ja.fit(seed, machine, (codes, codes), statistics=statistics).machine
            solved += np.array_equal(ja.predict(seed, machine, codes, statistics=statistics) > 0.5, codes)
        verdict(f"the 4-2-4 encoder by {type(statistics).__name__} on 9 of 10 seeds ({solved})", solved >= 9)


def alignment():
    labels, levels, weights = sequences.load()
    results = trained("RF00379", lambda _: blank_potts(labels.shape[1], levels), labels, weights=weights)
    found = [sequences.agreement(result.model, labels, levels, weights) for result in results]
    verdict(f"RF00379 reaches r = 0.95 ({listed(found, 3)})", min(found) >= 0.95)


if __name__ == "__main__":
    start()
    for part in wide, narrow, deep, mushrooms, records, shares, encoder, alignment:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    finish()
