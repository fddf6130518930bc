"""Cut against wall time for greedy descent, mean-field annealing and stochastic annealing, from 64 starts."""

import numpy as np
from common import best_known, data, finish, start, timed, verdict

import jaxanneal as ja

SWEEPS = (10, 30, 100, 1000)


def complete_graph(size=2000):
    upper = np.triu(np.random.default_rng(0).choice([-1.0, 1.0], (size, size)), 1)
    return ja.maxcut(upper + upper.T)


def measure(name, model):
    """Each method's seconds and best cut by number of sweeps. Choosing the temperatures is part of the time."""
    table = {("descent", 1): timed(lambda: ja.anneal(0, model, [0.0], descend=True))}
    for sweeps in SWEEPS:
        for method in (ja.mean_field_anneal, ja.anneal):
            table[method.__name__, sweeps] = timed(lambda m=method, n=sweeps: m(0, model, sweeps=n))
    for (method, sweeps), (seconds, result) in table.items():
        cuts = f"best {-result.best_energy:.0f}, mean {-result.energies.mean():.0f}"
        print(f"{name:6} {method:18} {sweeps:5} sweeps {1000 * seconds:7.1f} ms  {cuts}", flush=True)
    mean_field, metropolis = (table[m, 1000][0] - table[m, 100][0] for m in ("mean_field_anneal", "anneal"))
    ratio = mean_field / metropolis
    verdict(f"on {name} a mean-field sweep costs at most 2 Metropolis sweeps: {ratio:.2f}", ratio <= 2)
    return -table["mean_field_anneal", 1000][1].best_energy


start()
for name in ("G1", "G22", "G55"):
    gap = 1 - measure(name, ja.io.read(data(f"gset/{name}"))) / best_known(f"gset/{name}")
    if name != "G55":
        verdict(f"64 starts of 1,000 sweeps are within 0.5% on {name}: {gap:.2%}", gap <= 0.005)
measure("K2000", complete_graph())
finish()
