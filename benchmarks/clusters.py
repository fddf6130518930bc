"""Swendsen-Wang beside `gibbs` at the critical point, and the time that `solve` takes on planar glasses."""

import sys

import numpy as np
from common import best_known, data, finish, start, timed, verdict

import jaxanneal as ja

CRITICAL, REPLICAS = 2 / np.log(1 + 2**0.5), 128
GLASSES, SEEDS = [f"spinglass/{name}_5555" for name in ("t2g10", "t2g15")], 30


def effective_rate(kernel, samples, thin, begun):
    """The autocorrelation time of |m| in sweeps, and the effective samples per second."""
    options = {"samples": samples, "thin": thin, "burn_in": 0, "start": begun, "observe": ja.observables.magnetisation}
    seconds, run = timed(lambda: ja.sample(0, kernel, CRITICAL, **options), 1)
    found = ja.estimate(abs(run.values))
    time, cost = thin * found.autocorrelation_time, seconds / (samples * thin * begun.size) * 1e9
    print(f"{kernel}: {time:.1f} sweeps, {cost:.1f} ns a site, {found.ess / seconds:.0f} effective samples a second")
    return time, found.ess / seconds


def critical(side):
    """Both start in equilibrium. Each is thinned well within its autocorrelation time, to pay less for measuring."""
    model = ja.ising(1.0, graph=ja.graphs.lattice((side, side)))
    begun = ja.sample(1, ja.swendsen_wang(model), CRITICAL, samples=1, burn_in=100, replicas=REPLICAS).final_states
    time, ours = effective_rate(ja.swendsen_wang(model), 500, 2, begun)
    return time, ours / effective_rate(ja.gibbs(model), 400, side**2 // 80, begun)[1]


def seconds_to_optimum(name):
    """The mean over seeds, after compilation. Run it on another version by PYTHONPATH to compare."""
    problem, best = ja.io.read_problem(data(name)), best_known(name)
    ja.solve(SEEDS, problem, time_limit=0.1), ja.solve(SEEDS, problem, time_limit=5)
    found = [ja.solve(seed, problem, time_limit=60, target=best) for seed in range(SEEDS)]
    print(f"{name}: {1000 * np.mean([each.seconds for each in found]):.1f} ms")
    verdict(f"the proven optimum of {name} every time", all(each.stopped == "target" for each in found))


if __name__ == "__main__":
    start()
    for name in GLASSES:
        seconds_to_optimum(name)
    if "solve" not in sys.argv:
        time, gain = [critical(side) for side in (16, 32, 64)][-1]
        verdict("an autocorrelation time under 10 sweeps at L = 64", time < 10)
        verdict(f"20 times the effective samples a second of gibbs ({gain:.0f})", gain >= 20)
    finish()
