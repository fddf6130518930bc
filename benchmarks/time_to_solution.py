"""Seconds to the best known value with 99% confidence, for each solver at its best number of sweeps.

python benchmarks/time_to_solution.py [--seconds S] [--output FOLDER] [gset/G1 ...]

It writes a table and a plot of quality against time. A solver that never finds the value is given the lower end of
its interval, which favours it. The targets are judged on the fastest of our three ways.
"""

import argparse
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import annealers
import jax
import numpy as np
import peers
import scipy.stats
from common import best_known, data, finish, once, start, verdict
from matplotlib.figure import Figure

import jaxanneal as ja

TARGETED = [f"gset/G{k}" for k in (1, 6, 11, 18, 43)]
OTHERS = ["qubo/bqp250-1.sparse", "qubo/bqp500-1.sparse", "spinglass/g05_100.0", "spinglass/t3g5_5555"]
SWEEPS, ENOUGH_HITS = (30, 100, 300, 1000, 3000, 10_000), 100
OURS = "anneal", "population_anneal", "anneal, 64 on one core"
DEFAULTS, SAME = "dwave-samplers", "dwave-samplers, our temperatures"
SOLVERS = {  # how to build it, and the reads that it makes at once
    OURS[0]: (annealers.anneal, 256),
    OURS[1]: (annealers.population, 1),
    OURS[2]: (lambda model: annealers.anneal(model, devices=jax.local_devices()[:1]), 64),
    DEFAULTS: (lambda model: peers.dwave(peers.plain(model)), 1),
    SAME: (lambda model: peers.dwave(peers.plain(model), ja.schedules.temperature_range(model)), 1),
    "simulated-bifurcation": (lambda model: peers.bifurcation(peers.plain(model)), 32),
}


class Trial(NamedTuple):
    sweeps: int
    hits: int
    reads: int
    seconds: float
    at_once: int
    gap: float  # of the mean read

    def time_at(self, chance):
        """No less than the time of one batch."""
        needed = math.log(0.01) / math.log1p(-chance) if chance < 1 else 1
        return self.seconds / self.reads * max(needed, self.at_once)

    @property
    def interval(self):
        low, high = scipy.stats.binomtest(self.hits, self.reads).proportion_ci()
        return self.time_at(high), self.time_at(low) if low else math.inf

    @property
    def time(self):
        return self.time_at(self.hits / self.reads) if self.hits else self.interval[0]

    def __str__(self):
        if not self.hits:
            return f"over {self.time:.3g}"
        return f"{self.time:.3g} ({self.interval[0]:.2g} to {self.interval[1]:.2g}) at {self.sweeps:,}"


def try_sweeps(run, at_once, sweeps, best, budget):
    reads = at_once if at_once > 1 else max(2, 10_000 // sweeps)  # so that the cost of a call does not count
    seconds, energies = 0, np.zeros(0)
    for seed in itertools.count():
        taken, found = once(lambda seed=seed: run(sweeps, reads, seed))
        seconds, energies = seconds + taken, np.append(energies, found)
        hits = int(np.sum(energies <= best + 1e-3))
        rare = hits < 3 and sweeps >= 3000  # the long runs of a hard instance need more time to say anything
        if seconds > budget * (4 if rare else 1) or hits >= ENOUGH_HITS:
            return Trial(sweeps, hits, len(energies), seconds, at_once, (energies.mean() - best) / abs(best))


def measure(name, solver, budget):
    problem, (build, at_once) = ja.io.read_problem(data(name)), SOLVERS[solver]
    run, best, trials = build(problem.model), best_known(name) * (1 if problem.sense == "min" else -1), []
    run(2, at_once, 0)
    for sweeps in SWEEPS:
        trials.append(try_sweeps(run, at_once, sweeps, best, budget))
        found = [trial.time for trial in trials if trial.hits >= 10]
        if 3 * trials[-1].time_at(1) > min([*found, 4 * budget]):  # one longer batch would already lose
            break
    print(name, solver, fastest(trials), flush=True)
    return trials


def fastest(trials):
    return min([trial for trial in trials if trial.hits] or trials, key=lambda trial: trial.time)


def draw(results, path):
    figure = Figure((12, 3 * -(-len(results) // 3)), layout="constrained")
    for index, (name, row) in enumerate(results.items()):
        ax = figure.add_subplot(-(-len(results) // 3), 3, index + 1, title=Path(name).name)
        for solver, trials in row.items():
            points = [(trial.seconds / trial.reads, max(100 * trial.gap, 1e-4)) for trial in trials]
            ax.loglog(*np.transpose(points), "o-", label=None if index else solver)
    figure.supxlabel("seconds per read; a read of population_anneal is the best of a whole population")
    figure.supylabel("mean read, % from the best known value")
    figure.legend(loc="outside upper center", ncols=5)
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=TARGETED + OTHERS)
    parser.add_argument("--seconds", type=float, default=5, help="for each solver, instance and number of sweeps")
    parser.add_argument("--output", type=Path, default=Path("build"))
    parser.add_argument("--without", action="append", default=[], choices=SOLVERS, help="leave a peer out")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    start()
    SOLVERS = {name: solver for name, solver in SOLVERS.items() if name not in options.without}
    results = {name: {solver: measure(name, solver, options.seconds) for solver in SOLVERS} for name in options.names}

    rows = [["", *SOLVERS], ["---"] * (len(SOLVERS) + 1)]
    rows += [[Path(name).name, *(str(fastest(trials)) for trials in row.values())] for name, row in results.items()]
    (options.output / "time-to-solution.md").write_text("".join(f"| {' | '.join(row)} |\n" for row in rows))
    draw(results, options.output / "time-to-solution.png")
    if set(TARGETED) <= set(results):
        ours = [fastest([trial for driver in OURS for trial in results[name][driver]]) for name in TARGETED]
        verdict("every targeted value was found", all(trial.hits for trial in ours))
        for peer, target in ((DEFAULTS, 100), (SAME, 20)):
            theirs = [fastest(results[name][peer]).time for name in TARGETED]
            ratio = scipy.stats.gmean(theirs) / scipy.stats.gmean([trial.time for trial in ours])
            verdict(f"{target} times sooner than {peer} ({ratio:.0f})", ratio >= target)
    for name in set(OTHERS[::2]) & set(results):
        ours = fastest([trial for driver in OURS for trial in results[name][driver]])
        verdict(f"no loss on {name}", ours.time <= fastest(results[name][DEFAULTS]).time)
    finish()
