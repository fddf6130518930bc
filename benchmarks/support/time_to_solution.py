"""Seconds to the best known value with 99% confidence, for each solver at its best number of sweeps."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import scipy.stats
from common import best_known, data, once
from matplotlib.figure import Figure

import jaxanneal as ja
from support import annealers, peers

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
