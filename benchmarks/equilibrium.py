"""Tempering on spin glasses, its cost beside annealing, and ln Z beside hamon."""

import runpy
from pathlib import Path

import hamon
import jax
import jax.numpy as jnp
import numpy as np
from common import best_known, data, finish, once, solve, start, timed, verdict
from hamon.models import IsingEBM, IsingSamplingProgram, hinton_init

import jaxanneal as ja

GLASSES = [f"spinglass/{name}_5555" for name in ("t2g10", "t2g15", "t3g5", "t3g7")]
SIDE, CRITICAL, SEEDS = 16, 2 / np.log(1 + 2**0.5), 20
kaufman_log_z = runpy.run_path(str(Path(__file__).parents[1] / "tests/truth.py"))["kaufman_log_z"]


def seconds_to_optimum(name):
    seconds, _, gap = solve(name, "--method", "tempering", "--time-limit", 20, "--target", best_known(name))
    return seconds if gap <= 0 else np.inf


def cost_of_tempering(name, sweeps=20_000, replicas=256):
    """Per update, over that of annealing: when searching, and when sampling."""
    model = ja.io.read(data(name))
    options = {"sweeps": sweeps, "burn_in": 0, "rungs": 16, "ladders": replicas // 16}
    annealing = timed(lambda: ja.anneal(0, model, sweeps=sweeps, replicas=replicas))[0]
    searching = timed(lambda: ja.parallel_tempering(0, model, search=True, **options))[0] / annealing
    sampling = timed(lambda: ja.parallel_tempering(0, model, **options))[0] / annealing
    print(f"{name}: tempering costs {searching:.2f} times annealing when searching, {sampling:.2f} when sampling")
    return searching


def by_hamon(model, rungs, rounds):
    """Thermodynamic integration over a ladder from T = inf, after a fifth as many rounds of burn-in."""
    nodes = [hamon.SpinNode() for _ in range(model.num_sites)]
    edges = [(nodes[i], nodes[j]) for i, j in model.graph.edges.tolist()]
    ebm = IsingEBM(nodes, edges, jnp.array(model.biases), jnp.array(model.couplings), jnp.array(1.0))
    blocks = [hamon.Block([node for i, node in enumerate(nodes) if sum(divmod(i, SIDE)) % 2 == c]) for c in (0, 1)]
    program, betas = IsingSamplingProgram(ebm, blocks, []), jnp.linspace(0, 1 / CRITICAL, rungs)
    observer = hamon.NRPTEnergyObserver(rungs)

    def run(seed):
        first, second, third = jax.random.split(jax.random.key(seed), 3)
        states = hinton_init(first, ebm.with_beta(jnp.array(0.0)), blocks, (rungs,))
        states, _ = hamon.nrpt(second, ebm, program, states, [], rounds // 5, 1, betas=betas)
        _, stats = hamon.nrpt(third, ebm, program, states, [], rounds, 1, betas=betas, observer=observer)
        return hamon.nrpt_log_normalizing_constant(stats, log_z0=model.num_sites * np.log(2))

    return run


def error_and_seconds(label, run):
    """The root mean square error over seeds, and the median time without compilation."""
    run(SEEDS)
    seconds, found = zip(*(once(lambda seed=seed: run(seed)) for seed in range(SEEDS)), strict=True)
    error = np.sqrt(np.mean((np.array(found, float) - kaufman_log_z(SIDE, 1 / CRITICAL)) ** 2))
    print(f"{label}: error {error:.4f} in {np.median(seconds):.3f} s", flush=True)
    return error, np.median(seconds)


def speedup_in_log_z():
    """Against the ladder with which hamon does best, and with AIS doubled in length until it is as accurate."""
    model = ja.ising(1.0, graph=ja.graphs.lattice((SIDE, SIDE)))
    trials = [error_and_seconds(f"hamon, {k} rungs", by_hamon(model, k, 320_000 // k)) for k in (16, 32, 64, 128)]
    wanted, allowed = min(trials, key=lambda trial: trial[0] ** 2 * trial[1])
    for steps in 250 * 2 ** np.arange(8):
        error, seconds = error_and_seconds(
            f"ais, {steps} steps", lambda seed, steps=steps: ja.ais(seed, model, CRITICAL, steps=steps).log_z
        )
        if error <= wanted:
            return allowed / seconds
    return 0


if __name__ == "__main__":
    start()
    verdict("the proven optima within 20 s", max(map(seconds_to_optimum, GLASSES)) <= 20)
    verdict("under 1.3 times annealing's cost per update", max(map(cost_of_tempering, GLASSES)) < 1.3)
    speedup = speedup_in_log_z()
    verdict(f"hamon's error in a tenth of its time ({speedup:.0f} times sooner)", speedup >= 10)
    finish()
