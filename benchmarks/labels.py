"""Labels: speed beside THRML, memory, and energies beside graph cuts and dwave-samplers."""

import resource
import subprocess
import sys

import numpy as np
from common import finish, once, start, timed, verdict
from label_peers import dwave_one_hot, thrml_sweeps

import jaxanneal as ja

SIDE, SECONDS = 64, 10
GRID = ja.graphs.lattice((SIDE, SIDE), periodic=False)


def noisy_costs(levels, seed):
    """Minus the log-likelihood of each grey level, for a picture of random cells under Gaussian noise."""
    random = np.random.default_rng(seed)
    pixels, centres = np.indices((SIDE, SIDE)).reshape(2, -1, 1), SIDE * random.random((2, 1, 24))
    clean = random.integers(levels, size=24)[np.hypot(*(pixels - centres)).argmin(1)]
    spread = levels / 5
    return ((clean + spread * random.normal(size=SIDE**2))[:, None] - np.arange(levels)) ** 2 / (2 * spread**2)


def speed():
    model, sweeps = ja.potts(1.0, -noisy_costs(4, 0), graph=GRID, levels=4), 100
    kernel = ja.gibbs(model)
    runs = {
        "jaxanneal": lambda chains: lambda: ja.sample(0, kernel, 1.0, samples=1, burn_in=sweeps - 1, replicas=chains),
        "THRML": lambda chains: thrml_sweeps(model.biases, GRID.edges, chains, sweeps),
    }
    costs = {
        name: [1e9 * timed(run(chains))[0] / (sweeps * chains * model.size) for chains in (64, 256)]
        for name, run in runs.items()
    }
    for name, (few, many) in costs.items():
        print(f"{name}: {few:.1f} ns an update with 64 chains, {many:.1f} with 256", flush=True)
    ratio = min(costs["THRML"]) / min(costs["jaxanneal"])
    verdict(f"20 times THRML's updates per second ({ratio:.0f})", ratio >= 20)


def large():
    biases = np.random.default_rng(0).normal(size=(10**6, 8))
    model = ja.potts(1.0, biases, graph=ja.graphs.lattice((1000, 1000), periodic=False), levels=8)
    seconds, _ = once(lambda: ja.anneal(0, model, sweeps=20, replicas=8))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    verdict(f"a million sites in 2 GB ({peak:.2f} GB, {seconds:.0f} s for 20 sweeps with all set-up)", peak <= 2)


def denoising(levels, name, distances):
    from maxflow.fastmin import aexpansion_grid

    gaps = []
    for seed in range(3):
        costs = noisy_costs(levels, seed)
        model = ja.potts(1.0, -costs, graph=GRID, levels=levels, compatibility=-distances)
        if name == "Potts":
            model = ja.potts(1.0, -costs, graph=GRID, levels=levels, offset=GRID.num_edges)
        seconds, labels = once(lambda costs=costs: aexpansion_grid(costs.reshape(SIDE, SIDE, -1), distances))
        theirs = model.host_energy(labels.ravel())
        found = [ja.solve(0, model), ja.solve(0, model, time_limit=SECONDS)]
        gaps.append([100 * (each.best_energy / theirs - 1) for each in found])
        print(
            f"{levels} labels, {name}: alpha-expansion {theirs:.1f} in {seconds:.2f} s; solve {gaps[-1][0]:+.3f}% in "
            f"{found[0].seconds:.1f} s, {gaps[-1][1]:+.3f}% in {SECONDS} s",
            flush=True,
        )
    verdict(f"within 0.1% of alpha-expansion, {levels} labels, {name}", np.max(gaps, 0)[1] <= 0.1)


def frustrated_terms(levels):
    """The costs of the labels, and a random symmetric table. That is no metric, so graph cuts lose their guarantee."""
    random = np.random.default_rng(levels)
    table = random.normal(size=(levels, levels))
    return random.normal(size=(SIDE**2, levels)), (table + table.T) / 2


def frustrated(levels):
    from maxflow.fastmin import abswap_grid, aexpansion_grid

    costs, table = frustrated_terms(levels)
    model = ja.potts(1.0, -costs, graph=GRID, levels=levels, compatibility=-table)
    found = {"solve": ja.solve(0, model, time_limit=SECONDS).best_state}
    for cut in aexpansion_grid, abswap_grid:
        found[cut.__name__] = cut(costs.reshape(SIDE, SIDE, -1), table, 50).ravel()
    for penalty in 3, 5, 8:
        found[f"dwave-samplers, penalty {penalty}"] = dwave_one_hot(costs, table, GRID.edges, penalty, SECONDS)
    energies = {name: model.host_energy(labels) for name, labels in found.items()}
    print(f"{levels} labels, frustrated:", ", ".join(f"{name} {value:.1f}" for name, value in energies.items()))
    verdict(f"below every peer on a frustrated table of {levels}", energies.pop("solve") < min(energies.values()))


if __name__ == "__main__":
    start()
    if sys.argv[1:] == ["large"]:
        large()
        finish()
    speed()
    verdict("the memory, in a process of its own", not subprocess.call([sys.executable, __file__, "large"]))
    for levels in 4, 16:
        steps = abs(np.arange(levels)[:, None] - np.arange(levels))
        denoising(levels, "Potts", np.minimum(steps, 1.0))
        denoising(levels, "truncated linear", np.minimum(steps / 2, 2.0))
        frustrated(levels)
    finish()
