"""Labels: speed beside THRML, memory, and energies beside graph cuts and dwave-samplers."""

import resource
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
from common import finish, once, start, timed, verdict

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


def thrml_sweeps(model, chains, sweeps):
    import thrml
    from thrml.models import CategoricalEBMFactor, CategoricalGibbsConditional

    nodes, levels = [thrml.CategoricalNode() for _ in range(model.size)], model.levels

    def block(sites):
        return thrml.Block([nodes[site] for site in sites])

    parity = np.indices((SIDE, SIDE)).sum(0).ravel() % 2
    blocks = [block(np.flatnonzero(parity == colour)) for colour in range(2)]
    tables = jnp.asarray(model.couplings[:, None, None] * np.eye(levels))
    factors = [
        CategoricalEBMFactor([block(ends) for ends in model.graph.edges.T], tables),
        CategoricalEBMFactor([block(range(model.size))], jnp.asarray(model.biases)),
    ]
    samplers = [CategoricalGibbsConditional(levels)] * 2
    program = thrml.FactorSamplingProgram(thrml.BlockGibbsSpec(blocks, []), samplers, factors, [])
    schedule, first = thrml.SamplingSchedule(sweeps, 1, 1), [jnp.zeros((chains, model.size // 2), jnp.uint8)] * 2
    run = jax.jit(jax.vmap(lambda key, state: thrml.sample_states(key, program, schedule, state, [], blocks)))
    return lambda: run(jax.random.split(jax.random.key(0), chains), first)


def speed():
    model, sweeps = ja.potts(1.0, -noisy_costs(4, 0), graph=GRID, levels=4), 100
    kernel = ja.gibbs(model)
    runs = {
        "jaxanneal": lambda chains: lambda: ja.sample(0, kernel, 1.0, samples=1, burn_in=sweeps - 1, replicas=chains),
        "THRML": lambda chains: thrml_sweeps(model, chains, sweeps),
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


def frustrated(levels):
    """A random symmetric table is no metric, so graph cuts lose their guarantee."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler
    from maxflow.fastmin import abswap_grid, aexpansion_grid

    random = np.random.default_rng(levels)
    table, costs = random.normal(size=(levels, levels)), random.normal(size=(SIDE**2, levels))
    table = (table + table.T) / 2
    model = ja.potts(1.0, -costs, graph=GRID, levels=levels, compatibility=-table)
    found = {"solve": ja.solve(0, model, time_limit=SECONDS).best_state}
    for cut in aexpansion_grid, abswap_grid:
        found[cut.__name__] = cut(costs.reshape(SIDE, SIDE, -1), table, 50).ravel()

    # One variable for each site and label, with a penalty on all but one being on. The best of three penalties counts.
    (i, j), (a, b) = GRID.edges.T[:, :, None] * levels, np.indices(table.shape).reshape(2, -1)
    sites, (c, d) = levels * np.arange(SIDE**2)[:, None], np.triu_indices(levels, 1)
    for penalty in 3, 5, 8:
        pairs = [np.r_[(i + a).ravel(), (sites + c).ravel()], np.r_[(j + b).ravel(), (sites + d).ravel()]]
        values = np.r_[np.tile(table.ravel(), len(i)), np.full(SIDE**2 * len(c), 2 * penalty)]
        bqm = dimod.BQM.from_numpy_vectors(costs.ravel() - penalty, (*pairs, values), 0, "BINARY")

        def read(sweeps, bqm=bqm):
            return SimulatedAnnealingSampler().sample(bqm, (0.3, 10), num_sweeps=sweeps, seed=0).record.sample

        on = read(int(500 * SECONDS / once(lambda: read(500))[0])).reshape(-1, levels)
        found[f"dwave-samplers, penalty {penalty}"] = np.where(on, costs - 1e3, costs).argmin(1)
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
